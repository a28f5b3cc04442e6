"""Earning trust: narrowing the margins to what recorded driving shows, with a stated coverage."""

import math

import numpy as np

from hitl.envs.scene import Scene
from hitl.world_model.learned.recorded_moves import NEAR, Sightings
from hitl.world_model.physics.driver_state import PUZZLING, estimate_drivers
from hitl.world_model.physics.margins import CAUTIOUS, NO_MARGINS, Margins

MISS_RATE = 5e-4  # of a nearby driver's moves, that may fall outside a margin
EXPLAINED = 0.95  # the share of moves that the typical driver must explain, for its reasons to brake to be believed
SUDDEN = 1.0  # m/s^2 of braking that nothing explains
PLAINLY = 2.0  # m/s^2 beyond a margin. A replay can miss by less where lanes were changed
FEWEST_PUZZLES = 3  # drivers in one scene, before it is taken for other traffic
SLOWING_SECONDS = 5.0  # over which the speed that a driver loses is measured


def upper_bound(values: np.ndarray, otherwise: float) -> float:
    """What a new value exceeds with a chance of MISS_RATE at most, if it is exchangeable with these (split conformal).

    With too few values to say, it is `otherwise`, or the largest if that is more.
    """
    rank = math.ceil((len(values) + 1) * (1 - MISS_RATE))
    return float(np.sort(values)[rank - 1] if rank <= len(values) else values.max(initial=otherwise))


def explained_share(seen: Sightings) -> float:
    """The share of moves that a replay of the typical driver reproduces."""
    after = seen.states[seen.next[seen.moves]]
    return float(np.mean(np.maximum(after["speed_miss"], after["steering_miss"]) < PUZZLING)) if len(after) else 0.0


def _sudden_braking(seen: Sightings, explained: bool) -> np.ndarray:
    """(moves,) m/s^2, and 0 where the traffic ahead gave a reason that the model knows."""
    after = seen.states[seen.next[seen.moves]]
    return np.maximum(-after["acceleration"], 0) * ((after["unexplained_braking"] > SUDDEN) | (not explained))


def calibrate_margins(seen: Sightings, period: float) -> Margins:
    explained = explained_share(seen) >= EXPLAINED
    braking, speeds = (
        _sudden_braking(seen, explained),
        seen.objects["speed"][seen.follow(math.ceil(SLOWING_SECONDS / period))],
    )
    speed_drop = upper_bound((speeds[0] - speeds.min(axis=0)) * (braking > 0), CAUTIOUS.speed_drop)
    known = NO_MARGINS if explained and speed_drop < math.inf else CAUTIOUS
    return known._replace(braking=upper_bound(braking, CAUTIOUS.braking), speed_drop=speed_drop)


def coverage(seen: Sightings, margins: Margins) -> float | None:
    within = _sudden_braking(seen, margins.strangeness == 0) <= margins.braking + 1e-3
    return float(within.mean()) if len(within) else None


def exceeds_margins(scene: Scene, margins: Margins) -> np.ndarray:
    """(batch,): whether the last decision shows traffic that is plainly not the one that earned these margins."""
    states, objects, ego = estimate_drivers(scene).drivers, scene.objects, scene.ego[:, None]
    near = (
        scene.visible & (np.hypot(objects["x"] - ego["x"], objects["y"] - ego["y"]) < NEAR) & (states["wrecked"] == 0)
    )
    near &= ~objects["intangible"]
    braked = near & (states["unexplained_braking"] > margins.braking + PLAINLY)
    puzzling = near & (np.maximum(states["speed_miss"], states["steering_miss"]) > PUZZLING)
    strange = puzzling.sum(axis=1) >= np.maximum(near.sum(axis=1) / 2, FEWEST_PUZZLES)
    return braked.any(axis=1) | (strange & (margins.strangeness == 0))
