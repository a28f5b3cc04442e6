"""Choosing when to ask a person, from held-out episodes in which the agent drives alone."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

import numpy as np

from hitl.agents.drivers import Policy
from hitl.core.errors import HitlError
from hitl.envs import seeds
from hitl.envs.backends import resolve_backend
from hitl.envs.scene import Scene
from hitl.envs.seeds import Purpose
from hitl.envs.simulator import Simulator
from hitl.envs.steps import Steps
from hitl.gating.driving import UNGATED, Drive
from hitl.gating.gates import Assessment
from hitl.storage.config import ORACLE_BUDGET
from hitl.storage.folder import Round, read_json, write_json
from hitl.storage.inventory import GATE_FILES
from hitl.storage.run import StoredRun
from hitl.world_model.predictor.conformal import conformal_threshold, unsafe_episodes_needed
from hitl.world_model.risk import COLLISION_SCORE

log = logging.getLogger(__name__)

WINDOW = 5.0  # s before a crash in which an alarm counts
SAMPLED = 600  # decisions on which the rate of alarms is measured
BATCH = {"imagined": 512, "compiled": 128, "stock": 4}  # episodes side by side
BATCHES = {"imagined": 16, "compiled": 16, "stock": 1}  # at most, unless the settings say otherwise

Assess = Callable[[Scene], Assessment]
Signal = Callable[[Assessment, np.ndarray], np.ndarray]  # (risks, proposed actions) to a score for each scene


@dataclass(frozen=True)
class Calibration:
    miss_rate: float
    threshold: float | None  # a score from here up is an alarm; None with too few unsafe episodes
    alarm_rate: float | None  # the share of the agent's decisions that reach it
    episodes: int
    unsafe_episodes: int  # each is a crash
    needed: int

    def in_words(self) -> str:
        found = f"{self.unsafe_episodes} unsafe of {self.episodes:,} calibration episodes"
        if self.threshold is None:
            more = self.episodes * self.needed // max(self.unsafe_episodes, 1)
            return (
                f"A miss rate of {100 * self.miss_rate:g}% needs {self.needed:,} unsafe episodes, and there were "
                f"{found}. Allow more episodes (about {more:,} or more) or a higher miss rate."
            )
        return (
            f"Asking from a score of {self.threshold:.3g} misses at most {100 * self.miss_rate:g}% of unsafe episodes "
            f"({found}). It is reached in {self.alarm_rate:.1%} of decisions."
        )


def drive_alone(simulator: Simulator, agent: Policy, episodes: Iterator[int]) -> Steps:
    return Drive(simulator, UNGATED, episodes).follow(agent).finish()


def warning_scores(steps: Steps, assess: Assess, signal: Signal) -> np.ndarray:
    """For each episode that ends in a crash, the highest score that came in time.

    That is within WINDOW of the crash, and while the world model still knew an action that avoids a collision.
    """
    first, closing = steps.bounds[steps.table["crashed"][steps.bounds[:, 1] - 1]].T
    if len(first) == 0:
        return np.zeros(0)
    length = max(round(WINDOW / steps.scene.road.period), 1)
    window = np.maximum(closing[:, None] - np.arange(length, 0, -1), first[:, None]).ravel()
    risks, proposed = assess(steps.scene[window]), steps.table["proposed"][window].astype(np.int64)
    doubtful = np.flatnonzero(risks.of(proposed) >= COLLISION_SCORE)
    too_late = np.zeros(len(window), bool)
    too_late[doubtful] = risks.of_all(doubtful).min(axis=1) >= COLLISION_SCORE
    too_late[::length] = False  # nothing earlier could count
    return np.where(too_late, -np.inf, signal(risks, proposed)).reshape(-1, length).max(axis=1)


def calibrate(batches: Iterator[Steps], miss_rate: float, wanted: int, assess: Assess, signal: Signal) -> Calibration:
    """Take batches of the agent's own driving until there are `wanted` unsafe episodes, or no more batches."""
    steps = next(batches)
    scores, episodes = warning_scores(steps, assess, signal), len(steps.bounds)
    while len(scores) < wanted and (more := next(batches, None)) is not None:
        scores, episodes = np.r_[scores, warning_scores(more, assess, signal)], episodes + len(more.bounds)
    threshold, alarm_rate = conformal_threshold(scores, miss_rate), None
    if threshold is not None:
        rows = np.random.default_rng(0).permutation(steps.decisions)[:SAMPLED]
        usual = signal(assess(steps.scene[rows]), steps.table["proposed"][rows].astype(np.int64))
        alarm_rate = float((usual >= threshold).mean())
    return Calibration(miss_rate, threshold, alarm_rate, episodes, len(scores), unsafe_episodes_needed(miss_rate))


def recalibrate(run: StoredRun, this: Round) -> None:
    """Calibrate a round's new predictor, if the run's mode asks anyone or the last predictor was calibrated."""
    gate, earlier = run.config.gate, this.previous.file("calibration.json")
    if this.file("calibration.json").exists():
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
    calibration = calibrate(
        _held_out(run, int(fitted.parent.name), episodes, imagined),
        miss_rate,
        2 * unsafe_episodes_needed(miss_rate),  # so that no single odd episode sets the threshold
        lambda scene: Assessment(scene, model, predictor),
        Assessment.of,
    )
    ask_above, note = _verdict(run, calibration)
    if imagined:
        note += " The episodes were imagined; `hitl calibrate` uses real ones."
    log.log(logging.WARNING if ask_above is None else logging.INFO, note)
    path = fitted.with_name("calibration.json")
    spent = read_json(path)["spent"] if path.exists() else {"episodes": 0, "crashes": 0}
    if not imagined:
        spent["episodes"] += calibration.episodes
        spent["crashes"] += calibration.unsafe_episodes
    stored = asdict(calibration) | {"ask_above": ask_above, "note": note, "asked_for": asked_for, "spent": spent}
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


def _verdict(run: StoredRun, calibration: Calibration) -> tuple[float | None, str]:
    """The threshold for the gate, if it can be used, and what to tell the user."""
    gate, words = run.config.gate, calibration.in_words()
    instead = f"The oracle is asked from the gate's threshold, {gate.threshold:g}, with no guarantee."
    if calibration.threshold is None or calibration.alarm_rate is None:
        return None, f"{words} {instead}"
    if calibration.threshold >= gate.threshold:
        return calibration.threshold, f"{words} The gate's own {gate.threshold:g} is lower, so it asks from there."
    budget = ORACLE_BUDGET if gate.oracle_budget is None else gate.oracle_budget
    if gate.mode == "intervention" and (queries := calibration.alarm_rate * run.config.exploration.steps) > budget:
        advice = "Raise gate.oracle_budget or gate.miss_rate."
        return None, f"{words} That would take {queries:,.0f} queries, and the budget is {budget:,}. {instead} {advice}"
    return calibration.threshold, words
