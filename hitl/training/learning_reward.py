"""What learners are paid and charged. It is never reported as a return."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hitl.agents.learners.reward_shaping import left_road, progress_pay
from hitl.gating.driving import Transition
from hitl.storage.run import StoredRun
from hitl.world_model.facts.moments import Moments
from hitl.world_model.predictor.labelled import LabelledPredictor

CRASH_COST = 10.0  # rewards and costs are scaled so that a crash costs this
TOLERATED_SHARE = 0.003  # of decisions that break any one rule, some of which cannot be helped
DOUBLING, MOST_CHARGE = 50_000, 24.0  # decisions in which a charge may double, and where it stops
SETTLING, AT_REST = 2.0, 1.0  # s and m/s
CRASH_OVER_RULE = 2.0  # a crash is charged at least so many times the dearest rule, or it would be a way out


class Pay(NamedTuple):
    """For one decision of each episode."""

    reward: np.ndarray
    cost: np.ndarray


class Charges(NamedTuple):
    """What learning is charged, where 1 is the difference between the demonstrator's worst and best step."""

    crash: float
    objection: float
    override: float = 1.0


IN_FORESEEN_TRAFFIC = Charges(crash=25.0, objection=1.0)
AMONG_SURPRISES = Charges(crash=100.0, objection=2.0)  # where drivers brake unforeseen, more room has to be kept


class RisingCharge:
    """The charge for breaking each rule. It rises while the agent keeps doing so, since no fixed one suits them all."""

    def __init__(self, least: float, most: float) -> None:
        self._least, self._most, self._charges = least, most, np.array([least])

    @property
    def highest(self) -> float:
        return float(self._charges.max())

    def on(self, gravity: np.ndarray, avoidable: np.ndarray) -> np.ndarray:
        """(batch,) from the `gravity` of each breach, by decision and rule. What is not `avoidable` costs the least."""
        counted = avoidable.sum()
        excess = np.minimum((gravity[avoidable] > 0).sum(axis=0) / TOLERATED_SHARE - counted, counted)
        self._charges = (self._charges * 2 ** (excess / DOUBLING)).clip(self._least, self._most)
        return (np.where(avoidable[:, None], self._charges, self._least) * gravity).max(axis=1)


def _had_a_choice(turn: Transition) -> np.ndarray:
    """An episode may begin in breach of a rule, and a car at rest cannot back out of one."""
    before, after = turn.before.ego, turn.after.ego
    return (before["time"] >= SETTLING) & (np.maximum(before["speed"], after["speed"]) > AT_REST)


def learning_reward(run: StoredRun) -> Callable[[Transition], Pay]:
    """highway-env's reward in the units of the run's first driving, and the charges."""
    shown: Any = run.first_driving()
    rows = shown.decisions
    rewards = shown.table["reward"][rows[~(shown.table["crashed"][rows] | left_road(shown.scene[rows + 1]))]]
    typical, spread = (float(rewards.mean()), max(float(np.ptp(rewards)), 0.1)) if len(rewards) else (0.0, 1.0)
    predictor, threshold, charges = run.predictor(), run.config.gate.bad_from, _charges(run)
    fixed, fixed_crash = run.config.learning.objection_charge is not None, run.config.learning.crash_charge is not None
    objection = RisingCharge(charges.objection, charges.objection if fixed else max(MOST_CHARGE, charges.objection))

    def pay(turn: Transition) -> Pay:
        earned = (turn.outcome.reward - typical) / spread + progress_pay(turn.before, turn.after)
        charged = charges.override * (turn.risks.so_far(turn.proposed) >= threshold)
        lost = turn.outcome.crashed | left_road(turn.after)
        if isinstance(predictor, LabelledPredictor):
            gravity = predictor.gravity(Moments.after(turn.before, turn.after, turn.decision.executed))
            charged += objection.on(gravity, ~lost & _had_a_choice(turn))
            if predictor.ratings:
                charged += charges.objection * (predictor.ratings.objection(turn.after) >= 0.5)
        scale = CRASH_COST / max(charges.crash, 0.0 if fixed_crash else CRASH_OVER_RULE * objection.highest)
        return Pay(np.where(lost, 0.0, scale * earned), np.where(lost, CRASH_COST, scale * charged))

    return pay


def _charges(run: StoredRun) -> Charges:
    surprises = not run.part("world_model") and run.fitted_model().model.margins.braking > 0
    usual, settings = AMONG_SURPRISES if surprises else IN_FORESEEN_TRAFFIC, run.config.learning
    return Charges(
        usual.crash if settings.crash_charge is None else settings.crash_charge,
        usual.objection if settings.objection_charge is None else settings.objection_charge,
        settings.override_charge,
    )
