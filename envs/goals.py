"""What it means to have done a road's task. Goals are part of the public map, and both back ends are judged here."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from highway_env.envs import exit_env, intersection_env, merge_env, roundabout_env, two_way_env, u_turn_env

from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import coordinates, room_to_edge
from hitl.envs.kernel.state import CAR_LENGTH

# (from, to) or (from, to, lane number), and the metres along it from which the task is done.
Goals = Mapping[tuple[Any, ...], float]
ANYWHERE = -CAR_LENGTH


def goals_of(env: Any) -> Goals:
    """The goals of an unwrapped environment. A subclass states its own in the attribute `goal_lanes`."""
    if hasattr(env, "goal_lanes"):
        return env.goal_lanes
    if isinstance(env, merge_env.MergeEnv):
        finish, lanes = getattr(env, "end_position", 370), env.road.network.lanes_dict()
        return {name: finish - lane.position(0, 0)[0] for name, lane in lanes.items() if name[:2] == ("c", "d")}
    if isinstance(env, roundabout_env.RoundaboutEnv):
        return {("nx", "nxs"): 0.0, ("nxs", "nxr"): ANYWHERE}
    if isinstance(env, intersection_env.IntersectionEnv):
        return {(f"il{corner}", f"o{corner}"): 25.0 for corner in range(4)}
    if isinstance(env, two_way_env.TwoWayEnv):
        return {("a", "b"): 300.0}
    if isinstance(env, u_turn_env.UTurnEnv):
        return {("c", "d"): ANYWHERE}
    if isinstance(env, exit_env.ExitEnv):
        return {("1", "2", env.config["lanes_count"]): ANYWHERE, ("2", "exit"): ANYWHERE}
    return {}


def ends_at_goal(env: Any) -> bool:
    """Whether an episode is known to end on arrival. Of a subclass it is not."""
    return type(env).__module__ in (intersection_env.__name__, merge_env.__name__)


@part
def has_left(lanes: Records, rules: Record, ego: Record) -> bool:
    """Whether the ego has arrived where its episode ends, or has driven on from its goal off the end of the map."""
    lane = lanes[ego.lane]
    end = lane.goal if rules.ends_at_goal else lane.length if lane.goal < math.inf and lane.exits == 0 else math.inf
    return coordinates(lane, ego.x, ego.y)[0] >= end


@kernel
def _mark_arrivals(lanes: Records, egos: Records, arrived: Records) -> None:
    for row in range(len(egos)):
        ego = egos[row]
        arrived[row] = coordinates(lanes[ego.lane], ego.x, ego.y)[0] >= lanes[ego.lane].goal


@kernel
def _mark_on_road(lanes: Records, egos: Records, on_road: Records) -> None:
    for row in range(len(egos)):
        on_road[row] = room_to_edge(lanes, egos[row]) >= 0


def is_on_road(lanes: np.ndarray, egos: np.ndarray) -> np.ndarray:
    on_road = np.empty(len(egos), bool)
    _mark_on_road(lanes, egos, on_road)
    return on_road


def has_arrived(lanes: np.ndarray, egos: np.ndarray) -> np.ndarray:
    """(batch,) whether each ego (any record with x, y and lane) is at a goal."""
    arrived = np.empty(len(egos), bool)
    _mark_arrivals(lanes, egos, arrived)
    return arrived
