"""How well world models foresee other vehicles, beside the guess that everyone keeps their velocity."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hitl.envs.scene import Scene
from hitl.envs.steps import Steps
from hitl.world_model.futures import WorldModel
from hitl.world_model.physics.driver_state import estimated

BASELINE = "constant_velocity"
NEAR = 100.0  # m; further out, vehicles react to others that the ego cannot see


def _starts(steps: Steps, decisions: int, moments: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `moments` rows, and for each the (decisions,) rows of the decisions from it on; -1 past its episode."""
    usable = steps.decisions[~steps.table["crashed"][steps.decisions]]
    rows = np.sort(np.random.default_rng(0).permutation(usable)[:moments])
    later = rows[:, None] + np.arange(decisions)
    return rows, np.where(np.logical_and.accumulate(np.isin(later, usable), axis=1), later, -1)


def _true_places(steps: Steps, scene: Scene, played: np.ndarray) -> np.ndarray:
    """(batch, decisions, MAX_OBJECTS, 2): where each near object of `scene` was after each decision, or NaN."""
    ego, objects = scene.ego[:, None], scene.objects
    near = scene.visible & (np.hypot(objects["x"] - ego["x"], objects["y"] - ego["y"]) <= NEAR)
    near &= ~objects["intangible"]
    places = np.full((*played.shape, objects.shape[1], 2), np.nan)
    for step, rows in enumerate(played.T):
        after = steps.scene[rows + 1]
        same = (objects["id"][:, :, None] == after.objects["id"][:, None]) & after.visible[:, None]
        row, slot, found = np.nonzero(same & (near & (rows >= 0)[:, None])[:, :, None])
        places[row, step, slot] = np.column_stack([after.objects[axis][row, found] for axis in "xy"])
    return places


def _constant_velocity(scene: Scene, seconds: np.ndarray) -> np.ndarray:
    seen = scene.objects[:, None]
    reach = seen["speed"] * seconds[:, None]
    return np.stack([seen["x"] + reach * np.cos(seen["heading"]), seen["y"] + reach * np.sin(seen["heading"])], axis=3)


def _share_within(errors: np.ndarray, radius: float | None) -> float | None:
    return None if radius is None else float(np.mean(errors <= radius))


def error_by_horizon(
    steps: Steps,
    models: Mapping[str, WorldModel],
    horizon: float = 5.0,
    moments: int = 400,
    radii: Mapping[float, float] | None = None,
) -> dict[str, Any]:
    """The position error, in metres, of vehicles near the ego, given the actions that the ego really took.

    Returns `{"seconds": [...], "vehicles": [...], "mean": {name: [...]}, "p95": {name: [...]}}`, with BASELINE among
    the names. "p90" is like "p95", and "coverage" is the share of errors within `radii`, which are by seconds ahead.
    A horizon that no recorded vehicle reaches is left out. `steps` should be held out from training.
    """
    period = steps.scene.road.period
    seconds = period * np.arange(1, max(1, round(horizon / period)) + 1)
    rows, played = _starts(steps, len(seconds), moments)
    scene, plans = estimated(steps.scene[rows]), np.where(played >= 0, steps.table["executed"][played], 0)
    guesses = {name: model.forecast(scene, plans)[:, 1:, 1:, :2] for name, model in models.items()}
    guesses[BASELINE] = _constant_velocity(scene, seconds)
    truth = _true_places(steps, scene, played)
    known = ~np.isnan(truth[..., 0])
    reached = np.flatnonzero(known.any(axis=(0, 2)))
    errors = {
        name: [np.linalg.norm((guess[:, k] - truth[:, k])[known[:, k]], axis=1) for k in reached]
        for name, guess in guesses.items()
    }
    limits = [(radii or {}).get(ahead) for ahead in seconds[reached].round(6).tolist()]
    return {
        "seconds": seconds[reached].round(6).tolist(),
        "vehicles": known.sum(axis=(0, 2))[reached].tolist(),
        "mean": {name: [float(error.mean()) for error in each] for name, each in errors.items()},
        "coverage": {name: [*map(_share_within, each, limits)] for name, each in errors.items()},
        "p90": {name: [float(np.quantile(error, 0.9)) for error in each] for name, each in errors.items()},
        "p95": {name: [float(np.quantile(error, 0.95)) for error in each] for name, each in errors.items()},
    }
