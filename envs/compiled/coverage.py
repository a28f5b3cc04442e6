"""How much of a scenario the kernel reproduces: its dynamics, its reward too, or its whole episodes."""

import copy
from functools import lru_cache
from typing import Any, cast

import gymnasium as gym
import numpy as np
from highway_env.envs.intersection_env import IntersectionEnv

from hitl.envs.class_changes import changes, shadowed
from hitl.envs.class_constants import OwnConstants
from hitl.envs.compiled.dynamics import (
    changed_class,
    read_things,
    strange_map,
    strange_thing,
    with_compiled_dynamics,
)
from hitl.envs.compiled.tasks import TASKS as STOCK_TASKS
from hitl.envs.compiled.tasks.blind_spots import BlindSpotHighway
from hitl.envs.compiled.tasks.hazards import HazardHighway
from hitl.envs.compiled.tasks.recorded import RecordedHighway
from hitl.envs.compiled.tasks.task import TRAFFIC, CompiledTask
from hitl.envs.road import Road, read_road
from hitl.envs.scenario import Scenario

TASKS = STOCK_TASKS | {
    "hitl.envs.blind_spots.stock.BlindSpotEnv": BlindSpotHighway,
    "hitl.envs.hazards.stock.HazardEnv": HazardHighway,
    "hitl.envs.recorded.stock.RecordedEnv": RecordedHighway,
}
TRIAL_RESETS, TRIAL_EPISODES, TRIAL_DECISIONS = 6, 2, 6
TOLERANCE = 1e-3  # of positions, speeds and rewards

_STEPPING = {"step", "_simulate", "__getattribute__", "__setattr__"}
_LEAVE_REWARD_ALONE = {
    *("default_config", "__init__", "reset", "_reset", "define_spaces", "_info", "render", "close"),
    *("_create_road", "_make_road", "_create_vehicles", "_make_vehicles", "_spawn_vehicle", "PERCEPTION_DISTANCE"),
}


def why_not_compiled(scenario: Scenario) -> str | None:
    """What keeps the scenario's vehicles from moving in the kernel, if anything."""
    env = scenario.template
    if _compiled_base(env) is None:
        return f"the environment {_name(scenario)}"
    if reason := _uncompiled_setting(scenario) or changed_class():
        return reason
    own = _own_parts(env)
    if not own:
        return None
    if stepping := own & _STEPPING:
        return f"{_name(scenario)}'s own {min(stepping)}"
    return _trial(scenario)


def why_reward_not_compiled(scenario: Scenario) -> str | None:
    """What keeps `make_task(scenario).judge` from giving the scenario's own reward and end flags, if anything."""
    if reason := why_not_compiled(scenario):
        return reason
    env = scenario.template
    own = _own_parts(env)
    judging = {name for name in own - _LEAVE_REWARD_ALONE if name == "goal_lanes" or hasattr(_compiled_base(env), name)}
    if judging:
        return f"{_name(scenario)}'s own {min(judging)}"
    return "a reset that changes the settings" if own and _varies_settings(scenario) else None


def why_not_batched(scenario: Scenario) -> str | None:
    """What keeps whole episodes, from reset to end, from being played by a `CompiledSimulator`, if anything."""
    if reason := why_not_compiled(scenario):
        return reason
    own = _own_parts(scenario.template)
    return f"{_name(scenario)}'s own {min(own)}" if own else None


def task_class(scenario: Scenario) -> type[CompiledTask]:
    """The compiled task of the scenario's class, or of its nearest ancestor that has one."""
    return TASKS[_path(_compiled_base(scenario.template))]


def _path(kind: Any) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def _name(scenario: Scenario) -> str:
    kind = type(scenario.template)
    return scenario.env_id if kind.__module__.startswith(("highway_env.", "hitl.")) else kind.__name__


def _compiled_base(env: Any) -> Any:
    return next((kind for kind in type(env).__mro__ if _path(kind) in TASKS), None)


def _own_parts(env: Any) -> set[str]:
    """All that the environment's class adds or changes, other than default settings."""
    own = changes(type(env), _compiled_base(env)).keys() - {"default_config"}
    if own:  # its code may have replaced methods on the instance, too
        own |= shadowed(env)
    return own


