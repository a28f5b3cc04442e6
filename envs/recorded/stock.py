"""Recorded traffic on stock highway-env: the Gymnasium environment."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from highway_env.envs.highway_env import HighwayEnvFast
from highway_env.road.lane import LineType, StraightLane
from highway_env.road.road import Road, RoadNetwork
from highway_env.vehicle.kinematics import Vehicle

from hitl.core.errors import HitlError
from hitl.envs.kernel.random import seed_world
from hitl.envs.kernel.state import NONE, VEHICLE, WORLD
from hitl.envs.recorded.director import TrackDirector
from hitl.envs.recorded.reading import read_tracks
from hitl.envs.road import read_road

RUN_OUT = 2000.0  # m of road beyond the recording, for those who look ahead
PAID_RANGE = 10.0  # m/s below the traffic's typical speed, from which speed is paid
_FROM_THE_RECORDING = ("lanes_count", "vehicles_count", "vehicles_density", "ego_spacing", "initial_lane_id")
_ONE = np.ones(1, bool)


class RecordedEnv(HighwayEnvFast):
    """highway-fast-v0 in the place of one driver of a recording. The setting `tracks` names its file or folder."""

    _last_world: np.ndarray  # as the last episode began, with the state of its generator

    def __init__(
        self, config: dict[str, Any] | None = None, render_mode: str | None = None, tracks: Path | str = ""
    ) -> None:
        config = {"tracks": tracks, **(config or {})}
        if not config["tracks"]:
            raise HitlError('Name the recorded traffic, as in gym.make("hitl/recorded-v0", tracks="tracks.csv").')
        self.recording = recording = read_tracks(config["tracks"])
        typical = round(max(recording.typical_speed, PAID_RANGE / 2), 1)
        action = {"type": "DiscreteMetaAction", **config.get("action", {})}
        if action["type"] == "DiscreteMetaAction":
            action.setdefault("target_speeds", recording.target_speeds)
        config = {"reward_speed_range": [max(typical - PAID_RANGE, 0.0), typical], **config, "action": action}
        super().__init__(config | {"tracks": str(Path(config["tracks"]).expanduser().absolute())}, render_mode)

    @classmethod
    def default_config(cls) -> dict[str, Any]:
        inherited = {name: value for name, value in super().default_config().items() if name not in _FROM_THE_RECORDING}
        return inherited | {"tracks": "", "stretch": "all"}

    @property
    def traffic_settings(self) -> dict[str, Any]:
        """What says which traffic this is, in the place of settings that only say where to find it."""
        return {"tracks": self.recording.digest, "stretch": None}

    def _reset(self) -> None:
        if self.config["controlled_vehicles"] != 1:
            raise HitlError("Recorded traffic is replayed around one car. Set controlled_vehicles to 1.")
        self.recording = read_tracks(self.config["tracks"])
        self._create_road()
        self._director = TrackDirector(self.config, read_road(self))
        self._worlds, self._cars = np.zeros(1, WORLD), np.zeros((1, self._director.capacity), VEHICLE)
        if getattr(self, "_generator", None) is self.np_random:  # a reset with no seed goes on to the next episode
            self._worlds[:] = self._last_world
        else:
            seed_world(self._worlds, 0, self.np_random_seed % 2**128)
        self._director.begin(self._worlds, self._cars, _ONE)
        self._generator, self._last_world = self.np_random, self._worlds.copy()
        self.vehicle = self._create(self.action_type.vehicle_class, self._cars[0, 0])
        self._write_traffic({})

    def _create_road(self) -> None:
        recording, network = self.recording, RoadNetwork()
        length, width = math.ceil(recording.length) + RUN_OUT, recording.lane_width
        limit = max(recording.target_speeds[-1], math.ceil(recording.top_speed))
        for lane in range(recording.lanes):
            left = LineType.STRIPED if lane else LineType.CONTINUOUS_LINE
            right = LineType.CONTINUOUS_LINE if lane == recording.lanes - 1 else LineType.NONE
            y = lane * width
            network.add_lane("0", "1", StraightLane([0, y], [length, y], width, (left, right), speed_limit=limit))
        self.road = Road(network, np_random=self.np_random, record_history=self.config["show_trajectories"])

    def _create(self, kind: Any, car: np.void) -> Any:
        vehicle = kind(self.road, [car["x"], car["y"]], float(car["heading"]), float(car["speed"]))
        vehicle.LENGTH, vehicle.WIDTH = float(car["length"]), float(car["width"])
        vehicle.diagonal = math.hypot(vehicle.LENGTH, vehicle.WIDTH)
        return vehicle

    def _simulate(self, action: Any = None) -> None:
        super()._simulate(action)
        vehicles, cars = self.road.vehicles, self._cars[0]
        if len(vehicles) != self._worlds["count"][0]:
            raise HitlError("Vehicles cannot be added to recorded traffic or taken from it. Change its tracks.")
        for vehicle, car in zip(vehicles, cars, strict=False):
            (car["x"], car["y"]), car["heading"], car["speed"] = vehicle.position, vehicle.heading, vehicle.speed
            car["cos"], car["sin"] = vehicle.direction
            car["crashed"], car["impact_from"] = vehicle.crashed, NONE if vehicle.impact is None else 0
            car["lane"], car["acceleration"] = vehicle.lane_index[2], vehicle.action["acceleration"]
            car["target_lane"] = getattr(vehicle, "target_lane_index", vehicle.lane_index)[2]
        known = dict(zip(cars["id"][1:].tolist(), vehicles[1:], strict=False))
        self._worlds["ticks"] = self.steps
        self._director.stage(self._worlds, self._cars, _ONE)
        self._write_traffic(known)

    def _write_traffic(self, known: dict[int, Any]) -> None:
        self.road.vehicles = [self.vehicle]
        for car in self._cars[0, 1 : self._worlds["count"][0]]:
            vehicle = known.get(car["id"]) or self._create(Vehicle, car)
            vehicle.position = np.array([car["x"], car["y"]])
            vehicle.heading, vehicle.speed = float(car["heading"]), float(car["speed"])
            vehicle.on_state_update()
            vehicle.action = {"steering": 0.0, "acceleration": float(car["acceleration"])}
            vehicle.check_collisions, vehicle.MAX_SPEED = False, math.inf
            vehicle.description = str(self.recording.descriptions[car["id"]])
            self.road.vehicles.append(vehicle)

    def _is_truncated(self) -> bool:
        return super()._is_truncated() or bool(self._director.has_run_out(self._worlds, self._cars)[0])
