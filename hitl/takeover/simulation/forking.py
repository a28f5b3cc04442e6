"""A `Simulator` for many policies in the same episodes."""

from collections.abc import Callable, Mapping

import numpy as np

from hitl.envs.road import Road
from hitl.envs.scene import Scene
from hitl.envs.simulator import WAIT, Outcome
from hitl.takeover.simulation.snapshot import Interruption, Snapshot, Start

LateActions = Callable[[Snapshot, np.ndarray, np.ndarray], np.ndarray]  # from worlds, some of them, and a row in each


class ForkingSimulator:
    """Rows with one seed share a world, and so one set of predictions, until they act differently.

    All rows start together, and none starts again. Arrays have a value for each row, but a mask or an index that is
    `among` the running rows counts only those, as a gate does.
    """

    def __init__(self, start: Start, road: Road, count: int) -> None:
        self._start, self.scene = start, Scene.empty(road, count)
        self.running = np.arange(count)
        self.now: Snapshot
        self.before: Snapshot  # the last decision
        self.world, self.world_before = np.zeros((2, count), np.int64)  # in those two
        self.interrupted_at = np.zeros(count, np.int64)  # the tick within the last decision, or 0
        self._interruption: tuple[np.ndarray, LateActions] | None = None

    def reset(self, seeds: Mapping[int, int]) -> None:
        places = {seed: place for place, seed in enumerate(dict.fromkeys(seeds.values()))}
        self.now = self._start(list(places))
        self.world = np.array([places[seeds[row]] for row in range(len(self.world))])
        self.scene = self.now.scene[self.world]

    def interrupt(self, ticks: np.ndarray, choose: LateActions) -> None:
        """In the next step, take a second action at these ticks, one for each running row. 0 is none."""
        self._interruption = ticks, choose

    def step(self, actions: np.ndarray) -> Outcome:
        rows = np.flatnonzero(actions != WAIT)
        ticks, choose = self._interruption or (np.zeros(len(rows), np.int64), None)
        kinds, kind = np.unique(actions[rows], return_inverse=True)
        branch = (self.world[rows] * len(kinds) + kind) * self.now.ticks_per_decision + ticks
        _, first, forks = np.unique(branch, return_index=True, return_inverse=True)
        parents = rows[first]
        late = choose and Interruption(ticks[first], lambda now, worlds, at: choose(now, worlds, parents[at]))
        self.before, self.world_before, self._interruption = self.now, self.world, None
        self.now = self.before.after(self.world[parents], actions[parents], late)
        self.world, self.interrupted_at = np.zeros((2, len(actions)), np.int64)
        self.world[rows], self.interrupted_at[rows] = forks, ticks
        events = self.now.events[self.world]
        terminated = events["terminated"] | events["crashed"]  # at the first contact
        outcome = Outcome(events["reward"], terminated, events["truncated"], events["crashed"], events["success"])
        self.running = rows[~outcome.ended[rows]]
        self.scene = self.now.scene[self.world]
        return outcome

    def one_per_world(self) -> tuple[np.ndarray, np.ndarray]:
        """Among the running rows, one for each world, and the index that spreads their results back."""
        return np.unique(self.world[self.running], return_index=True, return_inverse=True)[1:]

    def worlds_of(self, among: np.ndarray) -> np.ndarray:
        return self.world[self.running[among]]
