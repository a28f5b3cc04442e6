"""The compiled back end: highway-env's episodes, batched, on all cores."""

import math
from collections.abc import Mapping

import gymnasium as gym
import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.compiled.tasks import TASKS as STOCK_TASKS
from hitl.envs.compiled.tasks.task import TRAFFIC, CompiledTask
from hitl.envs.hazards.task import HazardHighway
from hitl.envs.kernel.jit import spread
from hitl.envs.kernel.random import seed_world
from hitl.envs.kernel.state import VEHICLE, WORLD
from hitl.envs.kernel.traffic import advance
from hitl.envs.road import local_driver
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.envs.sensor import Sensor
from hitl.envs.simulator import WAIT, Outcome

TASKS = STOCK_TASKS | {"hitl.envs.hazards.stock.HazardEnv": HazardHighway}
MAX_BATCH_VEHICLES = 20_000_000  # about 5 GB


def _class_path(scenario: Scenario) -> str:
    return f"{type(scenario.template).__module__}.{type(scenario.template).__name__}"


def why_not_compiled(scenario: Scenario) -> str | None:
    """What the compiled back end does not reproduce about a scenario, if anything."""
    config = scenario.template.config
    if _class_path(scenario) not in TASKS:
        return f"the environment {scenario.env_id}"
    if gym.spec(scenario.env_id).additional_wrappers:
        return f"the wrapper around {scenario.env_id}"
    if config["other_vehicles_type"] not in TRAFFIC:
        return f"the traffic {config['other_vehicles_type']}"
    action, controls = config["action"], TASKS[_class_path(scenario)].takes_controls
    if action["type"] != "DiscreteMetaAction" and not (action["type"] == "ContinuousAction" and controls):
        return f"the action type {action['type']}"
    if action.get("dynamical") or action.get("speed_range"):
        return "a dynamical model or a speed range"
    if config.get("controlled_vehicles", 1) != 1 or config["manual_control"]:
        return "manual control or several controlled vehicles"
    return None


def make_task(scenario: Scenario) -> CompiledTask:
    config = scenario.template.config
    driver = local_driver(scenario.template, scenario.driver or TRAFFIC[config["other_vehicles_type"]][1])
    task = TASKS[_class_path(scenario)](config, scenario.road.with_driver(driver))
    task.step_limit = gym.spec(scenario.env_id).max_episode_steps or math.inf
    return task


class Worlds:
    """The full state of a batch of episodes, hidden parts included."""

    def __init__(self, task: CompiledTask, count: int, capacity: int) -> None:
        if not 1 <= count <= MAX_BATCH_VEHICLES // capacity:
            raise HitlError(f"The number of environments must be from 1 to {MAX_BATCH_VEHICLES // capacity}.")
        self.task = task
        self.worlds = np.zeros(count, WORLD)
        self.cars = np.zeros((count, capacity), VEHICLE)
        self.grain = max(1, 10_000 // (capacity * int(task.road.rules["ticks"][0])))  # rows worth a thread

    def play(self, actions: np.ndarray, rows: slice) -> None:
        """Play one decision in `rows`. `actions` covers the whole batch and has passed `Road.checked`."""
        road, worlds = self.task.road, self.worlds[rows]
        advance(road.lanes, road.rules, worlds, self.cars[rows], actions[rows])
        worlds["time"] += (actions[rows] != WAIT) / self.task.config["policy_frequency"]


class CompiledSimulator:
    """A `Simulator` on the compiled kernel."""

    def __init__(self, scenario: Scenario, count: int) -> None:
        task = make_task(scenario)
        self.state = Worlds(task, count, task.capacity)
        self.sensor = Sensor(Scene.empty(scenario.road, count), scenario.noise)
        self._time_limit = scenario.time_limit

    @property
    def scene(self) -> Scene:
        return self.sensor.scene

    def reset(self, seeds: Mapping[int, int]) -> None:
        state = self.state
        chosen = np.zeros(len(state.worlds), bool)
        chosen[list(seeds)] = True
        for row, seed in seeds.items():
            seed_world(state.worlds, row, seed)
        state.task.spawn(state.worlds, state.cars, chosen)
        self._sense(chosen)

    def step(self, actions: np.ndarray) -> Outcome:
        state = self.state
        actions = state.task.road.checked(actions, len(state.worlds), WAIT)
        spread(lambda rows: state.play(actions, rows), len(actions), state.grain)
        state.task.stage(state.worlds, state.cars, actions != WAIT)
        outcome = state.task.judge(state.worlds, state.cars, actions)
        state.task.turn_over(state.worlds, state.cars, actions != WAIT)
        self._sense(actions != WAIT)
        return outcome.cut_off(state.worlds["time"] >= self._time_limit)

    def _sense(self, moved: np.ndarray) -> None:
        state = self.state
        if state.task.dims_sight:
            self.sensor.sight = state.task.sights(state.worlds)[0]
        self.sensor.read(state.worlds, state.cars, moved)
