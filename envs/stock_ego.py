"""The ego of a stock environment: refusing one that the gate cannot drive, and trying out how it responds."""

import copy
from collections import deque
from typing import Any

import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.ego_response import Moves, fit_response
from hitl.envs.kernel.state import MAX_ROUTE, MAX_SPEED, NONE
from hitl.envs.road import Road, read_road
from hitl.envs.scene import EGO

TRIAL = ("FASTER", "SLOWER", "SLOWER", "LANE_CHANGE")
TRIAL_SECONDS = 1.0  # for which each is followed


def read_ego(vehicle: Any, road: Road, car: np.void) -> None:
    """Fill the pose and the plan of an EGO or VEHICLE. A car under continuous control has no plan."""
    (car["x"], car["y"]), car["heading"], car["speed"] = vehicle.position, vehicle.heading, vehicle.speed
    car["length"], car["width"] = vehicle.LENGTH, vehicle.WIDTH
    aimed = getattr(vehicle, "target_lane_index", vehicle.lane_index)
    car["lane"], car["target_lane"] = road.index[vehicle.lane_index], road.index[aimed]
    car["target_speed"], car["crashed"] = getattr(vehicle, "target_speed", 0.0), vehicle.crashed
    route = (getattr(vehicle, "route", None) or [])[:MAX_ROUTE]
    car["route"][: len(route)] = [road.index[start, end, 0] for start, end, _ in route]
    car["route_end"], car["route_lane"] = len(route), NONE if not route or route[0][2] is None else route[0][2]


def read_drivable_road(env: Any) -> Road:
    """The road of an unwrapped environment, with the response that its ego shows in a trial."""
    _require_drivable(env)
    road, vehicle = read_road(env), env.vehicle
    lowest, highest = road.target_speeds[[0, -1]]
    if lowest < vehicle.MIN_SPEED or (road.controls is None and min(highest, MAX_SPEED) > vehicle.MAX_SPEED):
        raise HitlError(
            f"The gate plans with speeds from {lowest:g} to {highest:g} m/s, and this car is held to between "
            f"{vehicle.MIN_SPEED:g} and {vehicle.MAX_SPEED:g}. Widen its speed range, or narrow target_speeds."
        )
    return road if road.controls is not None else road.with_response(fit_response(road, _trial(vehicle, road)))


def _require_drivable(env: Any) -> None:
    name = type(env).__name__
    if hasattr(env, "compute_reward"):
        raise HitlError(f"The task of {name} is to reach a pose. The gate can only judge driving along lanes.")
    if env.config.get("manual_control"):
        raise HitlError("With manual_control, highway-env drops the actions that it is given. Turn it off.")
    if len(env.controlled_vehicles) != 1:
        raise HitlError(f"The gate drives one car, and {name} has {len(env.controlled_vehicles)} controlled ones.")
    if hasattr(env, "lpv"):
        raise HitlError(f"{name} steps its car in a loop of its own, and tracks neither its time nor its crashes.")


def _twin(vehicle: Any) -> Any:
    """A copy that can be driven without a trace: it shares the map, but no list, array or generator."""
    twin = copy.copy(vehicle)
    for name, value in vars(vehicle).items():
        if isinstance(value, list | dict | deque | np.ndarray):
            setattr(twin, name, copy.copy(value))
        elif isinstance(value, np.random.Generator):
            setattr(twin, name, copy.deepcopy(value))
    twin.road = copy.copy(vehicle.road)
    twin.road.np_random, twin.road.vehicles = copy.deepcopy(vehicle.road.np_random), [twin]
    twin.crashed, twin.impact = False, None
    return twin


def _trial(vehicle: Any, road: Road) -> Moves:
    twin, repeats = _twin(vehicle), max(round(TRIAL_SECONDS / road.period), 1)
    side = "LANE_LEFT" if vehicle.lane_index[2] else "LANE_RIGHT"
    commands = [side if name == "LANE_CHANGE" else name for name in TRIAL]
    names = [name for command in commands if command in road.actions for name in (command, *["IDLE"] * (repeats - 1))]
    egos = np.zeros(len(names) + 1, EGO)
    read_ego(twin, road, egos[0])
    for name, after in zip(names, egos[1:], strict=True):
        twin.act(name)
        for _ in range(road.rules["ticks"][0]):
            twin.act()
            twin.step(road.rules["dt"][0])
        read_ego(twin, road, after)
    return Moves(egos[:-1], np.array([road.actions.index(name) for name in names], np.int64), egos[1:])
