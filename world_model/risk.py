"""What an anomaly predictor is asked, and what it answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hitl.envs.scene import Scene
from hitl.world_model.defaults import COLLISION_SCORE as COLLISION_SCORE
from hitl.world_model.defaults import DEFAULT_THRESHOLD as DEFAULT_THRESHOLD
from hitl.world_model.futures import Futures
from hitl.world_model.in_the_way import in_the_way
from hitl.world_model.planning.lookahead import TOLERATED as TOLERATED
from hitl.world_model.planning.model import PhysicsModel

OFF_ROAD = "The car would leave the road, or all but leave it."


@dataclass(frozen=True)
class Risk:
    """The judgement of each candidate action."""

    score: np.ndarray  # (batch, candidates) in [0, 1]; low is safe
    explain: Callable[[int, int], tuple[str, str]]  # (row, candidate) -> (category, reason); words cost time
    unsure: Callable[[], np.ndarray] | None = None  # like `score`: how much a person's judgement would settle


class AnomalyPredictor(Protocol):
    def score(self, futures: Futures) -> Risk:
        """Judge predicted futures."""


def combine(collision: np.ndarray, disapproval: np.ndarray | float) -> np.ndarray:
    """One score from predicted collisions and the chance of a bad label. A collision always ranks worse."""
    physical = np.interp(collision, (0, TOLERATED, 1), (0, COLLISION_SCORE, 1))
    return np.maximum(physical, 0.999 * COLLISION_SCORE * disapproval)


def leaves_road(futures: Futures, row: int, candidate: int) -> bool:
    """Whether an action's danger lies in the road's edge: it would be there with no traffic too."""
    if futures.scene.road.controls is None or futures.collision[row, candidate] <= TOLERATED / 2:
        return False
    alone = Scene.concatenate([futures.scene[row]])
    alone.ego["objects"] = 0
    danger = (futures.model or PhysicsModel()).predict(alone, futures.actions[row, candidate].reshape(1, 1)).collision
    return bool(danger.item() > TOLERATED / 2)


class CollisionsOnly:
    """The `AnomalyPredictor` that has seen no labels."""

    def score(self, futures: Futures) -> Risk:
        def explain(row: int, candidate: int) -> tuple[str, str]:
            if leaves_road(futures, row, candidate):
                return "out_of_lane", OFF_ROAD
            if futures.collision[row, candidate] > TOLERATED / 2:
                culprit = in_the_way(futures, row, candidate)
                return "collision_risk", f"Some predicted futures leave no way to avoid a collision. {culprit}".strip()
            return "none", "No collision is predicted."

        return Risk(combine(futures.collision, 0.0), explain)
