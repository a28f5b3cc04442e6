"""highway-env's Kinematics observation, compiled."""

from typing import Any, NamedTuple

import numpy as np

from hitl.envs.kernel.jit import Record, Records, inlined, kernel, part
from hitl.envs.kernel.lanes import clamp, coordinates, heading_at, position, wrap
from hitl.envs.kernel.neighbours import lead
from hitl.envs.kernel.random import shuffle_index
from hitl.envs.kernel.state import OBSTACLE, record
from hitl.envs.road import Road

FEATURES = ("presence", "x", "y", "vx", "vy", "heading", "cos_h", "sin_h", "cos_d", "sin_d", "long_off", "lat_off",
            "ang_off")  # fmt: skip
PRESENCE, X, Y, VX, VY, HEADING, COS_H, SIN_H, COS_D, SIN_D, LONG_OFF, LAT_OFF, ANG_OFF = range(len(FEATURES))
COLUMN = record(feature="i4", low="f8", scale="f8", shift="f8", limit="f8")
OPTIONS = record(own_x_from="f8", absolute="?", shuffled="?", sorted="?", see_behind="?", intentions="?", obstacles="?")


class _Origin(NamedTuple):
    """What positions and velocities are given relative to."""

    x: float
    y: float
    vx: float
    vy: float


class _Setup(NamedTuple):
    lanes: np.ndarray
    rules: np.ndarray
    columns: np.ndarray  # COLUMN
    options: np.ndarray  # (1,) OPTIONS


@part
def rare_feature(lanes: Records, car: Record, feature: int, intentions: bool) -> float:
    if feature in (COS_D, SIN_D):
        if not intentions or car.route_at >= car.route_end:
            return 0.0
        last = lanes[car.route[car.route_end - 1] + (max(car.route_lane, 0) if car.route_end == 1 else 0)]
        x, y = position(last, last.length, 0.0)
        return (x - car.x if feature == COS_D else y - car.y) / np.hypot(x - car.x, y - car.y)
    if feature in (COS_H, SIN_H):
        return car.cos if feature == COS_H else car.sin
    if car.kind == OBSTACLE:
        return np.nan  # as highway-env: obstacles lack these
    if feature == HEADING:
        return car.heading
    along, across = coordinates(lanes[car.lane], car.x, car.y)
    if feature == ANG_OFF:
        return wrap(car.heading - heading_at(lanes[car.lane], along))
    return along if feature == LONG_OFF else across


@inlined
def _write(lanes: Records, columns: Records, car: Record, origin: _Origin, intentions: bool, out: Records) -> None:
    common = (
        1.0,
        car.x - origin.x,
        car.y - origin.y,
        car.speed * car.cos - origin.vx,
        car.speed * car.sin - origin.vy,
    )
    for k in range(len(columns)):
        column = columns[k]
        value = common[column.feature] if column.feature <= VY else rare_feature(lanes, car, column.feature, intentions)
        out[k] = clamp((value - column.low) * column.scale + column.shift, -column.limit, column.limit)


@part
def _choose(setup: _Setup, world: Record, cars: Records, sight: float, chosen: Records) -> int:
    """Fill `chosen` with the (distance, index) of the objects to show, and return how many."""
    lanes, rules, options = setup.lanes, setup.rules[0], setup.options[0]
    me, found = cars[world.ego], 0
    for index in range(world.count):
        car = cars[index]
        if index == world.ego or (car.x - me.x) ** 2 + (car.y - me.y) ** 2 >= sight**2:
            continue
        ahead, obstacle = lead(lanes, rules, me, car), car.kind == OBSTACLE
        if (ahead <= -2 * me.length and (obstacle or not options.see_behind)) or (obstacle and not options.obstacles):
            continue
        slot, distance = found, abs(ahead) if options.sorted else 0.0
        while slot > 0 and chosen[slot - 1, 0] > distance:
            chosen[slot, 0], chosen[slot, 1] = chosen[slot - 1, 0], chosen[slot - 1, 1]
            slot -= 1
        chosen[slot, 0], chosen[slot, 1] = distance, index
        found = min(found + 1, len(chosen) - 1)
    return found


@kernel
def _observe(setup: _Setup, worlds: Records, cars: Records, sights: Records, scratch: Records, out: Records) -> None:
    lanes, columns, options = setup.lanes, setup.columns, setup.options[0]
    for row in range(len(worlds)):
        world, own, table = worlds[row], cars[row], out[row]
        me, origin = own[world.ego], _Origin(0.0, 0.0, 0.0, 0.0)
        _write(lanes, columns, me, _Origin(options.own_x_from, 0.0, 0.0, 0.0), True, table[0])
        if not options.absolute:
            origin = _Origin(me.x, me.y, me.speed * me.cos, me.speed * me.sin)
        for slot in range(_choose(setup, world, own, sights[row], scratch)):
            _write(lanes, columns, own[int(scratch[slot, 1])], origin, options.intentions, table[slot + 1])
        for last in range(len(table) - 2 if options.shuffled else 0, 0, -1):
            other = shuffle_index(world, last)
            for k in range(len(columns)):
                table[last + 1, k], table[other + 1, k] = table[other + 1, k], table[last + 1, k]


class Kinematics:
    """Built from a stock KinematicObservation that has observed once, so that its default ranges are set."""

    def __init__(self, stock: Any, road: Road) -> None:
        columns = np.zeros(len(stock.features), COLUMN)
        for k, name in enumerate(stock.features):
            columns[k] = FEATURES.index(name), 0.0, 1.0, 0.0, np.inf
            if stock.normalize and name in stock.features_range:
                low, high = stock.features_range[name]
                columns[k] = FEATURES.index(name), low, 2 / (high - low), -1.0, 1.0 if stock.clip else np.inf
        order = stock.order == "shuffled", stock.order == "sorted"
        flags = 0.0, stock.absolute, *order, stock.see_behind, stock.observe_intentions, stock.include_obstacles
        self._setup = _Setup(road.lanes, road.rules, columns, np.array([flags], OPTIONS))
        self._vehicles = stock.vehicles_count

    def __call__(self, worlds: np.ndarray, cars: np.ndarray, sights: np.ndarray) -> np.ndarray:
        """(worlds, vehicles, features)"""
        out = np.zeros((len(worlds), self._vehicles, len(self._setup.columns)), np.float32)
        _observe(self._setup, worlds, cars, sights, np.empty((self._vehicles, 2)), out)
        return out


class ExitKinematics(Kinematics):
    """ExitObservation: the ego's x counts from the start of the exit lane, and the nearest vehicles are shown."""

    def __init__(self, stock: Any, road: Road) -> None:
        super().__init__(stock, road)
        options = self._setup.options
        options["own_x_from"] = road.lanes["x"][road.index["1", "2", 0]]
        options["sorted"], options["obstacles"] = True, False
