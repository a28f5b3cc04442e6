"""How a clip is shown, whatever draws it: the motion between decisions, the camera, the colours and the words."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from hitl.envs.render.captions import ROW, Caption, captioned, fitted, write_captions
from hitl.envs.render.clips import Clip, Marking

VIEW = 120.0  # m across the picture
DASH, DASH_PERIOD = 3.0, 8.0  # m; at 15 frames a second, closer dashes would seem to run backwards
HOLD = 0.6  # s on the last frame, so that a loop does not read as a jump
WIDTH, BANNER, CAPTION_LINE = 800, 34, 20  # layout units: pixels at the default width
SCALE = WIDTH / VIEW
DIAMOND = ((0.6, 0.0), (0.0, 0.6), (-0.6, 0.0), (0.0, -0.6))  # what cannot be hit, in its lengths and widths
FAST = 2  # times real time
ROADSIDE = 30.0  # m from the road, up to which the picture widens for a thing

# Blue against yellow survives every common colour blindness, and each meaning also has a shape or a word.
PANEL, ROAD, PAINT, TEXT = "#14181f", "#39404b", "#c4c9d1", "#ffffff"
EGO, TRAFFIC, PREDICTION, INTANGIBLE = "#ffd23f", "#6cb4ee", "#e0b0ff", "#8fe3b0"


@dataclass(frozen=True)
class Shot:
    """A clip at chosen moments. Pictures are `WIDTH` by `height` layout units, and the banner is part of them."""

    clip: Clip
    times: np.ndarray  # (n,) s
    poses: np.ndarray  # (n, objects, 6) as in Clip, for the ego and the objects that come into the picture
    origins: np.ndarray  # (n, 2) m: the point at the picture's top left corner
    markings: tuple[Marking, ...]  # cut to what the camera passes
    caption: tuple[str, ...]  # lines
    height: int
    road_bottom: int
    intangible: np.ndarray  # (objects,)
    captions: list[Caption]
    conditions: list[str]  # a line under `caption` at each moment, or none at all

    def caption_y(self, caption: Caption) -> float:
        """Of its centre."""
        inset = ROW * (caption.row + 0.5) + 2
        return self.road_bottom - inset if caption.below else BANNER + inset

    @property
    def judged_time(self) -> float:
        return self.clip.judged_at * self.clip.period

    def headline(self, time: float) -> str:
        """The banner's words."""
        action = self.clip.action.replace("_", " ")
        if time < self.clip.fast_for and action:
            return f"Lead-up to {action}, at double speed"
        if time < self.judged_time:
            return f"About to choose: {action}" if action else ""
        if self.clip.predicted:
            return f"PREDICTION of what {action or 'the action'} would lead to"
        return f"Judged action: {action}" if action else ""


def duration(clip: Clip) -> float:
    return (len(clip.poses) - 1) * clip.period


def playing_time(clip: Clip, time: Any) -> Any:
    """How long the clip has played when it shows `time`."""
    return time - np.minimum(time, clip.fast_for) * (1 - 1 / FAST)


def time_shown(clip: Clip, played: np.ndarray) -> np.ndarray:
    return played + np.minimum(played, clip.fast_for / FAST) * (FAST - 1)


def shoot(clip: Clip, times: np.ndarray, height: int | None = None) -> Shot:
    """Follow the ego, north up. Without a `height`, a straight road gets a low picture and a junction a tall one."""
    poses, route, named = poses_at(clip, times), clip.poses[:, 0, :2], captioned(clip)
    low, high = np.nanmin(route, axis=0) - VIEW, np.nanmax(route, axis=0) + VIEW
    markings = tuple(cut for marking in clip.markings if (cut := _cut(marking, low, high)))
    caption = tuple(textwrap.wrap(clip.caption, 105, max_lines=2, placeholder=" ..."))
    across = np.concatenate([route[:, 1], *(marking.points[:, 1] for marking in markings)])
    straight = np.ptp(across) < 40 and np.all(np.abs(np.sin(clip.poses[:, 0, 2])) < 0.7)
    beside = clip.poses[:, [*named, *clip.intangible], 1].ravel()
    across = np.r_[across, beside[np.abs(beside - beside.clip(across.min(), across.max())) < ROADSIDE]]
    lines = len(caption) + any(clip.conditions)
    footer = CAPTION_LINE * lines + 8 if lines else 0
    if height is None:
        room = max(np.ptp(across) + 10, 24) * SCALE + 2 * ROW * math.ceil(len(named) / 2)
        height = BANNER + footer + (2 * round(room / 2) if straight else 400)
    tall = height - BANNER - footer
    middle = (BANNER + tall / 2) / SCALE
    origins = poses[:, 0, :2] - [VIEW / 2, middle]
    forwards = np.exp(1j * clip.poses[:, 0, 2]).mean()
    origins += 0.15 * VIEW * forwards.real, 0.25 * tall / SCALE * forwards.imag
    if straight:  # a camera that stays level makes a lane change move the car, not the road
        origins[:, 1] = (across.min() + across.max()) / 2 - middle
    centres = origins[:, None] + [VIEW / 2, height / SCALE / 2]
    near = np.abs(poses[..., :2] - centres) < np.array([VIEW, height / SCALE]) / 2 + poses[..., 4:5]
    seen = near.all(axis=2).any(axis=0)
    seen[0] = True
    intangible = np.isin(np.flatnonzero(seen), clip.intangible)
    words = _words(clip, times, poses, (poses[:, named, :2] - origins[:, None]) * SCALE - [0, BANNER], named, tall)
    return Shot(clip, times, poses[:, seen], origins, markings, caption, height, height - footer, intangible, *words)


