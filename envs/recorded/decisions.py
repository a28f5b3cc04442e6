"""Recorded drivers as egos: what each saw, and the meta-action nearest to what they did next."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hitl.envs.kernel.drivers import SPEED_LAG
from hitl.envs.kernel.jit import Record, Records, kernel
from hitl.envs.kernel.state import COMMANDED, DIRECT, VEHICLE, WORLD
from hitl.envs.kernel.traffic import clear
from hitl.envs.recorded.director import add_recorded, capacity
from hitl.envs.recorded.episodes import spans
from hitl.envs.recorded.recording import RATE, Recording, Tracks, candidates, pose_at
from hitl.envs.road import Road
from hitl.envs.scene import SIGHT, Scene
from hitl.envs.sensor import Noise, Sensor
from hitl.envs.steps import RECORDED, Recorder, Steps

BATCH = 256  # drivers side by side
CHUNK = 5000  # decisions
STRADDLE = 0.15  # m past the line at which a driver counts as in the next lane
INTENT = 2.0  # s before crossing the line, at which a driver decides to


class Drives(NamedTuple):
    """Parts of tracks, each (drives,)."""

    tracks: np.ndarray
    frames: np.ndarray  # at which each starts
    decisions: np.ndarray  # how many each has


@kernel
def _place(
    lanes: Records, rules: Record, recorded: Tracks, egos: Records, frames: Records, worlds: Records, cars: Records
) -> None:
    for row in range(len(worlds)):
        world, frame = worlds[row], frames[row]
        if math.isnan(frame):
            continue
        clear(world)
        me = add_recorded(lanes, rules, recorded, COMMANDED, egos[row], frame, world, cars[row])
        first, stop = candidates(recorded, frame)
        for track in range(first, stop):
            present = track != egos[row] and recorded.tracks[track].end >= frame and world.count < cars.shape[1]
            if present and abs(pose_at(recorded, track, frame)[0] - me.x) <= SIGHT:
                add_recorded(lanes, rules, recorded, DIRECT, track, frame, world, cars[row])
        world.ego = 0


def whole_tracks(recording: Recording, road: Road, tracks: np.ndarray) -> Drives:
    own = recording.tracks[tracks]
    return Drives(tracks, own["start"], ((own["end"] - own["start"]) / (road.period * RATE) + 1e-6).astype(int))


def sample_drives(recording: Recording, road: Road, stretch: str, seconds: float, decisions: int, seed: int) -> Drives:
    """Up to `decisions` of a stretch, at random, in pieces of at most `seconds`."""
    tracks, stride = recording.tracks, road.period * RATE
    first, last = spans(recording, stretch)
    first, last = np.maximum(first, tracks["start"]), np.minimum(last, tracks["end"])
    longest = math.ceil(min(seconds / road.period, decisions))
    counts = ((last - first) / stride + 1e-6).astype(int) * recording.egos
    pieces = [(track, done) for track, count in enumerate(counts) for done in range(0, count, longest)]
    chosen, done = np.random.default_rng(seed).permutation(np.array(pieces, int).reshape(-1, 2)).T
    lengths = np.minimum(counts[chosen] - done, longest)
    return Drives(chosen, first[chosen] + done * stride, np.diff(np.cumsum(lengths).clip(max=decisions), prepend=0))


def steps_of(recording: Recording, road: Road, drives: Drives, to_imitate: bool = False) -> Steps:
    """One episode for each drive that has a decision, numbered by its place in `drives`.

    IDLE holds the driver's own speed, and a lane change is the decision in which they cross the line. `to_imitate`
    puts both as an agent would have to: target speeds are the road's, and a lane change is decided as it begins.
    """
    recorder, long_enough = Recorder(), np.flatnonzero(drives.decisions > 0)
    if not len(long_enough):
        return Steps.empty(road)
    for rows in np.array_split(long_enough, math.ceil(len(long_enough) / BATCH)):
        _record(recording, road, Drives(*(each[rows] for each in drives)), rows, to_imitate, recorder)
    return recorder.steps()


def episodes_of(recording: Recording, road: Road, tracks: np.ndarray) -> Iterator[tuple[int, Steps]]:
    """Each of `tracks` that has a decision, whole. Only a few are in memory at once."""
    drives = whole_tracks(recording, road, tracks)
    chunks = np.cumsum(drives.decisions) // CHUNK
    for chunk in np.unique(chunks):
        part = Drives(*(each[chunks == chunk] for each in drives))
        steps = steps_of(recording, road, part)
        for first, closing in steps.bounds:
            rows = slice(first, closing + 1)
            yield int(part.tracks[steps.table["episode"][first]]), Steps(steps.scene[rows], steps.table[rows])


def _record(
    recording: Recording, road: Road, drives: Drives, episodes: np.ndarray, to_imitate: bool, recorder: Recorder
) -> None:
    worlds, cars = np.zeros(len(episodes), WORLD), np.zeros((len(episodes), capacity(recording)), VEHICLE)
    sensor, ego, stride = Sensor(Scene.empty(road, len(episodes)), Noise()), cars[:, 0], road.period * RATE
    aims = _lane(recording, recording.at(drives.tracks, drives.frames)["y"], np.full(len(episodes), -9))
    for step in range(drives.decisions.max() + 1):
        frames, running = (drives.frames + step * stride).round(6), step <= drives.decisions
        shown = np.where(running, frames, np.nan)
        _place(road.lanes, road.rules[0], recording.packed, drives.tracks, shown, worlds, cars)
        worlds["time"], ego["target_lane"] = step * road.period, aims
        if not to_imitate:
            ego["target_speed"] = ego["speed"]
        sensor.read(worlds, cars, running)
        later = recording.at(drives.tracks, frames + stride + (INTENT * RATE if to_imitate else 0))
        shift = np.sign(_lane(recording, later["y"], aims) - aims)
        actions = _nearest_action(road, ego, recording.at(drives.tracks, frames + stride)["speed"], shift)
        aims = aims + shift
        deciding, closing = step < drives.decisions, step == drives.decisions
        columns: dict[str, Any] = {
            "episode": episodes,
            "proposed": actions,
            "executed": actions,
            "ended": step + 1 == drives.decisions,
        }
        columns["success"] = columns["ended"]
        recorder.add(
            sensor.scene[deciding], {name: each[deciding] for name, each in columns.items()} | {"actor": RECORDED}
        )
        recorder.close(sensor.scene[closing], episodes[closing])


def _lane(recording: Recording, y: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The lane at `y`. One who rides the line keeps the lane they had."""
    nearest = np.rint(y / recording.lane_width).clip(0, recording.lanes - 1).astype(int)
    return np.where(np.abs(y - before * recording.lane_width) < recording.lane_width / 2 + STRADDLE, before, nearest)


def _nearest_action(road: Road, ego: np.ndarray, next_speed: np.ndarray, shift: np.ndarray) -> np.ndarray:
    speeds, speed = road.target_speeds, ego["speed"][:, None]
    index = np.abs(speeds - speed).argmin(axis=1)
    targets = np.c_[ego["target_speed"], speeds[(index - 1).clip(min=0)], speeds[(index + 1).clip(max=len(speeds) - 1)]]
    reached = targets + (speed - targets) * math.exp(-road.period / SPEED_LAG)
    choice = np.where(shift, 3 + (shift > 0), np.abs(reached - next_speed[:, None]).argmin(axis=1))
    names = [
        name if name in road.actions else "IDLE" for name in ("IDLE", "SLOWER", "FASTER", "LANE_LEFT", "LANE_RIGHT")
    ]
    return np.array([road.actions.index(name) for name in names])[choice]
