"""Ending a child process with its parent."""

import os
import threading
from collections.abc import Callable
from pathlib import Path


def when_parent_ends(stop: Callable[[], object]) -> None:
    """The parent holds our standard input open and never writes to it, so it closes however the parent ends.

    The pipe is first moved off standard input. On Windows, loading a library such as NumPy inspects standard input,
    and hangs while another thread is reading it.
    """
    pipe = os.dup(0)
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), 0)

    def watch() -> None:
        os.read(pipe, 1)
        stop()

    threading.Thread(target=watch, daemon=True).start()
