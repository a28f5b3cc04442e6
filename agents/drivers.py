"""Simulated drivers: baselines, a good driver who serves as the oracle, and the same driver with lapses."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hitl.envs.controls import WHEEL
from hitl.envs.scene import Scene
from hitl.world_model.facts.measures import pace
from hitl.world_model.futures import Futures, WorldModel, every_action
from hitl.world_model.risk import TOLERATED

MEAN_LAPSE = 2.0  # s


class Policy(Protocol):
    """Anything that drives: an agent, a demonstrator or an oracle."""

    def act(self, scene: Scene) -> np.ndarray:
        """(batch,) actions. An oracle that does not answer gives -1."""


class RandomDriver:
    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def act(self, scene: Scene) -> np.ndarray:
        return self._rng.integers(len(scene.road.actions), size=len(scene))


@dataclass(frozen=True)
class ConstantDriver:
    action: str  # IDLE where the road has no such action

    def act(self, scene: Scene) -> np.ndarray:
        names = scene.road.meanings
        return np.full(len(scene), names.index(self.action if self.action in names else "IDLE"))


@dataclass(frozen=True)
class SimulatedExpert:
    """Takes the quickest of the actions that its own world model finds safe. It sees only the scene."""

    model: WorldModel

    def act(self, scene: Scene) -> np.ndarray:
        futures = self.model.predict(scene, every_action(scene))
        facts = futures.facts
        appeal = (  # in m/s
            0.6 * facts["speed"]
            + 0.4 * pace(facts)
            + 0.02 * np.minimum(facts["gap_ahead"], 60)
            - 0.3 * facts["lanes_to_right"]
            - 0.1 * np.abs(facts["lane_shift"])
            - 8.0 * np.maximum(1 - facts["time_to_collision"] / 2, 0)
            + 1e-3 * (futures.actions == scene.road.actions.index("IDLE"))
        )
        if not scene.road.rules["parallel"][0] or scene.road.controls is not None:
            appeal = appeal + _road_appeal(futures)
        return np.argmax(appeal - 1e4 * np.maximum(futures.collision.astype(float), TOLERATED / 2), axis=1)


def _road_appeal(futures: Futures) -> np.ndarray:
    """What else a driver wants, in m/s: to reach the exit lane in time, or with a wheel in hand, to hold a lane."""
    road, facts = futures.scene.road, futures.facts
    if road.controls is not None:
        too_fast = np.maximum(facts["speed"] - road.lanes["speed_limit"][futures.scene.ego["lane"], None], 0)
        wheel = np.abs(road.controls.settings / road.controls.scale)[futures.actions, WHEEL]
        return -2 * facts["off_centre"] - 2 * too_fast - 1.5 * wheel
    to_go = np.nan_to_num(road.lanes_from_goal[futures.scene.ego["target_lane"], None])
    hurry = np.maximum(facts["speed"] - np.median(road.target_speeds), 0) * (to_go != 0)
    return 10 * (np.abs(to_go) - np.abs(to_go - facts["lane_shift"])) * road.lanes_from_goal.any() - 1.2 * hurry


class LapsingDriver:
    """A simulated demonstrator: a good driver who now and then does nothing for a few seconds."""

    def __init__(self, driver: Policy, rate: float, seed: int) -> None:
        """`rate` is lapses a second. Each row of the batch must stay the same car from call to call."""
        self._driver, self._rate = driver, rate
        self._rng = np.random.default_rng(seed)
        self._away = np.zeros(0)  # s of lapse left, by row

    def act(self, scene: Scene) -> np.ndarray:
        period = scene.road.period
        away = np.resize(self._away, len(scene)) - period
        starting = self._rng.random(len(scene)) < self._rate * period
        away = np.where(starting, self._rng.exponential(MEAN_LAPSE, len(scene)), away)
        self._away = np.where(scene.ego["time"] > 0, away, 0.0)
        return np.where(self._away > 0, ConstantDriver("IDLE").act(scene), self._driver.act(scene))
