"""Recording what a guard drives, a few thousand decisions at a time."""

import secrets
import time
import weakref
from typing import Any, Protocol

import numpy as np

from hitl.envs.road import Road
from hitl.envs.scene import Scene
from hitl.envs.seeds import EVALUATION_SEEDS, Purpose
from hitl.envs.steps import Recorder, Steps
from hitl.gating.driving import Transition

SAVE_DECISIONS, SAVE_SECONDS = 20_000, 60.0  # ended episodes are saved after so many, or so long


class Keeper(Protocol):
    """Where a guard's driving goes."""

    @property
    def road(self) -> Road: ...

    def require_suitable(self, stock: Any) -> None:
        """Refuse an unwrapped environment whose driving does not belong there."""

    def save(self, steps: Steps) -> None: ...


class DrivingLog:
    """The episodes of `count` environments. What is left is saved when `guard` is dropped, or Python exits."""

    def __init__(self, keeper: Keeper, count: int, guard: object) -> None:
        self.keeper, self._recorder = keeper, Recorder()
        self._next = Purpose.UNSEEDED * EVALUATION_SEEDS + secrets.randbelow(EVALUATION_SEEDS // 2)
        self._numbers = np.zeros(count, np.int64)  # a seed may come twice, so episodes have numbers until saved
        self._open = np.zeros(count, bool)  # the episode has decisions, and no closing row yet
        self._latest = Scene.empty(keeper.road, count)
        self._present_seeds: list[int | None] = [None] * count
        self._seeds: dict[int, int] = {}  # by number
        self._saved, self._saved_at = 0, time.monotonic()
        weakref.finalize(guard, self.close)

    def begin(self, row: int, seed: int | None) -> None:
        """An environment has been reset. Its last episode ends where it was."""
        if self._open[row]:
            self._end(np.array([row]))
        self._present_seeds[row] = seed if seed is not None and 0 <= seed < 2**63 else None

    def add(self, turn: Transition) -> None:
        rows, columns = turn.rows, turn.columns()
        for row in rows[~self._open[rows]].tolist():
            self._numbers[row], self._next, seed = self._next, self._next + 1, self._present_seeds[row]
            if seed is not None:
                self._seeds[int(self._numbers[row])] = seed
        self._recorder.add(turn.before, {"episode": self._numbers[rows], **columns})
        self._open[rows], self._latest.ego[rows], self._latest.objects[rows] = True, turn.after.ego, turn.after.objects
        if turn.outcome.ended.any():
            self._end(rows[turn.outcome.ended])
            waited = time.monotonic() - self._saved_at
            if self._recorder.count - self._saved >= SAVE_DECISIONS or waited >= SAVE_SECONDS:
                self._save()

    def close(self) -> None:
        """Save everything, unfinished episodes included."""
        self._end(np.flatnonzero(self._open))
        self._save()

    def _end(self, rows: np.ndarray) -> None:
        self._recorder.close(self._latest[rows], self._numbers[rows])
        self._open[rows] = False

    def _save(self) -> None:
        recorder = self._recorder.copy()  # nothing is let go of until it is on the disk
        steps = recorder.take(self._numbers[self._open])
        if len(steps.table):
            numbers, places = np.unique(steps.table["episode"], return_inverse=True)
            steps.table["episode"] = np.array([self._seeds.get(number, number) for number in numbers.tolist()])[places]
            self.keeper.save(steps)
        self._recorder, self._saved, self._saved_at = recorder, recorder.count, time.monotonic()
