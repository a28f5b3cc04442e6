"""Worlds that are unlikely but possible within the margins: what is ahead brakes, and nobody makes way."""

from typing import NamedTuple

from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.neighbours import AHEAD, neighbour
from hitl.envs.kernel.state import DIRECT, IDM, MAX_SPEED, NONE, SCRIPTED
from hitl.world_model.physics.driver_state import Evidence

FOLLOWER_TIME_GAP, FOLLOWER_JAM_GAP = 0.3, 2.0  # s and m, of a driver who brakes at the last moment
ABREAST = 3.0  # m behind the ego's tail, within which a driver may change lanes without having seen it
LATERAL_SPEED = 2.0  # m/s


class Threat(NamedTuple):
    braking: float  # m/s^2
    speed_drop: float  # m/s
    lowest: float  # m/s, below which nobody brakes
    aimed: int  # the lane that the ego's action takes it to


@part
def _brake(car: Record, state: Record, threat: Threat) -> None:
    car.kind, car.yielding, car.push = SCRIPTED, False, min(-threat.braking, state.acceleration)
    car.target_speed = min(max(car.speed - threat.speed_drop, threat.lowest), car.speed)


@part
def _come_over(me: Record, car: Record, state: Record, threat: Threat) -> None:
    """A drifting car finishes its move into the ego's way, and a lane that is open to the ego is open to others."""
    for way in state.ways[: state.way_count]:
        if way == threat.aimed or (way == me.lane and car.target_lane != threat.aimed):
            car.target_lane = way
    beyond = abs(car.lane - me.lane) == 2 and (threat.aimed == me.lane or abs(car.lane - threat.aimed) == 1)
    if beyond and car.target_lane == car.lane and car.speed > 1:
        car.target_lane, car.max_lateral_speed = (car.lane + me.lane) // 2, LATERAL_SPEED


@part
def stage_worst_case(
    lanes: Records, rules: Record, threat: Threat, moment: Evidence, world: Record, cars: Records
) -> bool:
    """Turn the likeliest world into the worst case. False if nothing in it could get in the ego's way."""
    me, found, used = cars[0], False, (cars[0].lane * 1, threat.aimed)
    for car in cars[1 : world.count]:
        if car.kind >= DIRECT or car.crashed:
            continue
        state, lead = moment.drivers[car.id], (car.x - me.x) * me.cos + (car.y - me.y) * me.sin
        car.changes_lanes = False
        if lead < 0 and (car.lane * 1 in used or not rules.parallel or -lead > (car.length + me.length) / 2 + ABREAST):
            car.kind, car.push, car.target_speed = IDM, 0.0, min(max(car.speed, 1.0), MAX_SPEED + car.overspeed)
            car.time_gap, car.jam_distance = FOLLOWER_TIME_GAP, (car.length + me.length) / 2 + FOLLOWER_JAM_GAP
        elif rules.parallel:
            car.kind, car.push, car.target_speed = SCRIPTED, min(state.acceleration, 0.0) / 2, car.speed / 2
            in_the_way = car.lane * 1 in used
            for way in state.ways[: state.way_count]:
                in_the_way |= way * 1 in used
            _come_over(me, car, state, threat)
            found |= in_the_way or car.target_lane * 1 in used
            if in_the_way and lead > 0:
                _brake(car, state, threat)
    for lane in used:
        front = neighbour(lanes, rules, cars, world.count, 0, lane, AHEAD)
        if front != NONE and cars[front].kind < DIRECT and cars[front].cos * me.cos + cars[front].sin * me.sin > 0:
            _brake(cars[front], moment.drivers[cars[front].id], threat)
            found = True
    return found
