"""Which lanes a driver could be steering for: those that, in a replay of the last decision, lead where it went."""

import math

from hitl.envs.kernel.drivers import steer
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import coordinates, follow_road, has_lane, heading_at, wrap
from hitl.envs.kernel.state import CAR_LENGTH, IDM
from hitl.envs.kernel.traffic import move
from hitl.envs.scene import HEADING, SPEED, X, Y

TOLERANCE = 0.12  # m, by which the true lane's replay may miss
LEVER = 2.0  # m that an error of one radian counts for
STRAYING = 0.05  # of the distance to a lane, which decides for a car that has hardly moved
CHANGE_TIMES = 5  # in a decision, at which a lane change is tried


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
def _replay(road: Records, seen: Record, ghost: Record, story: Record, misses: Records) -> int:
    """Drive `ghost` alone by `story`: (first lane, exit to take, side to change to, tick of that change).

    Notes in `misses` how far the lane that it ends up aiming for leaves it from `seen`. Returns the most exits passed.
    """
    (lanes, rules), (ghost.target_lane, turn, side, when), past = road, story, seen.past[0]
    ghost.x, ghost.y, ghost.heading, ghost.speed = past[X], past[Y], past[HEADING], past[SPEED]
    ghost.cos, ghost.sin, ghost.kind, ghost.length = math.cos(ghost.heading), math.sin(ghost.heading), IDM, seen.length
    period, widest = rules.dt * rules.ticks, 1
    mean = (seen.speed - past[SPEED]) / period
    surge = 6 * (travelled(seen) - past[SPEED] * period - mean * period * (period - rules.dt) / 2) / period**2
    for tick in range(rules.ticks):
        lane = lanes[ghost.target_lane]
        ghost.route[1], ghost.route_at, ghost.route_end = lane.exit[turn % max(lane.exits, 1)], 1, 2
        follow_road(lanes, ghost)
        if lanes[ghost.target_lane].first != lane.first:
            widest = max(widest, lane.exits)
        if tick == when:
            if not has_lane(lanes[ghost.target_lane], side):
                return widest
            ghost.target_lane += side
        ghost.slip = steer(lanes[ghost.target_lane], ghost)
        ghost.acceleration = mean + surge * (1 - (2 * tick + 1) / rules.ticks)
        move(lanes[:1], rules, ghost)  # one lane, to spare the search for the nearest
    aimed = lanes[ghost.target_lane]
    (across, angle), (true_across, true_angle) = _offsets(aimed, ghost), _offsets(aimed, seen)
    miss = abs(across - true_across) + LEVER * abs(wrap(angle - true_angle))
    miss += STRAYING * (abs(true_across) + LEVER * abs(true_angle))
    misses[ghost.target_lane] = min(misses[ghost.target_lane], miss)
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
def find_ways(road: Records, seen: Record, here: int, scratch: Records, clue: Record) -> None:
    """Fill the `ways` and `miss` of a CLUE. `here` is the lane that the OBJECT is nearest to."""
    (lanes, rules), (ghost, misses) = road, (scratch[0][0], scratch[1])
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
                    story = (first, turn, side, k // 2 * rules.ticks // CHANGE_TIMES)
                    turn, turns = turn + 1, max(turns, _replay(road, seen, ghost, story, misses))
    clue.miss, clue.way_count = min(misses), 0
    while clue.way_count < len(clue.ways) and min(misses) < 2 * clue.miss + TOLERANCE:
        clue.ways[clue.way_count] = misses.argmin()
        misses[clue.ways[clue.way_count]] = math.inf
        clue.way_count += 1
