"""How a process of ours speaks to its terminal: progress on stderr, and an error as one message."""

import errno
import gc
import io
import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hitl.core.errors import HitlError
from hitl.core.user_code import own_failure

# Each library reads its variable when it is imported. A value that the user has set stands.
QUIET_LIBRARIES = {
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
}


def plain(value: object) -> str:
    """Text with its control characters spelt out, so that a user's file cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], str(value))


class ProgressLog(logging.Handler):
    """Writes to whatever `sys.stderr` is now, so that lines land above a live progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(plain(record.getMessage()), file=sys.stderr)


@contextmanager
def as_command() -> Iterator[None]:
    """Wrap a whole process's work. A problem that the user can fix ends it with a message, not a traceback."""
    gc.set_threshold(100_000)  # the default of 700 spends a fifth of the time of imports and compiling on collections
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label's words may be beyond the terminal's encoding
    for name, value in QUIET_LIBRARIES.items():
        os.environ.setdefault(name, value)
    log = logging.getLogger("hitl")
    log.addHandler(ProgressLog())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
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
    if failure := own_failure(error):
        # The cause comes last, as in a traceback: a sweep reports a failed run's last line.
        return f"Your own code failed. Finished work is saved: correct this and run the same command again.\n{failure}"
    if isinstance(error, MemoryError):
        return "There is not enough memory. Finished work is saved. Close other programs, or ask for less at once."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        where = f" at {error.filename}" if error.filename else ""
        return f"The disk is full{where}. Finished work is saved. Free some space and run the same command again."
    return f"{error}." if isinstance(error, OSError) else None
