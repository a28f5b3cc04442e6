"""Worlds that a world model makes from a scene, and playing them on."""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.random import mix
from hitl.envs.kernel.state import DIRECT, IDM
from hitl.envs.kernel.traffic import tick
from hitl.envs.scene import MAX_OBJECTS
from hitl.world_model.learned.correction import drive_learned, hand_to_network
from hitl.world_model.physics.driver_sampling import Draw, sample_drivers
from hitl.world_model.physics.driver_state import Evidence
from hitl.world_model.physics.margins import Margins
from hitl.world_model.reconstruction import place


class Dynamics(NamedTuple):
    """All that decides how a world moves. Each thread needs its own."""

    lanes: Records
    rules: Record
    margins: Margins
    correction: Record
    room: Records  # see `network_space`


def no_tracks(count: int) -> np.ndarray:
    """Tracks are (scenes, decisions + 1, MAX_OBJECTS, 2) waypoints from someone else's world model. Ours needs none."""
    return np.empty((count, 0, MAX_OBJECTS, 2), np.float32)


@part
def make_world(dynamics: Dynamics, moment: Evidence, horizon: float, draw: Draw, world: Record, cars: Records) -> None:
    """Fill one sampled world with what matters in the next `horizon` seconds."""
    lanes, rules = dynamics.lanes, dynamics.rules
    place(lanes, rules, (moment.ego, moment.objects), horizon, world, cars)
    cars[0].crashed = False  # it starts from a whole car, whatever it is asked
    world.seed = mix(draw.key, draw.sample) if draw.sample else 0
    sample_drivers(lanes, rules, dynamics.margins, moment, draw, world, cars)
    if dynamics.correction.active:
        hand_to_network(rules, dynamics.correction, moment, world, cars)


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
