"""The safe setting of pedal and wheel that is nearest to an unsafe one.

Seeds are tried from the nearest outwards until one is safe. Bisection then moves it back towards the proposal, for as
long as it stays safe. Every action that comes out has itself been judged.
"""

from collections.abc import Callable

import numpy as np

from hitl.envs.controls import PEDAL, WHEEL, Controls
from hitl.envs.scene import Scene

FIRST_RING = 3  # seeds; each later ring is twice as wide
BISECTIONS = 4
REACH = 1.0  # of `Controls.distance`: seeds lie no further apart, so the edge of what is safe is within this

Judge = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (actions (rows, k), rows) -> risk (rows, k)


def nearest_safe(
    scene: Scene, rows: np.ndarray, proposed: np.ndarray, risk: np.ndarray, judge: Judge, threshold: float
) -> np.ndarray:
    """An action under `threshold` for each of `rows`, whose proposals have `risk`; failing that, the least risky."""
    controls, safe = scene.road.controls, np.nextafter(threshold, 0)
    assert controls is not None
    best, least = proposed.copy(), risk.copy()
    seeds = _seeds(controls, proposed, -scene.ego["speed"][rows] / scene.road.period)
    first, width = 0, FIRST_RING
    while first < seeds.shape[1] and len(unsafe := np.flatnonzero(least > safe)):
        ring = seeds[unsafe, first : first + width]
        risks = np.maximum(judge(ring, rows[unsafe]), safe)
        better = risks.min(axis=1) < least[unsafe]
        best[unsafe[better]] = ring[better, risks[better].argmin(axis=1)]
        least[unsafe[better]] = risks[better].min(axis=1)
        first, width = first + width, 2 * width
    found = np.flatnonzero((least <= safe) & (best != proposed))
    if len(found):
        best[found] = _bisect(controls, best[found], proposed[found], lambda at: judge(at, rows[found]) <= safe)
    return best


def _seeds(controls: Controls, proposed: np.ndarray, stopping: np.ndarray) -> np.ndarray:
    """(rows, seeds), nearest first: the grid, and the grid with either control left as proposed.

    `stopping` is the acceleration that ends the decision at rest. The look-ahead counts on it, so it is offered.
    """
    own, (low, high) = controls.settings_of(proposed), controls.ranges[PEDAL]
    pedals, wheels = (np.tile(np.unique(levels), (len(own), 1)) for levels in controls.settings.T)
    if controls.present[PEDAL]:
        pedals = np.column_stack([pedals, own[:, PEDAL], 2 * (stopping - low) / (high - low) - 1])
    if controls.present.all():
        wheels = np.column_stack([wheels, own[:, WHEEL]])
    settings = np.stack(np.broadcast_arrays(pedals[:, :, None], wheels[:, None, :]), axis=-1)
    seeds = controls.actions_for(settings.reshape(len(own), pedals.shape[1] * wheels.shape[1], 2))
    seeds.sort(axis=1)
    # Seen from beyond any useful steering, any change of pedal would be small, and the car would brake to swerve more.
    distance = controls.distance(seeds, controls.actions_for(own.clip(-controls.scale, controls.scale))[:, None])
    distance[(seeds == proposed[:, None]) | (np.diff(seeds, axis=1, prepend=-1) == 0)] = np.inf  # judged already
    order = distance.argsort(axis=1, kind="stable")[:, : np.isfinite(distance).sum(axis=1).max(initial=0)]
    return np.take_along_axis(seeds, order, axis=1)


def _bisect(
    controls: Controls, safe: np.ndarray, proposed: np.ndarray, is_safe: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    share = np.minimum(REACH / controls.distance(safe, proposed), 1.0)
    step = (controls.settings_of(proposed) - controls.settings_of(safe)) * share[:, None]
    for _ in range(BISECTIONS):
        step = step / 2
        nearer = controls.actions_for(controls.settings_of(safe) + step)
        safe = np.where(is_safe(nearer[:, None])[:, 0], nearer, safe)
    return safe
