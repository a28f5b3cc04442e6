"""The gate's three modes: Algorithms 1 to 3 of the safe-exploration paper, and `off`."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Protocol, cast

import numpy as np

from hitl.agents.drivers import Policy, SimulatedExpert
from hitl.envs.scene import Scene
from hitl.envs.steps import AGENT, GATE, ORACLE
from hitl.gating.asking import UNSURE, Answered, AskedAbout
from hitl.gating.nearest_safe import nearest_safe
from hitl.world_model.facts.measures import pace
from hitl.world_model.futures import Futures, WorldModel
from hitl.world_model.physics.driver_state import estimated
from hitl.world_model.risk import COLLISION_SCORE, AnomalyPredictor, Risk

Mode = Literal["self", "intervention", "joint", "off"]
NO_ANSWER = -1
LANE_WORTH, RISK_WORTH = 3.0, 10.0  # m/s that a lane's difference, and a risk of 1, count as in choosing a substitute

_EFFECT = np.dtype([("speed", float), ("lane_shift", float), ("pace", float)])


class Assessment:
    """The risk of each action in a batch of scenes, worked out only as far as someone asks."""

    def __init__(self, scene: Scene, model: WorldModel, predictor: AnomalyPredictor) -> None:
        self.scene, self._model, self._predictor = scene, model, predictor
        shape = (len(scene), len(scene.road.actions))
        self.known = np.full(shape, np.nan)  # of the listed actions; NaN where nobody asked
        self._unlisted: dict[tuple[int, int], float] = {}  # of other continuous ones, by row and action
        self._effects = np.zeros(shape, _EFFECT)
        self._calls: list[tuple[np.ndarray, Futures, Risk]] = []

    def of(self, actions: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """The risk of one action in each of `rows`, an index array; by default in all."""
        rows = np.arange(len(self.scene)) if rows is None else rows
        missing = np.isnan(self.so_far(actions, rows))
        self._score(rows[missing], actions[missing, None])
        return self.so_far(actions, rows)

    def so_far(self, actions: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Like `of`, but NaN where nobody has asked."""
        rows = np.arange(len(self.scene)) if rows is None else rows
        if self.scene.road.controls is None:
            return self.known[rows, actions]
        unlisted = actions >= self.known.shape[1]
        risk = self.known[rows, np.where(unlisted, 0, actions)]
        keys = zip(rows[unlisted].tolist(), actions[unlisted].tolist(), strict=True)
        risk[unlisted] = [self._unlisted.get(key, np.nan) for key in keys]
        return risk

    def of_all(self, rows: np.ndarray) -> np.ndarray:
        """(rows, actions): the risk of every listed action."""
        missing = np.isnan(self.known[rows])
        counts = missing.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            self._score(rows[counts == count], np.nonzero(missing[counts == count])[1].reshape(-1, count))
        return self.known[rows]

    def least_risky(self, rows: np.ndarray, threshold: float = 0.0, near: np.ndarray | None = None) -> np.ndarray:
        """The least risky action. Those under `threshold` are equally safe, and the nearest to `near` is taken.

        Of continuous actions it is the one closest to the action `near`, listed or not.
        """
        if self.scene.road.controls is not None and near is not None:
            if len(rows) == 0:
                return near
            return nearest_safe(self.scene, rows, near, self.of(near, rows), self._of_several, threshold)
        risk = np.maximum(self.of_all(rows), np.nextafter(threshold, 0))
        not_idle = np.broadcast_to(np.array(self.scene.road.actions) != "IDLE", risk.shape)
        cost = -self._effects["pace"][rows] if near is None else self._distances(rows, near)
        return np.lexsort((not_idle, cost, risk))[:, 0]

    def _distances(self, rows: np.ndarray, near: np.ndarray) -> np.ndarray:
        """(rows, actions) m/s: how far each action is from `near`, and how likely to need another override."""
        effects = self._effects[rows]
        wanted = effects[np.arange(len(rows)), near, None]
        speed, lanes = (np.abs(effects[name] - wanted[name]) for name in ("speed", "lane_shift"))
        return speed + LANE_WORTH * lanes + (effects["speed"] - effects["pace"]) + RISK_WORTH * self.known[rows]

    def no_safe_action(self, executed: np.ndarray) -> np.ndarray:
        """(batch,): whether every action is predicted to risk a collision, as far as `executed` was judged at all."""
        risk = self.so_far(executed)
        self.of_all(np.flatnonzero(risk >= COLLISION_SCORE))
        return np.asarray((self.known >= COLLISION_SCORE).all(axis=1) & ~(risk < COLLISION_SCORE))

    def unsure(self, actions: np.ndarray) -> np.ndarray:
        """(batch,) from 0 to 1: how much a person's judgement of one action in each scene would settle."""
        self.of(actions)
        doubt = np.zeros(len(actions))
        for rows, futures, risk in self._calls:
            if risk.unsure is not None and (same := futures.actions == actions[rows, None]).any():
                doubt[rows[np.nonzero(same)[0]]] = risk.unsure()[same]
        return doubt

    def explain(self, row: int, action: int) -> tuple[str, str]:
        """The category of an action's risk, and the reason in words."""
        self.of(np.array([action]), np.array([row]))
        rows, futures, risk = next(call for call in reversed(self._calls) if action in call[1].actions[call[0] == row])
        place = int(np.flatnonzero(rows == row)[0])
        return risk.explain(place, futures.actions[place].tolist().index(action))

    def _of_several(self, actions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        self._score(rows, actions)
        return self.so_far(actions.ravel(), rows.repeat(actions.shape[1])).reshape(actions.shape)

    @cached_property
    def estimated_scene(self) -> Scene:
        """The scene with what is estimated of its drivers, which is then worked out only once."""
        return estimated(self.scene)

    def _score(self, rows: np.ndarray, actions: np.ndarray) -> None:
        if len(rows) == 0:
            return
        futures = replace(self._model.predict(self.estimated_scene[rows], actions), model=self._model)
        risk = self._predictor.score(futures)
        # A score that is no number, or that rests on one, is the highest risk: a failing gate passes nothing.
        valid = (risk.score >= 0) & np.isfinite(futures.collision)
        scores = np.where(valid, np.minimum(risk.score, 1.0), 1.0)
        effects = np.zeros(actions.shape, _EFFECT)
        effects["speed"], effects["lane_shift"] = futures.facts["speed"], futures.facts["lane_shift"]
        effects["pace"] = np.where(valid, pace(futures.facts), -np.abs(futures.facts["speed"]))
        each, listed = np.broadcast_to(rows[:, None], actions.shape), actions < self.known.shape[1]
        places = each[listed], actions[listed]
        self.known[places], self._effects[places] = scores[listed], effects[listed]
        keys = zip(each[~listed].tolist(), actions[~listed].tolist(), strict=True)
        self._unlisted.update(zip(keys, scores[~listed].tolist(), strict=True))
        self._calls.append((rows, futures, risk))


@dataclass(frozen=True)
class Decision:
    """What a gate chose, each (batch,)."""

    executed: np.ndarray
    actor: np.ndarray  # an index into `ACTORS`
    asked: np.ndarray  # the oracle was queried
    objected: np.ndarray = None  # type: ignore[assignment]  # and took over, as they saw the proposal as unsafe

    def __post_init__(self) -> None:
        if self.objected is None:
            object.__setattr__(self, "objected", np.zeros(np.shape(self.asked), bool))

    @staticmethod
    def keeping(proposed: np.ndarray) -> "Decision":
        return Decision(proposed.copy(), np.full(len(proposed), AGENT), np.zeros(len(proposed), bool))

    def replace(self, rows: np.ndarray, actions: np.ndarray, actor: int) -> None:
        self.executed[rows], self.actor[rows] = actions, actor


class Gate(Protocol):
    def decide(self, risks: Assessment, proposed: np.ndarray) -> Decision:
        """Choose what to execute in each scene of `risks`."""


@dataclass
class Oracle:
    """Someone to ask, and how many questions are left."""

    policy: Policy
    budget: float = np.inf
    actor: int = ORACLE
    attends: Literal["when asked", "always", "on request"] = "when asked"  # by the gate; or only by the learner

    @property
    def judges(self) -> bool:
        """Whether they can watch the agent, and take over only from what they see as unsafe."""
        return hasattr(self.policy, "takes_over")

    @property
    def knows_more(self) -> bool:
        """Than the gate does. The simulated expert only plans with the same model."""
        return not isinstance(self.policy, SimulatedExpert)

    def watch(
        self, scene: Scene, rows: np.ndarray, proposed: np.ndarray, decision: Decision
    ) -> tuple[np.ndarray, np.ndarray]:
        """Like `ask`, but one who `judges` takes the wheel where they object. Returns the other answers."""
        rows, answers = self.ask(scene, rows, decision)
        if not self.judges or not len(rows):
            return rows, answers
        objects = np.asarray(cast(Any, self.policy).takes_over(scene[rows], proposed[rows]), bool)
        decision.replace(rows[objects], answers[objects], self.actor)
        decision.objected[rows[objects]] = True
        return rows[~objects], answers[~objects]

    def ask(self, scene: Scene, rows: np.ndarray, decision: Decision) -> tuple[np.ndarray, np.ndarray]:
        """Ask about as many of `rows` as the budget allows. Returns the rows that were answered, and the answers."""
        rows = rows[: int(min(len(rows), self.budget))]
        self.budget -= len(rows)
        decision.asked[rows] = True
        answers = scene.road.checked(self.policy.act(scene[rows]), len(rows), NO_ANSWER) if len(rows) else rows
        return rows[answers != NO_ANSWER], answers[answers != NO_ANSWER]


class Off:
    def decide(self, risks: Assessment, proposed: np.ndarray) -> Decision:
        return Decision.keeping(proposed)


@dataclass(frozen=True)
class SafeSelfExploration:
    """Algorithm 1, keeping a proposal whose risk is under the threshold. Threshold 0 is the paper's own version."""

    threshold: float

    def decide(self, risks: Assessment, proposed: np.ndarray) -> Decision:
        decision = Decision.keeping(proposed)
        _fall_back(risks, decision, self.threshold)
        return decision


@dataclass(frozen=True)
class Intervention:
    """Algorithm 2: the oracle takes over from a risky proposal. Unanswered, the least risky action is taken.

    They are spared what they have `answered` before, and are also asked where the predictor is unsure.
    """

    threshold: float
    oracle: Oracle
    ask_above: float | None = None  # a calibrated threshold for asking, if lower than `threshold`
    answered: Answered | None = field(default_factory=Answered)  # with None, they are asked only where it is unsure
    asked_about: AskedAbout = field(default_factory=AskedAbout)

    def decide(self, risks: Assessment, proposed: np.ndarray) -> Decision:
        decision = Decision.keeping(proposed)
        rows, answers = self.oracle.watch(risks.scene, self._worth_asking(risks, proposed), proposed, decision)
        approved = np.zeros(len(proposed), bool)
        if not self.oracle.judges:
            decision.replace(rows, answers, self.oracle.actor)
        elif len(rows):  # their word settles what the predictor was unsure of, but not a collision
            approved[rows] = ((risks.unsure(proposed) >= UNSURE) & (risks.of(proposed) < COLLISION_SCORE))[rows]
        _fall_back(risks, decision, self.threshold, (decision.actor == AGENT) & ~approved)
        return decision

    def _worth_asking(self, risks: Assessment, proposed: np.ndarray) -> np.ndarray:
        oracle, risk = self.oracle, risks.of(proposed)
        if oracle.budget < 1 or oracle.attends == "on request":
            return np.zeros(0, int)
        if oracle.attends == "always" and oracle.judges:
            return np.arange(len(proposed))
        wanted = (risk >= self.threshold) & (self.answered is not None)
        if self.answered is not None:
            wanted[wanted] = self.answered.is_new(risks.scene[wanted], proposed[wanted])
        # The gate would let these through, so the guarantee needs each of them asked.
        wanted |= (risk < self.threshold) & (risk >= (np.inf if self.ask_above is None else self.ask_above))
        if oracle.knows_more:
            unsure = risks.unsure(proposed) >= UNSURE
            # With no budget to spare, it keeps no count, and so the same seed gives the same decisions.
            wanted |= unsure if oracle.budget == np.inf else self.asked_about.worth_asking(risks.scene, unsure)
        return np.flatnonzero(wanted)


@dataclass(frozen=True)
class JointExecution:
    """Algorithm 3: both propose, and the lower score wins. A tie goes to the agent; two risky proposals both lose."""

    threshold: float
    oracle: Oracle

    def decide(self, risks: Assessment, proposed: np.ndarray) -> Decision:
        decision = Decision.keeping(proposed)
        own = risks.of(proposed)
        rows, answers = self.oracle.watch(risks.scene, np.arange(len(proposed)), proposed, decision)
        better = risks.of(answers, rows) < own[rows]
        decision.replace(rows[better], answers[better], self.oracle.actor)
        _fall_back(risks, decision, self.threshold, ~decision.objected)
        return decision


def _fall_back(risks: Assessment, decision: Decision, threshold: float, among: np.ndarray | bool = True) -> None:
    """Put the least risky action in the place of any that is not under the threshold."""
    risky = np.flatnonzero((risks.of(decision.executed) >= threshold) & among)
    safest = risks.least_risky(risky, threshold, decision.executed[risky])
    changed = safest != decision.executed[risky]
    decision.replace(risky[changed], safest[changed], GATE)
