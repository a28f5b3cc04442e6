"""What a driver's speed over the last decision tells: how fast it wants to go, and whether it is giving way."""

import math

from hitl.envs.kernel.drivers import MAX_ACCELERATION
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import clamp
from hitl.envs.scene import SPEED
from hitl.world_model.physics.lane_intent import travelled

LEAST, MOST = range(2)
TOLERANCE = 0.03  # m/s, by which the true story's replay may miss
JITTER = 0.45  # m/s: a waiting car rocks back and forth
RARITY = 0.06  # m/s by which a story of giving way must fit better: most drivers never do
UNHURRIED = 0.5  # of the speed limit: at a junction, whoever wants less is giving way
HALVINGS = 10
MAX_CHECKS = 4  # of the right of way in a decision, beyond which the earliest are taken as one


@part
def _drive(rules: Record, seen: Record, held: Records, story: Record) -> tuple[float, float]:
    """The speed and distance at the end of a replay, in which the traffic ahead takes `held` from the acceleration.

    `story` is (target speed, speed limit, ticks from one check of the right of way to the next, ticks since the last
    check, waits). Bit k of waits is set if the driver gave way after the kth check from the end.
    """
    (wanted, limit, interval, since, waits), speed, distance = story, seen.past[0, SPEED] * 1.0, 0.0
    for tick in range(rules.ticks):
        checks_ago = min((rules.ticks - 1 - tick + interval - since) // interval, MAX_CHECKS - 1)
        waiting = waits >> checks_ago & 1
        wanted = limit if waiting else wanted
        free = rules.comfort_acceleration * (1 - (max(speed, 0.0) / (0.01 if waiting else wanted)) ** 4)
        distance += speed * rules.dt
        speed += rules.dt * clamp(free - held[tick * len(held) // rules.ticks], -MAX_ACCELERATION, MAX_ACCELERATION)
    return speed, distance


@part
def _solve(rules: Record, seen: Record, held: Records, limit: float, speed: float) -> float:
    """The target speed with which a driver who never gave way would have got to `speed`."""
    low, high = 0.0, limit
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        too_slow = _drive(rules, seen, held, (middle, limit, 1, 1, 0))[0] < speed
        low, high = (middle, high) if too_slow else (low, middle)
    return (low + high) / 2


@part
def _miss(rules: Record, seen: Record, held: Records, wanted: Record, story: Record) -> float:
    """How far, in m/s, what a car did lies outside all that a story allows with target speeds in `wanted`."""
    slow, near = _drive(rules, seen, held[MOST], (wanted[0], *story))
    fast, far = _drive(rules, seen, held[LEAST], (wanted[1], *story))
    slack, distance = JITTER * (min(slow, seen.past[0, SPEED]) < JITTER), travelled(seen)
    off_speed = max(slow - seen.speed - slack, seen.speed - fast - slack, 0.0)
    return off_speed + max(near - distance - slack, distance - far - slack, 0.0) / (rules.dt * rules.ticks)


@part
def find_pace(rules: Record, seen: Record, held: Records, limit: float, clock: Record, clue: Record) -> float:
    """Fill a CLUE's target speeds and chance of giving way, and return how far the best story misses, in m/s.

    `held` is (2, parts of the decision): the LEAST and MOST that the traffic ahead can have held the driver back.
    `clock` is the ticks between checks of the right of way, and those played since the last that has had an effect.
    """
    # A driver does not go faster than it wants to.
    floor = min(max(seen.past[0, SPEED] * 0.95, UNHURRIED * limit * rules.right_of_way, 0.5), limit)
    clue.slowest = max(_solve(rules, seen, held[LEAST], limit, seen.speed - TOLERANCE), floor)
    clue.fastest = max(_solve(rules, seen, held[MOST], limit, seen.speed + TOLERANCE), clue.slowest)
    steady = going = _miss(rules, seen, held, (clue.slowest, clue.fastest), (limit, *clock, 0))
    waiting, checks = math.inf, min((rules.ticks - 1 + clock[0] - clock[1]) // clock[0] + 1, MAX_CHECKS)
    for waits in range(1, 1 << checks if rules.right_of_way else 0):
        miss = _miss(rules, seen, held, (floor, limit), (limit, *clock, waits)) + RARITY
        waiting, going = (min(waiting, miss), going) if waits & 1 else (waiting, min(going, miss))
    best = min(waiting, going)
    clue.yielding = 0.5 if abs(waiting - going) < TOLERANCE else 1.0 * (waiting < going)
    if steady > best:
        clue.slowest = clue.fastest = limit  # after giving way, drivers make up time
    return best