def _uncompiled_setting(scenario: Scenario) -> str | None:
    env = scenario.template
    config, action = env.config, env.config["action"]
    if gym.spec(scenario.env_id).additional_wrappers:
        return f"the wrapper around {scenario.env_id}"
    if config["other_vehicles_type"] not in TRAFFIC:
        return f"the traffic {config['other_vehicles_type']}"
    continuous = action["type"] == "ContinuousAction" and task_class(scenario).takes_controls
    if action["type"] != "DiscreteMetaAction" and not continuous:
        return f"the action type {action['type']}"
    if own := changes(type(env.action_type)):
        return f"the change to {type(env.action_type).__name__}.{min(own)}"
    if action.get("dynamical") or action.get("speed_range"):
        return "a dynamical model or a speed range"
    if config.get("controlled_vehicles", 1) != 1 or config["manual_control"]:
        return "manual control or several controlled vehicles"
    return None


@lru_cache(maxsize=32)
def _trial(scenario: Scenario) -> str | None:
    """Look at the first episodes of a subclass, and play some beside stock highway-env."""
    parent = OwnConstants(lambda: _compiled_base(scenario.template)(copy.deepcopy(scenario.template.config)), None)
    stock_road = read_road(parent.unwrapped)
    stock, ours = scenario.make_stock(), with_compiled_dynamics(scenario)
    for seed in range(TRIAL_RESETS):
        stock.reset(seed=seed)
        if reason := strange_map(stock.unwrapped) or strange_thing(stock.unwrapped):
            return reason
        if not _same_map(read_road(stock.unwrapped), stock_road):
            return f"{_name(scenario)}'s own road"
        if seed < TRIAL_EPISODES and (reason := _play_beside(scenario, stock, ours, seed)):
            return reason
    return None


def _same_map(road: Road, other: Road) -> bool:
    fields = [name for name in road.lanes.dtype.names or () if name != "goal"]
    return road.names == other.names and all(np.array_equal(road.lanes[name], other.lanes[name]) for name in fields)


def _play_beside(scenario: Scenario, stock: gym.Env, ours: gym.Env, seed: int) -> str | None:
    ours.reset(seed=seed)
    road, env = scenario.road, cast(Any, ours.unwrapped)
    simulate = env._simulate
    moved: dict[Any, str] = {}  # each thing as the kernel left it

    def simulate_and_note(action: Any) -> None:
        simulate(action)
        moved.clear()
        if not strange_thing(env):
            moved.update(_states(env, road))

    env._simulate = simulate_and_note
    for action in np.random.default_rng(seed).integers(len(road.actions), size=TRIAL_DECISIONS):
        expected, got = stock.step(road.to_stock(action)), ours.step(road.to_stock(action))
        if reason := strange_thing(env):
            return reason
        now = _states(env, road)
        comes_and_goes = isinstance(env, IntersectionEnv)
        watched = now.keys() & moved.keys() if comes_and_goes else now.keys() | moved.keys()
        if any(now.get(thing) != moved.get(thing) for thing in watched):
            return f"{_name(scenario)}'s own steering of the traffic"
        if env.vehicle.crashed and got[2] == expected[2]:  # rounding decides to which side wrecks in line are pushed
            break
        if not _close(_poses(env), _poses(stock.unwrapped)) or not _close(np.array(got[1:4]), np.array(expected[1:4])):
            return f"{_name(scenario)}, whose episodes came out otherwise in a trial,"
        if any(expected[2:4]):
            break
    env._simulate = simulate
    return None


def _states(env: Any, road: Road) -> dict[Any, str]:
    """What decides how each thing on the road moves next, but for the constants of its class."""
    things, states = env.road.vehicles + env.road.objects, {}
    for thing, body, plan, habits in zip(things, *read_things(things, road), strict=True):
        constants = {name: getattr(thing, name) for name in sorted(shadowed(thing))}
        states[thing] = repr((body, plan, habits["timer"], habits["changes_lanes"], constants))
    return states


def _poses(env: Any) -> np.ndarray:
    return np.array([(*vehicle.position, vehicle.speed) for vehicle in env.road.vehicles])


def _close(ours: np.ndarray, stock: np.ndarray) -> bool:
    return ours.shape == stock.shape and np.allclose(ours, stock, rtol=0, atol=TOLERANCE)


@lru_cache(maxsize=32)
def _varies_settings(scenario: Scenario) -> bool:
    env = scenario.make_stock()
    for seed in range(TRIAL_RESETS):
        env.reset(seed=seed)
        if repr(env.get_wrapper_attr("config")) != repr(scenario.template.config):
            return True
    return False
