"""The whole loop. Each stage reads the run folder and adds to it, so a run that was stopped just carries on."""

import logging
from collections.abc import Callable
from contextlib import closing
from typing import Any, get_args

from hitl.annotation.studio.catch_up import catch_up
from hitl.core.errors import HitlError, unknown
from hitl.storage.folder import Round, read_json
from hitl.storage.run import StoredRun
from hitl.storage.summary import summarise, unlearned
from hitl.training.guarantee import recalibrate
from hitl.training.labellers import gather_extra_labels, gather_labels
from hitl.training.stages import Stage
from hitl.training.stages.consult import consult
from hitl.training.stages.demonstrate import demonstrate
from hitl.training.stages.evaluate import evaluate_last_round
from hitl.training.stages.label import fit, flag, flag_more
from hitl.training.stages.scout import scout
from hitl.training.stages.supervise import TAUGHT, supervise, untaught
from hitl.training.supervision_request import StartCockpit, SupervisionDesk
from hitl.world_model.language.rules import in_words

log = logging.getLogger(__name__)


def advance(
    run: StoredRun,
    until: Stage,
    write_report: Callable[[StoredRun, dict[str, Any]], object],
    start_cockpit: StartCockpit,
) -> dict[str, Any]:
    """Do whatever is still to do, up to the next `until` stage, and return the summary."""
    if until not in get_args(Stage):
        raise unknown("stage", until, get_args(Stage))
    with run.folder.exclusive(), closing(SupervisionDesk(run.path, start_cockpit)) as desk:
        run.folder.check_weights()
        catch_up(run.path, run.labels)
        _require_labels(run)
        run.upgrade()
        run.inventory.rewind()
        for words, rule in run.avoided_rules().items():
            log.info(f'Reading "{words}" as: {in_words(rule)}. `hitl rule` shows scenes.')
        demonstrate(run)
        if until != "demonstrate" and _play_rounds(run, until, desk) and until == "report":
            evaluate_last_round(run)
            summary = summarise(run)
            write_report(run, summary)
            return summary
        return summarise(run)


def _require_labels(run: StoredRun) -> None:
    """SQLite takes an emptied file for a new one, and the run would then unlearn what people had said."""
    finished = run.folder.rounds()
    learned = read_json(finished[-1].file("round.json"))["labels"] if finished else 0
    if learned and not run.labels.sources() and not run.labels.history():
        raise HitlError(
            f"{run.labels.path} is missing or empty, but the run has learned from {learned} labels. Restore it from a "
            f"copy, or fetch them again with `hitl label studio` or `hitl label import`. To label afresh, delete "
            f"{run.path / 'rounds'}."
        )


def _play_rounds(run: StoredRun, until: Stage, desk: SupervisionDesk) -> bool:
    """Whether the last round was finished."""
    scout(run)
    flag_more(run)
    if until != "flag" and not gather_extra_labels(run):
        return False
    while (this := _next_round(run)) is not None:
        flag(run, this)
        if until == "flag":
            return False
        labelled = this.file("fit.json").exists() or gather_labels(run)
        if not labelled or until == "label":
            return False
        fit(run, this)
        run.inventory.update()
        if until == "fit":
            return False
        from hitl.training.stages import learn  # Stable-Baselines3 takes seconds to import

        learn.clone(run, this)
        if until == "clone":
            return False
        consult(run, this)
        learn.practise(run, this)
        supervise(run, this, desk)
        recalibrate(run, this)
        learn.explore(run, this)
        run.inventory.update()
    return True


def _next_round(run: StoredRun) -> Round | None:
    """After the planned rounds there is one more whenever labels, ratings, rules or people's driving change."""
    finished = run.folder.rounds()
    if len(finished) >= run.config.exploration.rounds:
        fitted = None if run.part("predictor") or not run.config.labels.avoid else run.fitted_predictor()
        same = not unlearned(run) and (fitted is None or fitted.avoided == run.avoided_rules())
        if same and not untaught(run, finished[-1].file(TAUGHT)):
            return None
    return Round(run.path, len(finished) + 1)
