"""Tracks on one straight road, smoothed and sampled at one rate."""

import hashlib
import math
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hitl.core.files import replacing
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.state import MAX_SPEED, record
from hitl.envs.words import code_of

RATE = 5  # frames a second
MAX_LANES = 12
SPEED_STEP = 5.0  # m/s between target speeds
FORMAT = 1

POSE = record(x="f4", y="f4", heading="f4", speed="f4")
TRACK = record(
    first="i8",  # its first row of `poses`
    start="i8",  # its first and its last frame. No two clips share a frame.
    end="i8",
    clip="i4",
    length="f4",
    width="f4",
    ego="?",  # a vehicle of interest
    wrong_way="?",
)


class Tracks(NamedTuple):
    """A recording as kernels read it."""

    tracks: Records  # TRACK, by start
    poses: Records  # POSE
    starts: Records  # of each track
    reaches: Records  # the latest end of all tracks up to each
    descriptions: Records  # the code of each


@dataclass(frozen=True, eq=False)
class Recording:
    """A vehicle that was lost for long has several tracks, and a clip with two carriageways is two of one name."""

    clips: np.ndarray  # (clips,) names
    origins: np.ndarray  # (clips,) s: what the source's clock would read at frame 0
    tracks: np.ndarray  # (tracks,) TRACK, by start
    ids: np.ndarray  # (tracks,) as the source names each vehicle
    descriptions: np.ndarray  # (tracks,)
    poses: np.ndarray  # (frames of all tracks,) POSE
    lanes: int
    lane_width: float

    def __deepcopy__(self, memo: Any) -> "Recording":
        return self

    @cached_property
    def packed(self) -> Tracks:
        starts, reaches = self.tracks["start"].copy(), np.maximum.accumulate(self.tracks["end"])
        codes = np.array([code_of(text) for text in self.descriptions.tolist()], np.int32)
        return Tracks(self.tracks, self.poses, starts, reaches, codes)

    @cached_property
    def digest(self) -> str:
        """The same for the same traffic, wherever its file lies and whatever its clips are called."""
        whole = hashlib.sha256(self.poses.view(np.uint8).data)
        whole.update(self.tracks["start"].tobytes())
        return whole.hexdigest()[:16]

    @property
    def egos(self) -> np.ndarray:
        """(tracks,): the vehicles of interest that an ego could stand in for."""
        return self.tracks["ego"] & ~self.tracks["wrong_way"]

    @cached_property
    def length(self) -> float:
        return float(self.poses["x"].max())

    @cached_property
    def top_speed(self) -> float:
        return float(self.poses["speed"].max())

    @cached_property
    def typical_speed(self) -> float:
        return float(np.median(self.poses["speed"]))

    @cached_property
    def target_speeds(self) -> list[float]:
        """From 0 to what all but the fastest hundredth of the traffic needs, within highway-env's top speed."""
        top = np.clip(np.quantile(self.poses["speed"], 0.99), 2 * SPEED_STEP, MAX_SPEED)
        return [SPEED_STEP * step for step in range(math.ceil(top / SPEED_STEP) + 1)]

    def at(self, tracks: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """The POSE of each track in the nearest frame that it has."""
        own = self.tracks[tracks]
        return self.poses[own["first"] + np.rint(frames).astype(int).clip(own["start"], own["end"]) - own["start"]]

    def every(self, frames: int) -> tuple[np.ndarray, np.ndarray]:
        """The track and the frame of every sighting in a frame whose number divides by `frames`."""
        firsts = -(-self.tracks["start"] // frames)
        counts = self.tracks["end"] // frames - firsts + 1
        tracks = np.repeat(np.arange(len(counts)), counts)
        return tracks, frames * (np.arange(len(tracks)) + (firsts + counts - np.cumsum(counts))[tracks])

    def seconds(self, track: int, frame: float) -> float:
        """The time of a frame on the source's own clock."""
        return float(self.origins[self.tracks["clip"][track]] + frame / RATE)

    def save(self, path: Path) -> None:
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez_compressed(file, format=FORMAT, **{each.name: getattr(self, each.name) for each in fields(self)})

    @staticmethod
    def load(path: Path) -> "Recording":
        with np.load(path) as stored:
            if stored["format"] != FORMAT:
                raise ValueError("a newer version wrote it")
            arrays = {each.name: stored[each.name] for each in fields(Recording)}
        arrays |= {"tracks": arrays["tracks"].astype(TRACK), "poses": arrays["poses"].astype(POSE)}
        arrays |= {"lanes": int(arrays["lanes"]), "lane_width": float(arrays["lane_width"])}
        recording = Recording(**arrays)
        recording._check()
        return recording

    def _check(self) -> None:
        """Kernels trust these indices, and a file may hold anything."""
        first, frames = self.tracks["first"], self.tracks["end"] - self.tracks["start"]
        inside = (first >= 0) & (frames >= 0) & (frames < len(self.poses) - first)
        if not (inside.all() and 1 <= self.lanes <= MAX_LANES and np.isfinite(self.poses.view("f4")).all()):
            raise ValueError("its tracks do not fit its poses")


@part
def candidates(recorded: Tracks, frame: float) -> tuple[int, int]:
    """A range of tracks that holds all those present in `frame`."""
    return np.searchsorted(recorded.reaches, frame), np.searchsorted(recorded.starts, frame, side="right")  # type: ignore[return-value]


@part
def pose_at(recorded: Tracks, track: int, frame: float) -> tuple[float, float, float, float]:
    """x, y, heading and speed, between frames too. After its last, a vehicle carries on along the road."""
    own = recorded.tracks[track]
    within = max(min(frame, own.end) - own.start, 0.0)
    row, share = own.first + int(within), within - int(within)
    now: Record = recorded.poses[row]
    then: Record = recorded.poses[row + 1] if share else now
    beyond = max(frame - own.end, 0.0) / RATE * (-1 if own.wrong_way else 1)
    return (
        now.x + share * (then.x - now.x) + beyond * now.speed,
        now.y + share * (then.y - now.y),
        now.heading + share * (then.heading - now.heading),
        now.speed + share * (then.speed - now.speed),
    )
