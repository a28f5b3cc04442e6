"""A run's real driving, phase by phase, and the curves that the page, TensorBoard and comparisons draw from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from hitl.envs.steps import Steps
from hitl.gating.metrics import counts
from hitl.storage.folder import Round
from hitl.storage.run import StoredRun
from hitl.world_model.facts.measures import observed_facts

WINDOWS, SMALLEST_WINDOW = 8, 256  # the most points of a curve in a round, and the fewest decisions behind one
LIFETIMES = 4  # a window lasts this many of the longest episodes, or it would show the stages of an episode as a trend
TOTAL_POINTS = 400  # of a running total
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
    def lifetimes(self) -> np.ndarray:
        """(episodes, 2): the places in `rows` of each episode's first and last decision."""
        place = np.zeros(len(self.steps.table), int)
        place[self.rows] = np.arange(len(self.rows))
        return place[self._driven - (0, 1)]

    @cached_property
    def _driven(self) -> np.ndarray:
        """The bounds of the episodes that have a decision."""
        return self.steps.bounds[self.steps.bounds[:, 0] < self.steps.bounds[:, 1]]

    @cached_property
    def returns(self) -> np.ndarray:
        """For each of `rows`, the return of the episode that it begins, or NaN.

        An episode counts only if all that began as early were played to their end. Of later ones only the short,
        which is to say the crashed, have a return.
        """
        earned, (first, closing) = np.r_[0, np.cumsum(self.steps.table["reward"], dtype=float)], self._driven.T
        began = self.lifetimes[:, 0]
        side_by_side = int((np.sort(began) == np.arange(len(began))).sum())
        cohort = began // side_by_side
        fair = cohort < cohort[~self.steps.table["ended"][closing - 1]].min(initial=len(self.rows))
        totals = np.full(len(self.rows), np.nan)
        totals[began[fair]] = (earned[closing] - earned[first])[fair]
        return totals

    @property
    def windows(self) -> int:
        """Into how many stretches its decisions can be split, each with episodes at every stage."""
        longest = int(np.ptp(self.lifetimes, axis=1).max()) + 1
        return int(np.clip(len(self.rows) // max(LIFETIMES * longest, SMALLEST_WINDOW), 1, WINDOWS))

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
    loaded = [(kind, source, run.steps(paths), r) for kind, source, paths, r in found]
    return [Phase(kind, source, steps, r) for kind, source, steps, r in loaded if steps and len(steps.decisions)]


def of_kind(phases: list[Phase], kind: Kind) -> list[Phase]:
    return [phase for phase in phases if phase.kind == kind]


def learning_curves(phases: list[Phase]) -> dict[str, Curve]:
    """Means over windows of exploration, and running totals. Empty until a round has finished."""
    if not (rounds := of_kind(phases, "exploration")):
        return {}
    table = np.concatenate([phase.table for phase in rounds])
    return {
        "return": _windowed(rounds, lambda phase: phase.returns),
        "reward": _windowed(rounds, lambda phase: phase.table["reward"]),
        "speed": _windowed(rounds, lambda phase: phase.facts["speed"]),
        "override_rate": _windowed(rounds, lambda phase: phase.table["executed"] != phase.table["proposed"]),
        "query_rate": _windowed(rounds, lambda phase: phase.table["asked"]),
        "crashes": running_total(table["crashed"]),
        "oracle_queries": running_total(table["asked"]),
    }


def evaluated_rounds(summary: dict[str, Any]) -> list[tuple[int, dict[str, Any]]]:
    """Real decisions so far, and the agent's evaluation then with the gate off: once cloned, and after each round.

    Without demonstrations it starts as the random driver. Runs of format 1 evaluated only the last round's agent.
    """
    alone = {row["policy"]: row for row in summary["evaluation"] if row["gate"] == "off"}
    if not alone:
        return []
    rows = summary.get("agent_rounds") or [alone["agent"]]
    ends = np.cumsum([each["steps"] for each in summary["rounds"]]).tolist()
    return [(0, alone.get("cloned") or alone["random"]), *zip(ends[-len(rows) :], rows, strict=True)]


def running_total(events: np.ndarray) -> Curve:
    """The count so far at the start, at the end, and at each event, or at TOTAL_POINTS of them if there are more."""
    at = np.flatnonzero(events) + 1
    at = np.unique(np.r_[0, at[:: max(len(at) // TOTAL_POINTS, 1)], len(events)])
    return at, np.r_[0, np.cumsum(events)][at]


def _windowed(rounds: list[Phase], values: Callable[[Phase], np.ndarray]) -> Curve:
    """The mean of each window's numbers, at the window's end. A window with none is left out."""
    windows = [window for phase in rounds for window in np.array_split(values(phase).astype(float), phase.windows)]
    kept = [at for at, window in enumerate(windows) if np.isfinite(window).any()]
    return np.cumsum([len(window) for window in windows])[kept], np.array([np.nanmean(windows[at]) for at in kept])
