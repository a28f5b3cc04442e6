"""The `hitl` command. Command modules import their heavy dependencies inside the command, to keep `--help` quick."""

import errno
import gc
import io
import logging
import sys
from contextlib import redirect_stdout

from cyclopts import App

from hitl.cli import drive, images, label, results, rule, run, takeover
from hitl.core.errors import HitlError


def _version() -> str:
    from importlib.metadata import version

    return version("hitl-drive")


app = App(
    name="hitl",
    help="Human-in-the-loop safe exploration for driving agents.",
    version=_version,
    result_action="return_value",
)
for verb, stage in run.STAGES.items():
    app.command(stage, name=verb)
app.command(run.evaluate)
app.command(results.report)
app.command(results.sweep)
app.command(results.export)
app.command(results.import_, name="import")
app.command(takeover.takeover)
app.command(takeover.calibrate)
app.command(drive.drive)
app.command(label.app)
app.command(rule.rule)
app.command(images.novelty)
app.command(images.diff)


def main() -> None:
    """Run a command. A problem that the user can fix is one message on stderr, not a traceback."""
    from hitl.cli.output import ProgressLog, plain

    gc.set_threshold(100_000)  # the default of 700 spends a fifth of the time of imports and compiling on collections
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label's words may be beyond the terminal's encoding
    log = logging.getLogger("hitl")
    log.addHandler(ProgressLog())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        command, arguments, _ = app.parse_args(print_error=True, exit_on_error=True)
        # Libraries print now and then; with --json, stdout must hold the one document only.
        with redirect_stdout(sys.stderr if arguments.arguments.get("json") else sys.stdout):
            command(*arguments.args, **arguments.kwargs)
    except HitlError as error:
        sys.exit(f"Error: {plain(error)}")
    except Exception as error:
        if (message := _explained(error)) is None:
            raise
        sys.exit(f"Error: {message}")
    except KeyboardInterrupt:
        print("\nStopped. Finished work is saved: run the same command again to continue.", file=sys.stderr)
        sys.exit(130)
    finally:
        gc.freeze()  # spares the interpreter a last collection over everything that was imported


def _explained(error: Exception) -> str | None:
    """What to tell the user, or None for a fault of ours, which keeps its traceback."""
    from hitl.core.user_code import own_failure

    if failure := own_failure(error):
        # The cause comes last, as in a traceback: a sweep reports a failed run's last line.
        return f"Your own code failed. Finished work is saved: correct this and run the same command again.\n{failure}"
    if isinstance(error, MemoryError):
        return "There is not enough memory. Finished work is saved. Close other programs, or ask for less at once."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        where = f" at {error.filename}" if error.filename else ""
        return f"The disk is full{where}. Finished work is saved. Free some space and run the same command again."
    return f"{error}." if isinstance(error, OSError) else None
