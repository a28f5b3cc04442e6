"""From noisy positions at any times to a pose in every frame, by local quadratic regression."""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.jit import Records, kernel, part
from hitl.envs.recorded.recording import POSE, RATE

SPEED_NOISE = 0.15  # m/s that smoothing may leave
NARROWEST, WIDEST = 0.2, 1.0  # s: the standard deviation of its window
BRISKEST = 6.0  # m/s^2 with which any vehicle gains speed
CRAWL = 3.0  # m/s, below which sideways noise would swing a vehicle's heading


class TrackPoints(NamedTuple):
    """Sorted by track, then by time."""

    time: np.ndarray  # s on the frames' clock
    x: np.ndarray
    y: np.ndarray
    bounds: np.ndarray  # (tracks + 1,) where each track's rows start


def window_for(seen: TrackPoints, interval: float) -> float:
    """The narrowest window that tames this recording's noise. Third differences hold next to no real driving."""
    rows = slice(1_000_000)
    regular = np.abs(np.diff(seen.time[rows]) - interval) < 0.01 * interval
    regular = regular[2:] & regular[1:-1] & regular[:-2]
    jerks = np.abs(np.diff(seen.x[rows], 3))[regular]
    noise = np.median(jerks) / 0.6745 / math.sqrt(20) if len(jerks) else 0.0
    return float(
        np.clip(((noise / SPEED_NOISE) ** 2 * interval / (4 * math.sqrt(math.pi))) ** (1 / 3), NARROWEST, WIDEST)
    )


@part
def _fit(times: Records, values: Records, after: int, now: float, window: float) -> tuple[float, float]:
    """The value and its rate of change at `now`, which lies just before row `after`."""
    first = after - 1
    while first > 0 and times[first - 1] > now - 3 * window:
        first -= 1
    w0 = w1 = w2 = w3 = w4 = v0 = v1 = v2 = 0.0
    for row in range(first, len(times)):
        t, value = (times[row] - now) / window, values[row] - values[after]
        if t > 3 and row > after:
            break
        weight = max(1 - t * t / 9, 0.01) ** 3
        w0, w1, w2, w3, w4 = w0 + weight, w1 + weight * t, w2 + weight * t**2, w3 + weight * t**3, w4 + weight * t**4
        v0, v1, v2 = v0 + weight * value, v1 + weight * value * t, v2 + weight * value * t**2
    w4 += 0.02 * w0  # so that two points give a line, and the ends of a track do not whip
    a, b, c = w0 - w2 * w2 / w4, w1 - w2 * w3 / w4, w2 - w3 * w3 / w4
    p, q = v0 - v2 * w2 / w4, v1 - v2 * w3 / w4
    return values[after] + (p * c - q * b) / (a * c - b * b), (q * a - p * b) / (a * c - b * b) / window


@kernel
def _smooth(seen: TrackPoints, tracks: Records, window: float, poses: Records) -> None:
    for index in range(len(tracks)):
        track, rows, after = tracks[index], slice(seen.bounds[index], seen.bounds[index + 1]), 1
        times, way = seen.time[rows], -1 if track.wrong_way else 1
        for frame in range(track.start, track.end + 1):
            while after < len(times) - 1 and times[after] < frame / RATE:
                after += 1
            pose, width = poses[track.first + frame - track.start], max(window, 0.6 * (times[after] - times[after - 1]))
            pose.x, along = _fit(times, seen.x[rows], after, frame / RATE, width)
            pose.y, across = _fit(times, seen.y[rows], after, frame / RATE, 1.5 * width)
            turn = math.atan2(way * across, max(way * along, CRAWL))
            pose.heading, pose.speed = turn + math.pi * track.wrong_way, max(way * along, 0.0) / math.cos(turn)
        for row in range(track.first + min(RATE, track.end - track.start) - 1, track.first - 1, -1):
            if poses[row + 1].speed - poses[row].speed > BRISKEST / RATE:  # a tracker that starts from rest
                poses[row].speed = poses[row + 1].speed


def smooth(seen: TrackPoints, tracks: np.ndarray, interval: float) -> np.ndarray:
    """The POSEs of TRACKs that have two sightings or more, which are typically `interval` seconds apart."""
    poses = np.zeros((tracks["end"] - tracks["start"] + 1).sum(), POSE)
    _smooth(seen, tracks, window_for(seen, interval), poses)
    return poses
