"""From the records of episodes to rates, their 95% intervals, and paired comparisons."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from hitl.core.statistics import count_interval, paired_rates, rate_interval, ratio_interval

# Each is a ratio of sums over episodes: numerator, denominator, and the unit's factor.
RATIOS = {
    "human_share": ("person_seconds", "seconds", 1),
    "fallback_share": ("fallback_seconds", "seconds", 1),
    "requests_per_hour": ("requests", "seconds", 3600),
    "false_alarms_per_hour": ("false_alarms", "seconds", 3600),
    "missed_share": ("missed", "dangers", 1),
    "lead_time": ("lead_seconds", "warnings", 1),
    "switches_per_hour": ("switches", "seconds", 3600),
    "near_misses_per_hour": ("near_misses", "seconds", 3600),
    "completion_time": ("success_seconds", "success", 1),
    "mean_speed": ("metres", "seconds", 1),
}


def figures(log: np.ndarray) -> dict[str, Any]:
    """What one policy did at one setting in some episodes. `log` is (episodes,) EPISODE."""
    columns = {name: log[name].astype(float) for name in log.dtype.names or ()}
    columns["false_alarms"] = columns["requests"] - columns["warnings"]
    columns["dangers"] = columns["missed"] + columns["warnings"]
    crashes, behind = int(log["crashed"].sum()), int(log["from_behind"].sum())
    result: dict[str, Any] = {"episodes": len(log), "crashes": crashes, "crash_rate": crashes / len(log)}
    result |= {"crash_rate_interval": rate_interval(crashes, len(log)), "ego_caused": crashes - behind}
    result |= {"struck_from_behind": behind, "missed_hazards": int(log["missed"].sum())}
    successes = int(log["success"].sum())
    result |= {"success_rate": successes / len(log), "success_rate_interval": rate_interval(successes, len(log))}
    for name, (above, below, factor) in RATIOS.items():
        result[name], result[f"{name}_interval"] = _ratio(name, factor * columns[above], columns[below])
    return result


def _ratio(name: str, above: np.ndarray, below: np.ndarray) -> tuple[float | None, list[float] | None]:
    """Episodes that are all alike give the usual interval no width, so counts then get one of their own."""
    if below.sum() == 0:
        return None, None
    ratio, (low, high) = float(above.sum() / below.sum()), ratio_interval(above, below)
    if not math.isclose(low, high):
        return ratio, [max(low, 0.0), min(high, 1.0 if name.endswith("share") else math.inf)]
    if name == "missed_share":
        return ratio, rate_interval(int(above.sum()), int(below.sum()))
    if name.endswith("per_hour"):
        return ratio, [3600 * end / float(below.sum()) for end in count_interval(round(above.sum() / 3600))]
    return ratio, None


def human_share(log: np.ndarray) -> float:
    return float(log["person_seconds"].sum() / log["seconds"].sum())


def at_budget(sweep: Sequence[np.ndarray], budget: float) -> np.ndarray:
    """The record of a policy that spends just the budget, by using the lower of two thresholds in the first episodes.

    `sweep` has its records from the highest threshold down, beginning with never asking. Crashes have no say. A policy
    that cannot spend so much keeps its lowest threshold.
    """
    for sparing, eager in pairwise(sweep):
        if human_share(eager) > budget:
            before, after = (log["person_seconds"] - budget * log["seconds"] for log in (sparing, eager))
            overspent = before.sum() + np.r_[0, np.cumsum(after - before)]
            count = np.abs(overspent).argmin()
            return np.concatenate([eager[:count], sparing[count:]])
    return sweep[-1]


def paired(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
    """Compare two policies' crashes, (episodes,) bool, in the same episodes."""
    return {
        "episodes": len(ours),
        "only_ours_crashed": int((ours & ~theirs).sum()),
        "only_theirs_crashed": int((theirs & ~ours).sum()),
        "both_crashed": int((ours & theirs).sum()),
    } | paired_rates(ours, theirs)
