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
DOUBLING, MOST_CHARGE = 100_000, 6.0  # decisions in which the charge may double; more would make a crash look cheap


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

    def on(self, gravity: np.ndarray) -> np.ndarray:
        """(batch,) from the `gravity` of each decision's breach of each rule."""
        excess = np.minimum((gravity > 0).mean(axis=0) / TOLERATED_SHARE - 1, 1.0)
        self._charges = (self._charges * 2 ** (excess * len(gravity) / DOUBLING)).clip(self._least, self._most)
        return (self._charges * gravity).max(axis=1)


def learning_reward(run: StoredRun) -> Callable[[Transition], Pay]:
    """highway-env's reward in the units of the run's first driving, and the charges."""
    shown: Any = run.first_driving()
    rows = shown.decisions
    rewards = shown.table["reward"][rows[~(shown.table["crashed"][rows] | left_road(shown.scene[rows + 1]))]]
    typical, spread = (float(rewards.mean()), max(float(np.ptp(rewards)), 0.1)) if len(rewards) else (0.0, 1.0)
    predictor, threshold, charges = run.predictor(), max(run.config.gate.threshold, 0.1), _charges(run)
    fixed = run.config.learning.objection_charge is not None
    objection = RisingCharge(charges.objection, charges.objection if fixed else max(MOST_CHARGE, charges.objection))

    def pay(turn: Transition) -> Pay:
        earned = (turn.outcome.reward - typical) / spread + progress_pay(turn.before, turn.after)
        charged = charges.override * (turn.risks.so_far(turn.proposed) >= threshold)
        if isinstance(predictor, LabelledPredictor):
            moments = Moments.after(turn.before, turn.after, turn.decision.executed)
            charged += objection.on(predictor.gravity(moments))
            if predictor.ratings:
                charged += charges.objection * (predictor.ratings.objection(turn.after) >= 0.5)
        lost, scale = turn.outcome.crashed | left_road(turn.after), CRASH_COST / charges.crash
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