def _words(
    clip: Clip, times: np.ndarray, poses: np.ndarray, places: np.ndarray, named: list[int], tall: int
) -> tuple[list[Caption], list[str]]:
    """A shot's captions, for the columns `named` at their `places` under the banner, and its conditions."""
    frames = np.minimum((times / clip.period + 1e-6).astype(int), len(clip.poses) - 1)
    lines = {text: text and fitted(f"Conditions: {text}", WIDTH - 20, 14) for text in set(clip.conditions)}
    conditions = [lines[clip.conditions[frame]] for frame in frames] if any(lines) else []
    if clip.descriptions is None:
        return [], conditions
    metres = np.linalg.norm(poses[:, named, :2] - poses[:, :1, :2], axis=2)
    texts = clip.descriptions[frames].T[named]
    return write_captions(texts, places.swapaxes(0, 1), metres.T, (WIDTH, tall)), conditions


def poses_at(clip: Clip, times: np.ndarray) -> np.ndarray:
    """Poses (times, objects, 6) on cubic curves that meet each recorded position, heading and speed."""
    last = len(clip.poses) - 1
    steps = np.clip(np.asarray(times, dtype=float) / clip.period, 0, last)
    index = np.minimum(steps.astype(int), last)
    start, end = clip.poses[index].astype(float), clip.poses[np.minimum(index + 1, last)].astype(float)
    t = (steps - index)[:, None]
    chord = (end[..., 0] - start[..., 0]) + 1j * (end[..., 1] - start[..., 1])
    # A crash stops a car short of where its speed would take it; a longer tangent would overshoot and come back.
    reach = 2 * np.abs(chord)
    leaving, arriving = (np.clip(p[..., 3] * clip.period, -reach, reach) * np.exp(1j * p[..., 2]) for p in (start, end))
    square, cube = 3 * chord - 2 * leaving - arriving, leaving + arriving - 2 * chord
    offset = t * (leaving + t * (square + t * cube))
    tangent = leaving + t * (2 * square + 3 * t * cube)

    poses = start + t[..., None] * (end - start)
    poses[..., 0], poses[..., 1] = start[..., 0] + offset.real, start[..., 1] + offset.imag
    heading = start[..., 2] + t * np.angle(np.exp(1j * (end[..., 2] - start[..., 2])))
    # A whole lane change can fit between two decisions, so the nose follows the curve.
    steering = np.clip(np.angle(tangent * np.exp(-1j * heading)), -0.4, 0.4)
    poses[..., 2] = heading + steering * np.clip(np.minimum(start[..., 3], end[..., 3]) / 5, 0, 1)
    return np.where(t[..., None] == 0, start, poses)


def arc_lengths(points: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(np.hypot(*(points[1:] - points[:-1]).T))])


def points_along(points: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """The points (n, 2) at `distances` along a polyline."""
    lengths = arc_lengths(points)
    return np.array([np.interp(distances, lengths, axis) for axis in points.T]).T


def _cut(marking: Marking, low: np.ndarray, high: np.ndarray) -> Marking | None:
    """The stretch of a marking that crosses a box, starting on a dash and without points that add no bend."""
    points = np.asarray(marking.points, dtype=float)
    steps = points[1:] - points[:-1]
    safe = np.where(steps == 0, 1e-9, steps)
    to_low, to_high = (low - points[:-1]) / safe, (high - points[:-1]) / safe
    enter = np.minimum(to_low, to_high).max(axis=1, initial=0)
    leave = np.maximum(to_low, to_high).min(axis=1, initial=1)
    crossing = np.flatnonzero(enter < leave)
    if not len(crossing):
        return None
    lengths = arc_lengths(points)
    first, last = crossing[0], crossing[-1]
    start = lengths[first] + enter[first] * (lengths[first + 1] - lengths[first])
    stop = lengths[last] + leave[last] * (lengths[last + 1] - lengths[last])
    start -= start % DASH_PERIOD
    bends = lengths[1:-1][np.abs(steps[:-1, 0] * steps[1:, 1] - steps[:-1, 1] * steps[1:, 0]) > 1e-6]
    distances = np.concatenate([[start], bends[(bends > start) & (bends < stop)], [stop]])
    return Marking(points_along(points, distances), marking.striped)
