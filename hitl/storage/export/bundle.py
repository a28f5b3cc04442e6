"""A run's driving, tables, clips, agent and pages, in one folder."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from hitl.core.errors import HitlError, unknown
from hitl.core.progress import progress
from hitl.envs.render import raster
from hitl.envs.render.clips import Clip
from hitl.envs.steps import Steps
from hitl.storage.export.tables import Labelled, write_rows, write_tables
from hitl.storage.export.verdicts import labels_by_decision
from hitl.storage.overrides import explained_overrides
from hitl.storage.phases import Phase, of_kind, read_phases
from hitl.storage.run import StoredRun

log = logging.getLogger(__name__)

PARTS = ("minari", "tables", "clips", "agent", "paper")
MAX_PAGE = 256 << 20  # bytes
MAX_CLIPS = 1000
MARK = ".hitl-export"


@dataclass(frozen=True)
class _Video:
    name: str
    clips: list[Clip]  # played in turn
    description: str


def export_parts(
    run: StoredRun, report: Callable[[], str], out: Path | str | None, only: Sequence[str], clips: int, clip_format: str
) -> dict[str, Any]:
    """`report` renders the run's page as it is now."""
    parts, clip_format = _parts(only), clip_format.lower()
    if "clips" in parts and clips:
        raster.check_format(clip_format)
    if not 0 <= clips <= MAX_CLIPS:
        raise HitlError(f"The number of clips must be from 0 to {MAX_CLIPS:,}, not {clips:,}.")
    folder, phases = Path(out or run.path / "export"), read_phases(run)
    if not phases:
        raise HitlError(f"{run.path} has no driving to export yet. Continue it with: hitl run {run.path}")
    labelled = partial(labels_by_decision, samples=run.samples(), labels=run.labels.labels())
    writers = {
        "minari": partial(_write_datasets, run, phases, labelled),
        "tables": partial(write_tables, run, phases, labelled),
        "clips": partial(_write_clips, run, phases, clips, clip_format),
        "agent": partial(_write_agent, run),
        "paper": partial(_write_run_pages, run, report),
    }
    return _write(folder, {part: writers[part] for part in parts})


def export_page(page: Path, out: Path | str | None, only: Sequence[str]) -> dict[str, Any]:
    """Into `out`/paper/, where `out` is by default export/ beside the page."""
    if "paper" not in _parts(only):
        raise HitlError(f"{page} is a page, which has only the part 'paper'. Name a run folder for the others.")
    if not page.is_file():
        raise HitlError(f"There is no page at {page}.")
    if page.stat().st_size > MAX_PAGE:
        raise HitlError(f"{page} is larger than {MAX_PAGE >> 20} MB.")
    content = page.read_bytes()
    if not all(mark in content for mark in (b"<nav>", b"Content-Security-Policy")):
        raise HitlError(f"{page} is not a page that hitl wrote.")
    return _write(Path(out or page.parent / "export"), {"paper": partial(_write_pages, {page.stem: content})})


def _parts(only: Sequence[str]) -> list[str]:
    parts = [part.lower() for part in ([only] if isinstance(only, str) else only)]
    if wrong := set(parts) - set(PARTS):
        raise unknown("part of an export", min(wrong), PARTS)
    return parts


def _write(folder: Path, writers: Mapping[str, Callable[[Path], list[Path]]]) -> dict[str, Any]:
    for path in (folder / part for part in writers):
        if path.exists() and not (path / MARK).exists():
            raise HitlError(f"{path} exists, and no export made it. Name another folder with --out.")
    result: dict[str, Any] = {"folder": str(folder)}
    for part, write in writers.items():
        log.info("Exporting %s", part)
        with _staged(folder / part) as new:
            result[part] = [str(folder / part / path.relative_to(new)) for path in write(new)]
    return result


@contextmanager
def _staged(path: Path) -> Iterator[Path]:
    """Yield a folder to fill. What it then holds replaces the files of the same names in `path`; others stay."""
    path.mkdir(parents=True, exist_ok=True)
    (path / MARK).touch()
    with TemporaryDirectory(prefix=".", dir=path) as scratch:
        yield Path(scratch)
        for file in [file for file in Path(scratch).rglob("*") if file.is_file()]:
            target = path / file.relative_to(scratch)
            target.parent.mkdir(parents=True, exist_ok=True)
            file.replace(target)


