"""Lane geometry. `along` is the distance from a lane's start, `across` the offset to the right of its centre."""

import math

import numpy as np
from numba import uint64

from hitl.envs.kernel.jit import Record, Records, inlined, part
from hitl.envs.kernel.state import CAR_LENGTH, CIRCULAR, NONE, SINE, STRAIGHT, STRETCHES

NEIGHBOUR_MARGIN = 1.0  # how far outside a lane a vehicle still counts as a neighbour in it
ON_COURSE = 0.75  # m and rad together, within which a car can be on no lane but its last one's `overlaps`


@inlined
def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inlined
def wrap(angle: float) -> float:
    """Into [-pi, pi), rounding as highway-env does (see `traffic.move`)."""
    turned = angle + math.pi
    return turned - 2 * math.pi * np.floor(turned * (0.5 / math.pi)) - math.pi


@part
def _arc_coordinates(lane: Record, dx: float, dy: float) -> tuple[float, float]:
    swept = wrap(math.atan2(dy, dx) - lane.phase)
    return lane.turn * swept * lane.radius, lane.turn * (lane.radius - math.sqrt(dx * dx + dy * dy))


@inlined
def coordinates(lane: Record, x: float, y: float) -> tuple[float, float]:
    """(along, across) of a point."""
    dx, dy = x - lane.x, y - lane.y
    if lane.shape == CIRCULAR:
        return _arc_coordinates(lane, dx, dy)
    along, across = dx * lane.cos + dy * lane.sin, dy * lane.cos - dx * lane.sin
    if lane.shape == SINE:
        across -= lane.amplitude * math.sin(lane.pulsation * along + lane.phase)
    return along, across


@inlined
def place_on(lane: Record, car: Record) -> tuple[float, float]:
    """The `coordinates` of a VEHICLE. Those on an arc are dear, and wanted many times a tick, so it keeps the last."""
    if lane.shape != CIRCULAR:
        return coordinates(lane, car.x, car.y)
    kept, name = car.on_arc, 1.0 + lane.first + lane.number
    if not (kept[0] == name and kept[1] == car.x and kept[2] == car.y):
        kept[0], kept[1], kept[2] = name, car.x, car.y
        kept[3], kept[4] = _arc_coordinates(lane, car.x - lane.x, car.y - lane.y)
    return kept[3], kept[4]


@part
def position(lane: Record, along: float, across: float) -> tuple[float, float]:
    if lane.shape == CIRCULAR:
        angle, radius = lane.turn * along / lane.radius + lane.phase, lane.radius - across * lane.turn
        return lane.x + radius * math.cos(angle), lane.y + radius * math.sin(angle)
    if lane.shape == SINE:
        across += lane.amplitude * math.sin(lane.pulsation * along + lane.phase)
    return lane.x + along * lane.cos - across * lane.sin, lane.y + along * lane.sin + across * lane.cos


@inlined
def heading_at(lane: Record, along: float) -> float:
    if lane.shape == STRAIGHT:
        return lane.heading
    if lane.shape == CIRCULAR:
        return lane.turn * along / lane.radius + lane.phase + math.pi / 2 * lane.turn
    slope = lane.amplitude * lane.pulsation * math.cos(lane.pulsation * along + lane.phase)
    return lane.heading + math.atan(slope)


@inlined
def covers(lane: Record, along: float, across: float, margin: float) -> bool:
    return (abs(across) <= lane.width / 2 + margin) & (along >= -CAR_LENGTH) & (along < lane.length + CAR_LENGTH)


@inlined
def lane_bit(index: int) -> int:
    """In a set of lanes. Past 64 lanes they share bits, so a set may hold more than was put in."""
    return uint64(1) << (uint64(index) & uint64(63))


@part
def has_lane(lane: Record, side: int) -> bool:
    return 0 <= lane.number + side < lane.count


@part
def reachable(lane: Record, car: Record) -> bool:
    along, across = coordinates(lane, car.x, car.y)
    return not lane.forbidden and abs(across) <= 2 * lane.width and 0 <= along < lane.length + CAR_LENGTH


