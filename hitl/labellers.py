"""Getting a run's flagged samples labelled, by whichever labeller its settings name."""

import logging

from hitl.annotation.file_labeller import FileLabeller
from hitl.annotation.labels import CATEGORIES
from hitl.annotation.simulated import SimulatedLabeller
from hitl.annotation.store import SIMULATED
from hitl.annotation.studio.labeller import StudioLabeller
from hitl.run import Run

log = logging.getLogger(__name__)


def gather_labels(run: Run) -> bool:
    """Offer the flagged samples and store the answers. False means that the run must stop and wait for people."""
    settings, tasks = run.config.labels, run.tasks()
    categories = tuple(dict.fromkeys(CATEGORIES + settings.categories))
    if not tasks:
        return True
    if own := run.part("labeller"):
        own.submit(tasks)
        run.labels.add(SIMULATED if isinstance(own, SimulatedLabeller) else "plugin", own.collect())
        advice = f"Your labeller has not answered yet. Later, run: hitl run {run.path}"
    elif settings.labeller == "simulated":
        simulated = SimulatedLabeller(settings.noise, run.config.seed)
        simulated.submit(tasks)
        run.labels.add(SIMULATED, simulated.collect())
        return True
    elif settings.labeller == "file":
        FileLabeller(run.path, run.labels, categories).submit(tasks)
        advice = (
            f"Label the {len(tasks)} tasks in {run.path / 'tasks.json'}, then run:\n"
            f"  hitl label import {run.path} FILE\n  hitl run {run.path}"
        )
    else:
        with StudioLabeller(run.path, run.labels, categories) as studio:
            studio.submit(tasks)
            studio.follow()
        advice = f"No task has a label yet. Label some with: hitl label studio {run.path}"
    if not run.labels.labels():
        log.warning(advice)
        return False
    return True
