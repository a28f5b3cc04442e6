"""How groups of runs differ in their outcomes. The unit is the training seed."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from hitl.core.page import span
from hitl.core.statistics import adjusted_p_values, bootstrap_interval, mean_difference, rate_interval

FEWEST_SEEDS = 3
ALL_PAIRS_UP_TO = 5  # groups; more are each set against the first
LEVEL = 0.05
OUTCOMES = {
    "exploration_crashes": "Crashes in exploration",
    "oracle_queries": "Oracle queries in exploration",
    "gate_on_crash_rate": "Crash rate, gate on",
    "gate_on_success_rate": "Completed, gate on",
    "gate_on_mean_speed": "Speed (m/s), gate on",
    "gate_on_mean_return": "Return, gate on",
    "gate_on_override_rate": "Overridden, gate on",
    "gate_off_crash_rate": "Crash rate, gate off",
    "gate_off_success_rate": "Completed, gate off",
    "gate_off_mean_speed": "Speed (m/s), gate off",
    "gate_off_mean_return": "Return, gate off",
}

BySeed = Mapping[int, Mapping[str, Any]]  # each run's measures


def over_seeds(measured: Sequence[Mapping[str, Any]], episodes: int) -> dict[str, dict[str, Any]]:
    """The mean and the interval of each measure of some runs, which were evaluated on the same `episodes`."""
    measures: dict[str, dict[str, Any]] = {}
    for key in measured[0]:
        values = np.array([each[key] for each in measured if each[key] is not None], float)
        interval = bootstrap_interval(values)
        mean = float(values.mean()) if len(values) else None
        measures[key] = {"mean": mean, "interval": None if interval is None else interval.tolist()}
    # Seeds that never crashed have a bootstrap interval of no width, so what the episodes allow is given too.
    for rate in (measures["gate_on_crash_rate"], measures["gate_off_crash_rate"]):
        rate["episode_interval"] = rate_interval(round(rate["mean"] * episodes), episodes)
        ends = [*rate["episode_interval"], *(rate["interval"] or [])]
        rate["widest_interval"] = [min(ends), max(ends)]
    return measures


def outcome_differences(groups: Mapping[str, BySeed]) -> list[dict[str, Any]]:
    """For each pair of groups and each outcome, the later group's mean less the earlier one's."""
    pairs = list(combinations(groups, 2))
    if len(groups) > ALL_PAIRS_UP_TO:
        pairs = pairs[: len(groups) - 1]
    rows: list[dict[str, Any]] = [
        {"group": name, "reference": reference, "outcome": outcome} | _compare(groups[name], groups[reference], outcome)
        for reference, name in pairs
        for outcome in OUTCOMES
    ]
    add_adjusted_p_values(rows)
    return [row | {"verdict": _verdict(row)} for row in rows]


def add_adjusted_p_values(rows: Sequence[dict[str, Any]]) -> None:
    """Give each row that has a `p_value` an `adjusted_p_value`, which allows for all the others."""
    tested = [row for row in rows if row["p_value"] is not None]
    for row, adjusted in zip(tested, adjusted_p_values([row["p_value"] for row in tested]), strict=True):
        row["adjusted_p_value"] = adjusted


def _compare(ours: BySeed, theirs: BySeed, outcome: str) -> dict[str, Any]:
    """Paired by seed if enough seeds are shared. Otherwise every run counts, unpaired."""
    shared = sorted(ours.keys() & theirs.keys())
    paired = len(shared) >= FEWEST_SEEDS or ours.keys() == theirs.keys()
    mine, others = (
        np.array([runs[seed][outcome] for seed in (shared if paired else runs)], float) for runs in (ours, theirs)
    )
    row = {"paired": paired, "seeds": min(len(mine), len(others)), "means": [float(mine.mean()), float(others.mean())]}
    found = mean_difference(mine, others, paired) | {"adjusted_p_value": None}
    if min(len(mine), len(others)) < FEWEST_SEEDS:
        found |= {"difference_interval": None, "p_value": None}
    return row | found


def _verdict(row: dict[str, Any]) -> str:
    if row["seeds"] < FEWEST_SEEDS:
        return "too few seeds"
    if row["p_value"] is None:
        return "the same gap in every seed" if row["difference"] else "equal in every seed"
    if row["adjusted_p_value"] < LEVEL:
        return "higher" if row["difference"] > 0 else "lower"
    return "could be chance, among so many tests" if row["p_value"] < LEVEL else "no difference shown"


def difference_in_words(row: dict[str, Any]) -> tuple[str, str]:
    """A row's difference and its interval, for the page and the terminal alike. Rates differ in percentage points."""
    if row["outcome"].endswith("rate"):
        return f"{row['difference']:+z.1%}", span(row["difference_interval"], "%")
    digits = 2 if "_mean_" in row["outcome"] else 1
    return f"{row['difference']:+z,.{digits}f}", span(row["difference_interval"], digits=digits)
