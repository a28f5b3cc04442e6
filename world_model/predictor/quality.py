"""How well a predictor does on labels that it was not fitted on."""

from typing import Any

import numpy as np

FEW_LABELS = 30
FEW_OF_A_KIND = 5
POOR = 0.6  # precision or recall
BINS = 5


def assess(bad: np.ndarray, held_out: np.ndarray) -> dict[str, Any]:
    """Precision, recall and calibration of the `held_out` chances of `bad`. A ratio of nothing is None."""
    called = held_out >= 0.5
    precision, recall = _mean(bad[called]), _mean(called[bad])
    bins = np.minimum(held_out * BINS, BINS - 1).astype(int)
    return {
        "labels": len(bad),
        "bad": int(bad.sum()),
        "accuracy": _mean(called == bad),
        "precision": precision,
        "recall": recall,
        "brier": _mean((held_out - bad) ** 2),
        "calibration": [
            {"predicted": _mean(held_out[bins == k]), "observed": _mean(bad[bins == k]), "count": int(count)}
            for k, count in zip(*np.unique(bins, return_counts=True), strict=True)
        ],
        "warnings": _warnings(len(bad), int(bad.sum()), min(precision or 0, recall or 0)),
    }


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def _warnings(labels: int, bad: int, worst: float) -> list[str]:
    if labels == 0:
        problem = "There are no labels, so no preference was learned."
    elif bad in (0, labels):
        kind, other = ("bad", "good") if bad else ("good", "bad")
        problem = f"All {labels} labels are {kind}, so no preference was learned. Label some {other} samples too."
    elif labels < FEW_LABELS or min(bad, labels - bad) < FEW_OF_A_KIND:
        problem = f"Too few labels to rely on: {bad} bad and {labels - bad} good. Label more samples."
    elif worst < POOR:
        problem = "Held-out labels are predicted poorly: they may conflict, or turn on something the car cannot sense."
    else:
        return []
    return [f"{problem} Predicted collisions are still blocked."]
