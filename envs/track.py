"""A decision's track: who was where around it, in plain lists and text, so that a script can judge it by any rule."""

from typing import Any

import numpy as np

from hitl.envs.steps import TRACK_DECISIONS, Steps
from hitl.envs.words import text_of

Track = dict[str, Any]


def track_of(steps: Steps, row: int) -> Track:
    """One pose a decision, from six before that in `row` (fewer early in an episode) to the one just after it.

    A pose is [x m, y m, speed m/s], or None where the thing was out of sight. Words are as they were at the decision,
    and `others` begins with what was nearest then.
    """
    start = max(steps.episode_of(row)[0], row - TRACK_DECISIONS)
    scene, judged = steps.scene[start : row + 2], row - start
    order = np.array([*range(judged, -1, -1), judged + 1])
    frames, slots = np.nonzero((scene.visible & np.isfinite(scene.objects["x"]))[order])
    frames = order[frames]
    columns = (scene.objects[name][frames, slots].tolist() for name in ("id", "description", "intangible"))
    sizes, poses = (_rounded(scene.objects, names, (frames, slots)) for names in (("length", "width"), _POSE))
    others: dict[int, dict[str, Any]] = {}
    for frame, thing, words, intangible, size, pose in zip(frames.tolist(), *columns, sizes, poses, strict=True):
        if thing not in others:
            others[thing] = {
                "description": text_of(words),
                "length": size[0],
                "width": size[1],
                "solid": not intangible,
                "poses": [None] * len(order),
            }
        others[thing]["poses"][frame] = pose
    return {
        "period": float(scene.road.period),
        "conditions": text_of(scene.ego["conditions"][judged]),
        "ego": _rounded(scene.ego, _POSE, slice(None)),
        "others": list(others.values()),
    }


_POSE = ("x", "y", "speed")


def _rounded(records: np.ndarray, names: tuple[str, ...], picked: Any) -> list[list[float]]:
    return np.array([records[name][picked] for name in names], float).T.round(3).tolist()
