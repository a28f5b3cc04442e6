"""Where episodes start and end. Training and evaluation get different stretches of a recording."""

from functools import lru_cache

import numpy as np

from hitl.core.errors import HitlError, unknown
from hitl.envs.kernel.state import MAX_SPEED, record
from hitl.envs.recorded.recording import RATE, SPEED_STEP, Recording

STRETCHES = ("all", "training", "evaluation", "by_seed")
PARTS = 3  # evaluation has the last of them
LONG_CLIP = 60.0  # s: shorter clips go to one side whole, if there are enough of them
SHORTEST = 10.0  # s of an episode, where the recording allows

START = record(track="i8", frame="i8", last_frame="i8", last_x="f8")


def _per_clip(recording: Recording, values: np.ndarray, pick: np.ufunc) -> np.ndarray:
    """(tracks,): the least or the most of `values` among the tracks of each one's clip."""
    clips = recording.tracks["clip"]
    found = np.zeros(len(recording.clips), values.dtype)
    found[clips] = values
    pick.at(found, clips, values)
    return found[clips]


def spans(recording: Recording, stretch: str) -> tuple[np.ndarray, np.ndarray]:
    """(tracks,) each: the first and last frame of a stretch in each track's clip. Where it has none, last < first."""
    tracks = recording.tracks
    first, last = _per_clip(recording, tracks["start"], np.minimum), _per_clip(recording, tracks["end"], np.maximum)
    if stretch == "all":
        return first, last
    names = list(dict.fromkeys(recording.clips[tracks["clip"]]))
    if len(names) >= PARTS and np.median(last - first) < LONG_CLIP * RATE:
        held_out = np.isin(recording.clips[tracks["clip"]], names[len(names) - len(names) // PARTS :])
        return first, np.where(held_out == (stretch == "evaluation"), last, first - 1)
    cut = last - (last - first) // PARTS
    return (first, cut - 1) if stretch == "training" else (cut, last)


def _starts(recording: Recording, stretch: str) -> np.ndarray:
    first, last = spans(recording, stretch)
    tracks, frames = recording.every(RATE if len(recording.poses) > 10_000 else 1)
    inside = (frames >= first[tracks]) & (frames <= last[tracks]) & ~recording.tracks["wrong_way"][tracks]
    tracks, frames = tracks[inside], frames[inside]
    if not len(tracks):
        raise HitlError(f"No vehicle drives in the {stretch} stretch of these tracks. Give a longer recording.")
    poses, everyone = recording.at(tracks, frames), np.arange(len(recording.tracks))
    furthest = _per_clip(recording, recording.at(everyone, recording.tracks["end"])["x"], np.maximum)
    lanes = poses["y"] / recording.lane_width
    seconds = np.minimum(
        (last[tracks] - frames) / RATE, (furthest[tracks] - poses["x"]) / np.maximum(poses["speed"], 1)
    )
    wishes = (
        recording.tracks["ego"][tracks],
        seconds >= min(SHORTEST, seconds.max() / 2),
        poses["speed"] < MAX_SPEED + SPEED_STEP / 2,
        np.abs(lanes - lanes.round().clip(0, recording.lanes - 1)) < 0.15,  # not in a lane change
    )
    chosen = np.ones(len(tracks), bool)
    for wish in wishes:
        if (chosen & wish).any():
            chosen &= wish
    starts = np.zeros(chosen.sum(), START)
    starts["track"], starts["frame"] = tracks[chosen], frames[chosen]
    starts["last_frame"], starts["last_x"] = last[starts["track"]], furthest[starts["track"]]
    return starts


@lru_cache(maxsize=4)
def starts_of(recording: Recording, stretch: str) -> tuple[np.ndarray, int]:
    """Every START. With `by_seed`, evaluation's come first, and the number says how many; otherwise it is 0."""
    if stretch not in STRETCHES:
        raise unknown("stretch", str(stretch), STRETCHES)
    if stretch != "by_seed":
        return _starts(recording, stretch), 0
    held_out = _starts(recording, "evaluation")
    return np.concatenate([held_out, _starts(recording, "training")], dtype=START), len(held_out)
