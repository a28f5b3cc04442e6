"""Collisions between rectangles, by separating axes. As in highway-env, an overlap due next tick counts now."""

import math

from hitl.envs.kernel.jit import Record, Records, inlined, part
from hitl.envs.kernel.neighbours import at
from hitl.envs.kernel.state import OBSTACLE


@inlined
def half_extent(car: Record, nx: float, ny: float) -> float:
    """Half the length of a car's shadow on the unit axis (nx, ny)."""
    return (abs(car.cos * nx + car.sin * ny) * car.length + abs(car.cos * ny - car.sin * nx) * car.width) / 2


@part
def clearance(a: Record, b: Record) -> tuple[float, float]:
    """The gaps between two bodies, lengthways and sideways as `a` sees them. Both are negative in an overlap."""
    dx, dy = b.x - a.x, b.y - a.y
    lengthways = abs(dx * a.cos + dy * a.sin) - a.length / 2 - half_extent(b, a.cos, a.sin)
    return lengthways, abs(dy * a.cos - dx * a.sin) - a.width / 2 - half_extent(b, -a.sin, a.cos)


@inlined
def _push(car: Record, other: int, x: float, y: float) -> None:
    # highway-env goes through pairs in list order, and the last impact stands.
    if other > car.impact_from:
        car.impact_from, car.impact_x, car.impact_y = other, x, y


@part
def _collide(cars: Records, first: int, second: int, dt: float) -> None:
    a, b = at(cars, first), at(cars, second)
    dx, dy = a.x - b.x, a.y - b.y
    diagonals = math.sqrt(a.length**2 + a.width**2) + math.sqrt(b.length**2 + b.width**2)
    if a.kind == OBSTACLE or b.intangible or math.sqrt(dx * dx + dy * dy) > diagonals / 2 + a.speed * dt:
        return
    move_x, move_y = (a.speed * a.cos - b.speed * b.cos) * dt, (a.speed * a.sin - b.speed * b.sin) * dt
    touching, depth, push_x, push_y = True, math.inf, 0.0, 0.0
    for owner in (a, b):
        nx, ny = -owner.cos, -owner.sin
        for _ in range(4):
            centre, reach_a, reach_b = dx * nx + dy * ny, half_extent(a, nx, ny), half_extent(b, nx, ny)
            touching &= abs(centre) <= reach_a + reach_b
            # From the origin, as in highway-env: rounding decides what wrecks that rest bumper to bumper observe.
            move, at_a, at_b = move_x * nx + move_y * ny, a.x * nx + a.y * ny, b.x * nx + b.y * ny
            low, high = at_a - reach_a + min(move, 0.0), at_a + reach_a + max(move, 0.0)
            gap = at_b - reach_b - high if low < at_b - reach_b else low - (at_b + reach_b)
            if gap > 0:
                return
            if -gap < depth:
                depth = -gap
                push_x, push_y = (depth * nx, depth * ny) if centre > 0 else (-depth * nx, -depth * ny)
            nx, ny = ny, -nx
    share = 1.0 if b.kind == OBSTACLE else 0.5
    _push(a, second, push_x * share, push_y * share)
    if b.kind != OBSTACLE:
        _push(b, first, -push_x * share, -push_y * share)
    if touching:
        a.crashed = b.crashed = True


@inlined
def _pass_side_by_side(a: Record, b: Record, dt: float) -> bool:
    """Whether the axis across `a` separates them for the whole tick, as it does nearly all neighbours."""
    apart = abs((b.y - a.y) * a.cos - (b.x - a.x) * a.sin) - abs(b.speed * (b.sin * a.cos - b.cos * a.sin)) * dt
    return apart > a.width / 2 + half_extent(b, -a.sin, a.cos) + 1e-6


@part
def collide_all(cars: Records, count: int, dt: float, reach: float) -> None:
    """Test the pairs whose centres are within `reach` in x."""
    for rank in range(count - 1):
        me = at(cars, rank).ranked
        car = at(cars, me)
        for later in range(rank + 1, count):
            index = at(cars, later).ranked
            other = at(cars, index)
            if other.x - car.x > reach:
                break
            if (car.checks_collisions | other.checks_collisions) and not _pass_side_by_side(car, other, dt):
                _collide(cars, min(me, index), max(me, index), dt)
