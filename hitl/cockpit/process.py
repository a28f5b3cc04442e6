"""Starting the cockpit that `hitl run` opens for its oracle."""

import subprocess
import sys
from pathlib import Path


def start_cockpit(run_path: Path) -> subprocess.Popen[bytes]:
    """A process of its own keeps the drive smooth while its parent trains. Closing its standard input ends it."""
    command = [sys.executable, "-P", "-m", "hitl.cockpit", str(run_path.resolve())]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
