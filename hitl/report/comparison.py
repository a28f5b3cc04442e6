"""`report_runs`: one run's own report, or a page that compares runs, with intervals over seeds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from hitl.core.charts import Series, chart, colour_of
from hitl.core.errors import HitlError
from hitl.core.page import require_page_name, write_page
from hitl.core.statistics import bootstrap_interval
from hitl.report.contrasts import Contrast, SceneSet, contrast, scene_set
from hitl.report.figures import EXPLORED, count_axis
from hitl.report.outcomes import FEWEST_SEEDS, OUTCOMES, difference_in_words, outcome_differences, over_seeds
from hitl.report.page import write_report
from hitl.storage.config import flattened
from hitl.storage.folder import Folder
from hitl.storage.phases import Curve, evaluated_rounds, learning_curves, of_kind, read_phases
from hitl.storage.run import StoredRun
from hitl.storage.summary import summarise, unlearned_in_words

CONTRASTS = 8
GATED = ("crash_rate", "mean_return", "mean_speed", "success_rate", "completion_time", "override_rate")


@dataclass(frozen=True)
class ComparedRun:
    """What a comparison keeps of one run, which is little, so that hundreds fit in memory."""

    path: Path
    settings: dict[str, Any]  # by dotted name
    summary: dict[str, Any]
    curves: dict[str, Curve]
    scenes: SceneSet  # of its last round

    def evaluated(self, gate: str) -> dict[str, Any]:
        """The agent's row with the gate 'off', or 'on' in the mode it explored in."""
        mode = "off" if gate == "off" else self.summary["mode"].replace("off", "self")
        return next(row for row in self.summary["evaluation"] if (row["policy"], row["gate"]) == ("agent", mode))

    def measures(self) -> dict[str, float | None]:
        spent = {f"exploration_{key}": self.summary["exploration"][key] for key in ("steps", "crashes")}
        spent["oracle_queries"] = self.summary["exploration"]["oracle_queries"]
        spent["labels"] = self.summary["rounds"][-1]["labels"]  # later ones had no part in the results
        spent["calibration_crashes"] = (self.summary["calibration"] or {}).get("crashes", 0)
        return spent | {f"gate_{gate}_{key}": self.evaluated(gate)[key] for gate in ("on", "off") for key in GATED}


def report_runs(*paths: Path | str, out: Path | str | None = None, trust: bool = False) -> dict[str, Any]:
    """As `hitl report`. A folder of runs, such as a sweep's, stands for the runs in it."""
    folders = list({folder.resolve(): folder for path in paths for folder in _runs_in(Path(path))}.values())
    if not folders:
        raise HitlError("Name at least one run to report on.")
    if out is not None:
        require_page_name(out)
    if len(folders) == 1:
        run = StoredRun.at(folders[0], trust=trust)
        summary = summarise(run)
        return {"page": str(write_report(run, summary, Path(out) if out else None)), **summary}
    usual = Path(paths[0] if len(paths) == 1 else ".") / "comparison.html"
    return compare_runs([StoredRun.at(folder, trust=trust) for folder in folders], Path(out or usual))


def _runs_in(path: Path) -> list[Path]:
    inside = [] if Folder.is_run(path) else sorted(file.parent for file in path.glob("[!.]*/run.json"))
    return inside or [path]


def compare_runs(runs: Sequence[StoredRun], page: Path) -> dict[str, Any]:
    """Group finished runs whose settings differ only in the seed, write the page, and return its figures."""
    read = [_read(run) for run in runs]
    entries = [entry for entry in read if entry is not None]
    unfinished = [str(run.path) for run, entry in zip(runs, read, strict=True) if entry is None]
    if not entries:
        raise HitlError(f"None of these runs is finished. Continue one with: hitl run {unfinished[0]}")
    groups = _grouped(entries)
    figures = [_figures(name, members) for name, members in groups.items()]
    contrasts = _contrasts(groups)
    charts = {name: _curves(groups, name) for name in ("return", "crashes", "override_rate", "oracle_queries")}
    charts |= {gate: _safety_against_speed(figures, gate) for gate in ("on", "off")}
    by_seed = {name: {each.settings["seed"]: each.measures() for each in members} for name, members in groups.items()}
    result = {
        "groups": figures,
        "outcomes": outcome_differences(by_seed),
        "warnings": _warnings(entries),
        "unfinished": unfinished,
    }
    wording = {"titles": OUTCOMES, "in_words": difference_in_words, "fewest": FEWEST_SEEDS, "colour_of": colour_of}
    write_page(page, "report/comparison.html", charts=charts, entries=entries, contrasts=contrasts, **result, **wording)
    return {"page": str(page), **result, "differences": [asdict(each) for each in contrasts]}


