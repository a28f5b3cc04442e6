"""From the records of episodes to rates, their 95% intervals, and paired comparisons."""

import math
from typing import Any

import numpy as np
from scipy.stats import binomtest

from hitl.gating.metrics import Z, wilson

RESAMPLES = 2000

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
    """What one policy did at one setting in some episodes. `log` is (episodes,) DRIVE."""
    columns = {name: log[name].astype(float) for name in log.dtype.names or ()}
    columns["false_alarms"] = columns["requests"] - columns["warnings"]
    columns["dangers"] = columns["missed"] + columns["warnings"]
    crashes, behind = int(log["crashed"].sum()), int(log["from_behind"].sum())
    result: dict[str, Any] = {"episodes": len(log), "crashes": crashes, "crash_rate": crashes / len(log)}
    result |= {"crash_rate_interval": wilson(crashes, len(log)), "ego_caused": crashes - behind}
    result |= {"struck_from_behind": behind, "missed_hazards": int(log["missed"].sum())}
    successes = int(log["success"].sum())
    result |= {"success_rate": successes / len(log), "success_rate_interval": wilson(successes, len(log))}
    for name, (above, below, factor) in RATIOS.items():
        result[name], result[f"{name}_interval"] = _ratio(
            factor * columns[above], columns[below], name.endswith("share")
        )
    return result


def _ratio(above: np.ndarray, below: np.ndarray, is_share: bool) -> tuple[float | None, list[float] | None]:
    """A ratio of sums and its interval, by the delta method with episodes as the independent units."""
    if below.sum() == 0:
        return None, None
    ratio = float(above.sum() / below.sum())
    error = Z * math.sqrt(np.square(above - ratio * below).sum()) / float(below.sum())
    return ratio, [max(ratio - error, 0.0), min(ratio + error, 1.0 if is_share else math.inf)]


def paired(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
    """Compare two policies' crashes, (episodes,) bool, in the same episodes.

    The p-value is McNemar's exact one. Intervals come from resampling whole episodes.
    """
    counts = np.bincount(2 * ours + theirs, minlength=4)
    _, only_theirs, only_ours, both = counts.tolist()
    drawn = np.random.default_rng(0).multinomial(len(ours), counts / len(ours), RESAMPLES)
    mine, others = drawn[:, 2] + drawn[:, 3], drawn[:, 1] + drawn[:, 3]
    ratio_is_bounded = (others == 0).mean() < 0.025
    return {
        "episodes": len(ours),
        "only_ours_crashed": only_ours,
        "only_theirs_crashed": only_theirs,
        "both_crashed": both,
        "difference": (only_ours - only_theirs) / len(ours),
        "difference_interval": np.quantile((mine - others) / len(ours), [0.025, 0.975]).tolist(),
        "ratio": (only_ours + both) / (only_theirs + both) if only_theirs + both else None,
        "ratio_interval": np.quantile(mine / others.clip(1e-9), [0.025, 0.975]).tolist() if ratio_is_bounded else None,
        "p_value": float(binomtest(only_ours, only_ours + only_theirs).pvalue) if only_ours + only_theirs else 1.0,
    }
