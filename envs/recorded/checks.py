"""Refusing tracks that are in other units, on a road that is not straight, or on top of each other."""

import logging

import numpy as np
import pandas as pd

from hitl.core.errors import HitlError
from hitl.envs.recorded.recording import MAX_LANES, RATE, Recording

log = logging.getLogger(__name__)

FASTEST, TYPICAL_TOP_SPEED = 90.0, 55.0  # m/s: of any vehicle, and of the middle one
HARDEST = 12.0  # m/s^2
SPARSEST = 2.5  # s between sightings
LONGEST_ROAD = 100_000.0  # m
STEEPEST = 0.15  # m sideways for each metre along the road, of a typical vehicle
OVERLAP = 0.5  # m by which two bodies must cut into each other, as sizes are rough
MOST_OVERLAPS = 0.05  # of sightings
_UNITS = "Tracks are in metres and seconds, and NGSIM's in feet and milliseconds."


def check_units(source: str, table: pd.DataFrame, continues: np.ndarray) -> float:
    """Returns the typical seconds between a vehicle's sightings. `continues` marks the rows that have a next one."""
    if not continues.any():
        raise HitlError(f"{source} shows no vehicle twice, so it has no tracks. Each needs a row for each time.")
    seconds = np.diff(table["time"])[continues]
    interval = float(np.median(seconds))
    if interval > SPARSEST:
        raise HitlError(
            f"{source} sees each vehicle every {interval:g} s, and {SPARSEST:g} s is the most that will do. "
            f"Is `time` in milliseconds or in frames? {_UNITS}"
        )
    length, width = table["length"].median(), table["width"].median()
    if width > 3.5 or width < 0.6 or length < 1.6:
        guess = "feet" if 3.5 < width < 12 else "another unit"
        raise HitlError(f"{source}: a typical vehicle is {length:.3g} by {width:.3g} m. Is it in {guess}? {_UNITS}")
    speed = float(np.median(np.abs(np.diff(table["x"])[continues]) / seconds))
    if speed > TYPICAL_TOP_SPEED:
        raise HitlError(
            f"{source}: a typical vehicle does {speed:,.0f} m/s. Is `x` in feet, or `time` not in seconds? {_UNITS}"
        )
    return interval


def check_vehicles(source: str, vehicles: pd.DataFrame) -> None:
    sized = vehicles["length"].between(0.1, 60) & vehicles["width"].between(0.1, 10)
    if not sized.all():
        odd = vehicles[~sized].iloc[0]
        raise HitlError(
            f"{source}: vehicle {odd['id']} of clip {odd['clip']} has length {odd['length']:g} and width "
            f"{odd['width']:g}. Give every vehicle its size in metres."
        )
    if len(odd := vehicles["lane_width"][~vehicles["lane_width"].between(2, 6)]):
        raise HitlError(f"{source} has lanes {odd.iloc[0]:.3g} m wide, and they must be from 2 to 6 m. {_UNITS}")
    distances = np.hypot(vehicles["travel"], vehicles["drift"])
    if (distances > 20).any() and np.median((vehicles["drift"].abs() / distances)[distances > 20]) > STEEPEST:
        raise HitlError(
            f"The traffic in {source} does not run along x. Straighten the road first, so that `x` is the distance "
            "along it and `y` the distance to the right of its leftmost lane's centre."
        )


def count_lanes(source: str, recording: Recording) -> int:
    """As many as the traffic uses. A few stray sightings make no lane."""
    length = recording.length
    if length > LONGEST_ROAD:
        raise HitlError(
            f"The road in {source} is {length / 1000:,.0f} km long. The most is {LONGEST_ROAD / 1000:g} km."
        )
    left, right = np.quantile(recording.poses["y"], (0.02, 0.999)).astype(float) / recording.lane_width
    if left < -0.75 or round(right) >= MAX_LANES:
        raise HitlError(
            f"The traffic in {source} lies from y = {left * recording.lane_width:.1f} to "
            f"{right * recording.lane_width:.1f} m, which is no straight road of up to {MAX_LANES} lanes. `y` is "
            "metres to the right of the leftmost lane's centre: shift it, or straighten the road first."
        )
    return max(round(right), 0) + 1


def check_overlaps(source: str, recording: Recording) -> None:
    """A few are crashes or tracking errors. Many mean that recordings are mixed, or that the units differ."""
    tracks, frames = recording.every(RATE * (1 + len(recording.poses) // 10_000_000))
    poses = recording.at(tracks, frames)
    order = np.lexsort((poses["x"], frames))
    tracks, frames, poses = tracks[order], frames[order], poses[order]
    sizes = {"x": recording.tracks["length"][tracks], "y": recording.tracks["width"][tracks]}
    partners = np.full(len(tracks), -1)
    for step in range(1, recording.lanes + 2):  # the nearest in x may be in any lane
        hit = frames[step:] == frames[:-step]
        for axis, size in sizes.items():
            hit &= np.abs(poses[axis][step:] - poses[axis][:-step]) < (size[step:] + size[:-step]) / 2 - OVERLAP
        rows = np.flatnonzero(hit)
        partners[rows], partners[rows + step] = tracks[rows + step], tracks[rows]
    rows = np.flatnonzero(partners >= 0)
    if not len(rows):
        return
    track, share = tracks[rows[0]], len(rows) / len(tracks)
    found = (
        f"{source}: vehicles overlap in {share:.2%} of sightings, first {recording.ids[track]} and "
        f"{recording.ids[partners[rows[0]]]} at time {recording.seconds(track, frames[rows[0]]):.1f} of clip "
        f"{recording.clips[recording.tracks['clip'][track]]}."
    )
    if share > MOST_OVERLAPS and len(rows) > 4:  # a short clip may end in a crash
        raise HitlError(
            f"{found} Remove tracks that are there twice, and tell recordings apart in a `clip` column. {_UNITS}"
        )
    log.warning(found)
