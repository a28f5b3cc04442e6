"""Getting a run's flagged samples labelled, by whichever labeller its settings name."""

import logging
from collections.abc import Iterable
from pathlib import Path

from hitl.annotation.labels.file_labeller import FileLabeller
from hitl.annotation.labels.knowing import KnowingLabeller
from hitl.annotation.labels.records import CATEGORIES, Annotation, Task
from hitl.annotation.labels.simulated import RULES, SimulatedLabeller
from hitl.annotation.labels.store import SIMULATED
from hitl.annotation.studio.catch_up import catch_up
from hitl.core.errors import HitlError
from hitl.core.files import write_text
from hitl.core.tables import keyword
from hitl.storage.folder import Folder, Round
from hitl.storage.run import StoredRun
from hitl.storage.scenarios import has_blind_spots

log = logging.getLogger(__name__)


def gather_labels(run: StoredRun) -> bool:
    """Offer the flagged samples and store the answers. False means that the run must stop and wait for people."""
    settings, tasks = run.config.labels, run.tasks()
    if not tasks:
        return True
    if own := run.part("labeller"):
        own.submit(tasks)
        answers, offered = list(own.collect()), {task.sample_id for task in tasks}
        if strays := [a.sample_id for a in answers if isinstance(a, Annotation) and a.sample_id not in offered]:
            raise HitlError(f"Your labeller answered for {strays[0]!r}, which is no sample of this run.")
        run.labels.add(SIMULATED if isinstance(own, SimulatedLabeller) else "plugin", answers)
        advice = f"Your labeller has not answered yet. Later, run: hitl run {run.path}"
    elif settings.labeller == "simulated":
        kind = KnowingLabeller if has_blind_spots(run.scenario) else SimulatedLabeller
        simulated = kind(settings.noise, run.config.seed, RULES[settings.simulated_rules], settings.explained_share)
        simulated.submit(tasks)
        run.labels.add(SIMULATED, simulated.collect())
        return True
    elif settings.labeller == "file":
        FileLabeller(run.path, run.labels, categories_of(run)).submit(tasks)
        advice = (
            f"Label {run.path / 'tasks.json'} in Label Studio, or fill in the to-label sheet beside it. Then run:\n"
            f"  hitl label import {run.path} FILE\n  hitl run {run.path}"
        )
    else:
        _wait_for_studio(run, tasks)
        advice = f"No task has a label yet. Label some with: hitl label studio {run.path}"
    newest = _awaited_samples(run)
    if newest and newest.isdisjoint(label.sample_id for label in run.labels.labels()) and not run.rating_model():
        log.warning(advice)
        return False
    return True


def gather_extra_labels(run: StoredRun) -> bool:
    """The same, once, for samples that a raised budget has added. No round may be left to ask about them."""
    batches = _unmarked(run.folder.extra_batches())
    if batches and not gather_labels(run):
        return False
    for batch in batches:
        write_text(_marker(batch), "")
    return True


def stop_waiting(folder: Folder) -> None:
    """Let the run go on without more answers about the samples flagged so far."""
    for batch in _unmarked([*_batches(folder), *folder.extra_batches()]):
        write_text(_marker(batch), "")


def flagged_tasks(run: StoredRun) -> list[Task]:
    if not (tasks := run.tasks()):
        raise HitlError(f"{run.path} has no flagged samples to label. Flag some with: hitl flag {run.path}")
    return tasks


def categories_of(run: StoredRun, *more: str) -> tuple[str, ...]:
    """The standard categories, the run's own and `more`, spelt as labels will spell them."""
    return tuple(dict.fromkeys(filter(None, map(keyword, (*CATEGORIES, *run.config.labels.categories, *more)))))


def _batches(folder: Folder) -> list[Path]:
    """The file of each round's flagged samples."""
    return [path for path in folder.sample_files() if path.stem.isdigit()]


def _marker(batch: Path) -> Path:
    """Kept with the round, so that a run whose rounds are deleted waits afresh."""
    root = batch.parent.parent
    if batch.stem.isdigit():
        return Round(root, int(batch.stem)).file("labelled")
    return root / "rounds" / f"{batch.stem}.labelled"


def _unmarked(batches: Iterable[Path]) -> list[Path]:
    return [batch for batch in batches if batch.exists() and not _marker(batch).exists()]


def _ids(run: StoredRun, batches: list[Path]) -> set[str]:
    samples = run.samples(batches)
    return set() if samples is None else set(samples.ids)


def _awaited_samples(run: StoredRun) -> set[str]:
    """Those flagged last, unless people have said that they are done with them."""
    return _ids(run, _unmarked(run.folder.extra_batches()) or _unmarked(_batches(run.folder)[-1:]))


def _wait_for_studio(run: StoredRun, tasks: list[Task]) -> None:
    """Only the round that flagged a batch waits for it. Later rounds take whatever has been answered since."""
    from hitl.annotation.studio.labeller import StudioLabeller  # its SDK is slow to import
    from hitl.annotation.studio.session import wait_for

    this = Round(run.path, len(run.folder.rounds()) + 1)
    if not (batches := _unmarked([this.samples, *run.folder.extra_batches()])):
        catch_up(run.path, run.labels)
        return
    with StudioLabeller(run.path, run.labels, categories_of(run)) as studio:
        studio.submit(tasks)
        wait_for(studio, _ids(run, batches), enough=_marker(batches[-1]).exists)
    if run.labels.labels():
        stop_waiting(run.folder)
