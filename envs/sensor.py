"""The only way from a simulator's state to a `Scene`. It reads the ego, and others' pose, size and description."""

import math
from dataclasses import dataclass

import numpy as np

from hitl.envs.kernel.jit import Record, Records, kernel, part, spread
from hitl.envs.kernel.random import keyed_normal, mix
from hitl.envs.kernel.state import MAX_ROUTE, NONE
from hitl.envs.scene import HEADING, HISTORY, MAX_OBJECTS, SIGHT, SPEED, Scene, X, Y

INTANGIBLE_PLACES = 10  # of a full scene, at most


@dataclass(frozen=True)
class Noise:
    """Standard deviations of what is measured about other objects."""

    position: float = 0.0  # m
    heading: float = 0.0  # rad
    speed: float = 0.0  # m/s


@part
def copy_own_state(source: Record, to: Record) -> None:
    """Copy what a driver knows of their own car, between an EGO and a VEHICLE in either direction."""
    to.x, to.y, to.heading, to.speed = source.x, source.y, source.heading, source.speed
    to.length, to.width, to.crashed = source.length, source.width, source.crashed
    to.lane, to.target_lane, to.target_speed = source.lane, source.target_lane, source.target_speed
    driven = source.route_at  # dropped, as highway-env drops it
    to.route_at, to.route_end, to.route_lane = 0, source.route_end - driven, NONE if driven else source.route_lane
    for k in range(MAX_ROUTE):
        to.route[k] = source.route[driven + k] if k < to.route_end else 0


@part
def _remember(now: Record, before: Record, known: bool) -> None:
    past = now.past
    past[0, X], past[0, Y], past[0, HEADING], past[0, SPEED] = before.x, before.y, before.heading, before.speed
    for age in range(HISTORY):
        for column in range(4):
            if not known:
                past[age, column] = math.nan
            elif age:
                past[age, column] = before.past[age - 1, column]


@part
def _least_wanted(objects: Records, cars: Records, car: Record, distance: float) -> int:
    """The slot of a full list that `car` takes, or NONE. Rows of roadside things must not hide the traffic."""
    intangible, furthest = car.intangible * 1, NONE
    for slot in range(MAX_OBJECTS):
        if cars[objects[slot].id].intangible:
            intangible, furthest = intangible + 1, slot
    if intangible <= INTANGIBLE_PLACES:
        return MAX_OBJECTS - 1 if distance < objects[-1].x else NONE
    return furthest if distance < objects[furthest].x or not car.intangible else NONE


@part
def _nearest(world: Record, cars: Records, sight: float, objects: Records) -> int:
    """Put the list index (in `id`) and squared distance (in `x`) of the nearest objects into `objects`."""
    me, found = cars[world.ego], 0
    for index in range(world.count):
        distance = (cars[index].x - me.x) ** 2 + (cars[index].y - me.y) ** 2
        if index == world.ego or distance > sight * sight:
            continue
        if found == MAX_OBJECTS:
            dropped = _least_wanted(objects, cars, cars[index], distance)
            if dropped == NONE:
                continue
            for slot in range(dropped, MAX_OBJECTS - 1):
                objects[slot].x, objects[slot].id = objects[slot + 1].x, objects[slot + 1].id
        found = min(found + 1, MAX_OBJECTS)
        slot = found - 1
        while slot > 0 and objects[slot - 1].x > distance:
            objects[slot].x, objects[slot].id = objects[slot - 1].x, objects[slot - 1].id
            slot -= 1
        objects[slot].x, objects[slot].id = distance, index
    return found


@part
def perceive(
    world: Record, cars: Records, sight: float, noise: Records, last: tuple[Record, Records], now: Records
) -> None:
    """Fill the (EGO, OBJECTs) pair `now`, carrying history over from the pair `last`."""
    (last_ego, last_objects), (ego, objects) = last, now
    continuing = world.time > 0
    copy_own_state(cars[world.ego], ego)
    _remember(ego, last_ego, continuing)
    ego.time, ego.sight, ego.objects = world.time, sight, _nearest(world, cars, sight, objects)
    ego.conditions = world.conditions
    for slot in range(ego.objects):
        seen = objects[slot]
        car = cars[seen.id]
        seen.id, seen.length, seen.width = car.id, car.length, car.width
        seen.description, seen.intangible = car.description, car.intangible
        seen.x, seen.y, seen.heading, seen.speed = car.x, car.y, car.heading, car.speed
        if noise[0] + noise[1] + noise[2] > 0:
            key = mix(mix(world.seed, world.ticks), car.id)
            seen.x += noise[0] * keyed_normal(key, 0)
            seen.y += noise[0] * keyed_normal(key, 1)
            seen.heading += noise[1] * keyed_normal(key, 2)
            seen.speed += noise[2] * keyed_normal(key, 3)
        match = NONE
        for earlier in range(last_ego.objects if continuing else 0):
            if last_objects[earlier].id == car.id:
                match = earlier
                break
        _remember(seen, last_objects[match], match != NONE)


@kernel
def _sense(
    worlds: Records, cars: Records, moved: Records, sight: Records, noise: Records, last: Records, now: Records
) -> None:
    for row in range(len(worlds)):
        if moved[row]:
            before, after = (last[0][row], last[1][row]), (now[0][row], now[1][row])
            perceive(worlds[row], cars[row], sight[row], noise, before, after)
        else:
            now[0][row] = last[0][row]
            for slot in range(last[0][row].objects):
                now[1][row, slot] = last[1][row, slot]


class Sensor:
    """Keeps the history of a batch of worlds. Call `read` after every reset and every step."""

    def __init__(self, blank: Scene, noise: Noise) -> None:
        self.scene = blank
        self.sight = np.full(len(blank), SIGHT)  # m, for each world
        self._noise = np.array([noise.position, noise.heading, noise.speed], float)

    def read(self, worlds: np.ndarray, cars: np.ndarray, moved: np.ndarray) -> None:
        """Replace `scene` with a new one, in which the rows marked in `moved` are sensed afresh."""
        last, now = self.scene, Scene.empty(self.scene.road, len(worlds))

        def work(rows: slice) -> None:
            before, after = (last.ego[rows], last.objects[rows]), (now.ego[rows], now.objects[rows])
            _sense(worlds[rows], cars[rows], moved[rows], self.sight[rows], self._noise, before, after)

        spread(work, len(worlds), grain=512)
        self.scene = now
