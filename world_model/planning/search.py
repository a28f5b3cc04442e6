"""The search for a safe continuation: an action is safe if some later actions avoid every collision.

One sequence of actions has to work in all the sampled worlds at once. A search in each world apart would choose its
escape knowing what that world's drivers are about to do, and so trust gaps that the real car cannot.
"""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.goals import has_left
from hitl.envs.kernel.collisions import clearance
from hitl.envs.kernel.drivers import obey
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import room_to_edge
from hitl.envs.kernel.neighbours import AHEAD, SAME_WAY, neighbour, spacing
from hitl.envs.kernel.state import (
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
from hitl.envs.scene import MAX_OBJECTS
from hitl.world_model.physics.junctions import stands_in_junction
from hitl.world_model.planning.worlds import Dynamics, tick_world

LIMITS = record(
    depth="i4",  # moves
    budget="i4",  # moves that may be tried after each first one
    hold="i4",  # ticks of a later move
    half_life="f8",  # s: danger after the first second fades, since the car will have looked again by then
    margin_length="f8",  # m, for the model's own error. What else is too close is for the labels to say
    margin_width="f8",
    allowed="5i1",  # of COMMANDS
)
# Each row starts with a first move, and is the order in which later ones are tried: more of the same comes first.
ORDERS = (
    (SLOWER, IDLE, LANE_LEFT, LANE_RIGHT, FASTER),
    (IDLE, SLOWER, LANE_LEFT, LANE_RIGHT, FASTER),
    (LANE_LEFT, SLOWER, IDLE, LANE_RIGHT, FASTER),
    (LANE_RIGHT, SLOWER, IDLE, LANE_LEFT, FASTER),
    (FASTER, IDLE, SLOWER, LANE_LEFT, LANE_RIGHT),
)
GRAZE = 0.3  # the danger of using up the whole margin, where a crash is 1
REVERSING = 0.01  # m/s: a car that rolls back steers the other way round, and no continuation allows for that
STRANDED = 0.03  # the danger of standing inside a junction, where the car can no longer get out of the way
UNRESOLVED = 0.1  # the danger of ending a continuation on the brink of a collision
TERMINAL_SECONDS = 2.0  # a continuation must not end closer than this to a collision,
CLEARING_SECONDS = 6.0  # or this where it must not stop,
TRAPPED_SECONDS = 15.0  # or this behind something slower than the ego can go


class Stack(NamedTuple):
    """The search's memory, by (level, sample). Level 0 is now, and level 1 is just after the action."""

    worlds: Records
    cars: Records
    dangers: Records  # the worst so far
    tried: Records  # (levels,) moves


def make_stack(depth: int, samples: int) -> Stack:
    shape = (depth + 1, samples)
    cars = np.empty((*shape, 1 + MAX_OBJECTS), VEHICLE)
    return Stack(np.zeros(shape, WORLD), cars, np.zeros(shape), np.zeros(depth + 1, np.int64))


@part
def copy_world(stack: Stack, source: int, to: int, sample: int) -> None:
    """Copy one sample's world from one level of the stack to another."""
    stack.worlds[to, sample] = stack.worlds[source, sample]
    for index in range(stack.worlds[source, sample].count):
        stack.cars[to, sample, index] = stack.cars[source, sample, index]


@part
def _urgency(rules: Record, limits: Record, world: Record) -> float:
    seconds = world.ticks * rules.dt
    return 1 - 0.1 * seconds if seconds < 1 else 0.9 * 0.5 ** ((seconds - 1) / limits.half_life)


@part
def _room(limits: Record, car: Record, other: Record) -> float:
    """The gap between two bodies as a share of the margin around `car`."""
    lengthways, sideways = clearance(car, other)
    return max(lengthways / limits.margin_length, sideways / limits.margin_width, 0.0)


@part
def play(dynamics: Dynamics, limits: Record, world: Record, cars: Records, ticks: int) -> float:
    """Run a world on, and return the worst danger on the way."""
    lanes, rules = dynamics.lanes, dynamics.rules
    me, danger = cars[0], 0.0
    for _ in range(ticks):
        tick_world(dynamics, world, cars)
        edge = room_to_edge(lanes, me) if rules.continuous else math.inf  # meta-actions cannot leave the road
        danger = max(danger, GRAZE * (1 - max(edge, 0.0) / limits.margin_width))
        if me.crashed or me.impact_from != NONE or edge < 0 or (rules.continuous and me.speed < -REVERSING):
            me.crashed = True
            danger = max(danger, _urgency(rules, limits, world))
        for index in range(1, world.count):
            other = cars[index]
            if max(abs(other.x - me.x), abs(other.y - me.y)) < me.length + other.length and not other.intangible:
                room = _room(limits, me, other)
                if room < 1 and not rules.parallel:  # at an angle, the gap may show from the other car only
                    room = max(room, _room(limits, other, me))
                if room < 1:
                    danger = max(danger, GRAZE * (1 - room) * _urgency(rules, limits, world))
    if stands_in_junction(lanes, rules, me, dynamics.margins.standoff):
        danger = max(danger, STRANDED)
    return danger


@part
def _terminal_danger(lanes: Records, rules: Record, world: Record, cars: Records) -> float:
    me = cars[0]
    front = neighbour(lanes, rules, cars, world.count, 0, me.target_lane, AHEAD)
    if front == NONE or has_left(lanes, rules, me):
        return 0.0
    other = cars[front]
    if rules.right_of_way and (lanes[me.lane].exits > 1 or me.cos * other.cos + me.sin * other.sin < SAME_WAY):
        return 0.0  # the ego can still wait, or what is ahead is crossing
    gap, closing = spacing(rules, me, other, AHEAD)
    if closing <= 0:
        return 0.0
    seconds = CLEARING_SECONDS if rules.right_of_way else TERMINAL_SECONDS
    if me.speed - closing < rules.target_speeds[0] and not rules.right_of_way:
        seconds = TRAPPED_SECONDS if rules.parallel else CLEARING_SECONDS
    return UNRESOLVED * max(1 - gap / (closing * seconds), 0.0)


@part
def descend(dynamics: Dynamics, limits: Record, stack: Stack, level: int, command: int, bound: float) -> float:
    """Play `command` from `level` in every sample, and return the mean danger, or stop once it reaches `bound`."""
    lanes, rules, dangers = dynamics.lanes, dynamics.rules, stack.dangers
    samples, total = dangers.shape[1], 0.0
    for sample in range(samples):
        total += dangers[level, sample]
    for sample in range(samples):
        danger = dangers[level, sample]
        me = stack.cars[level, sample, 0]
        if me.crashed or (level > 0 and has_left(lanes, rules, me)):
            stack.cars[level + 1, sample, 0].crashed = True  # either way, nothing more can happen to it
        else:
            copy_world(stack, level, level + 1, sample)
            world, own = stack.worlds[level + 1, sample], stack.cars[level + 1, sample]
            obey(lanes, rules, own[0], command)
            danger = max(danger, play(dynamics, limits, world, own, limits.hold if level else rules.ticks))
            if level + 1 == limits.depth:
                danger = max(danger, _terminal_danger(lanes, rules, world, own))
        dangers[level + 1, sample] = danger
        total += danger - dangers[level, sample]
        if total / samples >= bound:
            break
    return total / samples


@part
def _survivor(stack: Stack, level: int) -> int:
    for sample in range(stack.dangers.shape[1]):
        if not stack.cars[level, sample, 0].crashed:
            return sample
    return NONE


@part
def _is_new(dynamics: Dynamics, stack: Stack, level: int, command: int) -> bool:
    """Whether a command is IDLE or does something that IDLE does not."""
    sample = _survivor(stack, level)
    stack.cars[level + 1, sample, 0] = stack.cars[level, sample, 0]
    me, was = stack.cars[level + 1, sample, 0], stack.cars[level, sample, 0]
    obey(dynamics.lanes, dynamics.rules, me, command)
    return command == IDLE or me.target_lane != was.target_lane or me.target_speed != was.target_speed


@part
def _search_after(dynamics: Dynamics, limits: Record, stack: Stack, order: Record, best: float) -> float:
    """Depth-first branch and bound below the first move of `order`, for a mean danger under `best`."""
    tried = stack.tried
    level, budget, tried[1] = 1, limits.budget, 0
    while level >= 1:
        so_far = stack.dangers[level].mean()
        if so_far < best and (level == limits.depth or _survivor(stack, level) == NONE):
            best = so_far
        if so_far >= best or tried[level] == (len(order) if level > 1 else 1):
            level -= 1
            continue
        if budget <= 0 and best < math.inf:
            break
        command = order[tried[level]]
        tried[level] += 1
        if limits.allowed[command] and _is_new(dynamics, stack, level, command):
            budget -= 1
            if descend(dynamics, limits, stack, level, command, best) < best:
                level += 1
                tried[level] = 0
    return best


@part
def least_danger(dynamics: Dynamics, limits: Record, stack: Stack) -> float:
    """The mean danger along the best continuation found from level 1.

    Every first move has a budget of its own: stopping short and getting across are far apart in any one order.
    """
    best = math.inf
    for order in ORDERS:
        best = _search_after(dynamics, limits, stack, order, best)
    return best