def _write_datasets(run: StoredRun, phases: list[Phase], labelled: Labelled, folder: Path) -> list[Path]:
    from hitl.storage.export.dataset import write_dataset

    paths, sources = [], ", ".join(run.labels.sources()) or "none"
    for kind in dict.fromkeys(phase.kind for phase in phases):
        steps, name = Steps.concatenate([phase.steps for phase in of_kind(phases, kind)]), f"{kind}-v0"
        who = ", ".join(phase.source for phase in of_kind(phases, kind))
        description = f"{kind.capitalize()} ({who}) on {run.config.scenario.name}. Sources of labels: {sources}."
        write_dataset(run, steps, labelled(steps), folder / name, name, description)
        paths.append(folder / name)
    return paths


def _write_run_pages(run: StoredRun, report: Callable[[], str], folder: Path) -> list[Path]:
    takeovers = sorted(run.path.glob("takeover/*/takeover.html"))
    pages = {f"takeover-{page.parent.name}": page.read_bytes() for page in takeovers}
    return _write_pages({"report": report().encode(errors="replace"), **pages}, folder)


def _write_pages(pages: Mapping[str, bytes], folder: Path) -> list[Path]:
    from hitl.storage.export.pages import write_page_files

    return [path for name, page in pages.items() for path in write_page_files(page, folder / name)]


def _write_clips(run: StoredRun, phases: list[Phase], count: int, suffix: str, folder: Path) -> list[Path]:
    videos = list(_videos(run, phases, count))
    paths = [folder / f"{video.name}.{suffix}" for video in videos]
    with progress("Drawing clips", len(videos)) as advance:
        for video, path in zip(videos, paths, strict=True):
            raster.save(video.clips, path)
            advance(1)
    index = [{"file": path.name, "description": video.description} for video, path in zip(videos, paths, strict=True)]
    write_rows(folder / "clips.csv", index)
    return paths


def _videos(run: StoredRun, phases: list[Phase], count: int) -> Iterator[_Video]:
    """Up to `count` overrides, as many of the latest crashes, and the last episode (that ran to its end, if any)."""
    for number, override in enumerate(explained_overrides(run, phases, count), 1):
        words = f"Round {override.round}: {override.proposed} became {override.executed}. {override.reason}"
        yield _Video(f"override-{number}", [override.predicted, override.happened], words)
    crashes = [(phase, row) for phase in phases for row in phase.rows[phase.table["crashed"]].tolist()]
    for number, (phase, row) in enumerate(crashes[::-1][:count], 1):
        yield _Video(
            f"crash-{number}", [phase.steps.clip(row, before=4, caption=phase.name)], f"{phase.name}: a crash."
        )
    endings = [(phase, row) for phase in phases for row in phase.rows[phase.table["ended"]][-1:].tolist()]
    if count:
        phase, row = endings[-1] if endings else (phases[-1], int(phases[-1].rows[-1]))
        whole = replace(phase.steps.clip(row, before=120, caption=phase.name), action="")
        which = "the last episode that ran to its end" if endings else "the last episode"
        yield _Video("episode", [whole], f"{phase.name}: {which}.")


def _write_agent(run: StoredRun, folder: Path) -> list[Path]:
    if run.folder.latest_agent() is None:
        log.warning("%s has no agent yet, so none is exported.", run.path)
        return []
    from hitl.agents.sb3_export import save_for_sb3

    if (path := save_for_sb3(run.agent, folder)) is None:
        run.agent.save(path := folder / "agent.safetensors")
    if run.agent.continuous:  # its outputs are the environment's own actions
        return [path]
    road, key = run.scenario.road, folder / "actions.csv"
    meanings = [(name, np.asarray(road.to_stock(output)).tolist()) for output, name in enumerate(road.actions)]
    write_rows(key, [{"output": at, "name": name, "action": action} for at, (name, action) in enumerate(meanings)])
    return [path, key]
