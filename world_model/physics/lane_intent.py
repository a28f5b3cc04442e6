"""Which lanes a driver could be steering for: those that, in a replay of the last decision, lead where it went.

Where no replay fits, the driver steers in a way of its own, and its sideways drift tells where it is going.
"""

import math
from typing import NamedTuple

from hitl.envs.kernel.drivers import LATERAL_LAG, steer
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import coordinates, follow_road, has_lane, heading_at, wrap
from hitl.envs.kernel.state import CAR_LENGTH, IDM, STRAIGHT
from hitl.envs.kernel.traffic import move
from hitl.envs.scene import HEADING, SPEED, X, Y
from hitl.world_model.physics.junctions import course_error

MISS, CHANGED = range(2)  # of each lane's best replay: m, and s since its lane change
TOLERANCE = 0.12  # m, by which the true lane's replay may miss
UNEXPLAINED = 0.2  # m
LEVER = 2.0  # m that an error of one radian counts for
STRAYING = 0.05  # of the distance to a lane, which decides for a car that has hardly moved
CHANGE_TIMES = 5  # in a decision, at which a lane change is tried
DRIFTING = 0.25  # m/s sideways
DRIFT_SECONDS = 1.5  # that a drift is followed on for
MAY_LEAVE, LEAVES = 0.2, 0.4  # lane widths from its centre that the drift then reaches
SLOWEST_CHANGE = 0.8  # m/s sideways


class Story(NamedTuple):
    """What a driver may have done in the last decision."""

    first_lane: int
    turn: int  # the exit that it took
    side: int  # that it changed lanes to, or 0
    when: int  # the tick of that change


@part
def travelled(seen: Record) -> float:
    """The signed length of the arc that an OBJECT drove in the last decision."""
    dx, dy = seen.x - seen.past[0, X], seen.y - seen.past[0, Y]
    half_turn = wrap(seen.heading - seen.past[0, HEADING]) / 2
    chord = math.copysign(math.hypot(dx, dy), dx * math.cos(seen.heading) + dy * math.sin(seen.heading))
    return chord * (1 + half_turn**2 / 6)


@part
def _offsets(lane: Record, car: Record) -> tuple[float, float]:
    along, across = coordinates(lane, car.x * 1.0, car.y * 1.0)
    return across, wrap(car.heading - heading_at(lane, along))


@part
def _replay(lanes: Records, rules: Record, seen: Record, ghost: Record, story: Story, fits: Records) -> int:
    """Drive `ghost` alone by `story`, and return the most exits that it passed at once.

    Notes in `fits` how far the lane that it ends up aiming for leaves it from `seen`.
    """
    past, ghost.target_lane, ghost.max_lateral_speed = seen.past[0], story.first_lane, math.inf
    ghost.x, ghost.y, ghost.heading, ghost.speed = past[X], past[Y], past[HEADING], past[SPEED]
    ghost.cos, ghost.sin, ghost.kind, ghost.length = math.cos(ghost.heading), math.sin(ghost.heading), IDM, seen.length
    period, widest = rules.dt * rules.ticks, 1
    mean = (seen.speed - past[SPEED]) / period
    surge = 6 * (travelled(seen) - past[SPEED] * period - mean * period * (period - rules.dt) / 2) / period**2
    for tick in range(rules.ticks):
        lane = lanes[ghost.target_lane]
        ghost.route[1], ghost.route_at, ghost.route_end = lane.exit[story.turn % max(lane.exits, 1)], 1, 2
        follow_road(lanes, ghost)
        if lanes[ghost.target_lane].first != lane.first:
            widest = max(widest, lane.exits)
        if tick == story.when:
            if not has_lane(lanes[ghost.target_lane], story.side):
                return widest
            ghost.target_lane += story.side
        ghost.slip = steer(lanes[ghost.target_lane], ghost)
        ghost.acceleration = mean + surge * (1 - (2 * tick + 1) / rules.ticks)
        move(lanes[:1], rules, ghost)  # one lane, to spare the search for the nearest
    aimed = lanes[ghost.target_lane]
    (across, angle), (true_across, true_angle) = _offsets(aimed, ghost), _offsets(aimed, seen)
    miss = abs(across - true_across) + LEVER * abs(wrap(angle - true_angle))
    miss += STRAYING * (abs(true_across) + LEVER * abs(true_angle))
    if miss < fits[MISS, ghost.target_lane]:
        fits[MISS, ghost.target_lane] = miss
        fits[CHANGED, ghost.target_lane] = period - story.when * rules.dt if story.side else math.inf
    return widest


