"""A few seconds of driving, kept as poses so that it can be drawn at any size and frame rate."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Marking:
    """A painted line."""

    points: np.ndarray  # (n, 2) m
    striped: bool


@dataclass(frozen=True)
class Clip:
    """Poses at successive decisions. Column 0 is the ego; NaN marks an object that is out of sight."""

    markings: tuple[Marking, ...]
    poses: np.ndarray  # (frames, objects, 6): x m, y m (down the screen), heading rad, speed m/s, length m, width m
    period: float  # s between frames
    action: str = ""  # the judged action
    judged_at: int = 0  # the frame at which it is taken
    predicted: bool = False  # the frames after `judged_at` are a prediction
    caption: str = ""
    fast_for: float = 0.0  # s at its start that play at double speed
    descriptions: np.ndarray | None = None  # (frames, objects) of str
    conditions: tuple[str, ...] = ()  # at each frame
    intangible: tuple[int, ...] = ()  # the columns of things that cannot be hit
