"""A drive as a learner is given it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hitl.agents.agent import Agent
from hitl.agents.learners.protocol import Experience
from hitl.core.errors import HitlError
from hitl.envs.steps import AGENT, ORACLE, Steps
from hitl.gating.driving import Drive, Transition
from hitl.gating.gates import Assessment, Decision, Gate, Oracle
from hitl.storage.run import StoredRun


class LearningEpisodes:
    """`Episodes`. Without a `run` nothing came before them, and without an `oracle` no request is answered."""

    def __init__(
        self,
        drive: Drive,
        agent: Agent,
        pay: Callable[[Transition], tuple[np.ndarray, np.ndarray]],
        run: StoredRun | None = None,
        oracle: Oracle | None = None,
        log: Callable[[str, float], None] = lambda name, value: None,
    ) -> None:
        self._drive, self._agent, self._pay, self._run, self._oracle = drive, agent, pay, run, oracle
        self._shield, self.log = drive.shield, log
        self.observations, self.decisions = agent.observe(drive.scene), 0

    def step(self, proposed: np.ndarray, ask: np.ndarray | None = None) -> Experience:
        if ask is not None and np.shape(ask) != (len(self.observations),):
            raise HitlError(f"`ask` must be a mask of shape ({len(self.observations)},), not {np.shape(ask)}.")
        self._drive.shield = self._shield
        if ask is not None and self._oracle is not None and np.any(ask):
            gate = _OnRequest(self._shield.gate, self._oracle, np.flatnonzero(ask))
            self._drive.shield = replace(self._shield, gate=gate)
        agent, before, turn = self._agent, self.observations, self._drive.step(proposed)
        outcome, self.observations = turn.outcome, agent.observe(self._drive.scene)
        self.decisions += len(before)
        after = self.observations.copy()
        after[outcome.ended] = agent.observe(turn.after[outcome.ended])
        _, executed = agent.in_own_space(turn.proposed, turn.decision.executed, turn.before.road)
        ends = outcome.terminated, outcome.truncated, outcome.crashed
        return Experience(before, np.array(proposed), executed, turn.decision.actor, after, *ends, *self._pay(turn))

    def demonstrations(self) -> Experience:
        if self._run is None or (steps := self._run.demonstrations()) is None:
            return self._nothing()
        return good_driving(self._run, self._agent, steps)

    def earlier(self) -> Experience:
        if self._run is None or (steps := self._run.exploration()) is None:
            return self._nothing()
        return self._agent.experience(steps)

    def _nothing(self) -> Experience:
        return self._agent.experience(Steps.empty(self._drive.scene.road))


def good_driving(run: StoredRun, agent: Agent, steps: Steps) -> Experience:
    """Demonstrations to imitate, leaving out the driving that is judged bad."""
    rows = steps.decisions
    futures = run.world_model().predict(steps.scene[rows], steps.table["executed"][rows, None])
    safe = run.predictor().score(futures).score[:, 0] < run.config.gate.bad_from
    shown = agent.experience(steps, rows[safe & ~steps.table["crashed"][rows]])
    return replace(shown, proposed=shown.executed, actor=np.maximum(shown.actor, ORACLE))


@dataclass(frozen=True)
class _OnRequest:
    """A gate before which the oracle proposes in `rows`, in the place of the agent."""

    gate: Gate
    oracle: Oracle
    rows: np.ndarray

    def decide(self, risks: Assessment, proposed: np.ndarray) -> Decision:
        requested = Decision.keeping(proposed)
        requested.replace(*self.oracle.ask(risks.scene, self.rows, requested), self.oracle.actor)
        judged = self.gate.decide(risks, requested.executed)
        self.oracle.budget += int((judged.asked & requested.asked).sum())  # one decision is one query
        actor = np.where(judged.actor == AGENT, requested.actor, judged.actor)
        return Decision(judged.executed, actor, judged.asked | requested.asked, judged.objected)
