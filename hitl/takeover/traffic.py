"""Episodes that can be forked, and interrupted between two ticks. Only the evaluation holds them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from hitl.envs.compiled.simulator import CompiledSimulator
from hitl.envs.compiled.tasks.task import CompiledTask
from hitl.envs.kernel.drivers import obey
from hitl.envs.kernel.jit import Records, kernel, spread
from hitl.envs.kernel.traffic import tick
from hitl.envs.road import Road
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.envs.sensor import Noise, Sensor
from hitl.takeover.watch import fresh_watches, watch

ROUNDING = 1e-9  # s by which a count of ticks may fall short of a time limit


class Late(NamedTuple):
    """Second actions, taken within a decision."""

    ticks: np.ndarray  # (forks,) at which; 0 where there is none
    choose: Callable[["Traffic", np.ndarray, np.ndarray], np.ndarray]  # from worlds, rows in them, and their forks


@dataclass
class Traffic(ABC):
    """A batch of worlds, with what the car and the person saw of each at the last decision."""

    scenario: Scenario
    worlds: np.ndarray
    cars: np.ndarray
    watches: np.ndarray  # WATCH, since the last decision
    scene: Scene
    persons_scene: Scene

    @property
    def road(self) -> Road:
        return self.scenario.road

    @abstractmethod
    def after(self, rows: np.ndarray, actions: np.ndarray, late: Late | None = None) -> "Traffic":
        """Forks of the worlds in `rows`, repeats allowed, one decision later. Each has obeyed its action."""

    def glance(self, rows: np.ndarray, by_person: bool) -> Scene:
        """What is seen in `rows` between two decisions."""
        last, noise = (self.persons_scene[rows], Noise()) if by_person else (self.scene[rows], self.scenario.noise)
        now = self._sense(last, noise, last.ego["sight"].astype(float), rows)
        # History is read as one decision old, and that moment lies between the last two decisions.
        older = 1 - (now.ego["time"] - last.ego["time"]) / last.road.period
        for past, weight in ((now.ego["past"], older[:, None]), (now.objects["past"], older[:, None, None])):
            past[..., 0, :] += weight * (past[..., 1, :] - past[..., 0, :])
        return now

    def _fork(self, rows: np.ndarray) -> Self:
        """Copies of all but the cars."""
        seen: Any = {"scene": self.scene[rows], "persons_scene": self.persons_scene[rows]}
        return replace(self, worlds=self.worlds.take(rows), watches=fresh_watches(len(rows)), **seen)

    def _sense(self, last: Scene, noise: Noise, sight: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Scene:
        sensor = Sensor(last, noise)
        sensor.sight = sight
        sensor.read(self.worlds[rows], self.cars[rows], np.ones(len(last), bool))
        return sensor.scene

    def _note_end(self, terminated: np.ndarray, truncated: np.ndarray, success: np.ndarray) -> None:
        self.watches["terminated"], self.watches["success"] = terminated, success & ~self.watches["crashed"]
        self.watches["truncated"] = truncated | (self.worlds["time"] + ROUNDING >= self.scenario.time_limit)


@kernel
def _play(road: Records, worlds: Records, cars: Records, actions: Records, ticks: Records, watches: Records) -> None:
    lanes, rules = road[0], road[1][0]
    for row in range(len(worlds)):
        world = worlds[row]
        if ticks[row]:
            obey(lanes, rules, cars[row, world.ego], rules.command[actions[row]])
        for _ in range(ticks[row]):
            tick(lanes, rules, world, cars[row])
            watch(lanes, rules, world, cars[row], watches[row])
        world.time = world.ticks * rules.dt


@dataclass
class CompiledTraffic(Traffic):
    task: CompiledTask

    @staticmethod
    def start(scenario: Scenario, seeds: list[int]) -> "CompiledTraffic":
        simulator = CompiledSimulator(scenario, len(seeds))
        simulator.reset(dict(enumerate(seeds)))
        state, scene, watches = simulator.state, simulator.scene, fresh_watches(len(seeds))
        persons = Sensor(Scene.empty(scene.road, len(seeds)), Noise())
        persons.read(state.worlds, state.cars, np.ones(len(seeds), bool))
        return CompiledTraffic(scenario, state.worlds, state.cars, watches, scene, persons.scene, state.task)

    def after(self, rows: np.ndarray, actions: np.ndarray, late: Late | None = None) -> "CompiledTraffic":
        forks, ticks = replace(self._fork(rows), cars=self.cars.take(rows, axis=0)), self.road.rules["ticks"][0]
        actions, arrival = actions.astype(np.int64), late.ticks if late else np.zeros(len(rows), int)
        forks._play(actions, np.where(arrival, arrival, ticks))
        if late and len(again := np.flatnonzero(arrival)):
            actions[again] = late.choose(forks, again, again)
            forks._play(actions, np.where(arrival, ticks - arrival, 0))
        forks._finish_decision(actions)
        return forks

    def _play(self, actions: np.ndarray, ticks: np.ndarray) -> None:
        """Obey an action in each world and play that world's number of ticks. With none, nothing happens."""
        road, ticks = self.task.road, ticks.astype(np.int64)

        def work(rows: slice) -> None:
            state = self.worlds[rows], self.cars[rows]
            _play((road.lanes, road.rules), *state, actions[rows], ticks[rows], self.watches[rows])

        spread(work, len(actions), grain=64)

    def _finish_decision(self, actions: np.ndarray) -> None:
        everyone, clocks = np.ones(len(self.worlds), bool), self.worlds.copy()
        clocks["time"] += ROUNDING
        self.task.stage(self.worlds, self.cars, everyone)
        outcome = self.task.judge(clocks, self.cars, actions)
        self._note_end(outcome.terminated, outcome.truncated, outcome.success)
        self.task.turn_over(self.worlds, self.cars, everyone)
        car, person = self.task.sights(self.worlds)
        self.scene = self._sense(self.scene, self.scenario.noise, car)
        self.persons_scene = self._sense(self.persons_scene, Noise(), person)
