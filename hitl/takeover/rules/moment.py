"""What a takeover rule is shown, and what it answers."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hitl.envs.scene import Scene
from hitl.gating.gates import Assessment
from hitl.world_model.facts.measures import observed_facts

ALARMING = 1e9  # the highest score
BLIND = 2.0  # s; a car that sees less of the road than it drives in these is blind


def is_blind(scene: Scene) -> np.ndarray:
    return scene.ego["sight"] < BLIND * scene.ego["speed"]


class Moment:
    """A batch of scenes, and the action that the agent proposes in each. Costly things are worked out on demand."""

    def __init__(self, risks: Assessment, proposed: np.ndarray) -> None:
        self.scene: Scene = risks.scene
        self.proposed = proposed
        self._risks, self._rows = risks, np.arange(len(proposed))
        self._known: dict[object, np.ndarray] = {}

    def __getitem__(self, rows: np.ndarray) -> "Moment":
        """Some of the batch. What is worked out for it is known to the whole."""
        part = copy(self)
        part.scene, part.proposed, part._rows = self.scene[rows], self.proposed[rows], self._rows[rows]
        return part

    @property
    def facts(self) -> np.ndarray:
        """(batch,) records of the present: `speed`, `gap_ahead`, `time_to_collision` and the other facts."""
        return observed_facts(self.scene, self.scene)

    @property
    def risk(self) -> np.ndarray:
        """(batch,): the gate's score of the proposed action. From 0.5 up, a collision is predicted."""
        return self._risks.of(self.proposed, self._rows)

    def explain_risk(self) -> str:
        """The gate's reason for the first moment's risk."""
        return self._risks.explain(int(self._rows[0]), int(self.proposed[0]))[1]

    def once(self, measure: Callable[["Moment"], np.ndarray]) -> np.ndarray:
        """`measure(self)`, a number for each moment, computed only for those that no rule has asked about."""
        known = self._known.setdefault(measure, np.full(len(self._risks.scene), np.nan))
        missing = np.flatnonzero(np.isnan(known[self._rows]))
        if len(missing):
            known[self._rows[missing]] = measure(self[missing])
        return known[self._rows]


class TakeoverRule(Protocol):
    """It may also have `reason(moment) -> str`, which is given a batch of one."""

    def score(self, moment: Moment) -> np.ndarray:
        """(batch,): how much a person is needed, on any scale. Thresholds are found for it."""


def scores(rule: TakeoverRule, moment: Moment) -> np.ndarray:
    """A rule's scores. One that is no number raises the alarm."""
    return np.nan_to_num(np.asarray(rule.score(moment), float), nan=ALARMING).clip(-ALARMING, ALARMING)


def reason(rule: TakeoverRule, moment: Moment) -> str:
    """The words shown with a request."""
    if hasattr(rule, "reason"):
        return str(rule.reason(moment))
    return f"Its score is {scores(rule, moment)[0]:.3g}."


@dataclass(frozen=True)
class OrWhenBlind:
    """A rule that also asks whenever the car is blind."""

    rule: TakeoverRule

    def score(self, moment: Moment) -> np.ndarray:
        return np.where(is_blind(moment.scene), ALARMING, self.rule.score(moment))

    def reason(self, moment: Moment) -> str:
        sight = moment.scene.ego["sight"][0]
        return f"The car sees only {sight:.0f} m." if is_blind(moment.scene)[0] else reason(self.rule, moment)
