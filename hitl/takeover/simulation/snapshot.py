"""Worlds at one decision, which can be forked, and interrupted between two ticks. No policy is shown them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from hitl.envs.road import Road
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.envs.sensor import Noise, Sensor
from hitl.envs.simulator import Outcome
from hitl.takeover.simulation.events import no_events

ROUNDING = 1e-9  # s by which a count of ticks may fall short of a time limit


class Interruption(NamedTuple):
    """Second actions, taken within a decision."""

    ticks: np.ndarray  # (forks,) at which; 0 where there is none
    choose: Callable[["Snapshot", np.ndarray, np.ndarray], np.ndarray]  # from worlds, rows in them, and their forks


@dataclass
class Snapshot(ABC):
    """A batch of worlds, with what the car and the person saw of each at the last decision."""

    scenario: Scenario
    worlds: np.ndarray
    cars: np.ndarray
    events: np.ndarray  # EVENTS, since the last decision
    scene: Scene
    persons_scene: Scene

    @property
    def road(self) -> Road:
        return self.scenario.road

    @property
    def ticks_per_decision(self) -> int:
        return int(self.road.rules["ticks"][0])

    @property
    def dt(self) -> float:
        """The seconds of a tick."""
        return self.road.period / self.ticks_per_decision

    @property
    def tick(self) -> int:
        """Since the start, which is the same in all the worlds."""
        return int(self.worlds["ticks"][0])

    @abstractmethod
    def after(self, rows: np.ndarray, actions: np.ndarray, late: Interruption | None = None) -> "Snapshot":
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
        return replace(self, worlds=self.worlds.take(rows), events=no_events(len(rows)), **seen)

    def _sense(self, last: Scene, noise: Noise, sight: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Scene:
        sensor = Sensor(last, noise)
        sensor.sight = sight
        sensor.read(self.worlds[rows], self.cars[rows], np.ones(len(last), bool))
        return sensor.scene

    def _note_outcome(self, outcome: Outcome) -> None:
        events = self.events
        events["reward"], events["terminated"] = outcome.reward, outcome.terminated
        events["truncated"] = outcome.truncated | (self.worlds["time"] + ROUNDING >= self.scenario.time_limit)
        events["success"] = outcome.success & ~events["crashed"]


Start = Callable[[list[int]], Snapshot]  # from seeds
