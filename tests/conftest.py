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


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """A file's tests stay on one worker, and so do all of Label Studio's, which share a server."""
    from xdist.scheduler import LoadFileScheduling

    class Scheduling(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return "studio" if nodeid.startswith("tests/annotation/studio/") else super()._split_scope(nodeid)

    return Scheduling(config, log)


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


@pytest.fixture(scope="session")
def motorway():
    """Make the plain table of two lanes of traffic, and a third that every fifth slow vehicle moves into."""
    import numpy as np
    import pandas as pd

    def make(seconds=90.0, rate=5, length=2000.0):
        time, parts = np.arange(0, seconds, 1 / rate), []
        for number, entry in enumerate(np.arange(-length / 24, seconds, 3.0)):
            for lane, speed in enumerate((30.0, 24.0)):
                age = time - entry
                x = speed * age + 4 * np.sin(age / 3 + number)
                y = np.full(len(time), 3.75 * lane)
                if lane and number % 5 == 0:
                    y += 3.75 / (1 + np.exp(-(age - 30) * 1.2))
                size = (12.0, 2.5, "truck") if lane and number % 4 == 1 else (4.5, 1.8, "car")
                columns = {"time": time, "id": 2 * number + lane, "x": x, "y": y, "lane_width": 3.75}
                table = pd.DataFrame(columns | dict(zip(("length", "width", "description"), size, strict=True)))
                parts.append(table[(x > 0) & (x < length)])
        return pd.concat(parts, ignore_index=True).round(3)

    return make
