"""Rolling the ensemble forward: all vehicles move a decision at a time, and see each other's moves."""

import math

import numpy as np
import torch

from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import clamp, coordinates, has_lane, heading_at, position
from hitl.envs.kernel.neighbours import AHEAD, lead, neighbour
from hitl.envs.kernel.random import keyed_uniform, mix
from hitl.envs.kernel.state import MAX_SPEED, NONE
from hitl.envs.scene import HISTORY, MAX_OBJECTS, Scene
from hitl.world_model.learned.ensemble import LOG_CHANCE, MEAN, MEMORY, SCALE, Ensemble
from hitl.world_model.learned.features import (
    ACCELERATION,
    DRIFT,
    KEEP,
    LEFT,
    OFFSET,
    RIGHT,
    SURGE,
    first_rows,
    follows_lane,
    lane_pose,
    surroundings,
)
from hitl.world_model.reconstruction import blank_worlds, place, scene_key

AWAY = 1e5  # m: off every road


@part
def _choose_manoeuvre(lane: Record, prediction: Records, quantile: float, boldness: float) -> int:
    """The manoeuvre at `quantile` of their distribution, with the odds of a lane change times `boldness`."""
    left = boldness * math.exp(prediction[LEFT, LOG_CHANCE]) * has_lane(lane, -1)
    right = boldness * math.exp(prediction[RIGHT, LOG_CHANCE]) * has_lane(lane, 1)
    keep = math.exp(prediction[KEEP, LOG_CHANCE])
    drawn = quantile * (left + keep + right)
    return LEFT if drawn < left else KEEP if drawn <= left + keep else RIGHT


@part
def _travel(lanes: Records, index: int, along: float, key: int) -> tuple[int, float]:
    """The lane and place reached at `along` on lane `index`. Routes are hidden, so `key` picks a way at forks."""
    for _ in range(len(lanes)):
        lane = lanes[index]
        if along <= lane.length or lane.exits == 0:
            break
        road = lane.exit[int(keyed_uniform(key, lane.first) * lane.exits)]
        x, y = position(lane, lane.length, 0.0)
        index = road
        for other in range(road + 1, road + lanes[road].count):
            if abs(coordinates(lanes[other], x, y)[1]) < abs(coordinates(lanes[index], x, y)[1]):
                index = other
        along += coordinates(lanes[index], x, y)[0] - lane.length
    return index, along


@part
def _drive(road: Records, car: Record, prediction: Records, draws: Records, key: int) -> None:
    """Move a car by one decision, at the quantiles `draws` of its predicted manoeuvre and acceleration."""
    lanes, period = road[0], road[1].dt * road[1].ticks
    manoeuvre = _choose_manoeuvre(lanes[car.lane], prediction, draws[0], draws[2])
    mean, scale = prediction[manoeuvre, MEAN:SCALE], prediction[manoeuvre, SCALE:]
    laplace = math.copysign(math.log(max(1 - 2 * abs(draws[1] - 0.5), 0.02)), draws[1] - 0.5)
    speed = clamp(car.speed + (mean[ACCELERATION] + laplace * scale[ACCELERATION]) * period, 0.0, MAX_SPEED)
    forward = max((car.speed + speed) / 2 + mean[SURGE], 0.0) * period
    along, across, _ = lane_pose(lanes, car)
    shift = (manoeuvre - KEEP) * lanes[car.lane].width + mean[OFFSET] - across
    index, along = _travel(lanes, car.lane, along + forward, key)
    car.x, car.y = position(lanes[index], along, across + clamp(shift, -forward, forward))
    car.heading = heading_at(lanes[index], along) + math.asin(clamp(mean[DRIFT] / max(speed, 1.0), -0.7, 0.7))
    car.speed = speed


@part
def _record(seen: Record, pose: Records, x: float, y: float, heading: float, speed: float) -> None:
    """Give an EGO or OBJECT a new pose, keeping its history, and note it in `pose`."""
    for age in range(HISTORY - 1, 0, -1):
        for column in range(4):
            seen.past[age, column] = seen.past[age - 1, column]
    seen.past[0, 0], seen.past[0, 1], seen.past[0, 2], seen.past[0, 3] = seen.x, seen.y, seen.heading, seen.speed
    seen.x, seen.y, seen.heading, seen.speed = x, y, heading, speed
    pose[0], pose[1], pose[2], pose[3] = x, y, heading, speed


