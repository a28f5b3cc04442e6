"""The page of a sweep of help: safety against minutes of a person's time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from hitl.core.charts import GREY, Series, chart, colour_of
from hitl.core.page import MISSING, span, write_page
from hitl.core.statistics import count_ratio_interval
from hitl.report.outcomes import over_seeds
from hitl.storage.person_time import time_model_in_words
from hitl.storage.run import StoredRun
from hitl.storage.summary import summarise, unlearned_in_words

TITLES = {
    "control": "No human",
    "demonstrations": "Demonstrations",
    "labels": "Labels",
    "explanations": "Explained labels",
    "interventions": "Interventions",
    "joint": "Joint execution",
    "all": "All together",
    "pvp": "PVP",
    "hg-dagger": "HG-DAgger",
    "thrifty-dagger": "ThriftyDAgger",
}
CRASHES = {
    "learning_crashes": "Crashes while learning",
    "gate_on_crash_rate": "Crash rate, gate on",
    "gate_off_crash_rate": "Crash rate, gate off",
}
PLOTTED = CRASHES | {"gate_on_mean_speed": "Speed (m/s), gate on"}
AMOUNTS = ("demonstrations", "labels", "queries")
ENOUGH_SEEDS = 5
SAME_TIME = 0.9  # of our minutes, which a rival should have used

Arm = dict[str, Any]  # one kind of help at one amount, with its figures


def compare_help(groups: Sequence[tuple[Arm, list[StoredRun]]], page: Path) -> dict[str, Any]:
    """Write the page and return its figures. A group is an arm's `arm`, `rival` and AMOUNTS, with a run a seed."""
    arms, warnings = [], []
    for arm, runs in groups:
        summaries = [summarise(run) for run in runs]
        arms.append(_figures(arm, runs, summaries))
        changed = zip(runs, map(unlearned_in_words, summaries), strict=True)
        warnings += [f"{run.path}: {words}" for run, words in changed if words]
    control = next((arm for arm in arms if arm["arm"] == "control"), None)
    together = {_amounts(arm): arm for arm in arms if arm["arm"] == "all"}
    for arm in arms:
        arm["to_control"] = _ratios(arm, control) if control and arm is not control else None
        arm["all_to_this"] = _ratios(together[_amounts(arm)], arm) if arm["rival"] else None
    first = groups[0][1][0]
    result = {
        "scenario": first.config.scenario.name,
        "time_model": time_model_in_words(first.config.person_time, first.scenario.road.period),
        "warnings": _warnings(arms, together) + warnings,
        "arms": arms,
    }
    charts = {title: _against_minutes(arms, key) for key, title in PLOTTED.items()}
    write_page(page, "report/help.html", charts=charts, crashes=CRASHES, ratio=_ratio_and_interval, **result)
    return {"page": str(page), **result}


def _amounts(arm: Arm) -> tuple[int, ...]:
    return tuple(arm[kind] for kind in AMOUNTS)


def _figures(arm: Arm, runs: list[StoredRun], summaries: list[dict[str, Any]]) -> Arm:
    config, measured = runs[0].config, [_measures(summary) for summary in summaries]
    amounts = " / ".join(f"{n:,}" for n in _amounts(arm) if n or arm["arm"] == "all" or arm["rival"])
    title = f"{TITLES[arm['arm']]}, {'as ' if arm['rival'] else ''}{amounts}"
    return arm | {
        "title": title.removesuffix(", "),
        "seeds": [summary["seed"] for summary in summaries],
        "episodes": config.evaluation.episodes,
        "out_of_queries": sum(bool(run.config.gate.oracle_budget) and not run.queries_left() for run in runs),
        "measures": over_seeds(measured, config.evaluation.episodes),
        "by_seed": {key: [each[key] for each in measured] for key in measured[0]},
    }