def _warnings(entries: list[ComparedRun]) -> list[str]:
    warnings = [f"{each.path}: {words}" for each in entries if (words := unlearned_in_words(each.summary))]
    if len({repr([item for item in each.settings.items() if item[0].startswith("scenario.")]) for each in entries}) > 1:
        warnings.append(
            "The runs differ in their scenario settings, so a difference may be the road's and not the agent's."
        )
    return warnings


def _read(run: StoredRun) -> ComparedRun | None:
    summary = summarise(run)
    if summary["status"] != "finished":
        return None
    phases = read_phases(run)
    last = of_kind(phases, "exploration")[-1]
    curves, scenes = learning_curves(phases), scene_set(last.steps, last.rows)
    steps, rows = zip(*evaluated_rounds(summary), strict=True)
    curves["return"] = np.array(steps), np.array([row["mean_return"] for row in rows])
    return ComparedRun(run.path, flattened(run.config.settings()), summary, curves, scenes)


def _grouped(entries: list[ComparedRun]) -> dict[str, list[ComparedRun]]:
    """By the settings that differ. A run that repeats a group's settings and one of its seeds stands alone."""
    names = dict.fromkeys(name for entry in entries for name in entry.settings if name != "seed")
    varied = [name for name in names if len({repr(entry.settings.get(name)) for entry in entries}) > 1]
    groups: dict[str, list[ComparedRun]] = {}
    for entry in entries:
        name = ", ".join(f"{key} = {entry.settings.get(key, 'default')}" for key in varied) or entry.summary["scenario"]
        if any(other.settings["seed"] == entry.settings["seed"] for other in groups.get(name, [])):
            name = str(entry.path)
        groups.setdefault(name, []).append(entry)
    return groups


def _figures(name: str, members: list[ComparedRun]) -> dict[str, Any]:
    members = sorted(members, key=lambda entry: entry.settings["seed"])
    episodes = members[0].evaluated("on")["episodes"]
    return {
        "name": name,
        "runs": [str(entry.path) for entry in members],
        "seeds": [entry.settings["seed"] for entry in members],
        "episodes": episodes,
        "measures": over_seeds([entry.measures() for entry in members], episodes),
    }


def _contrasts(groups: dict[str, list[ComparedRun]]) -> list[Contrast]:
    """Each group against the first or, with one group, each of its runs against the first."""
    if len(groups) == 1:
        groups = {f"seed {entry.settings['seed']}": [entry] for entry in next(iter(groups.values()))}
    first, *others = (SceneSet.joined(name, [entry.scenes for entry in each]) for name, each in groups.items())
    others = others[:CONTRASTS]
    return [found for other in others if (found := contrast(other, first, len(others)))]


def _curves(groups: dict[str, list[ComparedRun]], name: str) -> Markup:
    counted, series = name in ("crashes", "oracle_queries"), []
    for at, (title, members) in enumerate(groups.items()):
        if curves := [entry.curves[name] for entry in members if len(entry.curves[name][0])]:
            x = reduce(np.union1d, (steps for steps, _ in curves))
            x = np.union1d(x[:: max(len(x) // 300, 1)], x[-1:])
            y = np.array([v[np.searchsorted(s, x, "right") - 1] if counted else np.interp(x, s, v) for s, v in curves])
            band, colour = bootstrap_interval(y), colour_of(at)
            style: Any = "steps" if counted else "marked"
            series.append(Series(title, x, y.mean(axis=0), style, None if band is None else band.T, colour))
    titles = {"return": "Return", "override_rate": "Share of decisions"}
    highest = max((np.max(each.y if each.interval is None else each.interval) for each in series), default=0)
    options: dict[str, Any] = {"yaxis": count_axis(highest) if counted else {}}
    if "rate" in name:
        options["percent"] = "y"
    return chart(series, EXPLORED, titles.get(name, "Total so far"), showlegend=False, **options)


def _safety_against_speed(figures: list[dict[str, Any]], gate: str) -> Markup:
    series = []
    for group in figures:
        speed, rate = (group["measures"][f"gate_{gate}_{key}"] for key in ("mean_speed", "crash_rate"))
        series.append(Series(group["name"], [speed["mean"]], [rate["mean"]], "points", [rate["widest_interval"]]))
    # The charts with the gate on and off stand side by side, so they share their scales.
    both = [(group["measures"], each) for group in figures for each in ("on", "off")]
    fastest = max(measures[f"gate_{each}_mean_speed"]["mean"] for measures, each in both)
    worst = max(measures[f"gate_{each}_crash_rate"]["widest_interval"][1] for measures, each in both)
    scales: dict[str, Any] = {"xaxis": {"range": [0, 1.1 * fastest]}, "yaxis": {"range": [-0.03 * worst, 1.05 * worst]}}
    return chart(series, "Mean speed (m/s)", "Crash rate", percent="y", showlegend=False, **scales)
