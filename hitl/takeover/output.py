"""Running a takeover comparison and writing its page, CSV and JSON."""

from pathlib import Path
from typing import Any

from markupsafe import Markup

from hitl.core.charts import GREY, Series, chart, colour_of
from hitl.core.page import write_page
from hitl.core.tables import write_csv
from hitl.envs.hazards.catalogue import HELD_OUT
from hitl.envs.render.svg import svg
from hitl.storage.config import parse_as
from hitl.storage.folder import write_json
from hitl.storage.run import StoredRun
from hitl.takeover.compare import Comparison
from hitl.takeover.replays import replays
from hitl.takeover.results import flat, groups, point_rows, results
from hitl.takeover.results_folder import RESULTS, ResultsFolder
from hitl.takeover.rule_catalogue import OURS, SWEPT
from hitl.takeover.settings import TakeoverSettings
from hitl.takeover.trial import FORESEEN, NEAR_MISS

COSTS = {
    "requests_per_hour": "Requests an hour",
    "missed_share": "Missed hazards",
    "false_alarms_per_hour": "False alarms an hour",
    "lead_time": "Warning lead time (s)",
    "switches_per_hour": "Control switches an hour",
    "near_misses_per_hour": "Near misses an hour",
    "mean_speed": "Speed (m/s)",
    "fallback_share": "Time on the fallback",
}


def takeover(run: StoredRun, out: Path | str | None, given: dict[str, Any]) -> dict[str, Any]:
    comparison = Comparison(run, parse_as(TakeoverSettings, given))
    destination = ResultsFolder(run.path, out, comparison.settings)
    comparison.play()
    masks = groups(comparison)
    document = results(comparison, masks)
    folder = destination.claim(document)
    document["page"] = str(folder / "takeover.html")
    write_json(folder / RESULTS, document)
    for name, rows in (("points", point_rows(document)), ("paired", [flat(row) for row in document["paired"]])):
        write_csv(folder / f"{name}.csv", list(rows[0]), (list(row.values()) for row in rows))
    ours = next(point for point in comparison.points if (point.policy, point.role) == (OURS, "chosen"))
    shown = [(replay, Markup(svg(replay.clip()))) for replay in replays(comparison, ours, masks)]
    terms = {"held_out": HELD_OUT, "foreseen": FORESEEN, "near_miss": NEAR_MISS, "run": run.path.resolve().name}
    charts = {
        "crashes": _curves(document, "crash_rate", "Episodes that crash", height=440),
        "completion": run.scenario.road.has_goal
        and _curves(document, "success_rate", "Episodes completed", height=440),
        "costs": {title: _curves(document, name, title) for name, title in COSTS.items()},
        "hazards": {hazard: _curves(document, "crash_rate", "Episodes that crash", hazard) for hazard in masks},
    }
    write_page(folder / "takeover.html", "takeover/page.html", **document, **terms, charts=charts, replays=shown)
    return document


def _curves(document: dict[str, Any], name: str, title: str, hazard: str | None = None, height: int = 320) -> Markup:
    """A figure against the person's share of all the driving, for each policy that has a threshold to sweep."""
    policies, budget = {policy["name"]: policy for policy in document["policies"]}, document["settings"]["budget"]
    swept = [policy for policy in policies.values() if policy["variant"]]
    # A policy that misses the budget by far must still have a point on the chart.
    right = max(1.8 * budget, *(1.1 * min(point["human_share"] for point in policy["points"]) for policy in swept))
    series, places = [], list(dict.fromkeys([*SWEPT, *policies]))  # each keeps its colour, whichever others are there
    for policy in swept:
        sweep = [point for point in policy["points"] if not point["calibrated"]]
        points = [(point["human_share"], point["by_hazard"][hazard] if hazard else point) for point in sweep]
        known = sorted(((x, at) for x, at in points if at[name] is not None and x <= right), key=lambda pair: pair[0])
        compared = policy["name"] in (OURS, document["best_rival"]) and known
        interval = [at[f"{name}_interval"] or [at[name]] * 2 for _, at in known] if compared else None
        x, y, colour = [x for x, _ in known], [at[name] for _, at in known], colour_of(places.index(policy["name"]))
        series.append(Series(policy["name"], x, y, "marked", interval, colour))
    if name in ("crash_rate", "success_rate"):
        for fixed, colour in (("never", GREY), ("always", "#b08968")):
            if fixed not in policies:
                continue
            for point in policies[fixed]["points"]:
                level = (point["by_hazard"][hazard] if hazard else point)[name]
                series.append(Series(fixed, [0, right], [level, level], "dashed", colour=colour))
    line = {"type": "line", "x0": budget, "x1": budget, "yref": "paper", "y0": 0, "y1": 1}
    layout = {"shapes": [line | {"line": {"color": GREY, "width": 1, "dash": "dot"}}], "xaxis": {"range": [0, right]}}
    percent = "xy" if name.endswith(("rate", "share")) else "x"
    return chart(series, "Time that the person drives", title, percent=percent, height=height, **layout)
