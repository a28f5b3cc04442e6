"""Who turns scenes into observations."""

from typing import Protocol

import numpy as np
from gymnasium.spaces import Box

from hitl.agents.extra_features import Extras
from hitl.agents.observation import observation_space, observe
from hitl.envs.road import Road
from hitl.envs.scene import Scene


class Observer(Protocol):
    """An `Agent` is one."""

    observation_space: Box

    def observe(self, scene: Scene) -> np.ndarray: ...


class PlainObserver:
    """The features that need nothing from a run."""

    def __init__(self, road: Road, past: bool = False) -> None:
        self._extras = Extras(past).on(road)
        self.observation_space = observation_space(road, self._extras.size)

    def observe(self, scene: Scene) -> np.ndarray:
        return np.hstack([observe(scene), self._extras.of(scene)])
