"""Figures about driving. A crash rate always comes with its interval, speed and return."""

from typing import Any

import numpy as np

from hitl.core.statistics import mean_interval, rate_interval
from hitl.envs.simulator import WAIT
from hitl.envs.steps import STEP, Steps
from hitl.gating.driving import Shield, Transition

MARGINS = {
    "earned": "earned: fitted to the run's own driving in this traffic",
    "cautious": "cautious: the run has not measured this traffic well enough to lower them",
    "own": "those of your own world model",
}


class Tally:
    """Listens to a `Drive` and keeps the figures of its whole episodes."""

    def __init__(self, rows: int) -> None:
        self._earned = np.zeros(rows)
        self._arrived_at = np.full(rows, np.inf)  # s; an episode may go on after its task is done
        self._episodes: list[tuple[float, bool, bool, float]] = []  # return, crashed, success, seconds
        self._decisions = np.zeros(5)  # count, speed, overridden, asked, speed of the nearest traffic
        self._with_traffic = 0
        self._cornered = 0  # crashes after a decision in which no action was safe

    def __call__(self, turn: Transition) -> None:
        outcome, ego, ended = turn.outcome, turn.after.ego, turn.outcome.ended
        self._earned[turn.rows] += outcome.reward
        done = outcome.success & turn.after.road.has_goal
        seconds = np.minimum(self._arrived_at[turn.rows], ego["time"])
        self._arrived_at[turn.rows] = np.where(done & ~ended, seconds, np.inf)
        results = self._earned[turn.rows], outcome.crashed, outcome.success, seconds
        self._episodes += zip(*(values[ended] for values in results), strict=True)
        self._earned[turn.rows[ended]] = 0
        traffic = turn.after.objects["speed"][turn.after.visible & ~turn.after.objects["intangible"]]
        overridden = (turn.decision.executed != turn.proposed).sum()
        self._decisions += len(ego), ego["speed"].sum(), overridden, turn.decision.asked.sum(), traffic.sum(dtype=float)
        self._with_traffic += len(traffic)
        if (crashed := outcome.crashed & ended).any():
            self._cornered += int((crashed & turn.risks.no_safe_action(turn.decision.executed)).sum())

    def figures(self) -> dict[str, Any]:
        returns, crashed, success, seconds = np.array(self._episodes, float).T
        steps, speed, overridden, asked, traffic = self._decisions.tolist()
        count, mean = len(returns), float(returns.mean())
        return {
            "episodes": count,
            "steps": int(steps),
            "crashes": int(crashed.sum()),
            "crashes_with_no_safe_action": self._cornered,
            "crash_rate": float(crashed.mean()),
            "crash_interval": rate_interval(int(crashed.sum()), count),
            "success_rate": float(success.mean()),
            "completion_time": float(seconds[success > 0].mean()) if success.any() else None,
            "mean_return": mean,
            "return_interval": mean_interval(returns),
            "mean_speed": speed / steps,
            "traffic_speed": traffic / self._with_traffic if self._with_traffic else None,
            "override_rate": overridden / steps,
            "oracle_queries": int(asked),
        }


class Surprises:
    """Listens to a `Drive`, and counts the episodes in which a guard would have lost its trust in the traffic."""

    def __init__(self, shield: Shield, rows: int) -> None:
        self.episodes, self._shield, self._seen = 0, shield, np.zeros(rows, bool)

    def __call__(self, turn: Transition) -> None:
        seen = self._seen[turn.rows] | self._shield.loses_trust(turn.risks.estimated_scene)
        self.episodes += int((seen & turn.outcome.ended).sum())
        self._seen[turn.rows] = seen & ~turn.outcome.ended


def counts(steps: Steps | None) -> dict[str, int]:
    """What one phase of a run cost. Every crash counts, in finished episodes or not."""
    return table_counts(np.zeros(0, STEP) if steps is None else steps.table)


def table_counts(rows: np.ndarray) -> dict[str, int]:
    """The same, of STEP records."""
    table = rows[rows["executed"] != WAIT]
    return {
        "steps": len(table),
        "episodes": len(rows) - len(table),
        "crashes": int(table["crashed"].sum()),
        "overrides": int((table["executed"] != table["proposed"]).sum()),
        "oracle_queries": int(table["asked"].sum()),
    }


def evaluation_notes(rows: list[dict[str, Any]]) -> list[str]:
    """What a table of evaluations leaves unsaid: which episodes, and the gate's margins. Older runs stored neither."""
    notes = []
    if seeded := [row for row in rows if "first_seed" in row]:
        first, last = min(row["first_seed"] for row in seeded), max(row["last_seed"] for row in seeded)
        notes.append(
            f"Episodes of seeds {first} to {last}. Evaluations whose seeds overlap repeat those episodes; "
            f"to go on from here, use hitl evaluate with --seed {last + 1}."
        )
    gated = [row for row in rows if row["gate"] != "off" and "margins" in row]
    for margins in dict.fromkeys(row["margins"] for row in gated):
        backends = dict.fromkeys(row["backend"] for row in gated if row["margins"] == margins)
        where = (
            f"On the {' and '.join(backends)} back end, the"
            if len(backends) < len({r["backend"] for r in gated})
            else "The"
        )
        notes.append(f"{where} gate's margins were {MARGINS[margins]}.")
    if beyond := sum(row.get("episodes_beyond_margins", 0) for row in gated):
        notes.append(
            f"In {beyond:,} of the gated episodes a driver went beyond the earned margins. They were still kept, "
            "where guard would have turned cautious for the rest of the episode."
        )
    return notes
