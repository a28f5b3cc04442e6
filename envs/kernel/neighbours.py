"""Who is ahead and who is behind. Vehicles are kept ranked by x, so on a parallel road a search takes a few steps."""

import math

from numba import uint32, uint64

from hitl.envs.kernel.jit import Record, Records, inlined, part
from hitl.envs.kernel.lanes import NEIGHBOUR_MARGIN, clamp, covers, lane_bit, place_on
from hitl.envs.kernel.state import IDM, LINEAR, NONE, SWEPT_LANES

AHEAD, BEHIND = 1, -1
SAME_WAY = 0.7  # cosine of the angle between two cars, above which one follows the other and does not cross it


@inlined
def at(records: Records, index: int) -> Record:
    """`records[index]` without the test for a negative index."""
    return records[uint32(index)]


@part
def rerank(cars: Records, count: int) -> None:
    """Restore the order by x with an insertion sort, which is linear when little has changed."""
    for rank in range(1, count):
        index = at(cars, rank).ranked
        x, place = at(cars, index).x, rank
        while place > 0 and at(cars, at(cars, place - 1).ranked).x > x:
            passed = at(cars, place - 1).ranked
            at(cars, place).ranked, at(cars, passed).rank = passed, place
            place -= 1
        if place != rank:
            at(cars, place).ranked, at(cars, index).rank = index, place


@part
def rank_afresh(world: Record, cars: Records) -> None:
    """After vehicles were added or removed."""
    for index in range(world.count):
        cars[index].rank = cars[index].ranked = index
    rerank(cars, world.count)


@part
def _linked_neighbour(lanes: Records, cars: Records, count: int, me: int, index: int, side: int) -> int:
    lane, wanted = at(lanes, index), uint64(0)
    for k in range(lane.links):
        wanted |= lane_bit(lane.link[k])
    mine, _ = place_on(lane, cars[me])
    found, nearest = NONE, math.inf
    for other in range(count):
        car = at(cars, other)
        if not car.near_lanes & wanted or other == me or car.intangible:
            continue
        for k in range(lane.links):
            if not car.near_lanes & lane_bit(lane.link[k]):
                continue
            along, across = place_on(lanes[lane.link[k]], car)
            if covers(lanes[lane.link[k]], along, across, NEIGHBOUR_MARGIN):
                lead = along + lane.link_offset[k] - mine
                if (0 <= lead <= nearest) if side == AHEAD else (0 < -lead < nearest):
                    found, nearest = other, abs(lead)
                break
    return found


@inlined
def neighbour(lanes: Records, rules: Record, cars: Records, count: int, me: int, index: int, side: int) -> int:
    """The nearest vehicle or obstacle AHEAD of or BEHIND vehicle `me` in lane `index`, or NONE."""
    if not rules.parallel:
        return _linked_neighbour(lanes, cars, count, me, index, side)
    lane, rank = at(lanes, index), at(cars, me).rank + side
    while 0 <= rank < count:
        other = at(cars, rank).ranked
        car = at(cars, other)
        if covers(lane, car.x - lane.x, car.y - lane.y, NEIGHBOUR_MARGIN) and not car.intangible:
            return other
        rank += side
    return NONE


@inlined
def _sweep(lanes: Records, world: Record, cars: Records) -> None:
    """From the front to the back, remembering the last vehicle in each lane."""
    hindmost = world.hindmost
    for index in range(SWEPT_LANES):
        hindmost[index] = NONE
    for rank in range(world.count - 1, -1, -1):
        me = at(cars, rank).ranked
        car = at(cars, me)
        car.leader, own = at(hindmost, car.lane), at(lanes, car.lane)
        if covers(own, car.x - own.x, car.y - own.y, -NEIGHBOUR_MARGIN - 1e-6) & (not car.intangible):
            hindmost[uint32(car.lane)] = me
        elif not car.intangible:
            for index in range(len(lanes)):
                lane = at(lanes, index)
                if covers(lane, car.x - lane.x, car.y - lane.y, NEIGHBOUR_MARGIN):
                    hindmost[index] = me


@inlined
def find_leaders(lanes: Records, rules: Record, world: Record, cars: Records) -> None:
    """Set the `leader` of every vehicle that follows one."""
    if rules.parallel and len(lanes) <= SWEPT_LANES:
        _sweep(lanes, world, cars)
        return
    for me in range(world.count):
        car = at(cars, me)
        if IDM <= car.kind <= LINEAR and not car.crashed:
            car.leader = neighbour(lanes, rules, cars, world.count, me, car.lane, AHEAD)


@inlined
def lead(lanes: Records, rules: Record, car: Record, other: Record) -> float:
    """How far `other` is ahead of `car`, centre to centre, along the lane of `car`."""
    if rules.parallel:
        return other.x - car.x
    lane = at(lanes, car.lane)
    return place_on(lane, other)[0] - place_on(lane, car)[0]


@part
def spacing(rules: Record, car: Record, other: Record, side: int) -> tuple[float, float]:
    """The gap to the bumper of `other`, AHEAD or BEHIND, and how fast it closes. Unlike `lead`, it holds in bends."""
    distance, alignment = abs(other.x - car.x), car.cos * other.cos + car.sin * other.sin
    if not rules.parallel:
        dx, dy = other.x - car.x, other.y - car.y
        distance = math.hypot(dx, dy)
        alignment = clamp(2 * side * (other.cos * dx + other.sin * dy) / max(distance, 1e-9), -1.0, 1.0)
    return max(distance - (car.length + other.length) / 2, 0.0), side * (car.speed - other.speed * alignment)
