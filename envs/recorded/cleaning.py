"""From sightings as a source gives them to a `Recording`: glitches, gaps, carriageways and lanes."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from hitl.core.errors import HitlError
from hitl.envs.recorded import checks
from hitl.envs.recorded.recording import RATE, TRACK, Recording
from hitl.envs.recorded.smoothing import TrackPoints, smooth

log = logging.getLogger(__name__)

LANE_WIDTH = 4.0  # m, where the source gives none
LONGEST_GAP = 3.0  # s without a sighting that is bridged
JUMP, SIDEWAYS_SPEED = 3.0, 8.0  # m and m/s: beyond what noise and steering explain
TRAVEL = 5.0  # m that show which way a vehicle drives
MAX_POSES = 60_000_000
ROUNDING = 1e-3  # of a frame


def make_recording(source: str, table: pd.DataFrame) -> Recording:
    """`table` has the plain table's columns, `clip` among them."""
    table = _in_order(source, table)
    interval = checks.check_units(source, table, _continues(table))
    table = _without_glitches(source, table)
    bounds = np.r_[np.flatnonzero(~np.r_[False, _followed(table, interval)]), len(table)]
    vehicles = _vehicles(source, table, bounds)
    time, x, y = (table[name].to_numpy(copy=True) for name in ("time", "x", "y"))
    counts = np.diff(bounds)
    del table
    lane_width = float(vehicles["lane_width"].median())
    vehicles = _by_carriageway(vehicles)
    for values, name in ((time, "time"), (x, "x"), (y, "y")):
        values *= np.repeat(vehicles[f"{name}_scale"].to_numpy(), counts)
        values += np.repeat(vehicles[f"{name}_shift"].to_numpy(), counts)
    y *= np.repeat((lane_width / vehicles["lane_width"]).to_numpy(), counts)
    tracks = np.zeros(len(vehicles), TRACK)
    for name in ("clip", "length", "width", "ego", "wrong_way"):
        tracks[name] = vehicles["carriageway" if name == "clip" else name]
    tracks["start"] = np.ceil(time[bounds[:-1]] * RATE - ROUNDING)
    tracks["end"] = np.floor(time[bounds[1:] - 1] * RATE + ROUNDING)
    tracks["end"] = np.where(counts > 1, tracks["end"], tracks["start"] - 1)  # one sighting shows no motion
    frames = tracks["end"] - tracks["start"] + 1
    if not 0 < frames.sum() <= MAX_POSES:
        hours = f"{frames.sum() / RATE / 3600:,.0f} vehicle-hours, and from 0 to {MAX_POSES / RATE / 3600:,.0f}"
        raise HitlError(f"{source} holds {hours} can be read. Check that `time` is in seconds.")
    tracks["first"] = np.cumsum(frames) - frames
    poses = smooth(TrackPoints(time, x, y, bounds), tracks, interval)
    kept = np.flatnonzero(frames)[np.argsort(tracks["start"][frames > 0], kind="stable")]
    clips = vehicles.groupby("carriageway")[["clip", "time_shift"]].first()
    ids, descriptions = (vehicles[name].to_numpy(str)[kept] for name in ("id", "description"))
    names, origins = clips["clip"].to_numpy(str), -clips["time_shift"].to_numpy()
    recording = Recording(names, origins, tracks[kept], ids, descriptions, poses, 1, lane_width)
    recording = replace(recording, lanes=checks.count_lanes(source, recording))
    checks.check_overlaps(source, recording)
    return recording


def _in_order(source: str, table: pd.DataFrame) -> pd.DataFrame:
    """Whole rows only, by clip as the source lists them, by vehicle and by time, and each of them once."""
    whole = np.isfinite(table[["time", "x", "y"]]).all(axis=1) & table[["clip", "id"]].notna().all(axis=1)
    if not whole.any():
        raise HitlError(f"{source} has no row with a clip, an id, a time and a position.")
    if lacking := int((~whole & table[["time", "id", "x", "y"]].notna().any(axis=1)).sum()):
        log.warning("%s: %d rows lack a clip, an id, a time or a position, and count as gaps.", source, lacking)
    table = table if whole.all() else table[whole]
    table = table.assign(vehicle=(pd.factorize(table["clip"])[0] << 32) + pd.factorize(table["id"])[0])
    table = table.take(np.lexsort((table["time"], table["vehicle"])))
    again = np.flatnonzero(_continues(table) & (np.diff(table["time"]) < 1e-6))
    apart = np.hypot(*(np.diff(table[axis])[again] for axis in "xy")) > JUMP
    if apart.any():
        row = table.iloc[again[apart][0]]
        raise HitlError(
            f"{source}: vehicle {row['id']} is in two places at time {row['time']:.15g} of clip {row['clip']}. "
            "Give each vehicle its own id, or tell recordings apart in a `clip` column."
        )
    return _without(table, again)


