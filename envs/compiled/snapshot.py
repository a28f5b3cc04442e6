"""A compiled episode's present moment as highway-env's own objects, to read and to draw."""

import copy
from typing import Any

import numpy as np
from highway_env.vehicle.behavior import IDMVehicle, LinearVehicle
from highway_env.vehicle.controller import MDPVehicle
from highway_env.vehicle.kinematics import Vehicle
from highway_env.vehicle.objects import Landmark, Obstacle

from hitl.envs.kernel.state import COMMANDED, IDM, LINEAR, OBSTACLE
from hitl.envs.scenario import Scenario
from hitl.envs.words import text_of

_CLASSES = {IDM: IDMVehicle, LINEAR: LinearVehicle, OBSTACLE: Obstacle}
# What a snapshot holds as highway-env would, beside its class's constants.
READABLE = (
    *("vehicle", "controlled_vehicles", "road", "time", "steps", "conditions", "get_available_actions", "render"),
    *("config", "spec", "metadata", "render_mode", "action_space", "observation_space", "action_type"),
)


def snapshot(scenario: Scenario, world: np.void, cars: np.ndarray, render_mode: str | None) -> Any:
    """An unwrapped environment whose vehicles have these poses and targets. Changing it changes no episode."""
    env = copy.copy(scenario.template)
    env.config, env.render_mode, env.road = copy.deepcopy(env.config), render_mode, copy.copy(env.road)
    env.conditions = text_of(world["conditions"])
    if not world["count"]:  # not reset yet
        return env
    things = [_thing(scenario, env.road, car) for car in cars[: world["count"]]]
    env.road.vehicles = [thing for thing in things if isinstance(thing, Vehicle)]
    env.road.objects = [thing for thing in things if not isinstance(thing, Vehicle)]
    env.controlled_vehicles, env.time, env.steps = [things[world["ego"]]], float(world["time"]), int(world["ticks"])
    env.action_type = copy.copy(env.action_type)
    env.action_type.env = env
    return env


def _thing(scenario: Scenario, stock_road: Any, car: np.void) -> Any:
    road, pose = scenario.road, ((car["x"], car["y"]), car["heading"], car["speed"])
    thing: Any
    if car["kind"] == COMMANDED:
        thing = MDPVehicle(stock_road, *pose, target_speeds=road.target_speeds)
        thing.speed_index = thing.speed_to_index(car["target_speed"])
    elif car["intangible"]:
        thing = Landmark(stock_road, *pose)
    else:
        thing = _CLASSES.get(car["kind"], Vehicle)(stock_road, *pose)
    thing.LENGTH, thing.WIDTH, thing.crashed = car["length"], car["width"], bool(car["crashed"])
    if car["description"]:
        thing.description = text_of(car["description"])
    if hasattr(thing, "target_speed"):
        thing.target_lane_index, thing.target_speed = road.names[car["target_lane"]], car["target_speed"]
    return thing
