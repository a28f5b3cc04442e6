"""The `hitl` command. Command modules import their heavy dependencies inside the command, to keep `--help` quick."""

import sys
from contextlib import redirect_stdout

from cyclopts import App

from hitl.cli import drive, images, label, results, rule, run, score, sweep_help, takeover
from hitl.core.terminal import as_command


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
app.command(score.score)
app.command(results.report)
app.command(results.sweep)
app.command(sweep_help.sweep_help)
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
    with as_command():
        command, arguments, _ = app.parse_args(print_error=True, exit_on_error=True)
        # Libraries print now and then; with --json, stdout must hold the one document only.
        with redirect_stdout(sys.stderr if arguments.arguments.get("json") else sys.stdout):
            command(*arguments.args, **arguments.kwargs)
