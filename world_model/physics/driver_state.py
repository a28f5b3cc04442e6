"""What the last decision shows of each driver's hidden state, on roads that bend, fork or cross.

Each part of that state is kept as all the values that fit, so the sampled worlds vary only in what is still open.
"""

import math

import numpy as np

from hitl.envs.kernel.collisions import clearance
from hitl.envs.kernel.drivers import braking, choose_lane
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import clamp, locate, wrap
from hitl.envs.kernel.neighbours import AHEAD, neighbour
from hitl.envs.kernel.state import DIRECT, IDM, MAX_SPEED, NONE, OBSTACLE, VEHICLE, record
from hitl.envs.scene import HEADING, MAX_OBJECTS, SPEED, Scene, X, Y
from hitl.world_model.physics.driver_sampling import SPEED_DOUBT, UNKNOWN, aim
from hitl.world_model.physics.junctions import PARTS, right_of_way_clock
from hitl.world_model.physics.lane_intent import find_ways
from hitl.world_model.physics.speed_intent import LEAST, MOST, find_pace
from hitl.world_model.reconstruction import STANDING, blank_worlds, place

CLUE = record(
    ways="4i2",  # the lanes that the driver could be steering for
    way_count="i2",  # 0 if it follows none
    miss="f4",  # m, of the best replay of its steering
    slowest="f4",  # m/s: the range of its target speed
    fastest="f4",
    yielding="f4",  # chances
    wrecked="f4",
    tempted=f"{PARTS}i1",  # it would have changed lanes, had it thought of that in this part of the decision
    strange="f4",  # from SURE to 1: how badly the typical driver and an exact sensor explain the traffic
)
SURE = 0.1
PUZZLING = 0.4  # m or m/s by which a replay misses when it explains nothing
TOUCHING, NEAR = 0.3, 4.0  # m between bodies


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
    car.x = past[X] + blend * (seen.x - past[X]) + early * math.cos(past[HEADING]) + late * math.cos(seen.heading)
    car.y = past[Y] + blend * (seen.y - past[Y]) + early * math.sin(past[HEADING]) + late * math.sin(seen.heading)
    car.heading, car.speed = past[HEADING] + share * turn, past[SPEED] + share * (seen.speed - past[SPEED])
    car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)


@part
def _note_pressures(road: Records, world: Record, cars: Records, me: int, instant: int, out: Records) -> None:
    """Widen the parts of the decision on both sides of an instant by what then held a driver back or tempted it."""
    (lanes, rules), (held, clue), car = road, out, cars[me]
    least = most = braking(
        lanes, rules, cars, car, car, neighbour(lanes, rules, cars, world.count, me, car.lane, AHEAD)
    )
    for way in clue.ways[: clue.way_count]:
        if way != car.lane:
            front = neighbour(lanes, rules, cars, world.count, me, way, AHEAD)
            most = max(most, braking(lanes, rules, cars, car, car, front))
    choose_lane(lanes, rules, cars, world.count, me, least)
    tempted, car.target_lane = car.target_lane != car.lane, car.lane
    if instant < PARTS:
        held[LEAST, instant], held[MOST, instant], clue.tempted[instant] = least, most, tempted
    if instant > 0:
        held[LEAST, instant - 1] = min(held[LEAST, instant - 1], least)
        held[MOST, instant - 1] = max(held[MOST, instant - 1], most)
        clue.tempted[instant - 1] &= tempted


@part
def _relive(road: Records, moment: Record, world: Record, cars: Records, held: Records, clues: Records) -> None:
    """Move everyone through the last decision, and back to the present."""
    lanes, rules = road
    for instant in range(PARTS + 1):
        _pose_between(moment[0], rules.dt * rules.ticks, instant / PARTS, cars[0])
        for index in range(world.count):
            car = cars[index]
            if index and car.kind != OBSTACLE:
                _pose_between(moment[1][car.id], rules.dt * rules.ticks, instant / PARTS, car)
            locate(lanes, car)
            car.target_lane = car.lane
        for me in range(1, world.count):
            if cars[me].kind == IDM:
                _note_pressures(road, world, cars, me, instant, (held[cars[me].id], clues[cars[me].id]))


