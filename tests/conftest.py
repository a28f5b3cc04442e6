import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

# The suite runs one worker a core.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")


@pytest.fixture(scope="session")
def cli():
    """Run the installed `hitl` command."""

    def call(*arguments, cwd=None):
        command = [Path(sys.executable).with_name("hitl"), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=900, check=False)

    return call


@pytest.fixture(scope="session")
def quick_run(tmp_path_factory, cli):
    """A finished quick run, shared by all workers: read it only. HITL_TEST_RUN names one made earlier."""
    if "HITL_TEST_RUN" in os.environ:
        return Path(os.environ["HITL_TEST_RUN"])
    base = tmp_path_factory.getbasetemp()
    path = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "quick"
    with FileLock(path.with_suffix(".lock")):
        if not (path / "report.html").exists():
            result = cli("run", path, "--preset", "quick")
            assert result.returncode == 0, result.stderr
    return path


@pytest.fixture
def own_run(quick_run, tmp_path):
    """A private copy of the quick run."""
    return shutil.copytree(quick_run, tmp_path / "run")
