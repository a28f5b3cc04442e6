"""Snapshots of stock highway-env, for a scenario that is not compiled. A fork is a deep copy of the environment."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hitl.envs.highway.simulator import read_state
from hitl.envs.kernel.state import NONE, WORLD
from hitl.envs.scenario import Scenario
from hitl.envs.scene import SIGHT, Scene
from hitl.envs.sensor import Noise
from hitl.envs.simulator import Outcome, has_succeeded
from hitl.takeover.simulation.events import no_events, note_all_events
from hitl.takeover.simulation.snapshot import Interruption, Snapshot

ONLY = np.zeros(1, int)


@dataclass
class StockSnapshot(Snapshot):
    """Worlds are played one at a time, and `cars` is filled only while one is."""

    envs: list[tuple[Any, dict[Any, int]]]  # each with the ids of its vehicles

    @staticmethod
    def start(scenario: Scenario, seeds: list[int]) -> "StockSnapshot":
        parts, blank = [], Scene.empty(scenario.road, 1)
        for seed in seeds:
            env, world = scenario.make_stock(), np.zeros(1, WORLD)
            env.reset(seed=seed)
            world["seed"] = seed
            parts.append(StockSnapshot(scenario, world, np.empty(0), no_events(1), blank, blank, [(env, {})]))
            parts[-1]._look_around()
        return _joined(parts)

    def after(self, rows: np.ndarray, actions: np.ndarray, late: Interruption | None = None) -> "StockSnapshot":
        parts = [replace(self._fork(np.array([row])), envs=[deepcopy(self.envs[row])]) for row in rows]
        for place, part in enumerate(parts):
            part._decide(actions[place], late, place)
        return _joined(parts)

    def _decide(self, action: int, late: Interruption | None, place: int) -> None:
        """Step through the environment's own `step`, which a subclass may have changed, and listen to its ticks."""
        env, road = self.envs[0][0], self.road
        inner, first = env.unwrapped, env.unwrapped.steps
        stock_road, move = inner.road, inner.road.step

        def tick(dt: float) -> None:
            move(dt)
            self._read(inner.steps + 1)
            note_all_events(road.lanes, road.rules, self.worlds, self.cars, self.events)
            if late and inner.steps + 1 - first == late.ticks[place]:
                inner.action_type.act(road.to_stock(late.choose(self, ONLY, ONLY + place)[0]))

        stock_road.step = tick
        _, reward, terminated, truncated, _ = env.step(road.to_stock(action))
        del stock_road.step
        self._look_around()
        success = has_succeeded(road, self.scene.ego, np.array([terminated]))
        terminal, cut_off = np.array([[terminated], [truncated]], bool)
        self._note_outcome(Outcome(np.array([reward]), terminal, cut_off, self.events["crashed"], success))

    def _read(self, ticks: int) -> None:
        env, ids = self.envs[0][0].unwrapped, self.envs[0][1]
        self.cars = cars = read_state(env, self.road, ids, self.worlds[0])
        cars["cos"], cars["sin"], cars["impact_from"] = np.cos(cars["heading"]), np.sin(cars["heading"]), NONE
        cars["crashed"][0, self.worlds["ego"]] |= env.vehicle.impact is not None  # the first contact
        self.worlds["ticks"], self.worlds["time"] = ticks, ticks * self.road.rules["dt"][0]

    def _look_around(self) -> None:
        env = self.envs[0][0].unwrapped
        self._read(env.steps)
        sight = np.array([min(env.PERCEPTION_DISTANCE, SIGHT)], float)
        self.scene = self._sense(self.scene, self.scenario.noise, sight)
        self.persons_scene = self._sense(self.persons_scene, Noise(), sight)
        self.cars = np.empty(0)


def _joined(parts: list[StockSnapshot]) -> StockSnapshot:
    return replace(
        parts[0],
        worlds=np.concatenate([part.worlds for part in parts], dtype=WORLD),
        events=np.concatenate([part.events for part in parts], dtype=parts[0].events.dtype),
        scene=Scene.concatenate([part.scene for part in parts]),
        persons_scene=Scene.concatenate([part.persons_scene for part in parts]),
        envs=[part.envs[0] for part in parts],
    )
