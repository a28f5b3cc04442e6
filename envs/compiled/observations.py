"""Which of highway-env's observations are compiled."""

from typing import Any, Protocol

import numpy as np
from highway_env.envs.common.observation import (
    ExitObservation,
    KinematicObservation,
    OccupancyGridObservation,
    TimeToCollisionObservation,
)

from hitl.envs.class_changes import changes, shadowed
from hitl.envs.compiled.grid_observation import OccupancyGrid
from hitl.envs.compiled.kinematics_observation import ExitKinematics, Kinematics
from hitl.envs.compiled.ttc_observation import TimeToCollision
from hitl.envs.road import Road

_COMPILED: dict[type, Any] = {
    KinematicObservation: Kinematics,
    ExitObservation: ExitKinematics,
    OccupancyGridObservation: OccupancyGrid,
    TimeToCollisionObservation: TimeToCollision,
}


class CompiledObserver(Protocol):
    def __call__(self, worlds: np.ndarray, cars: np.ndarray, sights: np.ndarray) -> np.ndarray:
        """Each world's observation. `sights` is how far each ego sees, in m."""


def make_observer(env: Any, road: Road) -> CompiledObserver | None:
    """The compiled version of an unwrapped environment's observation, if there is one."""
    stock = env.observation_type
    if type(stock) not in _COMPILED or changes(type(stock)) or shadowed(stock):
        return None
    return _COMPILED[type(stock)](stock, road)
