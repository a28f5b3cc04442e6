"""Guessing at drivers where roads meet: the turns that they could take, and whether they are waiting or wrecked."""

import math

from hitl.envs.episodes.intersection import WARM_UP
from hitl.envs.kernel.collisions import clearance
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import coordinates, heading_at, wrap
from hitl.envs.kernel.random import keyed_uniform, mix
from hitl.envs.kernel.right_of_way import CHECKS_A_SECOND
from hitl.envs.kernel.state import CIRCULAR, MAX_ROUTE, NONE
from hitl.envs.scene import SPEED

UNDECIDED = 9.0  # m past a fork within which the nearest lane may not be the one that a driver is taking
CREEPING = 3.0  # m/s
HARD_BRAKING = 3.0  # m/s^2


@part
def is_clear_of_junction(lanes: Records, ego: Record, car: Record, horizon: float) -> bool:
    """Whether a car has left a junction by another road than the ego's, or cannot get to it in `horizon` seconds."""
    lane = lanes[car.lane]
    along = coordinates(lane, car.x, car.y)[0]
    if lane.exits > 1:
        return car.lane != ego.lane and lane.length - along > horizon * lane.speed_limit
    return lane.goal < math.inf and along > UNDECIDED and lane.first != ego.route[max(ego.route_end - 1, 0)]


@part
def stands_in_junction(lanes: Records, car: Record) -> bool:
    """Whether a car has all but stopped with its nose in the crossing traffic."""
    lane = lanes[car.lane]
    inside = lane.exits == 1 and lane.goal == math.inf
    return inside and car.speed < CREEPING / 2 and coordinates(lane, car.x, car.y)[0] > car.length / 2


@part
def course_error(lane: Record, car: Record, along: float) -> float:
    """The angle of a car's travel to its lane. In a bend, a car that holds its lane points a little outwards."""
    slip = lane.turn * car.length / 2 / lane.radius if lane.shape == CIRCULAR else 0.0
    return wrap(car.heading + slip - heading_at(lane, along))


@part
def _misfit(lane: Record, car: Record) -> float:
    """How far from the middle of `lane` a car is about to be, in metres."""
    along, across = coordinates(lane, car.x, car.y)
    return abs(across + 2 * course_error(lane, car, along))


@part
def _reconsider_fork(lanes: Records, car: Record, key: int) -> None:
    """Just past a fork, the branches overlap: aim for any that fits about as well."""
    here = lanes[car.lane]
    if coordinates(here, car.x, car.y)[0] > UNDECIDED:
        return
    best = _misfit(here, car) + keyed_uniform(key, car.lane)
    for index in range(len(lanes)):
        if lanes[index].start_node == here.start_node and lanes[index].first != here.first:
            misfit = _misfit(lanes[index], car) + keyed_uniform(key, index)
            if misfit < best:
                car.target_lane, best = index, misfit


@part
def _choose_turns(lanes: Records, car: Record, key: int, sample: int) -> None:
    """Successive samples take the exits of a fork in turn, so that a few samples miss none."""
    car.route[0], car.route_at, car.route_end = NONE, 1, 1  # from place 0 a route would bind the car to a lane
    road = lanes[car.target_lane].first
    while car.route_end < MAX_ROUTE:
        car.route[car.route_end] = road
        car.route_end += 1
        exits = lanes[road].exits
        if exits == 0:
            break
        stride = 1 if keyed_uniform(key, -1 - road) < 0.5 else exits - 1
        road = lanes[road].exit[(int(keyed_uniform(key, road) * exits) + stride * sample) % exits]
        sample //= max(exits, 1)


@part
def _is_wrecked(cars: Records, count: int, me: int, seen: Record, period: float) -> bool:
    """A wreck touches another car, or slides on with its speed falling by a factor e each second."""
    wrecked = abs(seen.speed / seen.past[0, SPEED] / math.exp(-period) - 0.97) < 0.03 * period
    for other in range(1, count):
        wrecked |= other != me and max(clearance(cars[me], cars[other])) < 0.3
    return wrecked


@part
def guess_way(road: Records, draw: Record, world: Record, cars: Records, me: int, history: Record) -> None:
    """Add a route to a driver's other intentions.

    `history` is its OBJECT, the acceleration that traffic does not explain (or NaN), and the time.
    """
    (lanes, rules), (key, sample, _), car, (seen, acceleration, time) = road, draw, cars[me], history
    shared, limit = mix(key, -1 - car.id), lanes[car.lane].speed_limit
    own = mix(shared, sample)
    if sample:
        _reconsider_fork(lanes, car, own)
    _choose_turns(lanes, car, shared, sample)
    # A route may hold a driver to a lane.
    car.changes_lanes = rules.change_gain < math.inf and (sample == 0 or keyed_uniform(own, -1) < 0.7)
    if rules.right_of_way:
        car.checks_collisions = True  # here others do hit each other, and slide into the ego's way
        car.crashed = _is_wrecked(cars, world.count, me, seen, rules.dt * rules.ticks)
        # Nobody wants to crawl here. Whoever does is giving way, and may pull out at the next moment.
        car.target_speed = max(car.target_speed, 0.7 * limit)
        car.yielding = car.speed < CREEPING or abs(acceleration) > HARD_BRAKING
        if car.yielding:
            car.target_speed = limit if acceleration > 0 else 0.0
        # Drivers look about them at fixed intervals, so the ego's own clock tells when they next will.
        interval = max(int(1 / rules.dt / CHECKS_A_SECOND), 1)
        world.since_right_of_way = round((WARM_UP + time) / rules.dt) % interval
