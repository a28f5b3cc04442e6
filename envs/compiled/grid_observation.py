"""highway-env's OccupancyGrid observation, compiled.

A point often lies exactly on the edge of a cell, so the sums are done in highway-env's order and round alike.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hitl.envs.compiled.kinematics_observation import FEATURES, PRESENCE, VX, VY, X, Y, rare_feature
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import clamp, coordinates, position
from hitl.envs.kernel.state import NONE, OBSTACLE, record
from hitl.envs.road import Road

ON_ROAD, UNKNOWN = len(FEATURES), len(FEATURES) + 1  # highway-env leaves a layer that it does not know empty
LANE_SIGHT = 100.0  # m along each lane, either way
RANGE = record(low="f8", high="f8", scaled="?")
GRID = record(x="f8", y="f8", step_x="f8", step_y="f8", columns="i4", rows="i4", turns="?")


class _Setup(NamedTuple):
    lanes: np.ndarray
    layers: np.ndarray  # the feature that each shows
    ranges: np.ndarray  # RANGE of each of FEATURES
    grid: np.ndarray  # (1,) GRID


@part
def _cell(grid: Record, me: Record, x: float, y: float) -> tuple[int, int]:
    """Of a point relative to the ego; NONE off the grid."""
    if grid.turns:
        x, y = me.cos * x + me.sin * y, me.cos * y - me.sin * x
    column, row = np.floor((x - grid.x) / grid.step_x), np.floor((y - grid.y) / grid.step_y)
    if 0 <= column < grid.columns and 0 <= row < grid.rows:
        return int(column), int(row)
    return NONE, NONE


@part
def _scaled(span: Record, value: float) -> float:
    return -1 + (value - span.low) * 2 / (span.high - span.low) if span.scaled else value


@part
def _there_and_back(span: Record, value: float) -> float:
    return span.low + (_scaled(span, value) + 1) * (span.high - span.low) / 2 if span.scaled else value


@part
def _feature(lanes: Records, me: Record, car: Record, feature: int) -> float:
    if feature == PRESENCE:
        return 1.0
    if feature in (X, Y):
        return car.x - me.x if feature == X else car.y - me.y
    if feature in (VX, VY):
        return car.speed * car.cos - me.speed * me.cos if feature == VX else car.speed * car.sin - me.speed * me.sin
    return rare_feature(lanes, car, feature, True)


@part
def _draw_vehicle(setup: _Setup, me: Record, car: Record, out: Records) -> None:
    ranges = setup.ranges
    x, y = _there_and_back(ranges[X], car.x - me.x), _there_and_back(ranges[Y], car.y - me.y)
    column, row = _cell(setup.grid[0], me, x, y)
    for layer in range(len(setup.layers)):
        feature = setup.layers[layer]
        if column != NONE and feature < ON_ROAD:
            out[layer, column, row] = _scaled(ranges[feature], _feature(setup.lanes, me, car, feature))


@part
def _draw_lane(grid: Record, me: Record, lane: Record, out: Records) -> None:
    here, spacing = coordinates(lane, me.x, me.y)[0], min(grid.step_x, grid.step_y)
    first, drawn = here - LANE_SIGHT, math.nan
    for k in range(math.ceil((here + LANE_SIGHT - first) / spacing)):
        along = clamp(first + k * (first + spacing - first), 0.0, lane.length)
        if along != drawn:
            x, y = position(lane, along, 0.0)
            column, row = _cell(grid, me, x - me.x, y - me.y)
            if column != NONE:
                out[column, row] = 1.0
            drawn = along


@kernel
def _observe(setup: _Setup, worlds: Records, cars: Records, out: Records) -> None:
    for row in range(len(worlds)):
        me = cars[row, worlds[row].ego]
        for index in range(worlds[row].count - 1, -1, -1):  # the first in the list keeps a shared cell
            if cars[row, index].kind != OBSTACLE:
                _draw_vehicle(setup, me, cars[row, index], out[row])
        for layer in range(len(setup.layers)):
            if setup.layers[layer] == ON_ROAD:
                for lane in setup.lanes:
                    _draw_lane(setup.grid[0], me, lane, out[row, layer])


class OccupancyGrid:
    """Built from a stock OccupancyGridObservation that has observed once, so that its default ranges are set."""

    def __init__(self, stock: Any, road: Road) -> None:
        codes = {name: code for code, name in enumerate((*FEATURES, "on_road"))}
        layers = np.array([codes.get(name, UNKNOWN) for name in stock.features], np.int64)
        ranges = np.zeros(len(FEATURES), RANGE)
        for name in stock.features_range.keys() & FEATURES:
            ranges[codes[name]] = *stock.features_range[name], True
        grid = *stock.grid_size[:, 0], *stock.grid_step, *stock.grid.shape[1:], stock.align_to_vehicle_axes
        self._setup = _Setup(road.lanes, layers, ranges, np.array([grid], GRID))
        self._shape, self._clip, self._as_image = stock.grid.shape, stock.clip, stock.as_image

    def __call__(self, worlds: np.ndarray, cars: np.ndarray, sights: np.ndarray) -> np.ndarray:
        """(worlds, features, columns, rows). Fog does not dim it."""
        empty = -1 if self._as_image else 0  # black, which is what highway-env's NaN becomes
        out = np.full((len(worlds), *self._shape), empty, float if self._as_image else np.float32)
        _observe(self._setup, worlds, cars, out)
        if self._clip or self._as_image:
            out.clip(-1, 1, out=out)
        return ((out + 1) / 2 * 255).astype(np.uint8) if self._as_image else out
