"""What the compiled back end needs to know about one kind of episode."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from highway_env.utils import class_from_path

from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import coordinates, covers
from hitl.envs.kernel.random import uniform
from hitl.envs.kernel.state import COMMANDED, DIRECT, IDM, LINEAR, record
from hitl.envs.road import Road
from hitl.envs.scene import SIGHT
from hitl.envs.simulator import Outcome, has_succeeded

_BEHAVIOUR = "highway_env.vehicle.behavior."
# The kind of each class of stock traffic that the kernel reproduces.
TRAFFIC = {
    _BEHAVIOUR + "IDMVehicle": IDM,
    _BEHAVIOUR + "LinearVehicle": LINEAR,
    _BEHAVIOUR + "AggressiveVehicle": LINEAR,
    _BEHAVIOUR + "DefensiveVehicle": LINEAR,
}
STATUS = record(x="f8", y="f8", speed="f8", forward_speed="f8", target_speed="f8", across="f8", lane="i4",
                target_lane="i4", crashed="?", on_road="?")  # fmt: skip


class CompiledTask(ABC):
    """Starts, pays and ends episodes as one of highway-env's classes does."""

    takes_controls = False  # whether it is reproduced with ContinuousAction too
    step_limit = math.inf  # decisions, where Gymnasium's registry wraps the class in a TimeLimit
    dims_sight = False  # whether it has fog or the like

    def __init__(self, config: dict[str, Any], road: Road) -> None:
        self.config, self.road = config, road
        self.traffic_kind = TRAFFIC[config["other_vehicles_type"]]

    @staticmethod
    def traffic_class(config: dict[str, Any]) -> type:
        return class_from_path(config["other_vehicles_type"])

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

    def stage(self, worlds: np.ndarray, cars: np.ndarray, played: np.ndarray) -> None:  # noqa: B027
        """Start and end hazards in the worlds that played, before they are observed."""

    def sights(self, worlds: np.ndarray) -> np.ndarray:
        """(2, worlds): how far the car sees, and how far a person does, in m."""
        return np.full((2, len(worlds)), SIGHT)

    def turn_over(self, worlds: np.ndarray, cars: np.ndarray, played: np.ndarray) -> None:  # noqa: B027
        """Let vehicles leave and join the worlds that played. highway-env does so after it has observed."""

    def outcome(self, worlds: np.ndarray, ego: np.ndarray, reward: np.ndarray, terminated: np.ndarray) -> Outcome:
        """Complete what `judge` found with the time limits and success. `ego` is from `status`."""
        truncated = worlds["time"] >= self.config.get("duration", math.inf)
        truncated |= worlds["ticks"] >= self.step_limit * int(self.road.rules["ticks"][0])
        success = has_succeeded(self.road, ego, terminated)
        return Outcome(reward, terminated.copy(), truncated, ego["crashed"], success)

    def on_road_pay(self, ego: np.ndarray) -> np.ndarray:
        """highway-env has no default for `on_road_reward`, but pays it where it is set."""
        return self.config.get("on_road_reward", 0) * ego["on_road"]

    def status(self, worlds: np.ndarray, cars: np.ndarray) -> np.ndarray:
        """(worlds,) STATUS of each ego."""
        status = np.empty(len(worlds), STATUS)
        _read_status(self.road.lanes, worlds, cars, status)
        return status


def rescale(value: Any, low: float, high: float) -> Any:
    """Map [low, high] onto [0, 1]."""
    return (value - low) / (high - low)


def linear_gains(config: dict[str, Any]) -> np.ndarray:
    """(5,) the gains of linear traffic that is never randomised."""
    traffic = class_from_path(config["other_vehicles_type"])
    linear = TRAFFIC[config["other_vehicles_type"]] == LINEAR
    return np.array([*traffic.ACCELERATION_PARAMETERS, *traffic.STEERING_PARAMETERS]) if linear else np.zeros(5)


@kernel
def _read_status(lanes: Records, worlds: Records, cars: Records, status: Records) -> None:
    for row in range(len(worlds)):
        car, out = cars[row, worlds[row].ego], status[row]
        along, out.across = coordinates(lanes[car.lane], car.x, car.y)
        out.on_road = covers(lanes[car.lane], along, out.across, 0.0)
        out.x, out.speed, out.forward_speed, out.target_speed = car.x, car.speed, car.speed * car.cos, car.target_speed
        out.y, out.lane, out.target_lane, out.crashed = car.y, car.lane, car.target_lane, car.crashed


@part
def ego_kind(rules: Record) -> int:
    return DIRECT if rules.continuous else COMMANDED


@part
def randomise_behaviour(world: Record, car: Record) -> None:
    if car.kind == LINEAR:
        for k, typical in enumerate((0.3, 0.3, 2.0)):
            car.gains[k] = uniform(world, 0.5 * typical, 1.5 * typical)
        car.gains[3] = uniform(world, 5 - 0.07, 5 + 0.07)
        car.gains[4] = uniform(world, 5 / 0.6 - 1.5, 5 / 0.6 + 1.5)
    car.exponent = uniform(world, 3.5, 4.5)
