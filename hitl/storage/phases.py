"""A run's real driving, phase by phase, and the curves that the page, TensorBoard and comparisons draw from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from hitl.envs.steps import Steps
from hitl.gating.metrics import counts
from hitl.storage.folder import Round
from hitl.storage.run import StoredRun
from hitl.world_model.facts.measures import observed_facts

WINDOWS, SMALLEST_WINDOW = 24, 256  # a curve's points, and the fewest decisions behind one
CLOSE_CALL, TAILGATING = 3.0, 0.5  # s to collision, and s of time gap: SUMO's limits
# By file name.
DEMONSTRATORS = {
    "simulated": "simulated driver",
    "person": "people",
    "imported": "imported",
    "recorded": "real drivers",
}

Kind = Literal["demonstration", "exploration", "supervision", "guarded"]
Curve = tuple[np.ndarray, np.ndarray]  # decisions so far, and a value


@dataclass(frozen=True, eq=False)
class Phase:
    kind: Kind
    source: str  # who drove, or which round
    steps: Steps
    round: Round | None = None

    @property
    def name(self) -> str:
        return f"{self.kind.capitalize()}, {self.source}"

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows of its decisions, in the order they were made."""
        decisions = self.steps.decisions
        return decisions[np.argsort(self.steps.table["order"][decisions], kind="stable")]

    @cached_property
    def table(self) -> np.ndarray:
        return self.steps.table[self.rows]

    @cached_property
    def facts(self) -> np.ndarray:
        """What followed each of `rows`."""
        return observed_facts(self.steps.scene[self.rows], self.steps.scene[self.rows + 1], self.table["executed"])

    @cached_property
    def returns(self) -> np.ndarray:
        """For each of `rows`, the return of the episode that it ends, or NaN."""
        earned, (first, closing) = np.r_[0, np.cumsum(self.steps.table["reward"], dtype=float)], self.steps.bounds.T
        totals = np.full(len(self.steps.table), np.nan)
        totals[closing - 1] = earned[closing] - earned[first]
        return np.where(self.table["ended"], totals[self.rows], np.nan)

    def safety(self) -> dict[str, Any]:
        """Its counts, its speed, and the share of its decisions that led to each kind of risky state."""
        facts = self.facts
        return counts(self.steps) | {
            "name": self.name,
            "speed": float(facts["speed"].mean()),
            "close_calls": float((facts["time_to_collision"] < CLOSE_CALL).mean()),
            "tailgating": float((facts["time_gap"] < TAILGATING).mean()),
            "off_road": float(facts["off_road"].mean()),
        }


def read_phases(run: StoredRun) -> list[Phase]:
    """Demonstrations, each finished round of exploration, driving that people supervised, and what guards recorded."""
    files: dict[str, list] = {}
    for path in run.folder.demonstration_files():
        files.setdefault(DEMONSTRATORS.get(path.stem.partition("-")[0], "other"), []).append(path)
    found: list[tuple[Kind, str, list, Round | None]] = [("demonstration", *item, None) for item in files.items()]
    found += [("exploration", f"round {r.number}", [r.file("steps.parquet")], r) for r in run.folder.rounds()]
    found += [("supervision", "people", run.folder.supervision_files(), None)]
    found += [("guarded", "your own learner", run.folder.guarded_files(), None)]
    loaded = [(kind, source, run.steps(paths), number) for kind, source, paths, number in found]
    return [Phase(kind, source, steps, r) for kind, source, steps, r in loaded if steps and len(steps.decisions)]


def of_kind(phases: list[Phase], kind: Kind) -> list[Phase]:
    return [phase for phase in phases if phase.kind == kind]


def learning_curves(phases: list[Phase]) -> dict[str, Curve]:
    """Means over windows of exploration, and running totals. Empty until a round has finished."""
    if not (rounds := of_kind(phases, "exploration")):
        return {}
    table = np.concatenate([phase.table for phase in rounds])
    return {
        "return": _windowed(np.concatenate([phase.returns for phase in rounds])),
        "reward": _windowed(table["reward"]),
        "speed": _windowed(np.concatenate([phase.facts["speed"] for phase in rounds])),
        "override_rate": _windowed(table["executed"] != table["proposed"]),
        "query_rate": _windowed(table["asked"]),
        "crashes": running_total(table["crashed"]),
        "oracle_queries": running_total(table["asked"]),
    }


def running_total(events: np.ndarray, points: int = 400) -> Curve:
    """The count so far at the start, at the end, and at each event, or at `points` of them if there are more."""
    at = np.flatnonzero(events) + 1
    at = np.unique(np.r_[0, at[:: max(len(at) // points, 1)], len(events)])
    return at, np.r_[0, np.cumsum(events)][at]


def _windowed(values: np.ndarray) -> Curve:
    """The mean of each window's numbers, at the window's end. A window with none is left out."""
    windows = np.array_split(values.astype(float), np.clip(len(values) // SMALLEST_WINDOW, 1, WINDOWS))
    kept = [at for at, window in enumerate(windows) if np.isfinite(window).any()]
    return np.cumsum([len(window) for window in windows])[kept], np.array([np.nanmean(windows[at]) for at in kept])
