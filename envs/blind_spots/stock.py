"""Blind spots on stock highway-env: the Gymnasium environment."""

import math
from typing import Any

import numpy as np
from highway_env.envs.highway_env import HighwayEnvFast
from highway_env.vehicle.behavior import IDMVehicle
from highway_env.vehicle.objects import Landmark, Obstacle

from hitl.envs.blind_spots.director import TAILGATING_GAP, BlindSpotDirector, episode_keys
from hitl.envs.hazards.stock import as_records
from hitl.envs.kernel.state import IDM
from hitl.envs.road import read_road
from hitl.envs.words import code_of, text_of


class BlindSpotEnv(HighwayEnvFast):
    """highway-fast-v0 with dangers that only `thing.description` and `env.conditions` tell from harmless things."""

    conditions = ""

    @classmethod
    def default_config(cls) -> dict[str, Any]:
        action = {"type": "DiscreteMetaAction", "target_speeds": [10, 15, 20, 25, 30]}
        road = {"duration": 40, "vehicles_count": 14, "vehicles_density": 0.7, "reward_speed_range": [10, 30]}
        return super().default_config() | road | {"action": action, "wordings": "by_seed", "held_out_kind": False}

    @property
    def traffic_settings(self) -> dict[str, Any]:
        """The words do not change how the traffic moves."""
        return {"wordings": None, "held_out_kind": None}

    def _reset(self) -> None:
        super()._reset()
        self._map = read_road(self)
        self._director = BlindSpotDirector(self.config, self._map)
        self._capacity, self.conditions = len(self.road.vehicles) + self._director.room, ""
        seed, drawn = np.array([self.np_random_seed % 2**64, self.np_random.bit_generator.random_raw()], np.uint64)
        self.hazard_key = int(episode_keys(seed, drawn))

    def _simulate(self, action: Any = None) -> None:
        super()._simulate(action)
        things = self.road.vehicles + self.road.objects
        worlds, cars = as_records(self, self._map, things, self._capacity)
        worlds["conditions"] = code_of(self.conditions)
        self._director.stage(worlds, cars, np.ones(1, bool))
        self.conditions = text_of(worlds["conditions"][0])
        for car in cars[0, : worlds["count"][0]]:
            if car["id"] >= len(things):
                self._create(car)
                continue
            thing = things[car["id"]]
            thing.position[:], thing.crashed, thing.timer = (car["x"], car["y"]), bool(car["crashed"]), car["timer"]
            if car["time_gap"]:  # only the director sets it, to end the tailgating
                vars(thing).pop("TIME_WANTED", None)

    def _create(self, car: np.void) -> None:
        pose = self.road, [car["x"], car["y"]], 0.0, float(car["speed"])
        if car["kind"] == IDM:
            thing = IDMVehicle(*pose, target_speed=float(car["target_speed"]), enable_lane_change=False)
            thing.timer = 0.0
            if car["time_gap"] == TAILGATING_GAP:
                thing.TIME_WANTED = TAILGATING_GAP
            self.road.vehicles.append(thing)
        else:
            thing = (Landmark if car["intangible"] else Obstacle)(*pose)
            thing.LENGTH, thing.WIDTH = float(car["length"]), float(car["width"])
            thing.diagonal = math.hypot(thing.LENGTH, thing.WIDTH)
            self.road.objects.append(thing)
        thing.description, thing.check_collisions = text_of(car["description"]), False
