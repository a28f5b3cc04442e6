"""Worlds that are unlikely but possible within the margins. Each shows itself within a decision."""

from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.neighbours import AHEAD, neighbour
from hitl.envs.kernel.state import DIRECT, IDM, MAX_SPEED, NONE, SCRIPTED
from hitl.world_model.physics.driver_state import Evidence
from hitl.world_model.physics.margins import Margins

FOLLOWER_TIME_GAP, FOLLOWER_JAM_GAP = 0.3, 2.0  # s and m, of a driver who brakes at the last moment


@part
def _brake(car: Record, state: Record, margins: Margins) -> None:
    car.kind, car.yielding, car.push = SCRIPTED, False, min(-margins.braking, state.acceleration)
    car.target_speed = max(car.speed - margins.speed_drop, 0.0)


@part
def sudden_braking(
    lanes: Records, rules: Record, margins: Margins, moment: Evidence, aimed: int, world: Record, cars: Records
) -> bool:
    """In the likeliest world, let what is ahead in the ego's lane and in the lane `aimed` brake, and nobody make way.

    False if there is nothing ahead.
    """
    me, found, lanes_used = cars[0], False, (cars[0].lane * 1, aimed)
    for car in cars[1 : world.count]:
        if car.kind >= DIRECT or car.crashed:
            continue
        state, behind = moment.drivers[car.id], (car.x - me.x) * me.cos + (car.y - me.y) * me.sin < 0
        car.changes_lanes = False
        if behind:
            car.kind, car.push, car.target_speed = IDM, 0.0, min(max(car.speed, 1.0), MAX_SPEED)
            car.time_gap, car.jam_distance = FOLLOWER_TIME_GAP, (car.length + me.length) / 2 + FOLLOWER_JAM_GAP
        elif rules.parallel:
            car.kind, car.push, car.target_speed = SCRIPTED, min(state.acceleration, 0.0) / 2, car.speed / 2
            for way in state.ways[: state.way_count]:
                if way == aimed or (way == me.lane and car.target_lane != aimed):
                    car.target_lane = way
            if car.target_lane * 1 in lanes_used or car.lane * 1 in lanes_used:
                _brake(car, state, margins)
                found = True
    for lane in lanes_used:
        front = neighbour(lanes, rules, cars, world.count, 0, lane, AHEAD)
        if front != NONE and cars[front].kind < DIRECT and cars[front].cos * me.cos + cars[front].sin * me.sin > 0:
            _brake(cars[front], moment.drivers[cars[front].id], margins)
            found = True
    return found