@part
def _was_near(lane: Record, seen: Record, nearest: bool) -> bool:
    """Whether a driver could have been steering for `lane` a decision ago. One who rolls back keeps to its aim."""
    along, across = coordinates(lane, seen.past[0, X] * 1.0, seen.past[0, Y] * 1.0)
    reversing = min(seen.speed, seen.past[0, SPEED]) < -0.5
    begun = along >= -3 * CAR_LENGTH * reversing or (nearest and along < -CAR_LENGTH)
    beside = begun and along <= lane.length + CAR_LENGTH and abs(across) < 1.5 * lane.width
    return beside and math.cos(seen.past[0, HEADING] - heading_at(lane, along)) > 0


@part
def _replay_all(lanes: Records, rules: Record, seen: Record, here: int, ghost: Record, fits: Records) -> None:
    misses = fits[MISS]
    for index in range(len(lanes)):
        misses[index] = math.inf
    for changing in (False, True):
        if min(misses) < TOLERANCE:
            break
        for first in range(len(lanes)):
            if not _was_near(lanes[first], seen, first == here):
                continue
            for k in range(2 * CHANGE_TIMES if changing else 1):
                side, turn, turns = (2 * (k % 2) - 1) * changing, 0, 1
                while turn < turns:
                    story = Story(first, turn, side, k // 2 * rules.ticks // CHANGE_TIMES)
                    turn, turns = turn + 1, max(turns, _replay(lanes, rules, seen, ghost, story, fits))


@part
def _follow_drift(lanes: Records, period: float, seen: Record, car: Record, state: Record) -> None:
    """One pose cannot always tell a lane change from a car that wanders, so both lanes may be kept."""
    lane = lanes[car.lane]
    along, across = coordinates(lane, car.x, car.y)
    angle = course_error(lane, car, along)
    state.ways[0], state.way_count = car.lane, abs(angle) < math.pi / 2
    drift = car.speed * math.sin(angle)
    moved = (across - coordinates(lane, seen.past[0, X] * 1.0, seen.past[0, Y] * 1.0)[1]) / period
    if angle == 0 and not math.isnan(moved):  # some simulators slide a car across without turning it
        drift = moved
    if not state.way_count or abs(drift) < DRIFTING:
        return
    side, seconds = 1 if drift > 0 else -1, DRIFT_SECONDS if lane.shape == STRAIGHT else LATERAL_LAG
    if not math.isnan(moved) and abs(drift) < 2 * abs(moved):  # it has been at it for a while, so this is its pace
        state.lateral_speed = max(abs(drift), abs(moved), SLOWEST_CHANGE)
    reach = side * (across + drift * seconds) / lane.width
    if side * across > -0.5 and reach > MAY_LEAVE and has_lane(lane, side):  # and not arriving from the lane before
        likely = reach > LEAVES
        state.ways[0], state.ways[1] = car.lane + side * likely, car.lane + side * (not likely)
        state.way_count = 2


@part
def find_ways(lanes: Records, rules: Record, seen: Record, car: Record, scratch: Record, state: Record) -> None:
    """Fill the `ways`, `changed`, `lateral_speed` and `steering_miss` of a DRIVER_STATE. `car` is `seen`, placed."""
    misses, lane = scratch.fits[MISS], lanes[car.lane]
    state.lateral_speed, state.changed, state.way_count = math.inf, math.inf, 0
    if not math.isnan(seen.past[0, X]):
        if rules.parallel and abs(seen.y - lane.y) + abs(seen.past[0, Y] - lane.y) + abs(seen.heading) < 1e-3:
            state.ways[0], state.way_count = car.lane, 1
            return
        _replay_all(lanes, rules, seen, car.lane, scratch.ghost, scratch.fits)
        state.steering_miss = min(misses) if min(misses) < math.inf else 0.0
        state.changed = scratch.fits[CHANGED, misses.argmin()]
        while state.way_count < len(state.ways) and min(misses) < 2 * state.steering_miss + TOLERANCE:
            state.ways[state.way_count] = misses.argmin()
            misses[state.ways[state.way_count]] = math.inf
            state.way_count += 1
    if state.way_count == 0 or (state.steering_miss > UNEXPLAINED and lane.shape == STRAIGHT and lane.count > 1):
        _follow_drift(lanes, rules.dt * rules.ticks, seen, car, state)
