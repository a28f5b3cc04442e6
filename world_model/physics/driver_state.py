"""Each driver's hidden state, estimated by replaying the last decision. One mechanism serves every road.

Each part of that state is kept as all the values that fit, so the sampled worlds vary only in what is still open.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np

from hitl.envs.kernel.collisions import clearance
from hitl.envs.kernel.drivers import braking, choose_lane
from hitl.envs.kernel.jit import Record, Records, kernel, part, spread
from hitl.envs.kernel.lanes import clamp, locate, wrap
from hitl.envs.kernel.neighbours import AHEAD, neighbour, rerank
from hitl.envs.kernel.state import IDM, MAX_SPEED, NONE, OBSTACLE, VEHICLE, record
from hitl.envs.scene import HEADING, MAX_OBJECTS, SPEED, Scene, X, Y
from hitl.world_model.physics.junctions import right_of_way_clock
from hitl.world_model.physics.lane_intent import find_ways
from hitl.world_model.physics.speed_intent import LEAST, MOST, Setting, find_pace
from hitl.world_model.reconstruction import STANDING, blank_worlds, place

PARTS = 5  # of a decision, in each of which the traffic around a driver is taken as steady
DRIVER_STATE = record(
    ways="4i2",  # the lanes that the driver could be steering for, the likeliest first
    way_count="i2",  # 0 if it follows none
    changed="f4",  # s since it began a lane change in the last decision; otherwise inf
    lateral_speed="f4",  # m/s, of a driver who changes lanes at a pace of its own; otherwise inf
    slowest="f4",  # m/s: the range of its target speed
    fastest="f4",
    gap_share="f4",  # the gaps that it keeps, against the typical driver's
    push="f4",  # m/s^2 that nothing else explains
    acceleration="f4",  # m/s^2, in the last decision
    yielding="f4",  # chances
    wrecked="f4",
    tempted=f"{PARTS}i1",  # it would have changed lanes, had it thought of that in this part of the decision
    steering_miss="f4",  # m and m/s, by which the typical driver's best replay misses
    speed_miss="f4",
    unexplained_braking="f4",  # m/s^2
    strangeness="f4",  # from SURE to 1: how badly the typical driver and an exact sensor explain the whole scene
)
SURE, UNKNOWN = 0.1, 0.4  # the strangeness of traffic that is explained, and of traffic with no history yet
SPEED_DOUBT = 0.7  # m/s, about the target speed of a driver with no history
PUZZLING = 0.4  # m or m/s by which a replay misses when it explains nothing
TOUCHING, NEAR = 0.3, 4.0  # m between bodies


class Evidence(NamedTuple):
    """What is known of one moment, or of a batch of them."""

    ego: Records  # EGO
    objects: Records  # (MAX_OBJECTS,) OBJECT
    drivers: Records  # (MAX_OBJECTS,) DRIVER_STATE

    def rows(self, rows: slice | np.ndarray) -> "Evidence":
        return Evidence(*(records[rows] for records in self))


class _Scratch(NamedTuple):
    world: Record
    cars: Records
    ghost: Record  # a VEHICLE to replay with
    fits: Records  # (MISS or CHANGED, lanes)
    held: Records  # (MAX_OBJECTS, LEAST or MOST, PARTS) m/s^2 that the traffic ahead took from each driver


@numba.njit(inline="always")  # a compiled call cannot return records in a tuple
def moment_of(batch: Evidence, row: int) -> Evidence:
    return Evidence(batch.ego[row], batch.objects[row], batch.drivers[row])


@part
def _pose_between(seen: Record, period: float, share: float, car: Record) -> None:
    """Put `car` on a cubic from where an OBJECT or EGO was a decision ago (share 0) to where it is."""
    past, rest = seen.past[0], 1 - share
    if math.isnan(past[X]):
        back = seen.speed * period * rest
        car.x, car.y = seen.x - back * car.cos, seen.y - back * car.sin
        return
    blend, turn = share * share * (3 - 2 * share), wrap(seen.heading - past[HEADING])
    early, late = past[SPEED] * period * share * rest * rest, -seen.speed * period * share * share * rest
    if abs(past[HEADING]) + abs(seen.heading) < 1e-6:  # most cars on a straight road, for which the rest is dear
        car.x, car.y = past[X] + blend * (seen.x - past[X]) + early + late, past[Y] + blend * (seen.y - past[Y])
        car.speed = past[SPEED] + share * (seen.speed - past[SPEED])
        return
    car.x = past[X] + blend * (seen.x - past[X]) + early * math.cos(past[HEADING]) + late * math.cos(seen.heading)
    car.y = past[Y] + blend * (seen.y - past[Y]) + early * math.sin(past[HEADING]) + late * math.sin(seen.heading)
    car.heading, car.speed = past[HEADING] + share * turn, past[SPEED] + share * (seen.speed - past[SPEED])
    car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)


@part
def _note_pressures(lanes: Records, rules: Record, scratch: _Scratch, me: int, instant: int, state: Record) -> None:
    """Widen the parts of the decision on both sides of an instant by what then held a driver back or tempted it."""
    cars, count = scratch.cars, scratch.world.count
    car, held = cars[me], scratch.held[cars[me].id]
    least = most = braking(lanes, rules, cars, car, car, neighbour(lanes, rules, cars, count, me, car.lane, AHEAD))
    for way in state.ways[: state.way_count]:
        if way != car.lane:
            front = neighbour(lanes, rules, cars, count, me, way, AHEAD)
            most = max(most, braking(lanes, rules, cars, car, car, front))
    choose_lane(lanes, rules, cars, count, me, least)
    tempted, car.target_lane = car.target_lane != car.lane, car.lane
    if instant < PARTS:
        held[LEAST, instant], held[MOST, instant], state.tempted[instant] = least, most, tempted
    if instant > 0:
        held[LEAST, instant - 1] = min(held[LEAST, instant - 1], least)
        held[MOST, instant - 1] = max(held[MOST, instant - 1], most)
        state.tempted[instant - 1] &= tempted


@part
def _relive(lanes: Records, rules: Record, moment: Evidence, scratch: _Scratch) -> None:
    """Move everyone through the last decision, and back to the present."""
    cars, count, period = scratch.cars, scratch.world.count, rules.dt * rules.ticks
    for instant in range(PARTS + 1):
        _pose_between(moment.ego, period, instant / PARTS, cars[0])
        for index in range(count):
            car = cars[index]
            if index and car.kind != OBSTACLE:
                _pose_between(moment.objects[car.id], period, instant / PARTS, car)
            if not rules.parallel or abs(car.y - lanes[car.lane].y) >= lanes[car.lane].width / 2:
                locate(lanes, car)
            car.target_lane = car.lane
        rerank(cars, count)
        for me in range(1, count):
            if cars[me].kind == IDM and not math.isnan(moment.objects[cars[me].id].past[0, X]):
                _note_pressures(lanes, rules, scratch, me, instant, moment.drivers[cars[me].id])


@part
def _wreck_chance(cars: Records, count: int, me: int, seen: Record, period: float, puzzling: bool) -> float:
    """A wreck touches another car, or slides on with its speed falling by a factor e each second."""
    room = math.inf
    for other in range(1, count):
        if other != me and not cars[other].intangible:
            room = min(room, max(clearance(cars[me], cars[other])))
    sliding = abs(seen.speed / seen.past[0, SPEED] / math.exp(-period) - 0.97) < 0.03 * period
    sliding &= abs(seen.heading - seen.past[0, HEADING]) < 1e-4
    return 1.0 if sliding or room < TOUCHING else 0.5 * (puzzling and room < NEAR)


@part
def _estimate_moment(lanes: Records, rules: Record, moment: Evidence, scratch: _Scratch) -> None:
    world, cars, period = scratch.world, scratch.cars, rules.dt * rules.ticks
    place(lanes, rules, (moment.ego, moment.objects), math.inf, world, cars)
    for car in cars[1 : world.count]:
        if car.kind == IDM:
            find_ways(lanes, rules, moment.objects[car.id], car, scratch, moment.drivers[car.id])
    _relive(lanes, rules, moment, scratch)
    interval, since = right_of_way_clock(rules, moment.ego.time)
    puzzles, known = 0.0, 0
    for me in range(1, world.count):
        car = cars[me]
        seen, state = moment.objects[car.id], moment.drivers[car.id]
        state.slowest, state.fastest = max(car.speed - SPEED_DOUBT, STANDING), max(car.speed + SPEED_DOUBT, STANDING)
        state.gap_share, has_history = 1.0, car.kind == IDM and not math.isnan(seen.past[0, X])
        if has_history:
            state.acceleration = (seen.speed - seen.past[0, SPEED]) / period
            setting = Setting(min(lanes[car.lane].speed_limit, MAX_SPEED + car.overspeed), interval, since or interval)
            find_pace(rules, seen, scratch.held[car.id], setting, state)
        miss = max(state.steering_miss, state.speed_miss)
        if not rules.parallel:  # in a line of cars, a wreck is one more that brakes hard
            state.wrecked = _wreck_chance(cars, world.count, me, seen, period, miss > PUZZLING)
        if has_history and not state.wrecked:
            puzzles, known = puzzles + min(miss / PUZZLING, 1.0), known + 1
    for state in moment.drivers:
        state.strangeness = clamp(puzzles / known, SURE, 1.0) if known else UNKNOWN if moment.ego.time == 0 else SURE


@kernel
def _estimate(lanes: Records, rules: Record, batch: Evidence, scratch: _Scratch) -> None:
    for row in range(len(batch.ego)):
        _estimate_moment(lanes, rules, moment_of(batch, row), scratch)


@dataclass(frozen=True, eq=False)
class _EstimatedScene(Scene):
    evidence: Evidence

    def __getitem__(self, rows: Any) -> Scene:
        picked = super().__getitem__(rows)
        drivers = estimate_drivers(self).drivers.take(np.atleast_1d(np.arange(len(self))[rows]), axis=0)
        return _EstimatedScene(picked.road, picked.ego, picked.objects, Evidence(picked.ego, picked.objects, drivers))


def estimated(scene: Scene) -> Scene:
    """The same scene, which keeps its drivers' states for all who ask about it or about some of its rows."""
    return _EstimatedScene(scene.road, scene.ego, scene.objects, estimate_drivers(scene))


def estimate_drivers(scene: Scene) -> Evidence:
    """A batch of scenes with a DRIVER_STATE for each slot."""
    if (
        isinstance(scene, _EstimatedScene)
        and scene.evidence.ego is scene.ego
        and scene.evidence.objects is scene.objects
    ):
        return scene.evidence
    road, evidence = scene.road, Evidence(scene.ego, scene.objects, np.zeros(scene.objects.shape, DRIVER_STATE))

    def work(rows: slice) -> None:
        (worlds, cars), ghost = blank_worlds(), np.zeros(1, VEHICLE)
        ghost["impact_from"] = NONE
        scratch = _Scratch(
            worlds[0], cars[0], ghost[0], np.zeros((2, len(road.lanes))), np.empty((MAX_OBJECTS, 2, PARTS))
        )
        _estimate(road.lanes, road.rules[0], evidence.rows(rows), scratch)

    spread(work, len(scene), grain=32)
    return evidence
