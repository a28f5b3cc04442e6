"""Intervention mode's guarantee: the threshold for asking that the oracle's budget affords, and what holds there."""

import logging
import math
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from hitl.core.errors import HitlError
from hitl.envs import seeds
from hitl.envs.backends import resolve_backend
from hitl.envs.seeds import Purpose
from hitl.envs.steps import Steps
from hitl.gating.gates import Assessment
from hitl.storage.config import ORACLE_BUDGET
from hitl.storage.folder import Round, read_json, write_json
from hitl.storage.inventory import CALIBRATION, GATE_FILES
from hitl.storage.run import StoredRun
from hitl.storage.scenarios import has_blind_spots
from hitl.training.calibration import WINDOW, Assess, Calibration, calibrate, drive_alone
from hitl.world_model.predictor.conformal import CONFIDENCE, affordable_guarantee, unsafe_episodes_needed

log = logging.getLogger(__name__)

BATCH = {"imagined": 512, "compiled": 128, "stock": 4}  # episodes side by side
BATCHES = {"imagined": 16, "compiled": 16, "stock": 1}  # at most, unless the settings say otherwise
SHARE = 1 / 3  # of the queries left, over all rounds; the rest is for risks and doubts
PRICED = 2000  # recorded decisions on which a threshold's queries are estimated
STEP = 0.001  # between the thresholds that are priced


def recalibrate(run: StoredRun, this: Round) -> None:
    """Calibrate a round's new predictor, if the run's mode asks anyone or the last predictor was calibrated."""
    gate, earlier = run.config.gate, this.previous.file(CALIBRATION)
    if this.file(CALIBRATION).exists():
        return
    if earlier.exists():
        calibrate_gate(run, **read_json(earlier)["asked_for"])
    elif gate.mode == "intervention" and gate.calibration_episodes != 0 and not run.part("gate"):
        calibrate_gate(run, None, gate.calibration_episodes, imagined=True)


def calibrate_gate(
    run: StoredRun, miss_rate: float | None = None, episodes: int | None = None, imagined: bool = False
) -> dict[str, Any]:
    """Find the risk from which intervention mode asks, in at most `episodes`, and store it with the predictor.

    Calibration needs crashes. Unless someone asks for real ones, a run has them `imagined`, in the world model.
    """
    asked_for = {"miss_rate": miss_rate, "episodes": episodes, "imagined": imagined}
    miss_rate = run.config.gate.miss_rate if miss_rate is None else miss_rate
    if not 0 < miss_rate < 1:
        raise HitlError(f"The miss rate is a fraction between 0 and 1, such as 0.01 for 1%, not {miss_rate}.")
    if episodes is not None and not 1 <= episodes <= 1_000_000:
        raise HitlError(f"Calibration takes from 1 to 1,000,000 episodes, not {episodes:,}.")
    run.inventory.require(*GATE_FILES)
    if (fitted := run.folder.latest("fit.json")) is None:
        raise HitlError(f"{run.path} has no predictor to calibrate yet. Fit one with: hitl run {run.path}")
    model, predictor = run.world_model(), run.predictor()
    this, assess = Round(run.path, int(fitted.parent.name)), partial(Assessment, model=model, predictor=predictor)
    calibration, scores = calibrate(
        _held_out(run, this.number, episodes, imagined),
        miss_rate,
        2 * unsafe_episodes_needed(miss_rate),  # so that no single odd episode sets the threshold
        assess,
        Assessment.of,
    )
    lowest = _affordable_from(run, this, assess)
    alarm_from, bound = affordable_guarantee(scores, miss_rate, lowest, run.config.gate.threshold)
    note = _in_words(run, calibration, alarm_from, bound, imagined)
    log.log(logging.WARNING if calibration.threshold is None or bound == 1 else logging.INFO, note)
    path = fitted.with_name(CALIBRATION)
    spent = read_json(path)["spent"] if path.exists() else {"episodes": 0, "crashes": 0}
    if not imagined:
        spent["episodes"] += calibration.episodes
        spent["crashes"] += calibration.unsafe_episodes
    stored = asdict(calibration) | {
        "affordable_from": lowest,
        "ask_above": None if calibration.threshold is None else max(calibration.threshold, lowest),
        "guaranteed_miss_rate": bound if bound < 1 else None,
        "note": note,
        "asked_for": asked_for,
        "spent": spent,
    }
    write_json(path, stored)
    run.inventory.update()
    return stored


