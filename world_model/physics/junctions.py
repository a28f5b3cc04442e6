"""Drivers where roads bend and meet: the turns, speeds and waits that each sample gives them."""

import math

from hitl.envs.compiled.tasks.intersection import WARM_UP
from hitl.envs.kernel.drivers import LANE_CHANGE_PERIOD
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import coordinates, heading_at, wrap
from hitl.envs.kernel.random import keyed_uniform, mix
from hitl.envs.kernel.right_of_way import check_interval
from hitl.envs.kernel.state import CIRCULAR, DIRECT, MAX_ROUTE

CREEPING = 3.0  # m/s
PARTS = 5  # of a decision, in each of which the traffic around a driver is taken as steady
BOUND = 0.3  # the chance that a driver's route holds it to its lane on the present road
ATTEMPTS = 8
WIDEST = 0.5  # of the speed limit: the most that a target speed is taken to exceed the least that fits


@part
def stands_in_junction(lanes: Records, car: Record) -> bool:
    """Whether a car has all but stopped in the crossing traffic, or just beyond, where those ahead may roll back."""
    lane = lanes[car.lane]
    return lane.exits == 1 and car.speed < CREEPING / 2 and coordinates(lane, car.x, car.y)[0] > car.length / 2


@part
def course_error(lane: Record, car: Record, along: float) -> float:
    """The angle of a car's travel to its lane. In a bend, a car that holds its lane points a little outwards."""
    slip = lane.turn * car.length / 2 / lane.radius if lane.shape == CIRCULAR else 0.0
    return wrap(car.heading + slip - heading_at(lane, along))


@part
def right_of_way_clock(rules: Record, time: float) -> tuple[int, int]:
    """Ticks from one check of the right of way to the next, and since the last. The ego's own clock tells both."""
    interval = check_interval(rules)
    return interval, round((WARM_UP + time) / rules.dt) % interval


@part
def _turn_in_deal(key: int, sample: int, samples: int) -> int:
    """The sample's place in a shuffle of them all, so that each driver's choices meet every other's."""
    place = 0
    for other in range(samples):
        place += keyed_uniform(key, other) < keyed_uniform(key, sample)
    return place


@part
def _choose_way(lanes: Records, car: Record, clue: Record, key: int, turn: int) -> None:
    """Successive turns take the possible lanes and the exits of each fork in order, so that a few miss none."""
    car.target_lane = clue.ways[(int(keyed_uniform(key, -1) * clue.way_count) + turn) % clue.way_count]
    turn //= clue.way_count
    car.route_at, car.route_end, road = 0, 0, lanes[car.target_lane].first
    while car.route_end < MAX_ROUTE:
        car.route[car.route_end] = road
        car.route_end += 1
        exits = lanes[road].exits
        if exits == 0:
            break
        road = lanes[road].exit[(int(keyed_uniform(key, -2 - road) * exits) + turn) % exits]
        turn //= exits
        if lanes[road].forbidden:  # only the lane that leads there does, and the road's end sees to that
            break


@part
def _choose_timer(road: Records, car: Record, clue: Record, key: int) -> None:
    """A driver who let a better lane go either did not think of it just then, or is held to its lane by its route."""
    lanes, rules = road
    for attempt in range(ATTEMPTS):
        if keyed_uniform(key, 10 + attempt) < BOUND:
            break
        parts_ago = int(car.timer / (rules.dt * rules.ticks) * PARTS)
        if parts_ago >= PARTS or not clue.tempted[PARTS - 1 - parts_ago]:
            return
        car.timer = (LANE_CHANGE_PERIOD + rules.dt) * keyed_uniform(key, 20 + attempt)
    car.route_lane = lanes[car.target_lane].number


@part
def guess_from_clue(road: Records, draw: Record, car: Record, clue: Record) -> None:
    """Give a driver one of the hidden states that its CLUE leaves open. `draw` is (key, sample, samples)."""
    (lanes, rules), (key, sample, samples) = road, draw
    shared = mix(key, -1 - car.id)
    own, share = mix(shared, sample), (_turn_in_deal(mix(shared, -1), sample, samples) + 0.5) / samples
    car.checks_collisions, car.changes_lanes = True, rules.change_gain < math.inf
    car.crashed = keyed_uniform(own, 0) < clue.wrecked
    if clue.way_count == 0:
        car.kind = DIRECT
        return
    _choose_way(lanes, car, clue, shared, _turn_in_deal(shared, sample, samples))
    _choose_timer(road, car, clue, own)
    fastest = min(clue.fastest, clue.slowest + WIDEST * lanes[car.lane].speed_limit)
    car.target_speed = clue.slowest + (fastest - clue.slowest) * (share if sample else 0.5)
    car.yielding = keyed_uniform(own, 1) < clue.yielding
    if car.yielding:
        car.target_speed = 0.0
