"""When each driver will next think of changing lanes, inferred by replaying the last decision.

A driver who had every reason to pull out a second ago, and has not, is about to. One who did shows exactly when.
"""

import math

import numpy as np

from hitl.envs.kernel.drivers import LANE_CHANGE_PERIOD
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import locate
from hitl.envs.kernel.neighbours import rerank
from hitl.envs.kernel.random import keyed_uniform, mix
from hitl.envs.kernel.state import IDM, OBSTACLE
from hitl.envs.kernel.traffic import tick
from hitl.envs.scene import HEADING, MAX_OBJECTS, SPEED, X, Y
from hitl.world_model.physics.driver_sampling import FAMILIAR, aim
from hitl.world_model.planning.search import copy_world

PHASES = 6  # of a driver's cycle, each replayed once
TOLERANCE = 0.3  # m sideways, by which a replay may miss more than the best one does
# In one sample everyone with the slightest reason pulls out at once. That is the one move that the ego cannot answer
# when it changes lanes itself, so it is covered whatever the replay says.
EAGER, EAGER_GAIN = 2, 0.05


def replay_space() -> np.ndarray:
    """For each slot and phase: how far the replay missed, and the timer that it ended with."""
    return np.empty((MAX_OBJECTS, PHASES, 2))


@part
def _rewind(road: Records, moment: Record, world: Record, cars: Records) -> None:
    (lanes, rules), (ego, objects) = road, moment
    for index in range(world.count):
        car = cars[index]
        past = objects[car.id].past if index else ego.past
        if car.kind == OBSTACLE:
            break
        if math.isnan(past[0, X]):
            car.x -= car.speed * car.cos * rules.dt * rules.ticks
            continue
        car.x, car.y, car.heading, car.speed = past[0, X], past[0, Y], past[0, HEADING], past[0, SPEED]
        car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)
        locate(lanes, car)
        if car.kind == IDM:
            car.target_lane = car.lane
            aim(lanes, car, 0.0)
    rerank(cars, world.count)


@part
def replay(road: Records, moment: Record, stack: Records, out: Records) -> None:
    """Fill `out` from the likeliest world, at level 0 of the search's stack. Levels 1 and 2 are scratch."""
    lanes, rules = road
    world, cars = stack[0][2, 0], stack[1][2, 0]
    copy_world(stack, 0, 1, 0)
    _rewind(road, moment, stack[0][1, 0], stack[1][1, 0])
    for phase in range(PHASES):
        copy_world(stack, 1, 2, 0)
        for index in range(1, world.count):
            cars[index].timer = (LANE_CHANGE_PERIOD + rules.dt) * ((phase + index) % PHASES + 0.5) / PHASES
        for _ in range(rules.ticks):
            tick(lanes, rules, world, cars)
        for index in range(1, world.count):
            car = cars[index]
            seen = moment[1][car.id]
            missed = 0.0 if math.isnan(seen.past[0, X]) else abs(car.y - seen.y)
            out[car.id, phase, 0], out[car.id, phase, 1] = missed, car.timer


@part
def set_timers(replays: Records, draw: Record, strange: float, world: Record, cars: Records) -> None:
    """Give each driver the timer of a replay that fits, going through those evenly from sample to sample."""
    key, sample, samples = draw
    for index in range(1, world.count):
        car, own = cars[index], replays[cars[index].id]
        if sample == EAGER:
            car.timer, car.change_gain = 2 * LANE_CHANGE_PERIOD, min(car.change_gain, EAGER_GAIN)
            continue
        if sample and keyed_uniform(mix(key, sample), car.id) < strange - FAMILIAR:
            continue  # the replay is only as good as the model of drivers
        limit, fitting = min(own[:, 0]) + TOLERANCE, 0
        for phase in range(PHASES):
            fitting += own[phase, 0] <= limit
        if fitting == PHASES:
            continue
        chosen = int((keyed_uniform(key, car.id) + sample / samples) % 1 * fitting)
        for phase in range(PHASES):
            chosen -= own[phase, 0] <= limit
            if chosen < 0:
                car.timer = own[phase, 1]
                break
