"""What the compiled back end needs to know about one kind of episode."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import coordinates, covers
from hitl.envs.kernel.random import uniform
from hitl.envs.kernel.state import IDM, LINEAR, record
from hitl.envs.road import Driver, Road
from hitl.envs.simulator import Outcome

_BEHAVIOUR = "highway_env.vehicle.behavior."
# Each class of stock traffic that the kernel reproduces: its kind, and its constants.
TRAFFIC = {
    _BEHAVIOUR + "IDMVehicle": (IDM, Driver()),
    _BEHAVIOUR + "LinearVehicle": (LINEAR, Driver(time_gap=2.5)),
    _BEHAVIOUR + "AggressiveVehicle": (LINEAR, Driver(time_gap=2.5, change_gain=1.0)),
    _BEHAVIOUR + "DefensiveVehicle": (LINEAR, Driver(time_gap=2.5, change_gain=1.0)),
}
STATUS = record(x="f8", speed="f8", forward_speed="f8", target_speed="f8", along="f8", lane="i4", target_lane="i4",
                crashed="?", on_road="?")  # fmt: skip


class Task(ABC):
    """Starts, pays and ends episodes as one of highway-env's classes does."""

    def __init__(self, config: dict[str, Any], road: Road) -> None:
        self.config, self.road = config, road
        self.traffic_kind = TRAFFIC[config["other_vehicles_type"]][0]

    @property
    @abstractmethod
    def capacity(self) -> int:
        """The most vehicles and obstacles that an episode holds."""

    @abstractmethod
    def spawn(self, worlds: np.ndarray, cars: np.ndarray, chosen: np.ndarray) -> None:
        """Start an episode in each chosen world, drawing from its generator just as highway-env does."""

    @abstractmethod
    def judge(self, worlds: np.ndarray, cars: np.ndarray, actions: np.ndarray) -> Outcome:
        """The reward and end flags after a decision."""

    def status(self, worlds: np.ndarray, cars: np.ndarray) -> np.ndarray:
        """(worlds,) STATUS of each ego."""
        status = np.empty(len(worlds), STATUS)
        _read_status(self.road.lanes, worlds, cars, status)
        return status


def rescale(value: Any, low: float, high: float) -> Any:
    """Map [low, high] onto [0, 1]."""
    return (value - low) / (high - low)


@kernel
def _read_status(lanes: Records, worlds: Records, cars: Records, status: Records) -> None:
    for row in range(len(worlds)):
        car, out = cars[row, worlds[row].ego], status[row]
        out.along, across = coordinates(lanes[car.lane], car.x, car.y)
        out.on_road = covers(lanes[car.lane], out.along, across, 0.0)
        out.x, out.speed, out.forward_speed, out.target_speed = car.x, car.speed, car.speed * car.cos, car.target_speed
        out.lane, out.target_lane, out.crashed = car.lane, car.target_lane, car.crashed


@part
def randomise_behaviour(world: Record, car: Record) -> None:
    if car.kind == LINEAR:
        for k, typical in enumerate((0.3, 0.3, 2.0)):
            car.gains[k] = uniform(world, 0.5 * typical, 1.5 * typical)
        car.gains[3] = uniform(world, 5 - 0.07, 5 + 0.07)
        car.gains[4] = uniform(world, 5 / 0.6 - 1.5, 5 / 0.6 + 1.5)
    car.exponent = uniform(world, 3.5, 4.5)
