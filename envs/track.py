"""A decision's track: who was where around it, in plain lists and text, so that a script can judge it by any rule."""

import math
from typing import Any

import numpy as np

from hitl.envs.kernel.jit import Records, kernel
from hitl.envs.kernel.lanes import coordinates, covers, heading_at
from hitl.envs.render.captions import shortened
from hitl.envs.scene import Scene
from hitl.envs.steps import TRACK_DECISIONS, Steps
from hitl.envs.words import NO_WORDS, text_of

Track = dict[str, Any]
NAMED, LONGEST = 4, 200  # things that `words_of` names, and characters of each text
_POSE, _BODY = ("x", "y", "speed"), ("length", "width", "heading")


def track_of(steps: Steps, row: int) -> Track:
    """One pose a decision, from six before that in `row` (fewer early in an episode) to the one just after it.

    A pose is [x m, y m, speed m/s], or None where the thing was out of sight. Words are as they were at the decision,
    and `others` begins with what was nearest then. `car` and each `heading` (rad) are of the last pose.
    """
    start = max(steps.episode_of(row)[0], row - TRACK_DECISIONS)
    scene, judged = steps.scene[start : row + 2], row - start
    order = np.array([*range(judged, -1, -1), judged + 1])
    frames, slots = np.nonzero((scene.visible & np.isfinite(scene.objects["x"]))[order])
    frames = order[frames]
    columns = (scene.objects[name][frames, slots].tolist() for name in ("id", "description", "intangible"))
    bodies, poses = (_rounded(scene.objects, names, (frames, slots)) for names in (_BODY, _POSE))
    others: dict[int, dict[str, Any]] = {}
    for frame, thing, words, intangible, body, pose in zip(frames.tolist(), *columns, bodies, poses, strict=True):
        if thing not in others:
            others[thing] = {
                "description": text_of(words),
                "length": body[0],
                "width": body[1],
                "heading": None,
                "solid": not intangible,
                "poses": [None] * len(order),
            }
        others[thing]["poses"][frame] = pose
        if frame > judged:
            others[thing]["heading"] = body[2]
    lane_heading, off_road = _on_the_road(scene.road.lanes, scene.ego)
    car = dict(zip(_BODY, _rounded(scene.ego, _BODY, [-1])[0], strict=True), lane_heading=round(lane_heading, 3))
    return {
        "period": float(scene.road.period),
        "conditions": text_of(scene.ego["conditions"][judged]),
        "ego": _rounded(scene.ego, _POSE, slice(None)),
        "others": list(others.values()),
        "car": car | {"crashed": bool(scene.ego["crashed"][-1]), "off_road": bool(off_road)},
    }


def scene_words(scene: Scene) -> dict[str, list[str]]:
    """For exports: each moment's `conditions`, and its `descriptions`, nearest first. Empty where no moment has any."""
    codes = np.where(scene.visible, scene.objects["description"], NO_WORDS)
    if not (codes.any() or scene.ego["conditions"].any()):
        return {}
    return {
        "conditions": [text_of(code) for code in scene.ego["conditions"].tolist()],
        "descriptions": ["; ".join(text_of(code) for code in dict.fromkeys(row) if code) for row in codes.tolist()],
    }


def words_of(track: Track) -> str:
    """Sentences on the conditions and on the nearest things that have a description, as the action was chosen."""
    nearest: dict[str, float] = {}
    for other in track["others"]:
        if other["description"] and other["poses"][-2]:
            nearest.setdefault(other["description"], math.dist(other["poses"][-2][:2], track["ego"][-2][:2]))
    things = [f"{shortened(words, LONGEST)} ({metres:.0f} m away)" for words, metres in nearest.items()]
    if len(things) > NAMED:
        things[NAMED:] = [f"and {len(things) - NAMED} more"]
    parts = {"Conditions": shortened(track["conditions"], LONGEST).rstrip("."), "In sight": "; ".join(things)}
    return " ".join(f"{heading}: {text}." for heading, text in parts.items() if text)


@kernel
def _on_the_road(lanes: Records, egos: Records) -> tuple[float, bool]:
    """The heading of the lane under the last ego, and whether it is off that lane."""
    ego = egos[-1]
    along, across = coordinates(lanes[ego.lane], ego.x, ego.y)
    return heading_at(lanes[ego.lane], along), not covers(lanes[ego.lane], along, across, 0.0)


def _rounded(records: np.ndarray, names: tuple[str, ...], picked: Any) -> list[list[float]]:
    return np.array([records[name][picked] for name in names], float).T.round(3).tolist()
