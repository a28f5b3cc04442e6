"""The search for a safe continuation: an action is safe if some later actions avoid every collision.

One sequence of actions has to work in all the sampled worlds at once. A search in each world apart would choose its
escape knowing what that world's drivers are about to do, and so trust gaps that the real car cannot.
"""

import math

import numpy as np

from hitl.envs.goals import has_left
from hitl.envs.kernel.collisions import clearance
from hitl.envs.kernel.drivers import obey
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import room_to_edge
from hitl.envs.kernel.neighbours import AHEAD, SAME_WAY, neighbour, spacing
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
from hitl.world_model.physics.junctions import stands_in_junction

# The margins allow for the model's own error. What else is too close is for the labels to say.
LIMITS = record(depth="i4", budget="i4", hold="i4", margin_length="f8", margin_width="f8", allowed="5i1")
# Each row starts with a first move, and is the order in which later ones are tried: more of the same comes first.
ORDERS = (
    (SLOWER, IDLE, LANE_LEFT, LANE_RIGHT, FASTER),
    (IDLE, SLOWER, LANE_LEFT, LANE_RIGHT, FASTER),
    (LANE_LEFT, SLOWER, IDLE, LANE_RIGHT, FASTER),
    (LANE_RIGHT, SLOWER, IDLE, LANE_LEFT, FASTER),
    (FASTER, IDLE, SLOWER, LANE_LEFT, LANE_RIGHT),
)
GRAZE = 0.3  # the danger of using up the whole margin, where a crash is 1
HALF_LIFE = 1.2  # s: danger after the first second fades, since the car will have looked again by then
STRANDED = 0.03  # the danger of standing inside a junction, where the car can no longer get out of the way
UNRESOLVED = 0.1  # the danger of ending a continuation on the brink of a collision
TERMINAL_SECONDS = 2.0  # a continuation must not end closer than this to a collision,
TRAPPED_SECONDS = 6.0  # or this, behind something slower than the ego can go, or where it must not stop


def workspace(depth: int, samples: int) -> tuple[np.ndarray, ...]:
    """The search's stack: worlds, vehicles and worst danger so far by (level, sample), and moves tried by level.

    Level 0 is now, and level 1 is just after the action.
    """
    shape = (depth + 1, samples)
    cars = np.empty((*shape, 1 + MAX_OBJECTS), VEHICLE)
    return np.zeros(shape, WORLD), cars, np.zeros(shape), np.zeros(depth + 1, np.int64)


@part
def copy_world(stack: Records, source: int, to: int, sample: int) -> None:
    """Copy one sample's world from one level of the stack to another."""
    stack[0][to, sample] = stack[0][source, sample]
    for index in range(stack[0][source, sample].count):
        stack[1][to, sample, index] = stack[1][source, sample, index]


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
def _urgency(rules: Record, world: Record) -> float:
    seconds = world.ticks * rules.dt
    return 1 - 0.1 * seconds if seconds < 1 else 0.9 * 0.5 ** ((seconds - 1) / HALF_LIFE)


@part
def _room(limits: Record, car: Record, other: Record) -> float:
    """The gap between two bodies as a share of the margin around `car`."""
    lengthways, sideways = clearance(car, other)
    return max(lengthways / limits.margin_length, sideways / limits.margin_width, 0.0)


@part
def play(road: Records, limits: Record, tracks: Records, world: Record, cars: Records, ticks: int) -> float:
    """Run a world on, and return the worst danger on the way. Empty `tracks` leave drivers to the physics."""
    lanes, rules = road
    me, danger = cars[0], 0.0
    _put_on_tracks(rules, tracks, world, cars, ticks)
    for _ in range(ticks):
        tick(lanes, rules, world, cars)
        edge = room_to_edge(lanes, me) if rules.continuous else math.inf  # meta-actions cannot leave the road
        danger = max(danger, GRAZE * (1 - max(edge, 0.0) / limits.margin_width))
        if me.crashed or me.impact_from != NONE or edge < 0:
            me.crashed = True
            danger = max(danger, _urgency(rules, world))
        for index in range(1, world.count):
            other = cars[index]
            if max(abs(other.x - me.x), abs(other.y - me.y)) < me.length + other.length:
                room = _room(limits, me, other)
                if room < 1 and not rules.parallel:  # at an angle, the gap may show from the other car only
                    room = max(room, _room(limits, other, me))
                if room < 1:
                    danger = max(danger, GRAZE * (1 - room) * _urgency(rules, world))
    if rules.right_of_way and stands_in_junction(lanes, me):
        danger = max(danger, STRANDED)
    return danger


