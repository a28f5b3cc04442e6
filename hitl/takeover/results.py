"""A finished comparison as one JSON document, and as flat tables."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from hitl.envs.hazards.catalogue import KINDS
from hitl.takeover.compare import Comparison, OperatingPoint
from hitl.takeover.figures import figures, paired
from hitl.takeover.rule_catalogue import GATE_ALONE, OURS
from hitl.takeover.scenario import stages_hazards
from hitl.takeover.simulation.compiled import CompiledSnapshot
from hitl.takeover.trial import ROWS_AT_ONCE
from hitl.takeover.tuning import crash_rate_at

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


def best_within(points: list[OperatingPoint], budget: float) -> OperatingPoint:
    """The point with the fewest crashes among those within the budget; failing that, the one nearest to it."""
    shares = [point.log["person_seconds"].sum() / point.log["seconds"].sum() for point in points]
    ranks = [
        (max(share, budget), point.log["crashed"].sum(), share) for point, share in zip(points, shares, strict=True)
    ]
    return points[ranks.index(min(ranks))]


def results(comparison: Comparison, masks: dict[str, np.ndarray]) -> dict[str, Any]:
    settings = comparison.settings
    by_name: dict[str, list[OperatingPoint]] = {}
    for point in comparison.points:
        by_name.setdefault(point.policy, []).append(point)
    best = {name: best_within(points, settings.budget) for name, points in by_name.items()}
    policies = {name: _policy(comparison, points, best[name], masks) for name, points in by_name.items()}
    everything = {ALL: np.ones(settings.episodes, bool)} | masks
    comparisons = [
        {"policy": name, "hazard": hazard} | paired(best[OURS].log["crashed"][mask], point.log["crashed"][mask])
        for name, point in best.items()
        if name != OURS
        for hazard, mask in everything.items()
    ]
    gate_alone = policies.pop(GATE_ALONE)
    rivals = [each for name, each in policies.items() if name != OURS and each["within_budget"]]
    return {
        "settings": settings.as_json(),
        "scenario": comparison.run.config.scenario.name,
        "backend": comparison.backend,
        "person": {"simulated": True, "mean_reaction_time": float(comparison.setup.person.times.mean())},
        "policies": list(policies.values()),
        "gate_alone": gate_alone,
        "best_rival": min(rivals, key=lambda each: each["points"][each["best"]]["crash_rate"])["name"],
        "paired": comparisons,
        "calibration": asdict(comparison.calibration) | {"note": comparison.calibration.in_words()},
        "tuning": comparison.tuning,
    }


def _policy(
    comparison: Comparison, points: list[OperatingPoint], best: OperatingPoint, masks: dict[str, np.ndarray]
) -> dict[str, Any]:
    budget, search = comparison.settings.budget, comparison.searches.get(best.policy)
    points = sorted(points, key=lambda point: -point.trigger.threshold)
    shown: list[Any] = [
        {"threshold": point.trigger.threshold if math.isfinite(point.trigger.threshold) else None}
        | {"calibrated": point.calibrated, **figures(point.log)}
        | {"by_hazard": {hazard: figures(point.log[mask]) for hazard, mask in masks.items()}}
        for point in points
    ]
    place = next(k for k, point in enumerate(points) if point is best)
    alone = next(point.log["crashed"].mean() for point in comparison.points if point.policy == "never")
    curve = [(0.0, alone), *((point["human_share"], point["crash_rate"]) for point in shown)]
    return {
        "name": best.policy,
        "variant": search.words if search else None,
        "best": place,
        "within_budget": shown[place]["human_share"] <= budget,
        "crash_rate_at_budget": crash_rate_at(budget, curve) if search else None,
        "points": shown,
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
