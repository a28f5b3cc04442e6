"""Snapshots of the compiled back end. A fork is a copy of a world's records."""

from dataclasses import dataclass, replace

import numpy as np

from hitl.envs.compiled.simulator import CompiledSimulator
from hitl.envs.compiled.tasks.task import CompiledTask
from hitl.envs.kernel.drivers import command_of, obey
from hitl.envs.kernel.jit import Records, kernel, spread
from hitl.envs.kernel.traffic import tick
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.envs.sensor import Noise, Sensor
from hitl.takeover.simulation.events import no_events, note_events
from hitl.takeover.simulation.snapshot import ROUNDING, Interruption, Snapshot


@kernel
def _play(
    lanes: Records,
    all_rules: Records,
    worlds: Records,
    cars: Records,
    actions: Records,
    ticks: Records,
    events: Records,
) -> None:
    rules = all_rules[0]
    for row in range(len(worlds)):
        world = worlds[row]
        if ticks[row]:
            obey(lanes, rules, cars[row, world.ego], command_of(rules, actions[row]))
        for _ in range(ticks[row]):
            tick(lanes, rules, world, cars[row])
            world.time = world.ticks * rules.dt
            note_events(lanes, rules, world, cars[row], events[row])


@dataclass
class CompiledSnapshot(Snapshot):
    task: CompiledTask

    @staticmethod
    def start(scenario: Scenario, seeds: list[int]) -> "CompiledSnapshot":
        simulator = CompiledSimulator(scenario, len(seeds))
        simulator.reset(dict(enumerate(seeds)))
        state, scene, events = simulator.state, simulator.scene, no_events(len(seeds))
        persons = Sensor(Scene.empty(scene.road, len(seeds)), Noise())
        persons.read(state.worlds, state.cars, np.ones(len(seeds), bool))
        return CompiledSnapshot(scenario, state.worlds, state.cars, events, scene, persons.scene, state.task)

    def after(self, rows: np.ndarray, actions: np.ndarray, late: Interruption | None = None) -> "CompiledSnapshot":
        forks, ticks = replace(self._fork(rows), cars=self.cars.take(rows, axis=0)), self.ticks_per_decision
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
            _play(road.lanes, road.rules, *state, actions[rows], ticks[rows], self.events[rows])

        spread(work, len(actions), grain=64)

    def _finish_decision(self, actions: np.ndarray) -> None:
        everyone, clocks = np.ones(len(self.worlds), bool), self.worlds.copy()
        clocks["time"] += ROUNDING
        self.task.stage(self.worlds, self.cars, everyone)
        self._note_outcome(self.task.judge(clocks, self.cars, actions))
        self.task.turn_over(self.worlds, self.cars, everyone)
        car, person = self.task.sights(self.worlds)
        self.scene = self._sense(self.scene, self.scenario.noise, car)
        self.persons_scene = self._sense(self.persons_scene, Noise(), person)
