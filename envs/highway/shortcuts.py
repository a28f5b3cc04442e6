"""Cheaper ways to play the same episodes on stock highway-env.

Replacements are set on instances as `partial`s, so that a deep copy of an environment gets its own.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from highway_env.envs.common.observation import KinematicObservation, OccupancyGridObservation, observation_factory
from highway_env.road.lane import StraightLane
from highway_env.vehicle.objects import Landmark

from hitl.envs.class_changes import changes, shadowed


def shuffles(env: Any) -> bool:
    """Whether observing draws from the episode's generator, and so changes what is drawn later."""
    return "shuffled" in str(env.config["observation"])


def has_stock_observation(env: Any) -> bool:
    """Whether an unwrapped `env` observes as its settings say, and draws no random numbers to do so."""
    observer = env.observation_type
    kind = type(observation_factory(env, env.config["observation"]))
    return type(observer) is kind and not changes(kind) and not shadowed(observer) and not shuffles(env)


def answer_next_observation(env: Any, observation: Any) -> None:
    """Let the observation that `step` or `reset` is about to take be this one. Any later one is computed as usual."""
    env.observation_type.observe = partial(_answer_once, env.observation_type, observation)


def _answer_once(observer: Any, observation: Any) -> Any:
    del observer.observe
    return observation


def before_first_observation(env: Any, call: Callable[[Any], None]) -> None:
    """Have `call(env)` run in each reset, just before it observes. That is after `_reset` and then `define_spaces`."""
    env._reset = partial(_reset_then_call, env, env._reset, call)


def _reset_then_call(env: Any, reset: Callable[[], None], call: Callable[[Any], None]) -> None:
    reset()
    env.define_spaces = partial(_define_spaces_then_call, env, call)


def _define_spaces_then_call(env: Any, call: Callable[[Any], None]) -> None:
    del env.define_spaces
    env.define_spaces()
    if has_stock_observation(env):
        _fix_default_ranges(env.observation_type)
    call(env)


def _fix_default_ranges(observer: Any) -> None:
    """As the first observation would."""
    if isinstance(observer, KinematicObservation):
        observer.normalize_obs({})
    elif isinstance(observer, OccupancyGridObservation):
        observer.normalize({})


def skip_observations(env: Any) -> None:
    """Let `reset` and `step` give None for the observation, unless the researcher's own code would be handed it."""
    own = changes(type(env)).keys() | shadowed(env)
    if own & {"reset", "step", "_info"} or "define_spaces" in shadowed(env) or not has_stock_observation(env):
        return
    env._simulate = partial(_simulate_unobserved, env, env._simulate)
    before_first_observation(env, partial(answer_next_observation, observation=None))


def _simulate_unobserved(env: Any, simulate: Callable[[Any], None], action: Any = None) -> None:
    simulate(action)
    answer_next_observation(env, None)


def speed_up_lanes(road: Any) -> None:
    """On lanes that run along x, plain floats give the same bits as highway-env's small arrays, and much sooner."""
    lanes = road.network.lanes_list()
    along_x = all(type(lane) is StraightLane and lane.direction.tolist() == [1, 0] for lane in lanes)
    if not along_x or changes(StraightLane) or any(map(shadowed, lanes)):
        return
    for lane in lanes:
        lane.local_coordinates = partial(_local_coordinates, lane)
    stock_search = "neighbour_vehicles" not in changes(type(road)).keys() | shadowed(road)
    if stock_search and not road.neighbour_vehicles_connected_lanes:
        road.neighbour_vehicles = partial(_neighbours, road)


def sped_up(piece: Any) -> set[str]:
    """The methods of a road or a lane that `speed_up_lanes` has replaced."""
    ours = (_local_coordinates, _neighbours)
    return {name for name, value in vars(piece).items() if isinstance(value, partial) and value.func in ours}


def _local_coordinates(lane: Any, position: Any) -> tuple[float, float]:
    return float(position[0] - lane.start[0]), float(position[1] - lane.start[1])


def _neighbours(road: Any, vehicle: Any, lane_index: Any = None) -> tuple[Any, Any]:
    lane_index = lane_index or vehicle.lane_index
    if not lane_index:
        return None, None
    lane = road.network.get_lane(lane_index)
    (start_x, start_y), mine = lane.start.tolist(), lane.local_coordinates(vehicle.position)[0]
    reach, first, last = lane.width / 2 + 1, -lane.VEHICLE_LENGTH, float(lane.length) + lane.VEHICLE_LENGTH
    front, rear, front_along, rear_along = None, None, math.inf, -math.inf
    for other in road.vehicles + road.objects:
        x, y = np.asarray(other.position).tolist()
        along = x - start_x
        if abs(y - start_y) > reach or not first <= along < last or other is vehicle or isinstance(other, Landmark):
            continue
        if mine <= along <= front_along:
            front, front_along = other, along
        elif rear_along < along < mine:
            rear, rear_along = other, along
    return front, rear
