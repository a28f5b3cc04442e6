"""What a driver's speed over the last decision tells: how fast it wants to go, how close, and whether it gives way."""

import math
from typing import NamedTuple

from hitl.envs.kernel.drivers import MAX_ACCELERATION
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import clamp
from hitl.envs.scene import SPEED
from hitl.world_model.physics.lane_intent import travelled

LEAST, MOST = range(2)
TOLERANCE = 0.03  # m/s, by which the true story's replay may miss
UNEXPLAINED = 0.3  # m/s
JITTER = 0.45  # m/s: a waiting car rocks back and forth
RARITY = 0.06  # m/s by which a story of giving way must fit better: most drivers never do
UNHURRIED = 0.5  # of the speed limit: at a junction, whoever wants less is giving way
EAGERNESS = 1.15  # a driver who follows closer than the typical one is taken to want this much more speed
CLOSEST = 0.2  # of the typical driver's gaps
HALVINGS = 10
MAX_CHECKS = 4  # of the right of way in a decision, beyond which the earliest are taken as one


class Setting(NamedTuple):
    """What a driver drove under."""

    limit: float  # m/s
    interval: int  # ticks from one check of the right of way to the next
    since: int  # ticks played since the last check that has had an effect


@part
def _drive(rules: Record, seen: Record, held: Records, setting: Setting, wanted: float, waits: int) -> Record:
    """The speed and distance at the end of a replay, in which the traffic ahead takes `held` from the acceleration.

    Bit k of `waits` is set if the driver gave way after the kth check from the end.
    """
    speed, distance, per_wanted = seen.past[0, SPEED] * 1.0, 0.0, 1 / wanted
    for tick in range(rules.ticks):
        ticks_left = rules.ticks - 1 - tick + setting.interval - setting.since
        share = max(speed, 0.0) * per_wanted
        if waits and waits >> min(ticks_left // setting.interval, MAX_CHECKS - 1) & 1:
            share, per_wanted = max(speed, 0.0) / 0.01, 1 / setting.limit
        free = rules.comfort_acceleration * (1 - (share * share) * (share * share))
        distance += speed * rules.dt
        speed += rules.dt * clamp(free - held[tick * len(held) // rules.ticks], -MAX_ACCELERATION, MAX_ACCELERATION)
    return speed, distance


@part
def _solve(rules: Record, seen: Record, held: Records, setting: Setting, speed: float, low: float) -> float:
    """The target speed, from `low` up, with which a driver who never gave way would have got to `speed`."""
    high, under = setting.limit, speed - _drive(rules, seen, held, setting, low, 0)[0]
    if under <= 0:
        return low
    over = _drive(rules, seen, held, setting, high, 0)[0] - speed
    for _ in range(HALVINGS if over > 0 else 0):
        middle = (low + high) / 2
        if high < 2 * low:  # the speed reached is then all but linear in the inverse fourth power of the target
            middle = 1 / math.sqrt(math.sqrt((over / low**4 + under / high**4) / (over + under)))
        error = _drive(rules, seen, held, setting, middle, 0)[0] - speed
        if abs(error) < TOLERANCE / 4:
            return middle
        low, high, under, over = (middle, high, -error, over) if error < 0 else (low, middle, under, error)
    return high


@part
def _miss(rules: Record, seen: Record, held: Records, setting: Setting, wanted: Record, waits: int) -> Record:
    """How far, in m/s, a car was off all that target speeds in the range `wanted` allow, and how far too slow."""
    slow, near = _drive(rules, seen, held[MOST], setting, wanted[0], waits)
    fast, far = _drive(rules, seen, held[LEAST], setting, wanted[1], waits)
    slack, distance = JITTER * (min(slow, seen.past[0, SPEED]) < JITTER), travelled(seen)
    too_slow, too_fast = max(slow - seen.speed - slack, 0.0), max(seen.speed - fast - slack, 0.0)
    off_place = max(near - distance - slack, distance - far - slack, 0.0) / (rules.dt * rules.ticks)
    return too_slow + too_fast + off_place, too_slow


@part
def _explain_otherwise(rules: Record, seen: Record, held: Records, limit: float, state: Record) -> None:
    """No typical driver would have done this. Narrow the gaps that it keeps, and put the rest down to a push."""
    speed, pressure = max((seen.speed + seen.past[0, SPEED]) / 2, 0.0), held.mean()
    state.slowest = state.fastest = min(state.slowest, EAGERNESS * speed + 2, limit)
    free = rules.comfort_acceleration * (1 - (speed / state.slowest) ** 4)
    state.gap_share = clamp(math.sqrt(max(free - state.acceleration, 0.0) / max(pressure, 1e-3)), CLOSEST, 1.0)
    state.push = state.acceleration - free + state.gap_share**2 * pressure


@part
def find_pace(rules: Record, seen: Record, held: Records, setting: Setting, state: Record) -> None:
    """Fill a DRIVER_STATE's target speeds, gaps, push, chance of giving way, and how far the best story misses.

    `held` is (2, parts of the decision): the LEAST and MOST that the traffic ahead can have held the driver back.
    """
    limit = setting.limit
    # A driver does not go faster than it wants to.
    floor = min(max(seen.past[0, SPEED] * 0.95, UNHURRIED * limit * rules.right_of_way, 0.5), limit)
    slowest = _solve(rules, seen, held[LEAST], setting, seen.speed - TOLERANCE, floor)
    fastest = _solve(rules, seen, held[MOST], setting, seen.speed + TOLERANCE, slowest)
    steady, too_slow = _miss(rules, seen, held, setting, (slowest, fastest), 0)
    going, waiting = steady, math.inf
    checks = min((rules.ticks - 1 + setting.interval - setting.since) // setting.interval + 1, MAX_CHECKS)
    for waits in range(1, 1 << checks if rules.right_of_way else 0):
        miss, slower = _miss(rules, seen, held, setting, (floor, limit), waits)
        too_slow = min(too_slow, slower)
        waiting, going = (min(waiting, miss + RARITY), going) if waits & 1 else (waiting, min(going, miss + RARITY))
    state.speed_miss, state.unexplained_braking = min(waiting, going), too_slow / (rules.dt * rules.ticks)
    state.yielding = 0.5 if abs(waiting - going) < TOLERANCE else 1.0 * (waiting < going)
    state.slowest, state.fastest = slowest, fastest
    if steady > min(waiting, going):
        state.slowest = state.fastest = limit  # after giving way, drivers make up time
    elif steady > UNEXPLAINED:
        _explain_otherwise(rules, seen, held, limit, state)
