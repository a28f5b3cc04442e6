"""highway-env's TimeToCollision observation, compiled."""

import math
from typing import Any

import numpy as np

from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import coordinates
from hitl.envs.kernel.state import OBSTACLE
from hitl.envs.road import Road

DEPTH = 3  # roads ahead that count as connected to the ego's
ROAD, ROUTE_AT, LEFT = range(3)  # the columns of the search's queue


@part
def _roads_ahead(lanes: Records, me: Record, queue: Records) -> int:
    """List the roads up to DEPTH ahead, along the route where there is one, and return how many."""
    queue[0, ROAD], queue[0, ROUTE_AT], queue[0, LEFT] = lanes[me.lane].first, me.route_at, DEPTH
    done, found = 0, 1
    while done < found and queue[done, LEFT] > 0:
        road, step = lanes[queue[done, ROAD]], queue[done, ROUTE_AT]
        step += step < me.route_end and me.route[step] == road.first
        routed = step < me.route_end and lanes[me.route[step]].start_node == road.end_node
        for k in range(1 if routed else road.exits):
            queue[found, ROAD] = me.route[step] if routed else road.exit[k]
            queue[found, ROUTE_AT], queue[found, LEFT] = step + routed, queue[done, LEFT] - 1
            found += 1
        done += 1
    return found


@part
def _connected(lanes: Records, lane: Record, queue: Records, count: int) -> bool:
    for k in range(count):  # noqa: SIM110 (numba has no generators)
        if lane.first == queue[k, ROAD] or lane.end_node == lanes[queue[k, ROAD]].start_node:
            return True
    return False


@part
def _mark(grid: Records, low: int, high: int, steps: float, cost: float) -> None:
    """Raise the cells on both sides of a time, in the lane columns from `low` to `high`."""
    if not 0 <= steps < grid.shape[1]:
        return
    for column in range(max(low, 0), min(high, 2) + 1):
        for time in range(int(steps), min(math.ceil(steps) + 1, grid.shape[1])):
            grid[column, time] = max(grid[column, time], cost)


@part
def _mark_vehicle(lanes: Records, rules: Record, me: Record, car: Record, period: float, out: Records) -> None:
    mine, theirs = lanes[me.lane], lanes[car.lane]
    distance = coordinates(mine, car.x, car.y)[0] - coordinates(mine, me.x, me.y)[0]
    column = theirs.number - mine.number + 1
    low, high = (column, column) if theirs.count == mine.count else (0, 2)
    margin, chosen = (car.length + me.length) / 2, 0
    while chosen < rules.speeds - 1 and rules.target_speeds[chosen] < me.target_speed:
        chosen += 1
    for row in range(3):
        speed = rules.target_speeds[min(max(chosen + row - 1, 0), rules.speeds - 1)]
        if speed == car.speed:
            continue
        closing = speed - car.speed * (car.cos * me.cos + car.sin * me.sin)
        closing = closing if abs(closing) > 0.01 else 0.01 if closing >= 0 else -0.01
        for shift, cost in ((0.0, 1.0), (-margin, 0.5), (margin, 0.5)):
            _mark(out[row], low, high, (distance + shift) / closing / period, cost)


@kernel
def _observe(
    lanes: Records, all_rules: Records, period: float, worlds: Records, cars: Records, queue: Records, out: Records
) -> None:
    rules = all_rules[0]
    for row in range(len(worlds)):
        world, me = worlds[row], cars[row, worlds[row].ego]
        roads = _roads_ahead(lanes, me, queue)
        for index in range(world.count):
            car = cars[row, index]
            if index != world.ego and car.kind != OBSTACLE and _connected(lanes, lanes[car.lane], queue, roads):
                _mark_vehicle(lanes, rules, me, car, period, out[row])
        for column in (0, 2):
            if not 0 <= lanes[me.lane].number + column - 1 < lanes[me.lane].count:
                for speed in range(3):
                    for time in range(out.shape[3]):
                        out[row, speed, column, time] = 1.0


class TimeToCollision:
    """Built from a stock TimeToCollisionObservation."""

    def __init__(self, stock: Any, road: Road) -> None:
        self._road, self._period = road, 1 / stock.env.config["policy_frequency"]
        self._longest_queue = (int(road.lanes["exits"].max()) + 1) ** DEPTH
        self._shape = stock.space().shape

    def __call__(self, worlds: np.ndarray, cars: np.ndarray, sights: np.ndarray) -> np.ndarray:
        """(worlds, 3 speeds, 3 lanes, decisions ahead). As in highway-env, sight does not limit it."""
        out, queue = np.zeros((len(worlds), *self._shape), np.float32), np.empty((self._longest_queue, 3), np.int64)
        _observe(self._road.lanes, self._road.rules, self._period, worlds, cars, queue, out)
        return out