def _without(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    return table.take(np.delete(np.arange(len(table)), rows)) if len(rows) else table


def _continues(table: pd.DataFrame) -> np.ndarray:
    """(rows - 1,): whether the next row is of the same vehicle."""
    return np.diff(table["vehicle"]) == 0


def _jumps(table: pd.DataFrame) -> np.ndarray:
    """(rows - 1,): whether the next row lies further off than a vehicle could have got."""
    seconds = np.diff(table["time"])
    along = np.abs(np.diff(table["x"])) > JUMP + checks.FASTEST * seconds
    return along | (np.abs(np.diff(table["y"])) > JUMP + SIDEWAYS_SPEED * seconds)


def _without_glitches(source: str, table: pd.DataFrame) -> pd.DataFrame:
    """A glitch is one sighting far off the line between its neighbours, further than they are off theirs."""
    time, same = table["time"].to_numpy(), _continues(table)
    before, after = time[1:-1] - time[:-2], time[2:] - time[1:-1]
    inner, off = same[1:] & same[:-1], np.zeros(len(table))
    share = np.divide(before, before + after, out=np.zeros(len(before)), where=inner)
    for values in (table["x"].to_numpy(), table["y"].to_numpy()):
        off[1:-1] += np.abs(values[1:-1] - values[:-2] - share * (values[2:] - values[:-2])) * inner
    allowed = JUMP + checks.HARDEST * before * after / 2
    glitches = 1 + np.flatnonzero(off[1:-1] > np.maximum(allowed, 1.5 * np.maximum(off[:-2], off[2:])))
    if len(glitches):
        log.warning("%s: %d sightings lie far off their tracks, and are left out.", source, len(glitches))
    return _without(table, glitches)


def _followed(table: pd.DataFrame, interval: float) -> np.ndarray:
    """(rows - 1,): whether the next row is of the same track."""
    return _continues(table) & (np.diff(table["time"]) <= max(LONGEST_GAP, 2 * interval) + 1e-6) & ~_jumps(table)


def _vehicles(source: str, table: pd.DataFrame, bounds: np.ndarray) -> pd.DataFrame:
    """One row a track. What describes a vehicle need be on only one of its rows."""
    first, last = table.iloc[bounds[:-1]].reset_index(), table.iloc[bounds[1:] - 1].reset_index()
    ways = {"length": "median", "width": "median", "ego": "max", "description": "first", "lane_width": "median"}
    told = table.groupby("vehicle").agg({name: way for name, way in ways.items() if name in table})
    vehicles = told.loc[first["vehicle"]].reset_index().reindex(columns=list(ways))
    vehicles = vehicles.assign(
        clip=first["clip"].astype(str),
        id=first["id"].astype(str),
        description=vehicles["description"].astype(object).fillna(""),
        ego=vehicles["ego"].ne(False),
        start=first["time"],
        end=last["time"],
        x=first["x"],
        travel=last["x"] - first["x"],
        drift=last["y"] - first["y"],
        y=np.add.reduceat(table["y"].to_numpy(), bounds[:-1]) / np.diff(bounds),
    )
    vehicles["lane_width"] = vehicles.groupby("clip")["lane_width"].transform("median").fillna(LANE_WIDTH)
    checks.check_vehicles(source, vehicles)
    return vehicles


def _by_carriageway(vehicles: pd.DataFrame) -> pd.DataFrame:
    """Add the scale and shift that put each track on the frames' clock, and on a road that runs along +x.

    Traffic that runs along -x in lanes of its own is turned round, and becomes a clip of its own.
    """
    clips, y, half = vehicles["clip"], vehicles["y"], vehicles["lane_width"] / 2
    forward, back = y.where(vehicles["travel"] > TRAVEL).groupby(clips), vehicles["travel"] < -TRAVEL
    among_forward = (y > forward.transform("min") - half) & (y < forward.transform("max") + half)
    opposite = y.where(back & ~among_forward).groupby(clips)
    highest, lowest = opposite.transform("max"), opposite.transform("min")
    turned = (y > lowest - half) & (y < highest + half) & ~among_forward & (vehicles["travel"] <= TRAVEL)
    # Where all of a clip runs along -x and no lane lies below y = 0, `y` already counts from its drivers' left.
    flipped = turned & (forward.transform("count").gt(0) | (lowest < -half))
    leftmost = y.where(flipped & (y > highest - half)).groupby(clips).transform("median")
    carriageway = vehicles.groupby([clips, turned], sort=False).ngroup()
    sign = np.where(turned, -1.0, 1.0)
    rearmost = (sign * vehicles["x"] + (sign * vehicles["travel"]).clip(upper=0)).groupby(carriageway).transform("min")
    starts, ends = vehicles["start"].groupby(carriageway).min(), vehicles["end"].groupby(carriageway).max()
    seconds = np.ceil(ends - starts) + 1
    return vehicles.assign(
        carriageway=carriageway,
        wrong_way=back & ~turned,
        time_scale=1.0,
        time_shift=(seconds.cumsum() - seconds - starts).to_numpy()[carriageway],
        x_scale=sign,
        x_shift=-1000 * np.floor(rearmost / 1000),  # poses are in single precision
        y_scale=np.where(flipped, -1.0, 1.0),
        y_shift=leftmost.where(flipped, 0.0),
    )
