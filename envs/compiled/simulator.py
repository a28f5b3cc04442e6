"""The compiled back end: highway-env's episodes, batched, on all cores."""

import math
from collections.abc import Mapping

import gymnasium as gym
import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.class_constants import driver_of
from hitl.envs.compiled.coverage import task_class, why_not_batched, why_not_compiled
from hitl.envs.compiled.observations import CompiledObserver, make_observer
from hitl.envs.compiled.tasks.task import CompiledTask
from hitl.envs.highway.shortcuts import shuffles
from hitl.envs.kernel.jit import spread
from hitl.envs.kernel.random import seed_world
from hitl.envs.kernel.state import VEHICLE, WORLD
from hitl.envs.kernel.traffic import advance
from hitl.envs.road import local_driver
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.envs.sensor import Sensor
from hitl.envs.simulator import WAIT, Outcome

MAX_BATCH_VEHICLES = 20_000_000  # about 5 GB


def make_task(scenario: Scenario) -> CompiledTask:
    """For a subclass this is its parent's task: see `why_reward_not_compiled` and `why_not_batched`."""
    if reason := why_not_compiled(scenario):
        raise HitlError(f"{scenario.env_id} has no compiled task: {reason} is not compiled.")
    config, kind = scenario.template.config, task_class(scenario)
    driver = local_driver(scenario.template, scenario.driver or driver_of(kind.traffic_class(config)))
    task = kind(config, scenario.road.with_driver(driver))
    task.step_limit = gym.spec(scenario.env_id).max_episode_steps or math.inf
    return task


def why_not_observed(scenario: Scenario) -> str | None:
    """The scenario's observation, if the kernel does not reproduce it."""
    if make_observer(scenario.template, scenario.road) is None:
        return f"the observation {scenario.template.config['observation']['type']}"
    return None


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

    def observe(self, observer: CompiledObserver, chosen: np.ndarray) -> np.ndarray:
        """highway-env's observation of each row in the mask `chosen`."""
        worlds = self.worlds[chosen]
        observations = observer(worlds, self.cars[chosen], self.task.sights(worlds)[0])
        self.worlds[chosen] = worlds  # shuffling draws from their generators
        return observations

    def sense(self, sensor: Sensor, moved: np.ndarray) -> None:
        if self.task.dims_sight:
            sensor.sight = self.task.sights(self.worlds)[0]
        sensor.read(self.worlds, self.cars, moved)


class CompiledSimulator:
    """A `Simulator` on the compiled kernel. If `observing`, `observations` holds highway-env's own for each row."""

    def __init__(self, scenario: Scenario, count: int, observing: bool = False) -> None:
        if reason := why_not_batched(scenario):
            raise HitlError(f"Whole episodes cannot be played in the kernel: {reason} is not compiled.")
        task, stock = make_task(scenario), scenario.template
        observing = observing or shuffles(stock)
        self._observer = make_observer(stock, task.road) if observing else None
        self.observations = np.zeros((count, *stock.observation_space.shape) if observing else 0, np.float32)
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
        self._observe(chosen)
        state.sense(self.sensor, chosen)

    def step(self, actions: np.ndarray) -> Outcome:
        state = self.state
        actions = state.task.road.checked(actions, len(state.worlds), WAIT)
        spread(lambda rows: state.play(actions, rows), len(actions), state.grain)
        state.task.stage(state.worlds, state.cars, actions != WAIT)
        self._observe(actions != WAIT)
        outcome = state.task.judge(state.worlds, state.cars, actions)
        state.task.turn_over(state.worlds, state.cars, actions != WAIT)
        state.sense(self.sensor, actions != WAIT)
        return outcome.cut_off(state.worlds["time"] >= self._time_limit)

    def _observe(self, moved: np.ndarray) -> None:
        if self._observer is not None:
            self.observations[moved] = self.state.observe(self._observer, moved)
