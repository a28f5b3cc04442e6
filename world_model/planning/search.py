"""Playing moves in sampled worlds, and the danger that the ego meets on the way."""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.goals import has_left
from hitl.envs.kernel.collisions import clearance
from hitl.envs.kernel.drivers import obey
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import room_to_edge
from hitl.envs.kernel.neighbours import AHEAD, SAME_WAY, neighbour, spacing
from hitl.envs.kernel.state import COMMANDS, NONE, VEHICLE, WORLD, record
from hitl.envs.scene import MAX_OBJECTS
from hitl.world_model.physics.driver_sampling import notice_passing
from hitl.world_model.physics.junctions import standing_danger
from hitl.world_model.planning.clear_road import TRAPPED_SECONDS
from hitl.world_model.planning.worlds import Dynamics, tick_world

LIMITS = record(
    depth="i4",  # moves
    tolerated="f8",  # the danger under which a continuation is looked for first,
    budget="i4",  # among so many for each first move;
    grading_budget="i4",  # failing that, the least of so many is taken
    bounded="?",  # `is_clear` holds in this traffic
    hold="i4",  # ticks of a later move
    half_life="f8",  # s: danger after the first second fades, since the car will have looked again by then
    margin_length="f8",  # m, for the model's own error. What else is too close is for the labels to say
    margin_width="f8",
    allowed="5i1",  # of COMMANDS
)
GRAZE = 0.3  # the danger of using up the whole margin, where a crash is 1
REVERSING = 0.01  # m/s: a car that rolls back steers the other way round, and no continuation allows for that
UNRESOLVED = 0.1  # the danger of ending a continuation on the brink of a collision
TERMINAL_SECONDS = 2.0  # a continuation must not end closer than this to a collision,
CLEARING_SECONDS = 6.0  # or this where it must not stop


class Stack(NamedTuple):
    """The search's memory, by (level, sample). Level 0 is now, and level 1 is just after the action."""

    worlds: Records
    cars: Records
    dangers: Records  # the worst so far
    aims: Records  # (levels, samples, 2): the target lane and speed of the move that was played from there
    played: Records  # (samples,): the levels that are filled, after level 0
    order: Records  # (samples,): in which they are played
    plans: Records  # (first moves, levels): the command at each level, of the next continuation to try
    ghost: Records  # (1,) VEHICLE, to try a command on


def make_stack(depth: int, samples: int) -> Stack:
    shape = (depth + 1, samples)
    return Stack(
        worlds=np.zeros(shape, WORLD),
        cars=np.empty((*shape, 1 + MAX_OBJECTS), VEHICLE),
        dangers=np.zeros(shape),
        aims=np.zeros((*shape, 2)),
        played=np.zeros(samples, np.int64),
        order=np.arange(samples),
        plans=np.zeros((len(COMMANDS), depth), np.int64),
        ghost=np.zeros(1, VEHICLE),
    )


@part
def copy_world(stack: Stack, source: int, to: int, sample: int) -> None:
    """Copy one sample's world from one level of the stack to another."""
    stack.worlds[to, sample] = stack.worlds[source, sample]
    for index in range(stack.worlds[source, sample].count):
        stack.cars[to, sample, index] = stack.cars[source, sample, index]


@part
def _urgency(limits: Record, seconds: float) -> float:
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
        world.time += rules.dt
        edge = room_to_edge(lanes, me) if rules.continuous else math.inf  # meta-actions cannot leave the road
        danger = max(danger, GRAZE * (1 - max(edge, 0.0) / limits.margin_width))
        if me.crashed or me.impact_from != NONE or edge < 0 or (rules.continuous and me.speed < -REVERSING):
            me.crashed = True
            danger = max(danger, _urgency(limits, world.time))
        for index in range(1, world.count):
            other = cars[index]
            if max(abs(other.x - me.x), abs(other.y - me.y)) < me.length + other.length and not other.intangible:
                notice_passing(me, other)
                room = _room(limits, me, other)
                if room < 1 and not rules.parallel:  # at an angle, the gap may show from the other car only
                    room = max(room, _room(limits, other, me))
                if room < 1:
                    danger = max(danger, GRAZE * (1 - room) * _urgency(limits, world.time))
    return max(danger, standing_danger(lanes, rules, me, dynamics.margins.standoff))


@part
def terminal_danger(lanes: Records, rules: Record, world: Record, cars: Records) -> float:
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
def play_move(dynamics: Dynamics, limits: Record, stack: Stack, level: int, sample: int, command: int) -> None:
    """Fill the next level of one sample. The action takes the simulator's ticks, and later moves long ones."""
    lanes, rules, coarse = dynamics.lanes, dynamics.rules, dynamics.coarse
    copy_world(stack, level, level + 1, sample)
    world, cars, stride = stack.worlds[level + 1, sample], stack.cars[level + 1, sample], round(coarse.dt / rules.dt)
    obey(lanes, rules, cars[0], command)
    stack.aims[level, sample, 0], stack.aims[level, sample, 1] = cars[0].target_lane, cars[0].target_speed
    if level == 0:
        danger = play(dynamics, limits, world, cars, rules.ticks)
        world.ticks, world.since_right_of_way = coarse.ticks, world.since_right_of_way // stride
    else:
        later = Dynamics(lanes, coarse, coarse, dynamics.margins, dynamics.correction, dynamics.room)
        danger = play(later, limits, world, cars, limits.hold // stride)
    stack.dangers[level + 1, sample] = max(danger, stack.dangers[level, sample])
    stack.played[sample] = level + 1