@part
def _catches_up(lanes: Records, rules: Record, world: Record, cars: Records) -> bool:
    """Whether the ego would reach the vehicle ahead of it within a decision."""
    me = cars[0]
    front = neighbour(lanes, rules, cars, world.count, 0, me.lane, AHEAD)
    if front == NONE:
        return False
    closed = (me.speed - cars[front].speed) * rules.dt * rules.ticks
    return 0 < lead(lanes, rules, me, cars[front]) < me.length + closed


@kernel
def _keys(ego: Records, seed: int, keys: Records) -> None:
    for row in range(len(keys)):
        keys[row] = scene_key(ego[row], seed)


@kernel
def _advance(given: Records, scene: Records, predicted: Records, chance: Records, room: Records, out: Records) -> None:
    lanes, rules, world, cars = given[0], given[1][0], room[0][0], room[1][0]
    (starts, predictions), (keys, strata, step, boldness) = predicted, chance
    for row in range(len(keys)):
        ego, objects, poses = scene[0][row], scene[1][row], out[row, step]
        place(lanes, rules, (ego, objects), math.inf, world, cars)
        # Past this point the ego must have done something else, so it leaves rather than drive through a car.
        away = AWAY * (ego.y > AWAY / 2 or _catches_up(lanes, rules, world, cars))
        _record(ego, poses[0], poses[0, 0], poses[0, 1] + away, poses[0, 2], poses[0, 3])
        for me in range(1, world.count):
            car, key = cars[me], mix(keys[row], cars[me].id)
            if not follows_lane(lanes, car):
                reach = car.speed * rules.dt * rules.ticks
                car.x, car.y = car.x + reach * car.cos, car.y + reach * car.sin
            elif math.isnan(strata[row]):
                _drive((lanes, rules), car, predictions[starts[row] + car.id], (0.5, 0.5, 1.0), key)
            else:
                turn, pedal = keyed_uniform(key, 2 * step) + strata[row], keyed_uniform(key, 2 * step + 1) + strata[row]
                draws, way = (turn % 1, pedal % 1, boldness), mix(key, int(-1 - 1000 * strata[row]))
                _drive((lanes, rules), car, predictions[starts[row] + car.id], draws, way)
            _record(objects[car.id], poses[1 + car.id], car.x, car.y, car.heading, car.speed)


def roll_out(
    ensemble: Ensemble, scene: Scene, ego_path: np.ndarray, strata: np.ndarray, seed: int, boldness: float = 1.0
) -> np.ndarray:
    """Poses of the objects, (batch, members, decisions + 1, MAX_OBJECTS, 4), as the ego follows `ego_path`.

    `ego_path` is (batch, decisions + 1, 4). `strata`, (members,), shifts each member's random quantiles, so that few
    samples cover the distribution evenly. NaN asks for the median instead.
    """
    members, batch, moments = len(strata), len(scene), ego_path.shape[1]
    worlds = Scene.concatenate([scene] * members)
    road, starts, room = (scene.road.lanes, scene.road.rules), first_rows(worlds), blank_worlds()
    poses = np.full((members * batch, moments, 1 + MAX_OBJECTS, 4), np.nan, np.float32)
    poses[:, :, 0] = np.tile(ego_path, (members, 1, 1))
    for column, name in enumerate(("x", "y", "heading", "speed")):
        poses[:, 0, 1:, column] = np.where(worlds.visible, worlds.objects[name], np.nan)
    keys, shifts = np.empty(len(worlds), np.uint64), np.repeat(strata, batch)
    _keys(worlds.ego, seed, keys)
    vehicles = int(starts[batch])
    memory = torch.zeros(members, vehicles, MEMORY, dtype=torch.float64)
    for step in range(1, moments):
        features = (
            torch.from_numpy(surroundings(worlds, ~np.isnan(shifts))[0]).double().unflatten(0, (members, 1, vehicles))
        )
        predictions, memory = ensemble(features, memory)
        predicted = starts, predictions.flatten(0, 2).float().numpy()
        _advance(road, (worlds.ego, worlds.objects), predicted, (keys, shifts, step, boldness), room, poses)
    return poses.reshape(members, batch, *poses.shape[1:]).swapaxes(0, 1)[:, :, :, 1:]
