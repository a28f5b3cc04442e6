"""From a `Scene` to the vehicles of a world that can be simulated, with nothing yet guessed of their intentions."""

import math

import numpy as np

from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.neighbours import rerank
from hitl.envs.kernel.random import mix
from hitl.envs.kernel.state import CAR_LENGTH, COMMANDED, IDM, MAX_SPEED, NONE, OBSTACLE, VEHICLE, WORLD
from hitl.envs.kernel.traffic import add, clear
from hitl.envs.scene import MAX_OBJECTS, SPEED, Scene
from hitl.envs.sensor import copy_own_state

STANDING = 0.5  # m/s
HEADROOM = 5.0  # m/s that a car may yet gain, once it has shown that highway-env's top speed does not hold it


def blank_worlds(count: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Room for `place`: (count,) WORLD and (count, 1 + MAX_OBJECTS) VEHICLE."""
    return np.zeros(count, WORLD), np.zeros((count, 1 + MAX_OBJECTS), VEHICLE)


@part
def scene_key(ego: Record, seed: int) -> int:
    """A key for sampling that depends on the scene alone, and not on rounding in its last digits."""
    return mix(mix(seed, int(abs(ego.x) * 8.137 + 0.37)), int(ego.time * 16 + 0.5))


@part
def _matters(ego: Record, seen: Record, horizon: float) -> bool:
    """On a parallel road: whether an object is ahead, where even a far one makes others pull out, or may catch up."""
    return ego.x - seen.x < 45 + max(seen.speed * math.cos(seen.heading) - ego.speed, 0.0) * horizon


@part
def place(lanes: Records, rules: Record, moment: Record, horizon: float, world: Record, cars: Records) -> None:
    """Put the ego of the (EGO, OBJECTs) pair `moment` in place 0, then what matters. A car's id is its slot."""
    ego, objects = moment
    clear(world)
    copy_own_state(ego, add(lanes, rules, world, cars, COMMANDED, (ego.x, ego.y, ego.heading, ego.speed)))
    cars[0].id, world.conditions = NONE, ego.conditions
    for obstacles in (False, True):  # the kernel wants obstacles last
        for slot in range(ego.objects):
            seen = objects[slot]
            parked = rules.parallel and abs(seen.speed) < STANDING and not abs(seen.past[0, SPEED]) > STANDING
            if (parked or seen.intangible or seen.length < CAR_LENGTH / 2) != obstacles:
                continue
            if horizon == math.inf or not rules.parallel or _matters(ego, seen, horizon):
                speed = 0.0 if obstacles else seen.speed * 1.0
                pose = (seen.x * 1.0, seen.y * 1.0, seen.heading * 1.0, speed)
                car = add(lanes, rules, world, cars, OBSTACLE if obstacles else IDM, pose)
                car.id, car.length, car.width, car.checks_collisions = slot, seen.length, seen.width, False
                car.description, car.intangible = seen.description, seen.intangible
                car.overspeed = speed - MAX_SPEED + HEADROOM if speed > MAX_SPEED + 0.1 else 0.0
    rerank(cars, world.count)


@kernel
def _place_all(lanes: Records, rules: Record, egos: Records, objects: Records, worlds: Records, cars: Records) -> None:
    for row in range(len(worlds)):
        place(lanes, rules, (egos[row], objects[row]), math.inf, worlds[row], cars[row])


def reconstruct(scene: Scene) -> tuple[np.ndarray, np.ndarray]:
    """The WORLD and VEHICLE records of just what a scene shows, for code that reads simulator state."""
    worlds, cars = blank_worlds(len(scene))
    _place_all(scene.road.lanes, scene.road.rules[0], scene.ego, scene.objects, worlds, cars)
    return worlds, cars
