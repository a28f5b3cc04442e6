"""Hazard episodes that can be forked, and interrupted between two ticks. Only the evaluation holds one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hitl.envs.compiled import CompiledSimulator
from hitl.envs.episodes.task import Task
from hitl.envs.kernel.collisions import clearance
from hitl.envs.kernel.drivers import obey
from hitl.envs.kernel.jit import Record, Records, kernel, part, spread
from hitl.envs.kernel.state import NONE, record
from hitl.envs.kernel.traffic import tick
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.envs.sensor import Noise, Sensor

# What one decision brought. A crash is dated and blamed at the first contact, before the cars are thrown about.
WATCH = record(gap="f8", crash_time="f8", impact_speed="f8", crashed="?", from_behind="?")


@part
def _watch(lanes: Records, rules: Record, world: Record, cars: Records, watch: Record) -> None:
    me = cars[world.ego]
    hit, nearest = me.crashed or me.impact_from != NONE, np.inf
    for index in range(world.count):
        other = cars[index]
        if index == world.ego or abs(other.x - me.x) > 30:
            continue
        lengthways, sideways = clearance(me, other)
        gap = np.hypot(max(lengthways, 0.0), max(sideways, 0.0))
        if hit and gap < nearest and (me.impact_from == NONE or index == me.impact_from):
            nearest = gap
            watch.from_behind = other.x < me.x and abs(me.y - lanes[me.target_lane].y) < 1.0
            watch.impact_speed = np.hypot(
                me.speed * me.cos - other.speed * other.cos, me.speed * me.sin - other.speed * other.sin
            )
        watch.gap = min(watch.gap, gap)
    if hit:
        watch.crashed, watch.crash_time, watch.gap = True, world.ticks * rules.dt, 0.0


@kernel
def _play(road: Records, worlds: Records, cars: Records, actions: Records, ticks: Records, watches: Records) -> None:
    lanes, rules = road[0], road[1][0]
    for row in range(len(worlds)):
        world = worlds[row]
        if ticks[row]:
            obey(lanes, rules, cars[row, world.ego], rules.command[actions[row]])
        for _ in range(ticks[row]):
            tick(lanes, rules, world, cars[row])
            if not watches[row].crashed:
                _watch(lanes, rules, world, cars[row], watches[row])
        world.time = world.ticks * rules.dt


@dataclass
class Traffic:
    """A batch of worlds, with what the car and the person saw of each at the last decision."""

    task: Task
    noise: Noise
    worlds: np.ndarray
    cars: np.ndarray
    watches: np.ndarray  # WATCH, since the last decision
    scene: Scene
    persons_scene: Scene

    @staticmethod
    def start(scenario: Scenario, seeds: list[int]) -> "Traffic":
        simulator = CompiledSimulator(scenario, len(seeds))
        simulator.reset(dict(enumerate(seeds)))
        state, scene, watches = simulator.state, simulator.scene, np.zeros(len(seeds), WATCH)
        persons = Sensor(Scene.empty(scene.road, len(seeds)), Noise())
        persons.read(state.worlds, state.cars, np.ones(len(seeds), bool))
        return Traffic(state.task, scenario.noise, state.worlds, state.cars, watches, scene, persons.scene)

    def fork(self, rows: np.ndarray) -> "Traffic":
        """Copies of the worlds in `rows`, repeats allowed, ready to play a decision."""
        watches = np.zeros(len(rows), WATCH)
        watches["gap"] = np.inf
        state: Any = {"worlds": self.worlds.take(rows), "cars": self.cars.take(rows, axis=0), "watches": watches}
        return replace(self, **state, scene=self.scene[rows], persons_scene=self.persons_scene[rows])

    def play(self, actions: np.ndarray, ticks: np.ndarray) -> None:
        """Obey an action in each world and play that world's number of ticks. With none, nothing happens."""
        road, actions, ticks = self.task.road, actions.astype(np.int64), ticks.astype(np.int64)

        def work(rows: slice) -> None:
            state = self.worlds[rows], self.cars[rows]
            _play((road.lanes, road.rules), *state, actions[rows], ticks[rows], self.watches[rows])

        spread(work, len(actions), grain=64)

    def finish_decision(self) -> None:
        """Stage hazards and look around, once every world has played a decision's ticks."""
        self.task.stage(self.worlds, self.cars, np.ones(len(self.worlds), bool))
        car, person = self.task.sights(self.worlds)
        self.scene = _sense(self.scene, self.noise, car, self.worlds, self.cars)
        self.persons_scene = _sense(self.persons_scene, Noise(), person, self.worlds, self.cars)

    def glance(self, rows: np.ndarray, by_person: bool) -> Scene:
        """What is seen in `rows` between two decisions."""
        last, noise = (self.persons_scene[rows], Noise()) if by_person else (self.scene[rows], self.noise)
        now = _sense(last, noise, last.ego["sight"].astype(float), self.worlds.take(rows), self.cars.take(rows, axis=0))
        # History is read as one decision old, and that moment lies between the last two decisions.
        older = 1 - (now.ego["time"] - last.ego["time"]) / last.road.period
        for past, weight in ((now.ego["past"], older[:, None]), (now.objects["past"], older[:, None, None])):
            past[..., 0, :] += weight * (past[..., 1, :] - past[..., 0, :])
        return now


def _sense(last: Scene, noise: Noise, sight: np.ndarray, worlds: np.ndarray, cars: np.ndarray) -> Scene:
    sensor = Sensor(last, noise)
    sensor.sight = sight
    sensor.read(worlds, cars, np.ones(len(worlds), bool))
    return sensor.scene