@part
def _wreck_chance(cars: Records, count: int, me: int, seen: Record, period: float, puzzling: bool) -> float:
    """A wreck touches another car, or slides on with its speed falling by a factor e each second."""
    room = math.inf
    for other in range(1, count):
        if other != me:
            room = min(room, max(clearance(cars[me], cars[other])))
    sliding = abs(seen.speed / seen.past[0, SPEED] / math.exp(-period) - 0.97) < 0.03 * period
    sliding &= abs(seen.heading - seen.past[0, HEADING]) < 1e-4
    return 1.0 if sliding or room < TOUCHING else 0.5 * (puzzling and room < NEAR)


@part
def _read_pose(lanes: Records, car: Record, clue: Record) -> None:
    """With no history. In a bend, one pose cannot tell a lane change from a car that has yet to settle."""
    aim(lanes, car, 0.0)
    clue.ways[0], clue.ways[1] = car.lane, car.target_lane
    clue.way_count = 0 if car.kind == DIRECT else 1 + (car.target_lane != car.lane)
    clue.slowest, clue.fastest = max(car.speed - SPEED_DOUBT, STANDING), max(car.speed + SPEED_DOUBT, STANDING)


@part
def _read_moment(road: Records, moment: Record, world: Record, cars: Records, scratch: Records, clues: Records) -> None:
    (lanes, rules), (ego, objects), held = road, moment, scratch[2]
    place(lanes, rules, moment, math.inf, world, cars)
    for me in range(1, world.count):
        car, seen, clue = cars[me], objects[cars[me].id], clues[cars[me].id]
        if car.kind == IDM and not math.isnan(seen.past[0, X]):
            find_ways(road, seen, car.lane, scratch, clue)
        if car.kind == IDM and clue.way_count == 0:
            _read_pose(lanes, car, clue)
    _relive(road, moment, world, cars, held, clues)
    interval, since = right_of_way_clock(rules, ego.time)
    puzzles, known = 0.0, 0
    for me in range(1, world.count):
        car, seen, clue = cars[me], objects[cars[me].id], clues[cars[me].id]
        miss = 0.0
        if car.kind == IDM and not math.isnan(seen.past[0, X]):
            limit = min(lanes[car.lane].speed_limit, MAX_SPEED)
            miss = max(clue.miss, find_pace(rules, seen, held[car.id], limit, (interval, since or interval), clue))
        clue.wrecked = _wreck_chance(cars, world.count, me, seen, rules.dt * rules.ticks, miss > PUZZLING)
        if miss > 0 and not clue.wrecked:
            puzzles, known = puzzles + min(miss / PUZZLING, 1.0), known + 1
    for clue in clues:
        clue.strange = clamp(puzzles / known, SURE, 1.0) if known else UNKNOWN if ego.time == 0 else SURE


@kernel
def _read(road: Records, scene: Records, worlds: Records, cars: Records, scratch: Records, clues: Records) -> None:
    for row in range(len(clues)):
        _read_moment((road[0], road[1][0]), (scene[0][row], scene[1][row]), worlds[0], cars[0], scratch, clues[row])


def evidence_of(scene: Scene) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A scene's EGO and OBJECT records, and a CLUE for each slot. A straight road needs none: see `timers`."""
    road = scene.road
    clues = np.zeros((len(scene), 0 if road.rules["parallel"][0] else MAX_OBJECTS), CLUE)
    if clues.size:
        scratch = np.zeros(1, VEHICLE), np.empty(len(road.lanes)), np.empty((MAX_OBJECTS, 2, PARTS))
        scratch[0]["impact_from"] = NONE
        _read((road.lanes, road.rules), (scene.ego, scene.objects), *blank_worlds(), scratch, clues)
    return scene.ego, scene.objects, clues