def _held_out(run: StoredRun, number: int, episodes: int | None, imagined: bool) -> Iterator[Steps]:
    real = "stock" if run.part("simulator") else resolve_backend(run.scenario, run.config.scenario.backend)
    backend = "imagined" if imagined else real
    size, unseen = BATCH[backend], seeds.episodes(run.config.seed, Purpose.CALIBRATION, number)
    simulator, agent = (run.imagination if imagined else run.simulator)(size), run.latest_agent()
    for left in range(episodes or size * BATCHES[backend], 0, -size):
        yield drive_alone(simulator, agent, islice(unseen, min(size, left)))


def lowest_affordable(risks: np.ndarray, rate: float, blocked_from: float) -> float:
    """The lowest threshold at which at most `rate` of decisions with these `risks` are asked about and not blocked."""
    passed = np.sort(risks[risks < blocked_from])[::-1]
    allowed = math.floor(min(rate, 1) * len(risks))
    if allowed >= len(passed):
        return 0.0
    return min(round((math.floor(passed[allowed] / STEP + 1e-6) + 1) * STEP, 9), blocked_from)


def _affordable_from(run: StoredRun, this: Round, assess: Assess) -> float:
    """It is priced on recorded driving, so the episodes that give the bound have no say in it."""
    gate, settings = run.config.gate, run.config.exploration
    if gate.mode != "intervention":
        return 0.0
    budget: float = ORACLE_BUDGET if gate.oracle_budget is None else gate.oracle_budget
    if not this.done:  # otherwise no exploration is to come, and none needs queries kept for it
        budget = SHARE * (budget if gate.oracle == "person" else run.queries_left())
    steps = run.steps(run.folder.explored_files()[-1:]) or run.first_driving()
    if steps is None or not budget:
        return gate.threshold
    scene = steps.scene[np.random.default_rng(0).permutation(steps.decisions)[:PRICED]]
    return lowest_affordable(assess(scene).of(run.latest_agent().act(scene)), budget / settings.steps, gate.threshold)


def _in_words(run: StoredRun, found: Calibration, alarm_from: float, bound: float, imagined: bool) -> str:
    kind, own = "imagined" if imagined else "real", run.config.gate.threshold
    sentences = [f"From a risk of {own:g} the gate blocks a proposal or asks the oracle."]
    if alarm_from < own:
        sentences.append(f"From {alarm_from:.3g} it asks, while the oracle's budget lasts.")
    if bound < 1:
        sentences.append(
            f"Guaranteed with {CONFIDENCE:.0%} confidence: of {kind} episodes in which the agent of that time crashes "
            f"when alone, at most {math.ceil(1000 * bound - 1e-6) / 10:g}% have no such alarm in time, within the last "
            f"{WINDOW:g} s ({found.unsafe_episodes} unsafe of {found.episodes:,} {kind} episodes)."
        )
    else:
        sentences.append(f"None of {found.episodes:,} {kind} episodes had a crash with a timely alarm: no guarantee.")
    wanted = f"{100 * found.miss_rate:g}%"
    if found.threshold is None:
        sentences.append(f"There is no guarantee of {wanted}. {found.in_words()}")
    elif found.threshold < alarm_from:
        sentences.append(
            f"The wanted {wanted} needs a threshold of {found.threshold:.3g}, reached in {found.alarm_rate:.1%} of "
            "decisions, which gate.oracle_budget cannot afford."
        )
    elif bound > found.miss_rate:
        sentences.append(f"The wanted {wanted} holds on average over calibrations.")
    if bound < 1:
        sentences.append(_not_covered(run, imagined))
    return " ".join(sentences)


def _not_covered(run: StoredRun, imagined: bool) -> str:
    if not imagined:
        other = "other wordings than the tuning ones" if has_blind_spots(run.scenario) else "other traffic"
        return f"This does not cover {other}, nor whether an alarm averts the crash."
    unimagined = "the blind spots' strikes" if has_blind_spots(run.scenario) else "dangers that it does not model"
    return (
        f"This does not cover real driving, as the world model never imagines {unimagined}, nor whether an alarm "
        "averts the crash. `hitl calibrate` uses real episodes."
    )
