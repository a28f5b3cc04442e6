"""What a worker does: one run, in a folder and a process of its own, sent back as an archive.

The process keeps runs from sharing random generators or highway-env's class constants, and keeps a crash away from
the worker. It has one thread wherever it runs, so results do not depend on the shape of the cluster.
"""

import io
import os
import pickle
import subprocess
import sys
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from hitl.core.parent import when_parent_ends
from hitl.core.terminal import as_command

ONE_THREAD = dict.fromkeys(("HITL_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
LOG_TAIL = 20_000  # bytes
SETTINGS, TRAINER = ".settings.toml", ".trainer.pickle"  # in the folder that the process works in

Trainer = Callable[..., object]  # called as `hitl.train` is


@dataclass(frozen=True)
class Job:
    name: str
    settings: str  # TOML
    files: dict[str, bytes]  # plug-ins, by relative path
    trainer: bytes  # a pickled `Trainer`, so that only the run's own process loads what it imports


@dataclass(frozen=True)
class JobResult:
    archive: bytes | None  # the finished run folder, zipped
    log: str  # the end of what the run printed


def run_job(job: Job) -> JobResult:
    from distributed import get_worker

    # Dask clears a dead worker's folder, and with it whatever a killed run left behind.
    with TemporaryDirectory(dir=get_worker().local_directory) as scratch:
        home, run, log = Path(scratch, "home"), Path(scratch, "runs", job.name), Path(scratch, "log")
        for name, content in (job.files | {SETTINGS: job.settings.encode(), TRAINER: job.trainer}).items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(content)
        status = _run(run, home, log)
        if status < 0:  # killed from outside, perhaps for memory: let it carry on once
            status = _run(run, home, log)
        printed = log.read_bytes()[-LOG_TAIL:].decode(errors="replace")
        if status < 0:
            printed += f"\nThe run was ended twice by a signal ({-status}). It may need more memory."
        return JobResult(_zipped(run) if status == 0 and (run / "report.html").exists() else None, printed)


def _run(run: Path, home: Path, log: Path) -> int:
    command = [sys.executable, "-P", "-m", __name__, str(run)]
    with (
        log.open("ab") as errors,
        subprocess.Popen(
            command,
            cwd=home,
            env=os.environ | ONE_THREAD,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
        ) as process,
    ):
        return process.wait()


def _zipped(folder: Path) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in sorted(folder.rglob("[!.]*")):
            archive.write(path, path.relative_to(folder))
    return packed.getvalue()


if __name__ == "__main__":
    when_parent_ends(lambda: os._exit(1))
    with as_command():
        train: Trainer = pickle.loads(Path(TRAINER).read_bytes())
        train(sys.argv[1], config=SETTINGS)