@part
def _terminal_danger(road: Records, world: Record, cars: Records) -> float:
    lanes, rules = road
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
    cannot_match = me.speed - closing < rules.target_speeds[0] or rules.right_of_way
    return UNRESOLVED * max(1 - gap / (closing * (TRAPPED_SECONDS if cannot_match else TERMINAL_SECONDS)), 0.0)


@part
def descend(road: Records, limits: Record, tracks: Records, stack: Records, move: Record, bound: float) -> float:
    """Play `move`, (level, command), in every sample, and return the mean danger, or stop once it reaches `bound`."""
    (lanes, rules), (worlds, cars, dangers, _), (level, command) = road, stack, move
    samples, total = dangers.shape[1], 0.0
    for sample in range(samples):
        total += dangers[level, sample]
    for sample in range(samples):
        danger = dangers[level, sample]
        me = cars[level, sample, 0]
        if me.crashed or (level > 0 and has_left(lanes, rules, me)):
            cars[level + 1, sample, 0].crashed = True  # either way, nothing more can happen to it
        else:
            copy_world(stack, level, level + 1, sample)
            world, own = worlds[level + 1, sample], cars[level + 1, sample]
            obey(lanes, rules, own[0], command)
            danger = max(danger, play(road, limits, tracks[sample], world, own, limits.hold if level else rules.ticks))
            if level + 1 == limits.depth:
                danger = max(danger, _terminal_danger(road, world, own))
        dangers[level + 1, sample] = danger
        total += danger - dangers[level, sample]
        if total / samples >= bound:
            break
    return total / samples


@part
def _survivor(stack: Records, level: int) -> int:
    for sample in range(stack[2].shape[1]):
        if not stack[1][level, sample, 0].crashed:
            return sample
    return NONE


@part
def _is_new(road: Records, stack: Records, level: int, command: int) -> bool:
    """Whether a command is IDLE or does something that IDLE does not."""
    sample = _survivor(stack, level)
    stack[1][level + 1, sample, 0] = stack[1][level, sample, 0]
    me, was = stack[1][level + 1, sample, 0], stack[1][level, sample, 0]
    obey(road[0], road[1], me, command)
    return command == IDLE or me.target_lane != was.target_lane or me.target_speed != was.target_speed


@part
def _search_after(
    road: Records, limits: Record, tracks: Records, stack: Records, opening: Record, out: Records
) -> float:
    """Depth-first branch and bound below one first move. `opening` is (its row of ORDERS, the danger to beat).

    Writes each sample's danger along any better continuation, and returns the best mean.
    """
    (dangers, tried), (order, best) = stack[2:], opening
    level, budget, tried[1] = 1, limits.budget, 0
    while level >= 1:
        so_far = dangers[level].mean()
        if so_far < best and (level == limits.depth or _survivor(stack, level) == NONE):
            best = so_far
            for sample in range(len(out)):
                out[sample] = dangers[level, sample]
        if so_far >= best or tried[level] == (len(order) if level > 1 else 1):
            level -= 1
            continue
        if budget <= 0 and best < math.inf:
            break
        command = order[tried[level]]
        tried[level] += 1
        if limits.allowed[command] and _is_new(road, stack, level, command):
            budget -= 1
            if descend(road, limits, tracks, stack, (level, command), best) < best:
                level += 1
                tried[level] = 0
    return best


@part
def least_danger(road: Records, limits: Record, tracks: Records, stack: Records, out: Records) -> None:
    """Write each sample's danger along the best continuation found from level 1.

    Every first move has a budget of its own: stopping short and getting across are far apart in any one order.
    """
    best = math.inf
    for order in ORDERS:
        best = _search_after(road, limits, tracks, stack, (order, best), out)
