"""Junctions. Twice a second, of any two vehicles heading for the same spot, the one without priority gives way."""

import math

from hitl.envs.kernel.jit import Record, Records, inlined, part
from hitl.envs.kernel.lanes import coordinates, heading_at, position
from hitl.envs.kernel.state import IDM, LINEAR, NONE, OBSTACLE

CHECKS_A_SECOND = 2
LOOK_STEP = 0.25  # s
LOOK_STEPS = 11


@inlined
def check_interval(rules: Record) -> int:
    """Ticks from one check of the right of way to the next."""
    return max(int(1 / rules.dt / CHECKS_A_SECOND), 1)


@part
def _foresee(lanes: Records, car: Record, time: float) -> None:
    """Note where a car will be along its route at its present speed."""
    along, index = car.foreseen_from + car.speed * time, car.lane
    for step in range(car.route_at, car.route_end):
        road = lanes[car.route[step]]
        number = car.route_lane if step == 0 and car.route_lane != NONE else lanes[car.lane].number
        index = road.first + min(number, road.count - 1)
        if step == car.route_end - 1 or along <= lanes[index].length:
            break
        along -= lanes[index].length
    car.foreseen_x, car.foreseen_y = position(lanes[index], along, 0.0)
    car.foreseen_heading = heading_at(lanes[index], along)


@part
def _reaches_into(a: Record, b: Record) -> bool:
    """Whether a corner, mid-side or the centre of `a` is inside `b`. Both are taken longer and slimmer than life."""
    cos_a, sin_a = math.cos(a.foreseen_heading), math.sin(a.foreseen_heading)
    cos_b, sin_b = math.cos(b.foreseen_heading), math.sin(b.foreseen_heading)
    for forward in (-0.75 * a.length, 0.0, 0.75 * a.length):
        for side in (-0.45 * a.width, 0.0, 0.45 * a.width):
            dx = a.foreseen_x + cos_a * forward - sin_a * side - b.foreseen_x
            dy = a.foreseen_y + sin_a * forward + cos_a * side - b.foreseen_y
            # highway-env turns the point with the heading of `b`, not against it.
            if abs(cos_b * dx - sin_b * dy) <= 0.75 * b.length and abs(sin_b * dx + cos_b * dy) <= 0.45 * b.width:
                return True
    return False


@inlined
def _gives_way(lanes: Records, a: Record, b: Record) -> bool:
    """Whether `a`, not `b`, must wait: the lower priority, or else the one behind."""
    if lanes[a.lane].priority != lanes[b.lane].priority:
        return lanes[a.lane].priority < lanes[b.lane].priority
    dx, dy = b.x - a.x, b.y - a.y
    return a.cos * dx + a.sin * dy > -(b.cos * dx + b.sin * dy)


@part
def enforce_right_of_way(lanes: Records, cars: Records, count: int) -> None:
    """Stop the traffic that must give way, and release the rest. Nobody stops the ego."""
    for index in range(count):
        car = cars[index]
        car.foreseen_from = coordinates(lanes[car.lane], car.x, car.y)[0]
        if car.yielding:
            car.target_speed, car.yielding = lanes[car.lane].speed_limit, False
    for step in range(1, LOOK_STEPS + 1):
        for second in range(count):
            b = cars[second]
            if b.kind == OBSTACLE:
                break
            _foresee(lanes, b, step * LOOK_STEP)
            for first in range(second):
                a = cars[first]
                if (a.foreseen_x - b.foreseen_x) ** 2 + (a.foreseen_y - b.foreseen_y) ** 2 > a.length**2:
                    continue
                waiting = a if _gives_way(lanes, a, b) else b
                if waiting.kind in (IDM, LINEAR) and (_reaches_into(a, b) or _reaches_into(b, a)):
                    waiting.target_speed, waiting.yielding = 0.0, True
