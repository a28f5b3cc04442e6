"""What a world model is asked, and what it answers."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hitl.envs.scene import Scene
from hitl.world_model.facts.measures import commands


@dataclass(frozen=True)
class Futures:
    """What would follow each candidate action. Arrays are (batch, candidates)."""

    scene: Scene
    actions: np.ndarray
    collision: np.ndarray  # 0: every sampled future has a safe continuation; 1: all of them crash at once
    facts: np.ndarray  # FACTS of the likeliest moment just after the action
    model: "WorldModel | None" = None  # that foresaw this, for a predictor that looks further; the gate fills it in

    def __post_init__(self) -> None:
        self.facts["command"] = commands(self.scene.road, self.actions)  # here, so that no world model has to


class WorldModel(Protocol):
    """Predicts from a `Scene` alone. The same scene gives the same answer."""

    def predict(self, scene: Scene, actions: np.ndarray) -> Futures:
        """Look ahead from `actions`, (batch, candidates)."""

    def forecast(self, scene: Scene, plans: np.ndarray) -> np.ndarray:
        """The likeliest poses while the ego plays `plans`, (batch, steps).

        Returns (batch, steps + 1, 1 + MAX_OBJECTS, 4): x, y, heading and speed of the ego, then of each slot of the
        scene, starting now. Empty slots are NaN.
        """


def every_action(scene: Scene) -> np.ndarray:
    """(batch, actions): all the candidates for each moment."""
    return np.tile(np.arange(len(scene.road.actions)), (len(scene), 1))
