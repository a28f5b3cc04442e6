"""Worlds that a world model makes from a scene, and playing them on."""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.neighbours import rank_afresh
from hitl.envs.kernel.random import mix
from hitl.envs.kernel.state import DIRECT, IDM, OBSTACLE, SCRIPTED
from hitl.envs.kernel.traffic import tick
from hitl.envs.road import Road
from hitl.envs.scene import MAX_OBJECTS
from hitl.world_model.learned.correction import drive_learned, hand_to_network
from hitl.world_model.physics.driver_sampling import Draw, sample_drivers
from hitl.world_model.physics.driver_state import Evidence
from hitl.world_model.physics.margins import Margins
from hitl.world_model.reconstruction import place

LONG_TICK = 0.2  # s, as in highway-fast-v0. The steering controller overshoots in longer ones
SETTLED = 1e-3  # m and rad from a lane's centre. A car exactly on it costs half as much to move
FAR, FAR_SECONDS = 40.0, 3.0  # a car is far ahead by this many metres, and this long of the closing speed,
FAR_SPEED = 5.0  # were the ego faster by so many m/s


class Dynamics(NamedTuple):
    """All that decides how a world moves. Each thread needs its own."""

    lanes: Records
    rules: Record
    coarse: Record  # the same with long ticks, for what is over a decision ahead
    margins: Margins
    correction: Record
    room: Records  # see `network_space`


def coarsened(road: Road) -> np.ndarray:
    """The road's RULES with as many ticks taken at once as fit into LONG_TICK, and evenly into a move."""
    rules, hold = road.rules.copy(), ticks_of_a_move(road)
    fitting = range(1, int(LONG_TICK / rules["dt"][0] + 1e-6) + 1)
    stride = max((count for count in fitting if hold % count == 0), default=1)
    rules["dt"] *= stride
    rules["ticks"] = np.maximum(rules["ticks"] // stride, 1)
    return rules


def ticks_of_a_move(road: Road) -> int:
    """Moves after the action last about a second, however often the ego decides."""
    return max(1, round(1 / road.period)) * int(road.rules["ticks"][0])


def no_tracks(count: int) -> np.ndarray:
    """Tracks are (scenes, decisions + 1, MAX_OBJECTS, 2) waypoints from someone else's world model. Ours needs none."""
    return np.empty((count, 0, MAX_OBJECTS, 2), np.float32)


@part
def _is_far_ahead(me: Record, car: Record) -> bool:
    return car.kind != OBSTACLE and car.x - me.x > FAR + FAR_SECONDS * max(me.speed + FAR_SPEED - car.speed, 0.0)


@part
def _thin_out(world: Record, cars: Records) -> None:
    """Of the cars far ahead, keep the nearest in each lane, for others to follow. Cars are listed nearest first."""
    kept, led = 1, 0
    for index in range(1, world.count):
        car = cars[index]
        if _is_far_ahead(cars[0], car):
            if led >> car.lane % 64 & 1:
                continue
            led |= 1 << car.lane % 64
        cars[kept] = car
        kept += 1
    world.count = kept
    rank_afresh(world, cars)


@part
def _populate(dynamics: Dynamics, moment: Evidence, draw: Draw, world: Record, cars: Records) -> None:
    lanes, rules = dynamics.lanes, dynamics.rules
    cars[0].crashed = False  # it starts from a whole car, whatever it is asked
    world.seed = mix(draw.key, draw.sample) if draw.sample else 0
    for car in cars[1 : world.count if rules.parallel else 0]:
        if abs(car.y - lanes[car.lane].y) + abs(car.heading) < SETTLED:
            car.y, car.heading, car.cos, car.sin = lanes[car.lane].y, 0.0, 1.0, 0.0
    sample_drivers(lanes, rules, dynamics.margins, moment, draw, world, cars)
    if dynamics.correction.active:
        hand_to_network(rules, dynamics.correction, moment, world, cars)


@part
def make_near_world(
    dynamics: Dynamics, moment: Evidence, horizon: float, draw: Draw, world: Record, cars: Records
) -> None:
    """As `make_world`, but far ahead on a straight road, cars only lead the near ones and carry on."""
    place(dynamics.lanes, dynamics.rules, (moment.ego, moment.objects), horizon, world, cars)
    if dynamics.rules.parallel:
        _thin_out(world, cars)
    _populate(dynamics, moment, draw, world, cars)
    for car in cars[1 : world.count if dynamics.rules.parallel else 0]:
        if car.kind < DIRECT and _is_far_ahead(cars[0], car):
            car.kind, car.push = SCRIPTED, min(moment.drivers[car.id].acceleration, 0.0)
            car.target_speed = max(car.speed + car.push * FAR_SECONDS / 2, 0.0)


@part
def make_world(dynamics: Dynamics, moment: Evidence, horizon: float, draw: Draw, world: Record, cars: Records) -> None:
    """Fill one sampled world with what matters in the next `horizon` seconds."""
    place(dynamics.lanes, dynamics.rules, (moment.ego, moment.objects), horizon, world, cars)
    _populate(dynamics, moment, draw, world, cars)


@part
def follow_tracks(rules: Record, tracks: Records, world: Record, cars: Records, ticks: int) -> None:
    """Send each driven car straight to its waypoint of `ticks` later, if there are any waypoints."""
    waypoint = min((world.ticks + ticks) // rules.ticks, len(tracks) - 1)
    seconds = (waypoint * rules.ticks - world.ticks) * rules.dt
    for car in cars[1 : world.count if seconds > 0 else 0]:
        dx, dy = tracks[waypoint, car.id, 0] - car.x, tracks[waypoint, car.id, 1] - car.y
        if IDM <= car.kind <= DIRECT and not math.isnan(dx + dy):
            car.kind, car.acceleration, car.slip, car.speed = DIRECT, 0.0, 0.0, math.hypot(dx, dy) / seconds
            if car.speed > 1:
                car.heading = math.atan2(dy, dx)
                car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)


@part
def tick_world(dynamics: Dynamics, world: Record, cars: Records) -> None:
    lanes, rules = dynamics.lanes, dynamics.rules
    if dynamics.correction.active and world.ticks % rules.ticks == 0:
        drive_learned(lanes, rules, dynamics.correction, dynamics.room, world, cars)
    tick(lanes, rules, world, cars)
