"""A bound that spares most look-aheads on a straight road: braking in its lane keeps the car clear of everyone.

It holds for drivers who check the gap before they cut in, so it is used only where the traffic has shown that.
"""

import math

from hitl.envs.kernel.drivers import speed_index
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.state import DIRECT, OBSTACLE
from hitl.world_model.physics.driver_sampling import FLYING_PAST

STEP = 0.25  # s
SLOWING_SECONDS = 2.0  # for which a car that brakes is expected to go on
FOLLOWER_REACTION, FOLLOWER_BRAKING = 1.0, 3.0  # s and m/s^2
SPARE = 3.0  # m between bumpers
ASKEW = 0.02  # the sine of a heading that a car which holds its lane does not have
TRAPPED_SECONDS = 15.0  # a continuation must not end closer than this to something slower than the ego can go


@part
def _least_gap(rules: Record, limits: Record, me: Record, car: Record, drop: float) -> float:
    """While the ego slows down, from a car ahead that loses `drop` m/s more, or one behind that reacts late."""
    side = 1 if car.x > me.x else -1
    gap, lowest = side * (car.x - me.x) - (me.length + car.length) / 2, rules.target_speeds[0]
    mine, theirs, least = me.speed, car.speed * car.cos, gap
    expected = max(theirs + min(car.acceleration, 0.0) * SLOWING_SECONDS, min(theirs, 0.0))
    slowest = max(expected - drop, min(theirs, 0.0))
    braking, steps = (theirs - slowest) / SLOWING_SECONDS, round(limits.hold * rules.dt / STEP)
    response = 1 - math.exp(-rules.speed_gain * STEP)
    for move in range(limits.depth - 1):
        target = rules.target_speeds[max(speed_index(rules, mine) - 1, 0)]
        for step in range(steps):
            gap += side * (theirs - mine) * STEP
            least = min(least, gap)
            mine += max((target - mine) * response, -rules.max_braking * STEP)
            if side > 0:
                theirs = max(theirs - braking * STEP, slowest)
            elif (move * steps + step + 1) * STEP >= FOLLOWER_REACTION:
                theirs -= FOLLOWER_BRAKING * STEP
    return min(least, gap - (max(mine, lowest) - expected) * TRAPPED_SECONDS) if side > 0 else least


@part
def is_clear(lanes: Records, rules: Record, limits: Record, world: Record, cars: Records, drop: float) -> bool:
    """Whether the ego can brake in its target lane, even if those ahead lose `drop` m/s more than expected."""
    me, lane = cars[0], lanes[cars[0].target_lane]
    if me.lane != me.target_lane:
        return False
    left, right = min(me.y, lane.y), max(me.y, lane.y)
    for car in cars[1 : world.count]:
        if car.intangible:
            continue
        reach, aim = (me.width + car.width) / 2 + 2 * limits.margin_width, lanes[car.target_lane].y
        in_the_way = min(car.y, aim) - reach < right and max(car.y, aim) + reach > left
        if car.kind == OBSTACLE:
            in_the_way |= abs(car.sin) > ASKEW
        else:
            in_the_way |= car.kind == DIRECT or (abs(car.sin) > ASKEW and car.sin * (lane.y - car.y) > 0)
            faster = me.speed - car.speed
            if faster > FLYING_PAST and abs(car.x - me.x) < faster * SLOWING_SECONDS:
                return False
        if in_the_way and _least_gap(rules, limits, me, car, drop) < SPARE:
            return False
    return True