def _measures(summary: dict[str, Any]) -> dict[str, float]:
    """With the gate on, the trained agent has no help: the gate is in mode `self`."""
    agent = [row for row in summary["evaluation"] if row["policy"] == "agent"]
    phases = summary["demonstration"], summary["exploration"], summary["calibration"] or {"crashes": 0}
    measures = {
        "minutes": summary["person_minutes"]["total"],
        "learning_crashes": sum(phase["crashes"] for phase in phases),
        "real_steps": summary["demonstration"]["steps"] + summary["exploration"]["steps"],
        "imagined_steps": summary["exploration"]["imagined_steps"],
        "oracle_queries": summary["exploration"]["oracle_queries"],
        "first_round_queries": summary["rounds"][0]["oracle_queries"],
        "last_round_queries": summary["rounds"][-1]["oracle_queries"],
    }
    for gate, mode in (("on", "self"), ("off", "off")):
        row = next(row for row in agent if row["gate"] == mode)
        measures |= {f"gate_{gate}_{key}": row[key] for key in ("crash_rate", "mean_speed", "mean_return")}
    return measures


def _ratios(ours: Arm, theirs: Arm) -> dict[str, dict[str, Any]]:
    """Of each of CRASHES, over the seeds that both have. There is none where `theirs` never crashed."""
    shared = [seed for seed in ours["seeds"] if seed in theirs["seeds"]]
    ratios: dict[str, dict[str, Any]] = {}
    for key in CRASHES:
        is_rate = key.endswith("rate")
        above, below = (
            np.array([arm["by_seed"][key][arm["seeds"].index(s)] for s in shared]) for arm in (ours, theirs)
        )
        ratios[key] = {"ratio": None, "interval": None}
        if below.any():
            trials = min(ours["episodes"], theirs["episodes"]) if is_rate else 1
            interval = count_ratio_interval(above * trials, below * trials, repeated=is_rate)
            ratios[key] = {"ratio": float(above.sum() / below.sum()), "interval": interval}
    return ratios


def _ratio_and_interval(ratio: dict[str, Any]) -> tuple[str, str]:
    return MISSING if ratio["ratio"] is None else f"{ratio['ratio']:.3f}", span(ratio["interval"], digits=3)


def ratio_in_words(ratio: dict[str, Any]) -> str:
    value, interval = _ratio_and_interval(ratio)
    return f"{value} ({interval})" if interval else value


def _warnings(arms: list[Arm], together: dict[tuple[int, ...], Arm]) -> list[str]:
    warnings = []
    if min(len(arm["seeds"]) for arm in arms) < ENOUGH_SEEDS:
        warnings.append("With fewer than five seeds, the intervals understate what other seeds might give.")
    if spent := [arm["title"] for arm in arms if arm["out_of_queries"]]:
        warnings.append(
            f"The oracle's budget ran out in runs of: {'; '.join(spent)}. Their fall in queries may show only that."
        )
    rivals = [arm for arm in arms if arm["rival"]]
    if sparing := [arm["title"] for arm in rivals if _minutes(arm) < SAME_TIME * _minutes(together[_amounts(arm)])]:
        warnings.append(f"These rivals took well under the minutes that they were allowed: {'; '.join(sparing)}.")
    return warnings


def _minutes(arm: Arm) -> float:
    return float(arm["measures"]["minutes"]["mean"])


def _against_minutes(arms: list[Arm], key: str) -> Markup:
    series, longest = [], max(map(_minutes, arms))
    for place, (kind, title) in enumerate(TITLES.items()):
        points = sorted((arm for arm in arms if arm["arm"] == kind), key=_minutes)
        if not points:
            continue
        measures = [arm["measures"][key] for arm in points]
        x, y = [_minutes(arm) for arm in points], [each["mean"] for each in measures]
        ends = [each.get("widest_interval") or each["interval"] or [each["mean"]] * 2 for each in measures]
        if kind == "control":
            series.append(Series(title, [0, longest], y * 2, "dashed", ends * 2, GREY))
        else:
            series.append(Series(title, x, y, "joined", ends, colour_of(place - 1), [arm["title"] for arm in points]))
    percent = "y" if key.endswith("rate") else ""
    return chart(series, "Minutes of a person's time", PLOTTED[key], percent=percent, height=380, showlegend=True)
