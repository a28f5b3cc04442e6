"""How `hitl run` calls on a person. It leaves a note in the run folder, which the cockpit removes when it is done."""

import logging
import subprocess
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from hitl.core.errors import HitlError
from hitl.storage.folder import read_json, write_json

log = logging.getLogger(__name__)

NOTE = ".call.json"
POLL = 0.2  # s

StartCockpit = Callable[[Path], subprocess.Popen[bytes]]  # given the run folder


@dataclass(frozen=True)
class SupervisionRequest:
    round: int
    mode: Literal["intervention", "joint"]
    decisions: int  # still to be supervised
    last: bool  # no later round will call, so the questionnaire follows

    @staticmethod
    def waiting(run_path: Path) -> "SupervisionRequest | None":
        return SupervisionRequest(**read_json(run_path / NOTE)) if (run_path / NOTE).exists() else None

    @staticmethod
    def dismiss(run_path: Path) -> None:
        (run_path / NOTE).unlink(missing_ok=True)


def cockpit_lock(run_path: Path) -> FileLock:
    """Held by the one cockpit that a run may have."""
    return FileLock(run_path / ".cockpit.lock", timeout=0)


class SupervisionDesk:
    """Waits for a person in the run's cockpit, and serves one until `close` if none is open."""

    def __init__(self, run_path: Path, start_cockpit: StartCockpit) -> None:
        self._run_path, self._start_cockpit = run_path, start_cockpit
        self._own: subprocess.Popen[bytes] | None = None

    def wait_for(self, call: SupervisionRequest) -> None:
        log.warning("Round %d: waiting for you to supervise %d decisions in the cockpit", call.round, call.decisions)
        write_json(self._run_path / NOTE, asdict(call))
        try:
            self._open_cockpit()
            while (self._run_path / NOTE).exists():
                if self._own is not None and self._own.poll() is not None:
                    raise HitlError("The cockpit has stopped. Run the same command again to continue.")
                time.sleep(POLL)
        finally:
            SupervisionRequest.dismiss(self._run_path)

    def close(self) -> None:
        if self._own is not None:
            self._own.communicate()

    def _open_cockpit(self) -> None:
        try:
            with cockpit_lock(self._run_path):
                pass
        except Timeout:
            return
        self._own = self._start_cockpit(self._run_path)
