"""TensorBoard curves that are written while the agent learns.

Each stage of each round has a file of its own, which starts afresh when the stage does. No clock time is stored, so
a run that was stopped and resumed ends with the same files as any other.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np

from hitl.core.files import naming
from hitl.gating.driving import Transition
from hitl.storage.folder import Round
from hitl.storage.scalars import ScalarWriter, live_log

LearningStage = Literal["practice", "exploration"]
WINDOW = 32  # decisions of each episode that a point is the mean of


class Curves:
    """Listens to a drive. A point's step is the run's decisions of that stage so far."""

    def __init__(self, writer: ScalarWriter, stage: str, step: int, totals: dict[str, int]) -> None:
        self._writer, self._stage, self._step, self._totals = writer, stage, step, totals
        self._window: dict[str, list[float]] = defaultdict(list)

    def __call__(self, turn: Transition) -> None:
        if len(self._window[f"{self._stage}/reward"]) == WINDOW:  # only now, so that it has the update that followed
            self.write()
        outcome, decision = turn.outcome, turn.decision
        means = {"reward": outcome.reward, "speed": turn.after.ego["speed"], "crash_rate": outcome.crashed}
        if self._stage == "exploration":
            means |= {"override_rate": decision.executed != turn.proposed, "query_rate": decision.asked}
            self._totals["crashes"] += int(outcome.crashed.sum())
            self._totals["oracle_queries"] += int(decision.asked.sum())
        for name, values in means.items():
            self._window[f"{self._stage}/{name}"].append(float(np.mean(values)))
        self._step += len(turn.rows)

    def log(self, name: str, value: float) -> None:
        if math.isfinite(value):
            self._window[f"{self._stage}_learner/{name}"].append(float(value))

    def write(self) -> None:
        means = {tag: float(np.mean(values)) for tag, values in self._window.items() if values}
        totals = {f"{self._stage}/{name}": count for name, count in self._totals.items()}
        self._writer.write((tag, self._step, value) for tag, value in (means | totals).items())
        self._window.clear()


@contextmanager
def live_curves(this: Round, stage: LearningStage, step: int = 0, **totals: int) -> Iterator[Curves]:
    """`step` and `totals`, of crashes and oracle queries, are where the stage left off in the round before."""
    path = live_log(this, stage)
    path.parent.mkdir(exist_ok=True)
    for stale in path.parent.glob("events.out.tfevents.[0-9][0-9][0-9].*"):  # of rounds that are being played again
        if stale.name > path.name:
            stale.unlink()
    with naming(path), path.open("wb") as file:
        curves = Curves(ScalarWriter(file), stage, step, totals)
        yield curves
        curves.write()
