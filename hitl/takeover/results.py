"""A finished comparison as one JSON document, and as flat tables."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from hitl.envs.hazards.catalogue import KINDS
from hitl.takeover.compare import Comparison, OperatingPoint
from hitl.takeover.figures import at_budget, figures, human_share, paired
from hitl.takeover.rule_catalogue import GATE_ALONE, GATE_RISK, OURS
from hitl.takeover.scenario import stages_hazards
from hitl.takeover.simulation.compiled import CompiledSnapshot
from hitl.takeover.trial import ROWS_AT_ONCE

ALL, NONE = "all", "no_hazard"


def groups(comparison: Comparison) -> dict[str, np.ndarray]:
    """Masks of the episodes in which each kind falls due. They are the same for every policy, and may overlap."""
    seeds, scenario = comparison.seeds, comparison.setup.scenario
    if not stages_hazards(comparison.run):
        return {}
    starts = (CompiledSnapshot.start(scenario, seeds[k : k + ROWS_AT_ONCE]) for k in range(0, len(seeds), ROWS_AT_ONCE))
    due = np.vstack([start.task.director.scheduled(start.worlds) for start in starts])  # type: ignore[attr-defined]
    masks: dict[str, Any] = dict(zip(KINDS, due.T, strict=True)) | {NONE: ~due.any(axis=1)}
    return {name: mask for name, mask in masks.items() if mask.any()}


def results(comparison: Comparison, masks: dict[str, np.ndarray]) -> dict[str, Any]:
    settings = comparison.settings
    by_name: dict[str, list[OperatingPoint]] = {point.policy: [] for point in comparison.points}
    for point in sorted(comparison.points, key=lambda point: -point.trigger.threshold):
        by_name[point.policy].append(point)
    compared = {name: points[0].log for name, points in by_name.items()}
    for name in comparison.searches:
        sweep = [point.log for point in (*by_name["never"], *by_name[name]) if point.role != "calibrated"]
        compared[name] = at_budget(sweep, settings.budget)
    policies = {name: _policy(comparison, points, compared[name], masks) for name, points in by_name.items()}
    everything = {ALL: np.ones(settings.episodes, bool)} | masks
    pairs = {
        (name, hazard): paired(compared[OURS]["crashed"][mask], log["crashed"][mask])
        for name, log in compared.items()
        if name != OURS
        for hazard, mask in everything.items()
    }
    # The one choice that is made on the reported episodes, and it can only count against us.
    rivals = [name for name in (*comparison.searches, "never") if name not in (OURS, GATE_RISK)]
    rival = min(rivals, key=lambda name: compared[name]["crashed"].sum())
    gate_alone = policies.pop(GATE_ALONE)
    return {
        "settings": settings.as_json(),
        "scenario": comparison.run.config.scenario.name,
        "backend": comparison.backend,
        "person": {"simulated": True, "mean_reaction_time": float(comparison.setup.person.times.mean())},
        "best_rival": rival,
        **{name: pairs[rival, ALL][name] for name in ("ratio", "ratio_interval")},
        "policies": list(policies.values()),
        "gate_alone": gate_alone,
        "paired": [{"policy": name, "hazard": hazard} | pair for (name, hazard), pair in pairs.items()],
        "calibration": asdict(comparison.calibration) | {"note": comparison.calibration.in_words()},
        "tuning": comparison.tuning,
    }


def _policy(
    comparison: Comparison, points: list[OperatingPoint], compared: np.ndarray, masks: dict[str, np.ndarray]
) -> dict[str, Any]:
    search = comparison.searches.get(points[0].policy)
    place = [point.role for point in points].index("chosen")
    return {
        "name": points[0].policy,
        "variant": search.words if search else None,
        "best": place,
        "within_budget": human_share(points[place].log) <= comparison.settings.budget,
        "at_budget": figures(compared) if search else None,
        "crash_rate_at_budget": float(compared["crashed"].mean()) if search else None,
        "points": [
            {"threshold": point.trigger.threshold if math.isfinite(point.trigger.threshold) else None}
            | {"calibrated": point.role == "calibrated", **figures(point.log)}
            | {"by_hazard": {hazard: figures(point.log[mask]) for hazard, mask in masks.items()}}
            for point in points
        ],
    }


def point_rows(document: dict[str, Any]) -> list[dict[str, Any]]:
    """One row for each policy, threshold and hazard."""
    return [
        flat({"policy": policy["name"], "threshold": point["threshold"], "calibrated": point["calibrated"]})
        | flat({"hazard": hazard} | {name: value for name, value in counted.items() if name != "by_hazard"})
        for policy in (*document["policies"], document["gate_alone"])
        for point in policy["points"]
        for hazard, counted in ({ALL: point} | point["by_hazard"]).items()
    ]


def flat(record: dict[str, Any]) -> dict[str, Any]:
    """`record` with each interval as two columns."""
    row = {}
    for name, value in record.items():
        if name.endswith("_interval"):
            stem = name.removesuffix("_interval")
            row[f"{stem}_low"], row[f"{stem}_high"] = value or (None, None)
        else:
            row[name] = value
    return row
