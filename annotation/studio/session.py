"""Waiting beside people as they label: what they are told, and how the wait ends."""

import itertools
import logging
import os
import select
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from hitl.annotation.studio.api import Unreachable
from hitl.annotation.studio.labeller import StudioLabeller

log = logging.getLogger(__name__)

POLL = 2.0  # s between syncs


def follow(studio: StudioLabeller) -> None:
    """Say where to label, and sync until Ctrl+C."""
    with suppress(KeyboardInterrupt):
        _keep_syncing(studio)
        _announce(studio, len(studio.waiting_for()), "Ctrl+C ends.")
        while True:
            time.sleep(POLL)
            _keep_syncing(studio)
    with suppress(Unreachable):
        studio.collect()


def wait_for(studio: StudioLabeller, samples: Collection[str], enough: Callable[[], bool] = lambda: False) -> None:
    """Sync until each of `samples` is answered or skipped, there are `enough`, or Enter is pressed at a terminal."""

    def left() -> int:
        _keep_syncing(studio, enough)
        return 0 if enough() else len(studio.waiting_for().intersection(samples))

    try:
        if not (count := left()):
            return
        sooner = f"run this elsewhere: hitl label done {studio.folder}"
        if _at_a_terminal():
            import termios  # Windows has none

            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # an Enter from before the question is no answer to it
            sooner = f"press Enter here, or {sooner}"
        _announce(studio, count, f"The run carries on when each task is answered or skipped.\nTo go sooner, {sooner}")
        while not _pause() and left():
            pass
    finally:
        with suppress(Unreachable):
            studio.collect()


def _announce(studio: StudioLabeller, count: int, ending: str) -> None:
    log.info("\n%d tasks are waiting. Label them at %s", count, studio.address)
    if studio.server:
        log.info("  Email:    %s\n  Password: %s", studio.server.login.username, studio.server.login.password)
    log.info("  Keys:     1 good, 2 bad, 3 onwards the category, Tab the explanation, Ctrl+Enter submit")
    log.info("Answers are saved in the run as they arrive. %s\n", ending)


def _keep_syncing(studio: StudioLabeller, give_up: Callable[[], bool] = lambda: False) -> None:
    """Sync once. A private server that has stopped is started again, and a team's is waited for."""
    for attempt in itertools.count():
        try:
            studio.sync()
            return
        except Unreachable as error:
            if not attempt:
                log.warning("%s Still trying; Ctrl+C stops.", error)
            studio.revive()
            if attempt and give_up():
                return
            time.sleep(POLL)


def _at_a_terminal() -> bool:
    """In the foreground of one: a background job that touched it would be stopped."""
    if os.name != "posix" or sys.stdin is None or not sys.stdin.isatty():
        return False
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) in (0, os.getpgrp())
    except OSError:  # not the controlling terminal, so job control does not apply
        return True


def _pause() -> bool:
    """Wait until the next sync is due. True means that the user pressed Enter instead."""
    if not _at_a_terminal():
        time.sleep(POLL)
        return False
    return bool(select.select([sys.stdin], [], [], POLL)[0] and sys.stdin.readline())
