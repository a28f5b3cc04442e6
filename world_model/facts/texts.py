"""Which descriptions and conditions bear on a scene."""

import numpy as np

from hitl.envs.scene import Scene

CLOSE = 30.0  # m, within which a judgement of a moment is also one of a thing in it
SIDEWAYS = 3.0  # m ahead that a m to the side counts as
WARNING = 3.0  # s from reaching a thing, within which the car is coming to it


def texts_within(scene: Scene, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The row, slot, code and distance of each description within `reach`. Conditions have slot -1 and distance 0."""
    rows, columns = np.nonzero(codes := np.column_stack([scene.ego["conditions"], scene.objects["description"]]))
    slots, ego, objects = columns - 1, scene.ego, scene.objects
    dx, dy = (objects[name][rows, slots] - ego[name][rows] for name in "xy")
    cos, sin = np.cos(ego["heading"][rows]), np.sin(ego["heading"][rows])
    away = np.where(slots < 0, 0.0, np.hypot(dx * cos + dy * sin, SIDEWAYS * (dy * cos - dx * sin)))
    near = (away < reach) & (slots < ego["objects"][rows])
    return rows[near], slots[near], codes[rows, columns][near], away[near]


def texts_at_hand(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """The row and code of the conditions and of each thing that is close or soon will be, nearest first in a row."""
    rows, slots, codes, away = texts_within(scene, np.inf)
    ego, thing = scene.ego[rows], scene.objects[rows, slots]
    ahead = (thing["x"] - ego["x"]) * np.cos(ego["heading"]) + (thing["y"] - ego["y"]) * np.sin(ego["heading"]) > 0
    closing = (ego["speed"] - thing["speed"] * np.cos(thing["heading"] - ego["heading"])) * np.where(ahead, 1, -1)
    at_hand = (slots < 0) | (away < np.maximum(CLOSE + closing, WARNING * closing))
    return rows[at_hand], codes[at_hand]
