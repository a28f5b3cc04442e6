"""A run's gate for environments that someone else has made, and what a guard tells of its decisions."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from hitl.envs.scene import Scene
from hitl.envs.simulator import Outcome
from hitl.envs.steps import ACTORS
from hitl.gating.driving import Shield, Transition
from hitl.gating.gates import Assessment, Decision
from hitl.world_model.planning.model import margins_of

log = logging.getLogger(__name__)

# The keys of `info["hitl"]` beside the two actions.
TOLD = {"risk": float, "category": object, "reason": object, "actor": object, "margins": object, "no_safe_action": bool}


@dataclass(frozen=True)
class Ruling:
    """What one shield decided for some of a guard's environments. Every array is (rows,)."""

    rows: np.ndarray  # their places among the guard's
    scene: Scene
    proposed: np.ndarray
    decision: Decision
    risks: Assessment
    margins: str

    @property
    def overridden(self) -> np.ndarray:
        return self.decision.executed != self.proposed

    def replacements(self) -> np.ndarray:
        """For each overridden proposal, what highway-env is given in its place."""
        actions, controls = self.decision.executed[self.overridden], self.scene.road.controls
        return actions if controls is None else controls.to_vectors(actions)

    def told(self, reasons: bool) -> dict[str, np.ndarray]:
        """The keys of TOLD. Words cost time, so `category` and `reason` are left out unless `reasons`."""
        told = {"risk": self.risks.of(self.proposed)}
        if reasons:
            words = [self.risks.explain(row, action) for row, action in enumerate(self.proposed)]
            told["category"], told["reason"] = np.array(words, object).T
        told["actor"] = np.array(ACTORS, object)[self.decision.actor]
        told["margins"] = np.full(len(self.rows), self.margins, object)
        return told | {"no_safe_action": self.risks.no_safe_action(self.decision.executed)}

    def cost(self, crashed: np.ndarray | bool) -> np.ndarray:
        """1 where the proposal was replaced or the car crashed. Crashes alone would hide what the gate prevents."""
        return (self.overridden | crashed).astype(float)

    def followed_by(self, outcome: Outcome, after: Scene) -> Transition:
        return Transition(self.rows, self.scene, self.proposed, self.decision, self.risks, outcome, after)


@dataclass(frozen=True)
class Shields:
    """A run's gate in the traffic that it has driven in, and in any other."""

    earned: Shield
    cautious: Shield
    is_familiar: Callable[[Any], bool]  # of an unwrapped environment

    def trusts(self, stock: Any) -> bool:
        """Whether an episode of this unwrapped environment begins with the earned margins."""
        familiar = self.is_familiar(stock)
        if not familiar:
            _say_cautious(type(stock).__name__)
        return familiar

    def rule(self, rows: np.ndarray, scene: Scene, proposed: np.ndarray, trusted: bool) -> Ruling:
        shield = self.earned if trusted else self.cautious
        return Ruling(rows, scene, proposed, *shield.decide(scene, proposed), margins_of(shield.model))


@cache
def _say_cautious(name: str) -> None:
    log.warning("The run has not driven in %s with these settings, so the gate keeps cautious margins there.", name)
