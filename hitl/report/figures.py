"""The charts of a run's report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from hitl.core.charts import COLOURS, GREY, Series, chart
from hitl.core.statistics import rate_interval
from hitl.storage.phases import Curve, Phase, evaluated_rounds, running_total
from hitl.world_model.forecast_error import BASELINE

EXPLORED = "Real exploration decisions"
DRIVERS = {"agent": "Trained agent", "cloned": "Cloned only", "random": "Random", "slower": "Always slower"}
_PHASE_COLOURS = {
    "demonstration": COLOURS[1],
    "exploration": COLOURS[0],
    "supervision": COLOURS[2],
    "guarded": COLOURS[4],
}


def learning(summary: dict[str, Any]) -> Markup:
    """Each round's agent on the same unseen episodes, beside the level of a driver that only slows down."""
    steps, rows = zip(*evaluated_rounds(summary), strict=True)
    returns, intervals = ([row[key] for row in rows] for key in ("mean_return", "return_interval"))
    levels = [
        Series(DRIVERS["slower"], [0, steps[-1]], [row["mean_return"]] * 2, "dashed", colour=GREY)
        for row in summary["evaluation"]
        if row["policy"] == "slower"
    ]
    return chart([Series("Agent, gate off", steps, returns, "marked", intervals), *levels], EXPLORED, "Return")


def reward(curves: Mapping[str, Curve]) -> Markup:
    return chart([Series("Reward", *curves["reward"], "marked")], EXPLORED, "Reward per decision")


def speed(curves: Mapping[str, Curve]) -> Markup:
    return chart([Series("Speed", *curves["speed"], "marked")], EXPLORED, "Mean speed (m/s)")


def overrides(curves: Mapping[str, Curve]) -> Markup:
    series = [Series("Overridden", *curves["override_rate"], "marked")]
    if curves["oracle_queries"][1][-1]:
        series.append(Series("Oracle asked", *curves["query_rate"], "marked"))
    return chart(series, EXPLORED, "Share of decisions", percent="y")


def queries(curves: Mapping[str, Curve]) -> Markup:
    steps, total = curves["oracle_queries"]
    return chart([Series("Queries", steps, total, "steps")], EXPLORED, "Queries so far", yaxis=count_axis(total[-1]))


def crashes(phases: Sequence[Phase]) -> Markup:
    """One running total through every phase of training."""
    series, decisions, total = [], 0, 0
    for kind, colour in _PHASE_COLOURS.items():
        if tables := [phase.table for phase in phases if phase.kind == kind]:
            steps, count = running_total(np.concatenate(tables)["crashed"])
            name = f"{kind.capitalize()}: {count[-1]:,}"
            series.append(Series(name, decisions + steps, total + count, "steps", colour=colour))
            decisions, total = decisions + int(steps[-1]), total + int(count[-1])
    return chart(series, "Real decisions", "Crashes so far", yaxis=count_axis(total), showlegend=True)


def count_axis(highest: float) -> dict[str, Any]:
    """An axis of whole numbers, with room above a count of none."""
    return {"range": [-0.15, 5.2], "dtick": 1} if highest <= 5 else {}


def safety_against_speed(evaluation: Sequence[Mapping[str, Any]]) -> Markup:
    drivers: dict[str, list[Mapping[str, Any]]] = {}
    for row in (row for row in evaluation if row["backend"] == evaluation[0]["backend"]):
        name = f"{DRIVERS.get(row['policy'], row['policy'])}, gate {'off' if row['gate'] == 'off' else 'on'}"
        drivers.setdefault(name, []).append(row)
    series = []
    for name, rows in drivers.items():
        x, y, interval = ([row[key] for row in rows] for key in ("mean_speed", "crash_rate", "crash_interval"))
        series.append(Series(name, x, y, "points", interval, notes=[f"gate {row['gate']}" for row in rows]))
    return chart(series, "Mean speed (m/s)", "Crash rate", percent="y")


def model_error(errors: Mapping[str, Any], statistic: str) -> Markup:
    series = [
        Series(name.replace("_", " ").capitalize(), errors["seconds"], values, "marked")
        if name != BASELINE
        else Series("Constant velocity", errors["seconds"], values, "dashed", colour=GREY)
        for name, values in errors[statistic].items()
    ]
    return chart(series, "Horizon (s)", "Position error (m)")


def calibration(bins: Sequence[Mapping[str, Any]]) -> Markup:
    predicted, observed, sizes = ([each[key] for each in bins] for key in ("predicted", "observed", "count"))
    intervals = [rate_interval(round(share * size), size) for share, size in zip(observed, sizes, strict=True)]
    series = [
        Series("Perfect", [0, 1], [0, 1], "dashed", colour=GREY),
        Series("Held-out labels", predicted, observed, "points", intervals, COLOURS[0], [f"{n} labels" for n in sizes]),
    ]
    return chart(series, "Predicted chance of a bad label", "Share labelled bad", percent="xy", height=270)
