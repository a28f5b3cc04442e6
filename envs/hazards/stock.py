"""Hazard episodes on stock highway-env: the Gymnasium environment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from highway_env.envs.highway_env import HighwayEnvFast
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.kinematics import Vehicle
from highway_env.vehicle.objects import Obstacle

from hitl.core.errors import HitlError
from hitl.envs.hazards.catalogue import DEFAULT_MIX, checked_rates
from hitl.envs.hazards.director import Director
from hitl.envs.kernel.state import DIRECT, IDM, OBSTACLE, VEHICLE, WORLD
from hitl.envs.road import Road, read_road
from hitl.envs.scene import SIGHT
from hitl.envs.words import code_of


def as_records(env: Any, road: Road, things: list[Any], capacity: int) -> tuple[np.ndarray, np.ndarray]:
    """What a director reads, as a batch of one. An id is a place in `things`."""
    worlds, cars = np.zeros(1, WORLD), np.zeros((1, max(capacity, len(things))), VEHICLE)
    worlds["seed"], worlds["ticks"], worlds["ego"] = env.hazard_key, env.steps, things.index(env.vehicle)
    worlds["count"] = worlds["next_id"] = len(things)
    listed = cars[0, : len(things)]
    for index, (car, thing) in enumerate(zip(listed, things, strict=True)):
        car["id"], (car["x"], car["y"]), car["speed"] = index, thing.position, thing.speed
        car["kind"] = IDM if isinstance(thing, IDMVehicle) else DIRECT if isinstance(thing, Vehicle) else OBSTACLE
        car["length"], car["crashed"], car["lane"] = thing.LENGTH, thing.crashed, road.index[thing.lane_index]
        car["target_lane"] = road.index[getattr(thing, "target_lane_index", thing.lane_index)]
        car["target_speed"], car["timer"] = getattr(thing, "target_speed", 0), getattr(thing, "timer", 0)
        car["changes_lanes"] = getattr(thing, "enable_lane_change", True)
        car["width"], car["description"] = thing.WIDTH, code_of(getattr(thing, "description", None))
    listed["ranked"] = np.argsort(listed["x"], kind="stable")
    listed["rank"] = np.argsort(listed["ranked"])
    return worlds, cars


class HazardEnv(HighwayEnvFast):
    """highway-fast-v0 with hazards, and an ego that can stop. The setting `hazards` gives onsets a minute by kind."""

    def __init__(
        self, config: dict[str, Any] | None = None, render_mode: str | None = None, hazards: Mapping = DEFAULT_MIX
    ) -> None:
        super().__init__({"hazards": dict(hazards), **(config or {})}, render_mode)

    @classmethod
    def default_config(cls) -> dict[str, Any]:
        action = {"type": "DiscreteMetaAction", "target_speeds": [0, 5, 10, 15, 20, 25, 30]}
        return super().default_config() | {"action": action, "hazards": dict(DEFAULT_MIX)}

    def _reset(self) -> None:
        checked_rates(self.config["hazards"])
        if self.config["controlled_vehicles"] != 1:
            raise HitlError("Hazards are staged around one car. Set controlled_vehicles to 1.")
        super()._reset()
        self.hazard_key = self.np_random.bit_generator.random_raw()
        self.PERCEPTION_DISTANCE = SIGHT
        self._map = read_road(self)
        self._director = Director(self.config, self._map)
        self._capacity = len(self.road.vehicles) + self._director.room

    def _simulate(self, action: Any = None) -> None:
        super()._simulate(action)
        things = self.road.vehicles + self.road.objects
        worlds, cars = as_records(self, self._map, things, self._capacity)
        self._director.stage(worlds, cars, np.ones(1, bool))
        self.PERCEPTION_DISTANCE = float(self._director.sights(worlds)[0, 0])
        for car in cars[0, : worlds["count"][0]]:
            if car["id"] >= len(things):
                self._create(car)
            elif car["kind"] == IDM:
                driver = things[car["id"]]
                driver.target_lane_index = self._map.names[car["target_lane"]]
                driver.target_speed, driver.timer = float(car["target_speed"]), float(car["timer"])
                driver.enable_lane_change = bool(car["changes_lanes"])

    def _create(self, car: np.void) -> None:
        kind, among = (Obstacle, self.road.objects) if car["kind"] == OBSTACLE else (Vehicle, self.road.vehicles)
        among.append(kind(self.road, [car["x"], car["y"]], float(car["heading"]), float(car["speed"])))
        among[-1].check_collisions = False
