"""Practice inside the physics world model. It starts from recorded scenes and estimated state, and crashes are free."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hitl.envs.compiled.simulator import Worlds
from hitl.envs.compiled.tasks.task import CompiledTask
from hitl.envs.kernel.jit import Records, kernel, spread
from hitl.envs.kernel.random import keyed_uniform, mix
from hitl.envs.scene import MAX_OBJECTS, Scene
from hitl.envs.sensor import Noise, Sensor
from hitl.envs.simulator import WAIT, Outcome
from hitl.world_model.physics.driver_sampling import UNKNOWN, guess_intentions
from hitl.world_model.physics.driver_state import evidence_of
from hitl.world_model.reconstruction import blank_worlds, place

SECONDS = 12.0  # after which the traffic that the first scene showed begins to run out
VARIED = 0.1  # the share of episodes with sampled drivers instead of the likeliest


@kernel
def _begin(road: Records, scene: Records, rows: Records, seeds: Records, worlds: Records, cars: Records) -> None:
    lanes, rules = road[0], road[1][0]
    for k in range(len(rows)):
        key, world, own = mix(seeds[k], 0), worlds[rows[k]], cars[rows[k]]
        start = int(keyed_uniform(key, 0) * len(scene[0]))
        seen = (scene[0][start], scene[1][start], scene[2][start])
        place(lanes, rules, seen[:2], SECONDS + 6, world, own)
        guess_intentions((lanes, rules), seen, (key, int(keyed_uniform(key, 1) < VARIED), 2), UNKNOWN, world, own)


@kernel
def _place_all(road: Records, scene: Records, worlds: Records, cars: Records) -> None:
    for row in range(len(worlds)):
        place(road[0], road[1][0], (scene[0][row], scene[1][row]), math.inf, worlds[row], cars[row])


def reconstruct(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """The WORLD and VEHICLE records of just what a scene shows, for code that reads simulator state."""
    worlds, cars = blank_worlds(len(scene))
    _place_all((scene.road.lanes, scene.road.rules), (scene.ego, scene.objects), worlds, cars)
    return worlds, cars


class Imagination:
    """A `Simulator` whose episodes are the world model's. `task` only pays the reward."""

    def __init__(self, task: CompiledTask, starts: Scene, count: int) -> None:
        self._road, self._starts = starts.road, evidence_of(starts)
        self._state = Worlds(task, count, 1 + MAX_OBJECTS)
        self._sensor = Sensor(Scene.empty(starts.road, count), Noise())

    @property
    def scene(self) -> Scene:
        return self._sensor.scene

    def reset(self, seeds: Mapping[int, int]) -> None:
        state, road = self._state, self._road
        rows, keys = np.array(list(seeds)), np.array(list(seeds.values()))
        _begin((road.lanes, road.rules), self._starts, rows, keys, state.worlds, state.cars)
        self._sensor.read(state.worlds, state.cars, np.isin(np.arange(len(state.worlds)), rows))

    def step(self, actions: np.ndarray) -> Outcome:
        state = self._state
        actions = self._road.checked(actions, len(state.worlds), WAIT)
        spread(lambda rows: state.play(actions, rows), len(actions), state.grain)
        outcome = state.task.judge(state.worlds, state.cars, actions)
        self._sensor.read(state.worlds, state.cars, actions != WAIT)
        return replace(outcome, truncated=state.worlds["time"] >= SECONDS)
