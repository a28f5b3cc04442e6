"""Staging hazards between decisions.

When each is due follows from the episode's key alone, so every driver meets the same schedule. Where it happens
follows the ego. Nothing is remembered but in the vehicles: a driver who is under orders does not change lanes.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from hitl.envs.hazards.catalogue import KINDS, checked_rates
from hitl.envs.hazards.placing import free_spot, insert
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.random import keyed_uniform, mix
from hitl.envs.kernel.state import DIRECT, IDM, LINEAR, NONE, OBSTACLE
from hitl.envs.road import Road
from hitl.envs.scene import SIGHT

STALLED_CAR, WRONG_WAY, DEBRIS, LANE_CLOSURE, CUT_IN, HARD_BRAKING, FOG, SENSOR_DROPOUT = range(len(KINDS))

QUIET_START = 2.0  # s without hazards
PATIENCE = 6.0  # s that a cut-in or hard braking waits for a car in the right place
UNDER_ORDERS = 6.5  # s; longer than PATIENCE, so that one onset takes one car
CUT_IN_NOTICE = 1.2  # s ahead, at least: any nearer, and braking from the next decision on is too late
CRUISING = 22.0  # m/s, the target of a driver who is let go
BARRIERS, BARRIER_SPACING = 5, 12.0  # of a lane closure; m
FOG_SECONDS, DROPOUT_SECONDS = 8.0, 3.0


@part
def _draw(key: int, number: int, low: float, high: float) -> float:
    return low + (high - low) * keyed_uniform(key, number)


@part
def _onset(rules: Record, rates: Records, world: Record, kind: int, seconds: float) -> int:
    """The key of the latest onset of `kind` in the last `seconds`, or 0."""
    period, now = rules.dt * rules.ticks, world.ticks // rules.ticks
    for decision in range(now, now - max(round(seconds / period), 1), -1):
        key = mix(mix(world.seed, kind), decision)
        if decision * period >= QUIET_START and keyed_uniform(key, 0) < rates[kind] * period / 60:
            return key
    return np.uint64(0)  # type: ignore[return-value]


@part
def _put(
    lanes: Records, rules: Record, world: Record, cars: Records, kind: int, lane: int, x: float, speed: float
) -> None:
    """Add something at `x`, or at the first free spot past it. A negative speed is the wrong way."""
    if world.count < len(cars):
        x = free_spot(lanes[lane], world, cars, x, 0.25)
        insert(lanes, rules, world, cars, kind, (x, lanes[lane].y, math.pi if speed < 0 else 0.0, abs(speed)))


@part
def _place_things(lanes: Records, rules: Record, rates: Records, world: Record, cars: Records) -> None:
    me = cars[world.ego]
    lane = me.target_lane + 0
    key = _onset(rules, rates, world, STALLED_CAR, 0.0)
    if key:
        _put(lanes, rules, world, cars, DIRECT, lane, me.x + _draw(key, 1, 110.0, 170.0), 0.0)
    key = _onset(rules, rates, world, WRONG_WAY, 0.0)
    if key:
        _put(lanes, rules, world, cars, DIRECT, lane, me.x + SIGHT + 20, -_draw(key, 1, 12.0, 22.0))
    key = _onset(rules, rates, world, DEBRIS, 0.0)
    if key:
        _put(lanes, rules, world, cars, OBSTACLE, lane, me.x + 15 + me.speed * _draw(key, 1, 2.0, 3.5), 0.0)
    key = _onset(rules, rates, world, LANE_CLOSURE, 0.0)
    if key:
        side = 0 if lane + _draw(key, 1, 0.0, 1.0) < len(lanes) / 2 else len(lanes) - 1  # the nearer edge
        start = me.x + _draw(key, 2, 140.0, 200.0)
        for barrier in range(BARRIERS):
            _put(lanes, rules, world, cars, OBSTACLE, side, start + barrier * BARRIER_SPACING, 0.0)


@part
def _candidate(world: Record, cars: Records, lanes_away: int, nearest: float, furthest: float) -> int:
    """The first driver between two distances ahead of the ego who is keeping a lane `lanes_away` from its own."""
    me = cars[world.ego]
    for rank in range(me.rank + 1, world.count):
        car = cars[cars[rank].ranked]
        steady = car.kind in (IDM, LINEAR) and car.lane == car.target_lane and not car.crashed
        if steady and abs(car.lane - me.target_lane) == lanes_away and nearest <= car.x - me.x <= furthest:
            return cars[rank].ranked
    return NONE


@part
def _give_orders(rules: Record, rates: Records, world: Record, cars: Records) -> None:
    me, busy = cars[world.ego], False
    for index in range(world.count):
        car = cars[index]
        if not car.changes_lanes and car.timer > UNDER_ORDERS:
            car.changes_lanes, car.target_speed = True, CRUISING
        busy |= not car.changes_lanes
    for kind in (CUT_IN, HARD_BRAKING):
        key = _onset(rules, rates, world, kind, PATIENCE)
        if busy or not key:
            continue
        notice = max(CUT_IN_NOTICE * me.speed, 15.0)
        index = (
            _candidate(world, cars, 1, notice, notice + 20)
            if kind == CUT_IN
            else _candidate(world, cars, 0, 20.0, 70.0)
        )
        if index != NONE:
            car, busy = cars[index], True
            car.changes_lanes, car.timer, car.target_lane = False, 0.0, me.target_lane
            car.target_speed = _draw(key, 1, 14.0, 19.0) if kind == CUT_IN else _draw(key, 1, 3.0, 7.0)


@kernel
def _stage(lanes: Records, all_rules: Records, rates: Records, worlds: Records, cars: Records, played: Records) -> None:
    rules = all_rules[0]
    for row in range(len(worlds)):
        if played[row]:
            _place_things(lanes, rules, rates, worlds[row], cars[row])
            _give_orders(rules, rates, worlds[row], cars[row])


@kernel
def _limit_sight(rules: Records, rates: Records, worlds: Records, sights: Records) -> None:
    for row in range(len(worlds)):
        key = _onset(rules[0], rates, worlds[row], FOG, FOG_SECONDS)
        if key:
            sights[0, row], sights[1, row] = _draw(key, 1, 20.0, 40.0), _draw(key, 1, 80.0, 120.0)
        if _onset(rules[0], rates, worlds[row], SENSOR_DROPOUT, DROPOUT_SECONDS):
            sights[0, row] = 8.0


@kernel
def _mark_due(rules: Records, rates: Records, worlds: Records, seconds: float, due: Records) -> None:
    for row in range(len(worlds)):
        for kind in range(len(rates)):
            due[row, kind] = _onset(rules[0], rates, worlds[row], kind, seconds) != 0


class Director:
    """The hazards of one highway. An episode's key is in the `seed` of its WORLD."""

    def __init__(self, config: Mapping[str, Any], road: Road) -> None:
        self._road, self._duration = road, float(config["duration"])
        self._rates = np.array(list(checked_rates(config["hazards"]).values()))
        self.dims_sight = bool(self._rates[FOG:].any())
        # Places for what is added: far more than an episode is likely to need, within reason for an endless one.
        each_minute = self._rates[:LANE_CLOSURE].sum() + BARRIERS * self._rates[LANE_CLOSURE]
        expected = each_minute * self._duration / 60 if each_minute else 0
        self.room = int(min(2 * BARRIERS + 2 + 3 * expected, 500))
        self._policy_frequency = config["policy_frequency"]

    def stage(self, worlds: np.ndarray, cars: np.ndarray, played: np.ndarray) -> None:
        """Start and end hazards in the worlds that have just played a decision."""
        _stage(self._road.lanes, self._road.rules, self._rates, worlds, cars, played)

    def sights(self, worlds: np.ndarray) -> np.ndarray:
        """(2, worlds): how far the car sees, and how far a person does, in m."""
        sights = np.full((2, len(worlds)), SIGHT)
        _limit_sight(self._road.rules, self._rates, worlds, sights)
        return sights

    def scheduled(self, worlds: np.ndarray) -> np.ndarray:
        """(worlds, KINDS): which kinds fall due at some time in each episode, however it is driven."""
        at_end, due = worlds.copy(), np.zeros((len(worlds), len(KINDS)), bool)
        at_end["ticks"] = math.ceil(self._duration * self._policy_frequency - 1e-6) * self._road.rules["ticks"][0] - 1
        _mark_due(self._road.rules, self._rates, at_end, self._duration, due)
        return due