@inlined
def _distance(lane: Record, along: float, across: float) -> float:
    return abs(across) + max(along - lane.length, 0.0) + max(-along, 0.0)


@inlined
def _least_distance(lane: Record, car: Record) -> float:
    """A cheap lower bound of `_distance`."""
    dx, dy = car.x - lane.x, car.y - lane.y
    if lane.shape == CIRCULAR:
        radius = math.sqrt(dx * dx + dy * dy)
        return abs(lane.radius - radius) + CAR_LENGTH * (dx * lane.cos + dy * lane.sin < radius * lane.sector)
    across = max(abs(dy * lane.cos - dx * lane.sin) - abs(lane.amplitude), 0.0)
    return _distance(lane, dx * lane.cos + dy * lane.sin, across)


@part
def locate(lanes: Records, car: Record) -> None:
    """Set the car's lane to the closest in position and heading, and note all the lanes that it touches."""
    previous, best, possible = car.lane, math.inf, ~uint64(0)
    car.near_lanes = 0
    for k in range(len(lanes)):
        index = previous if k == 0 else k - (k <= previous)  # the last lane first, to rule the others out cheaply
        lane, bit = lanes[index], lane_bit(index)
        if not possible & bit:
            continue
        reach = lane.width / 2 + NEIGHBOUR_MARGIN + (0.0 if lane.shape == CIRCULAR else CAR_LENGTH)
        if _least_distance(lane, car) > max(best, reach):
            continue
        along, across = coordinates(lane, car.x, car.y) if k else place_on(lane, car)
        if covers(lane, along, across, NEIGHBOUR_MARGIN):
            car.near_lanes |= bit
        distance = _distance(lane, along, across)
        if distance <= best:
            distance += abs(wrap(car.heading - heading_at(lane, along)))
            if distance < best or (distance == best and index < car.lane):
                best, car.lane = distance, index
        if k == 0 and best < ON_COURSE:
            possible = lane.overlaps[int(clamp(along / lane.length * STRETCHES, 0.0, STRETCHES - 1.0))] or possible
            if possible == bit and len(lanes) <= 64:
                return


@part
def entry(lanes: Records, lane: Record, road: int, number: int, x: float, y: float) -> tuple[int, float]:
    """The lane of `road` that continues `lane`, and its distance from the point (x, y)."""
    low, high = 0, lanes[road].count
    if lanes[road].count == lane.count:
        low = lane.number if number == NONE else number
        high = low + 1
    chosen, best = NONE, math.inf
    for index in range(road + low, road + high):
        along, across = coordinates(lanes[index], x, y)
        distance = _distance(lanes[index], along, across)
        if distance < best:
            chosen, best = index, distance
    return chosen, best


@part
def follow_road(lanes: Records, car: Record) -> None:
    """At the end of the target lane, aim for the next one: the route's, or else the closest."""
    lane = lanes[car.target_lane]
    along, _ = place_on(lane, car)
    if along <= lane.length - CAR_LENGTH / 2:
        return
    if car.route_at < car.route_end and car.route[car.route_at] == lane.first:
        car.route_at += 1
    x, y = position(lane, along, 0.0)
    if car.route_at < car.route_end and lanes[car.route[car.route_at]].start_node == lane.end_node:
        number = car.route_lane if car.route_at == 0 else NONE
        car.target_lane, _ = entry(lanes, lane, car.route[car.route_at], number, x, y)
        return
    best = math.inf
    for k in range(lane.exits):
        index, distance = entry(lanes, lane, lane.exit[k], NONE, x, y)
        if distance < best:
            car.target_lane, best = index, distance


@part
def room_to_edge(lanes: Records, car: Record) -> float:
    """How far a car's centre is inside the road's edges. Negative where highway-env calls it off the road."""
    lane = lanes[car.lane]
    along, across = coordinates(lane, car.x, car.y)
    if not covers(lane, along, across, 0.0):
        return -1.0
    return min((lane.number + 0.5) * lane.width + across, (lane.count - lane.number - 0.5) * lane.width - across)
