"""Starting the cockpit that `hitl run` opens for its oracle, and the commands that a cockpit runs beside it."""

import subprocess
import sys
from pathlib import Path


def start_cockpit(run_path: Path) -> subprocess.Popen[bytes]:
    """A process of its own keeps the drive smooth while its parent trains. Closing its standard input ends it."""
    command = [sys.executable, "-P", "-m", "hitl.cockpit", str(run_path.resolve())]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)


def start_command(verb: str, run_path: Path, log: Path, outlasts_ctrl_c: bool = False) -> subprocess.Popen[bytes]:
    # The run's code is trusted already, or the cockpit could not have opened it.
    command = [sys.executable, "-P", "-m", "hitl", verb, str(run_path.resolve()), "--trust", "--json"]
    with log.open("wb") as file:
        return subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=file, start_new_session=outlasts_ctrl_c
        )
