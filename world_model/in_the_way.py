"""Which vehicle makes an action dangerous, in words. It explains a decision and has no part in making one."""

import math

import numpy as np

from hitl.envs.scene import HEADING, Scene, X, Y
from hitl.world_model.futures import Futures
from hitl.world_model.planning.model import PhysicsModel

SECONDS = 4.0  # of the forecast
INSTANT = 0.1  # s between the moments at which gaps are measured
SIDEWAYS = 12.0  # a gap to the side counts this many times over, since passing in the next lane is usual
LATER = 2.0  # m of gap that a second's wait counts for, so that the first contact is the one named
FAR = 30.0  # m of that gap, past which nothing is in the way


def in_the_way(futures: Futures, row: int, candidate: int) -> str:
    """A sentence on what the ego would hit, or come closest to, if it then held its course; or none."""
    scene, action = futures.scene[row], int(futures.actions[row, candidate])
    if not scene.ego["objects"][0]:
        return ""
    road = scene.road
    hold = road.actions.index("IDLE") if "IDLE" in road.actions else action
    plan = np.array([[action, *[hold] * (math.ceil(SECONDS / road.period) - 1)]])
    times, gaps = _gaps(scene, (futures.model or PhysicsModel()).forecast(scene, plan)[0])
    instant, slot = np.unravel_index((gaps + LATER * times[:, None]).argmin(), gaps.shape)
    if gaps[instant, slot] > FAR:
        return ""
    hits = futures.facts["crashed"][row, candidate] or not gaps[instant, slot]  # a crash pushes the bodies apart
    return f"It would {'hit' if hits else 'come closest to'} {_named(scene, int(slot))}."


def _gaps(scene: Scene, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times, and the gap to each object at each, (times, objects). It is 0 where the bodies touch."""
    ego, objects = scene.ego[0], scene.objects[0][scene.visible[0]]
    times = np.arange(3 * INSTANT, (len(poses) - 1) * scene.road.period, INSTANT)  # an action takes a moment to tell
    whole, part = np.divmod(times / scene.road.period, 1)
    poses, before = poses[:, : 1 + len(objects)].astype(float), np.minimum(whole.astype(int), len(poses) - 2)
    poses[..., HEADING] = np.unwrap(poses[..., HEADING], axis=0)
    at = poses[before] + part[:, None, None] * (poses[before + 1] - poses[before])
    mine, theirs = at[:, :1], at[:, 1:]
    apart = (theirs[..., X] - mine[..., X] + 1j * (theirs[..., Y] - mine[..., Y])) * np.exp(-1j * mine[..., HEADING])
    turned = theirs[..., HEADING] - mine[..., HEADING]
    cos, sin = np.abs(np.cos(turned)), np.abs(np.sin(turned))
    lengthways = np.abs(apart.real) - (ego["length"] + cos * objects["length"] + sin * objects["width"]) / 2
    sideways = np.abs(apart.imag) - (ego["width"] + sin * objects["length"] + cos * objects["width"]) / 2
    gaps = np.hypot(lengthways.clip(0), SIDEWAYS * sideways.clip(0))
    return times, np.where(objects["intangible"] | np.isnan(gaps), np.inf, gaps)


def _named(scene: Scene, slot: int) -> str:
    """An object by where it is now, bumper to bumper, as the driver would point it out."""
    ego, other = scene.ego[0], scene.objects[0, slot]
    apart = complex(other["x"] - ego["x"], other["y"] - ego["y"]) * np.exp(-1j * ego["heading"])
    gap = abs(apart.real) - (ego["length"] + other["length"]) / 2
    where = "alongside" if gap < 1 else f"{gap:.0f} m {'ahead' if apart.real > 0 else 'behind'}"
    if abs(apart.imag) > (ego["width"] + other["width"]) / 2:
        where += " on the right" if apart.imag > 0 else " on the left"
    elif gap < 1:
        where = "just ahead" if apart.real > 0 else "just behind"
    if abs(other["speed"]) < 0.5:
        return f"what is standing {where}"
    return f"the vehicle {where}, which drives at {abs(other['speed']):.0f} m/s"
