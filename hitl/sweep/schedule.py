"""Hand a grid's runs to Dask workers, keep each as it comes back, and compare them."""

import io
import logging
import pickle
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomli_w

from hitl.core.cluster import dask_client, room_for
from hitl.core.errors import HitlError
from hitl.core.files import write_text
from hitl.core.progress import progress
from hitl.core.user_code import is_plugin
from hitl.storage.config import Config
from hitl.storage.folder import Folder, exclusive, write_json
from hitl.storage.run import StoredRun
from hitl.storage.run_records import code_named_by
from hitl.storage.scenarios import make_scenario
from hitl.sweep.grid import Cell, read_grid
from hitl.sweep.worker import Job, JobResult, Trainer, run_job

log = logging.getLogger(__name__)

RUN_MEMORY = 3 * 10**9  # bytes
MAX_WORKERS = 256
MAX_CODE = 10**7  # bytes of plug-in files sent with a run


@dataclass(frozen=True)
class Workers:
    """Who makes the runs, by calling `train`: so many local processes, or a scheduler's."""

    train: Trainer
    count: int | None = None
    scheduler: Any = None

    def __post_init__(self) -> None:
        if self.count is not None and self.scheduler is not None:
            raise HitlError("--workers starts local processes and --scheduler uses a cluster's. Give one of them.")
        if self.count is not None and not 1 <= self.count <= MAX_WORKERS:
            raise HitlError(f"The number of workers must be from 1 to {MAX_WORKERS}, not {self.count}.")


def sweep(
    path: Path | str,
    out: Path | str | None,
    workers: Workers,
    compare: Callable[[Sequence[StoredRun], Path], dict[str, Any]],
) -> dict[str, Any]:
    """See `hitl.run_sweep`. `compare` writes the page."""
    cells = read_grid(Path(path))
    with sweep_folder(out or Path("runs", Path(path).stem), cells) as folder:
        started = time.perf_counter()
        made, errors = make_runs(cells, folder, workers)
        result = {"folder": str(folder), "made": made, "seconds": time.perf_counter() - started}
        result |= {"runs": [outcome(cell, folder, errors.get(cell.name)) for cell in cells], "failed": len(errors)}
        # The sweep file named the same code as these runs do, or `_is_kept` would have refused them.
        runs = [StoredRun.at(folder / cell.name, trust=True) for cell in cells if cell.name not in errors]
        result["comparison"] = compare(runs, folder / "comparison.html") if runs else None
        write_json(folder / "sweep.json", result)
    return result


@contextmanager
def sweep_folder(out: Path | str, cells: Sequence[Cell]) -> Iterator[Path]:
    """The folder, for this command alone, once every cell's scenario is known to exist."""
    if Folder.is_run(folder := Path(out)):
        raise HitlError(f"{folder} is a run, and a sweep needs a folder of its own. Name one with --out.")
    for scenario in {cell.config.scenario.model_dump_json(): cell.config.scenario for cell in cells}.values():
        make_scenario(scenario)
    with exclusive(folder):
        yield folder


def make_runs(cells: Sequence[Cell], folder: Path, workers: Workers) -> tuple[int, dict[str, str]]:
    """Make those that `folder` lacks. Returns how many were made, and the errors of the others by name."""
    jobs = [_job(cell, workers.train) for cell in cells if not _is_kept(cell, folder)]
    log.info("%d runs, of which %d are already in %s", len(cells), len(cells) - len(jobs), folder)
    errors = dict(_run_jobs(jobs, folder, workers)) if jobs else {}
    return len(jobs) - len(errors), errors


def _is_kept(cell: Cell, folder: Path) -> bool:
    """A run arrives whole or not at all, so its folder's presence means that it is done."""
    if not (folder / cell.name).exists():
        return False
    kept = Folder(folder / cell.name)
    kept.require_same(cell.config.settings())
    if kept.config != cell.config:
        raise HitlError(f"{kept.path} has settings that the sweep no longer gives. Name a new folder with --out.")
    return True


def _job(cell: Cell, train: Trainer) -> Job:
    encoder = Path(cell.config.labels.encoder)
    if encoder.is_dir() and not encoder.is_absolute():
        raise HitlError(f"Workers cannot see the encoder in {encoder}. Give the absolute path at which they have it.")
    return Job(cell.name, tomli_w.dumps(cell.config.settings()), _plugin_files(cell.config), pickle.dumps(train))


def _plugin_files(config: Config) -> dict[str, bytes]:
    """Each plug-in named by a relative path, with the Python files beside it, which it may import."""
    files: set[Path] = set()
    for file in (Path(spec.rpartition(":")[0]) for spec in code_named_by(config) if is_plugin(spec)):
        if file.is_absolute():
            continue
        if ".." in file.parts or not file.is_file():
            raise HitlError(f"There is no file {file} under {Path.cwd()}. Name one that is, or an absolute path.")
        files.update(file.parent.glob("*.py"))
    if sum(file.stat().st_size for file in files) > MAX_CODE:
        raise HitlError(f"The plug-ins' folders hold over {MAX_CODE:,} bytes of Python. Give them one of their own.")
    return {file.as_posix(): file.read_bytes() for file in files}


def _run_jobs(jobs: list[Job], folder: Path, workers: Workers) -> Iterator[tuple[str, str]]:
    """Store each finished run, and yield the name and the error of each that failed."""
    with (
        dask_client(workers.scheduler, min(workers.count or room_for(RUN_MEMORY), len(jobs))) as client,
        progress("Sweep", len(jobs)) as advance,
    ):
        from distributed import as_completed

        if not client.nthreads():
            log.warning("The cluster has no workers yet. Waiting for them.")
        names = {client.submit(run_job, job, pure=False): job.name for job in jobs}
        for future in as_completed(list(names), loop=client.loop):
            name, result = names.pop(future), _fetched(future)
            record = folder / "failures" / f"{name}.log"
            advance(1)
            if result.archive is not None:
                _unpack(result.archive, folder / name)
                record.unlink(missing_ok=True)
                log.info("Finished %s", name)
            else:
                write_text(record, result.log)
                error = (result.log.strip().splitlines() or ["It stopped without a word."])[-1].removeprefix("Error: ")
                log.warning("Failed %s: %s", name, error)
                yield name, error


def _fetched(future: Any) -> JobResult:
    try:
        return future.result()
    except Exception as error:  # the run killed every worker that tried it, or the cluster went away
        return JobResult(None, f"The cluster did not return it: {error!r}")
    finally:
        future.release()


def _unpack(archive: bytes, path: Path) -> None:
    with TemporaryDirectory(prefix=".", dir=path.parent) as partial, zipfile.ZipFile(io.BytesIO(archive)) as packed:
        packed.extractall(Path(partial, "run"))
        Path(partial, "run").rename(path)


def outcome(cell: Cell, folder: Path, error: str | None) -> dict[str, Any]:
    status = "finished" if error is None else "failed"
    return {"name": cell.name, "path": str(folder / cell.name), "values": cell.values, "status": status, "error": error}
