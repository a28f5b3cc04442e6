"""The search for a safe continuation: an action is safe in a world if some later actions avoid every collision."""

import math

import numpy as np

from hitl.envs.kernel.collisions import clearance
from hitl.envs.kernel.drivers import obey
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.neighbours import AHEAD, lead, neighbour
from hitl.envs.kernel.state import (
    DIRECT,
    FASTER,
    IDLE,
    LANE_LEFT,
    LANE_RIGHT,
    NONE,
    SLOWER,
    VEHICLE,
    WORLD,
    record,
)
from hitl.envs.kernel.traffic import tick
from hitl.envs.scene import MAX_OBJECTS

# The margins allow for the model's own error. What else is too close is for the labels to say.
LIMITS = record(depth="i4", budget="i4", hold="i4", margin_length="f8", margin_width="f8", allowed="5i1")
LEVEL = record(danger="f8", tried="i4")
ESCAPES = (SLOWER, IDLE, LANE_LEFT, LANE_RIGHT, FASTER)  # in the order they are tried
GRAZE = 0.3  # the danger of using up the whole margin
LAST_CRASH = 0.5  # the danger of a crash at the horizon; one right now is 1
TERMINAL_SECONDS = 2.0  # a continuation must not end closer than this to a collision


def workspace(depth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The search's stack. Level 0 holds the world searched from, level 1 the world just after the action."""
    return np.zeros(depth + 2, WORLD), np.zeros((depth + 2, 1 + MAX_OBJECTS), VEHICLE), np.zeros(depth + 2, LEVEL)


@part
def copy_level(stack: Records, source: int, to: int) -> None:
    worlds, cars, _ = stack
    worlds[to] = worlds[source]
    for index in range(worlds[source].count):
        cars[to, index] = cars[source, index]


@part
def _put_on_tracks(rules: Record, tracks: Records, world: Record, cars: Records, ticks: int) -> None:
    """Send each DIRECT car straight to its next waypoint. `tracks` is (waypoints, slots, 2), one a decision."""
    waypoint = min((world.ticks + ticks) // rules.ticks, len(tracks) - 1)
    seconds = (waypoint * rules.ticks - world.ticks) * rules.dt
    for index in range(1, world.count if seconds > 0 else 0):
        car = cars[index]
        if car.kind == DIRECT:
            dx, dy = tracks[waypoint, car.id, 0] - car.x, tracks[waypoint, car.id, 1] - car.y
            car.speed = math.hypot(dx, dy) / seconds
            if car.speed > 1:
                car.heading = math.atan2(dy, dx)
                car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)


@part
def play(road: Records, limits: Record, tracks: Records, world: Record, cars: Records, ticks: int) -> float:
    """Run a world on, and return the worst danger on the way. Empty `tracks` leave drivers to the physics."""
    lanes, rules = road
    me, danger = cars[0], 0.0
    _put_on_tracks(rules, tracks, world, cars, ticks)
    for _ in range(ticks):
        tick(lanes, rules, world, cars)
        if me.crashed or me.impact_from != NONE:
            danger = max(danger, 1 - (1 - LAST_CRASH) * world.ticks / (limits.depth * limits.hold))
        for index in range(1, world.count):
            other = cars[index]
            if max(abs(other.x - me.x), abs(other.y - me.y)) < me.length + other.length:
                lengthways, sideways = clearance(me, other)
                room = max(lengthways / limits.margin_length, sideways / limits.margin_width, 0.0)
                danger = max(danger, GRAZE * (1 - room))
    return danger


@part
def _terminal_danger(road: Records, world: Record, cars: Records) -> float:
    lanes, rules = road
    me = cars[0]
    front = neighbour(lanes, rules, cars, world.count, 0, me.target_lane, AHEAD)
    if front == NONE:
        return 0.0
    other = cars[front]
    closing = me.speed - other.speed * (me.cos * other.cos + me.sin * other.sin)
    gap = max(lead(lanes, rules, me, other) - (me.length + other.length) / 2, 0.0)
    return GRAZE * max(1 - gap / (closing * TERMINAL_SECONDS), 0.0) if closing > 0 else 0.0


@part
def least_danger(road: Records, limits: Record, tracks: Records, stack: Records, so_far: float) -> float:
    """Depth-first branch and bound from level 1, whose danger is `so_far`, for at most `limits.budget` moves."""
    lanes, rules = road
    worlds, cars, levels = stack
    if so_far >= LAST_CRASH:
        return so_far
    best, level, budget = 1.0, 1, limits.budget
    levels[1].danger, levels[1].tried = so_far, 0
    while level >= 1 and (budget > 0 or best == 1.0):
        here = levels[level]
        if here.tried == len(ESCAPES) or here.danger >= best:
            level -= 1
            continue
        command = ESCAPES[here.tried]
        here.tried += 1
        if not limits.allowed[command]:
            continue
        cars[level + 1, 0] = cars[level, 0]
        me, was = cars[level + 1, 0], cars[level, 0]
        obey(lanes, rules, me, command)
        changed = me.target_lane != was.target_lane or me.target_speed != was.target_speed
        if command != IDLE and not changed:
            continue
        copy_level(stack, level, level + 1)
        obey(lanes, rules, me, command)
        budget -= 1
        danger = max(here.danger, play(road, limits, tracks, worlds[level + 1], cars[level + 1], limits.hold))
        if danger >= LAST_CRASH:
            best = min(best, danger)
        elif level + 1 >= limits.depth:
            best = min(best, max(danger, _terminal_danger(road, worlds[level + 1], cars[level + 1])))
        else:
            level += 1
            levels[level].danger, levels[level].tried = danger, 0
    return best
