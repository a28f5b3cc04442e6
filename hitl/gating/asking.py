"""Where asking for help is worth a person's time."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from hitl.envs.scene import SIGHT, Scene
from hitl.envs.steps import Steps
from hitl.world_model.facts.measures import commands, observed_facts
from hitl.world_model.facts.texts import texts_within

ENOUGH = 2  # answers about one kind of situation
OF_ONE_TEXT = 4  # questions between two fits
UNSURE = 0.6  # of `Risk.unsure`, from which someone who may know more is asked

_EDGES = {
    "lane": (1, 2, 3),
    "speed": (7.5, 12.5, 17.5, 22.5, 27.5),
    "gap_ahead": (15, 40),
    "gap_alongside": (10,),
    "place": tuple(range(1, 9)),
}


def situations(scene: Scene, proposed: np.ndarray) -> np.ndarray:
    """(batch,): a number for each kind of situation, by the proposal, the lane, the speed and the room."""
    facts, kinds = observed_facts(scene, scene), commands(scene.road, proposed)
    for name, edges in _EDGES.items():
        kinds = kinds * (len(edges) + 1) + np.digitize(facts[name], edges)
    return kinds


@dataclass(frozen=True)
class Answered:
    """The kinds of situation in which the oracle has already shown what to do."""

    kinds: np.ndarray = field(default_factory=lambda: np.zeros(0, int))

    @staticmethod
    def within(steps: Steps | None) -> "Answered":
        if steps is None:
            return Answered()
        rows = np.flatnonzero(steps.table["asked"])
        kinds, counts = np.unique(situations(steps.scene[rows], steps.table["proposed"][rows]), return_counts=True)
        return Answered(kinds[counts >= ENOUGH])

    def is_new(self, scene: Scene, proposed: np.ndarray) -> np.ndarray:
        return ~np.isin(situations(scene, proposed), self.kinds)


class AskedAbout:
    """Keeps one lingering thing from being asked about at every decision."""

    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def worth_asking(self, scene: Scene, unsure: np.ndarray) -> np.ndarray:
        """Those of the `unsure` that show no text, or one that has not had its questions."""
        rows, _, codes, away = texts_within(scene, SIGHT)
        wanted = unsure.copy()
        for row in np.intersect1d(np.flatnonzero(unsure), rows):
            nearest_first = codes[rows == row][np.argsort(away[rows == row], kind="stable")].tolist()
            open_to = [code for code in nearest_first[:2] if self._counts[code] < OF_ONE_TEXT]
            self._counts.update(open_to)
            wanted[row] = bool(open_to)
        return wanted
