"""The learned correction: a small network that says, once a decision, how a driver departs from plain physics.

The physics is only that a car brakes enough not to reach the one ahead. The network adds the usual acceleration, the
chances of each surprise around it, and the chances of starting a lane change. It runs inside the kernels.
"""

import math

import numpy as np

from hitl.envs.kernel.drivers import braking
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import clamp, has_lane, reachable
from hitl.envs.kernel.neighbours import AHEAD, BEHIND, neighbour, spacing
from hitl.envs.kernel.random import keyed_uniform, mix
from hitl.envs.kernel.state import IDM, LEARNED, MAX_SPEED, NONE, record
from hitl.envs.scene import SPEED
from hitl.world_model.physics.driver_state import Evidence

_OWN, _PER_SIDE, _FLOW = 13, 7, 6
FEATURES, WIDTH = _OWN + 2 * _PER_SIDE + _FLOW, 32
SURPRISES = np.array([-5.5, -4.0, -2.5, -1.5, -0.8, -0.3, 0.3, 0.8, 1.5])  # m/s^2: the edges between their classes
LEVELS = len(SURPRISES) + 1
MEAN, SURPRISE, CHANGE = 0, 1, 1 + LEVELS  # where outputs start; the changes are left, none and right
OUTPUTS = CHANGE + 3
HARDEST = 9.0  # m/s^2
FLOW_BEHIND, FLOW_AHEAD = 20.0, 80.0  # m of traffic whose flow a driver goes with
SETTLING = 0.08  # m/s at which a driver who merely wanders in their lane returns to its centre

CORRECTION = record(
    active="?",
    lateral_speed="f4",  # m/s, in a lane change
    wander="f4",  # m from their lane's centre, within which drivers who keep it stay
    levels=f"{LEVELS}f4",  # m/s^2: the mean surprise of each class
    hidden_weights=f"({FEATURES},{WIDTH})f4",
    hidden_bias=f"{WIDTH}f4",
    output_weights=f"({WIDTH},{WIDTH})f4",  # padded, so that both layers are one loop over whole vectors
    output_bias=f"{WIDTH}f4",
)
NO_CORRECTION = np.zeros(1, CORRECTION)


def network_space() -> np.ndarray:
    """Room for the features, the hidden layer and the outputs."""
    return np.zeros((3, max(FEATURES, WIDTH)), np.float32)


@part
def _spacing(lanes: Records, rules: Record, cars: Records, count: int, me: int, lane: int, side: int) -> Record:
    """The neighbour AHEAD or BEHIND in `lane`, the gap to it, and how fast that closes."""
    other = neighbour(lanes, rules, cars, count, me, lane, side)
    if other == NONE:
        return other, math.inf, 0.0
    gap, closing = spacing(rules, cars[me], cars[other], side)
    return other, gap, closing


@part
def _needed_braking(gap: float, closing: float) -> float:
    return min(max(closing, 0.0) ** 2 / (2 * max(gap - 1, 0.1)), HARDEST)


@part
def _pressure(gap: float, closing: float, speed: float) -> float:
    """From 0 to 3: how much a gap would make a driver want another lane."""
    wanted = 2 + max(speed, 0.0) * max(1.5 + closing / 8, 0.0)
    return 3 * wanted / (wanted + gap + 1e-3) if gap < math.inf else 0.0


@part
def _describe_flow(cars: Records, count: int, me: int, out: Records) -> None:
    """How much faster the traffic goes, and how it accelerates: ahead in the driver's lane, and in those beside it."""
    car, rank = cars[me], cars[me].rank
    while rank > 0 and cars[cars[rank - 1].ranked].x > car.x - FLOW_BEHIND:
        rank -= 1
    while rank < count and cars[cars[rank].ranked].x < car.x + FLOW_AHEAD:
        other, rank = cars[cars[rank].ranked], rank + 1
        beside = other.lane != car.lane
        if abs(other.lane - car.lane) <= 1 and (beside or other.x > car.x):
            weight, first = min(1 - (other.x - car.x) / FLOW_AHEAD, 1.0), 3 * beside
            out[first] += weight
            out[first + 1] += weight * clamp(other.speed - car.speed, -8.0, 8.0) / 2
            out[first + 2] += weight * other.earlier_accelerations[0]
    for first in (0, 3):
        total = out[first] + 0.2
        out[first], out[first + 1], out[first + 2] = (
            min(out[first] / 3, 2.0),
            out[first + 1] / total,
            out[first + 2] / total,
        )


@part
def describe_driver(lanes: Records, rules: Record, cars: Records, count: int, me: int, out: Records) -> float:
    """Fill `out` with the FEATURES of vehicle `me`, and return the acceleration that physics alone gives it."""
    car = cars[me]
    lane, speed = lanes[car.lane], max(car.speed, 0.0)
    front, gap, closing = _spacing(lanes, rules, cars, count, me, car.lane, AHEAD)
    if car.target_lane != car.lane:
        there = _spacing(lanes, rules, cars, count, me, car.target_lane, AHEAD)
        if _pressure(there[1], there[2], speed) > _pressure(gap, closing, speed):
            front, gap, closing = there
    nearness, needed = math.exp(-gap / (10 + 2 * speed)), _needed_braking(gap, closing)
    out[0], out[1] = (speed - 20) / 6, 2 * math.exp(-speed / 3)
    out[2], out[3] = car.earlier_accelerations[0] / 2, car.earlier_accelerations[1] / 2
    out[4], out[5] = 3 * nearness, 3 * math.exp(-gap / (2 + speed / 2))
    out[6], out[7], out[8] = clamp(closing * nearness, -5.0, 5.0), math.sqrt(needed), _pressure(gap, closing, speed)
    out[9] = 0.0 if front == NONE else cars[front].earlier_accelerations[0] * nearness
    out[10], out[11] = min(car.length / 5 - 1, 2.0), car.target_lane != car.lane
    out[12] = math.sqrt(min(braking(lanes, rules, cars, car, car, front), HARDEST))
    for k, side in enumerate((-1, 1)):
        beside = out[_OWN + k * _PER_SIDE : _OWN + (k + 1) * _PER_SIDE]
        for index in range(_PER_SIDE):
            beside[index] = 0.0
        if has_lane(lane, side):
            _, ahead, closing = _spacing(lanes, rules, cars, count, me, car.lane + side, AHEAD)
            _, behind, caught = _spacing(lanes, rules, cars, count, me, car.lane + side, BEHIND)
            beside[0], beside[1] = 1.0, 2 * (out[8] - _pressure(ahead, closing, speed))
            beside[2], beside[3] = 3 * math.exp(-ahead / 10), 3 * math.exp(-behind / 10)
            beside[4], beside[5] = _pressure(behind, caught, speed), math.sqrt(_needed_braking(behind, caught))
            beside[6] = clamp(closing * math.exp(-ahead / 40), -5.0, 5.0) / 2
    flow = out[FEATURES - _FLOW : FEATURES]
    for index in range(_FLOW):
        flow[index] = 0.0
    if rules.parallel:
        _describe_flow(cars, count, me, flow)
    return -needed


@part
def _layer(weights: Records, bias: Records, inputs: Records, out: Records) -> None:
    for unit in range(WIDTH):
        out[unit] = bias[unit]
    for source in range(len(weights)):
        value = inputs[source]
        if value != 0:
            for unit in range(WIDTH):
                out[unit] += weights[source, unit] * value


@part
def _pick(logits: Records, quantile: float) -> int:
    """The class at `quantile` of their distribution. Overwrites the logits."""
    top, total = max(logits), 0.0
    for index in range(len(logits)):
        total += math.exp(logits[index] - top)
        logits[index] = total
    chosen = 0
    while chosen < len(logits) - 1 and logits[chosen] < quantile * total:
        chosen += 1
    return chosen


@part
def note_accelerations(rules: Record, moment: Evidence, world: Record, cars: Records) -> None:
    """Give the placed vehicles their last two accelerations, or 0 where there is no history."""
    for index in range(world.count):
        car = cars[index]
        past, later = moment.objects[car.id].past if index else moment.ego.past, car.speed
        for age in range(2):
            change = (later - past[age, SPEED]) / (rules.dt * rules.ticks)
            car.earlier_accelerations[age] = 0.0 if math.isnan(change) else clamp(change, -HARDEST, HARDEST)
            later = past[age, SPEED]


@part
def hand_to_network(rules: Record, correction: Record, moment: Evidence, world: Record, cars: Records) -> None:
    """Make LEARNED vehicles of a sampled world's IDM ones."""
    note_accelerations(rules, moment, world, cars)
    for car in cars[1 : world.count]:
        if car.kind == IDM:
            car.kind, car.max_lateral_speed = LEARNED, min(car.max_lateral_speed, correction.lateral_speed)
            car.comfort_braking, car.jam_distance, car.time_gap = (
                rules.comfort_braking,
                rules.jam_distance,
                rules.time_gap,
            )


@part
def drive_learned(
    lanes: Records, rules: Record, correction: Record, room: Records, world: Record, cars: Records
) -> None:
    """Set the push and target lane of each LEARNED vehicle for one decision. A world of seed 0 has no surprises."""
    features, hidden, outputs, period = room[0], room[1], room[2], rules.dt * rules.ticks
    for car in cars[: world.count if world.ticks else 0]:
        car.earlier_accelerations[1] = car.earlier_accelerations[0]
        car.earlier_accelerations[0] = (car.speed - car.earlier_speed) / period
    for me in range(world.count):
        car = cars[me]
        car.earlier_speed = car.speed
        if car.kind != LEARNED:
            continue
        physics = describe_driver(lanes, rules, cars, world.count, me, features)
        _layer(correction.hidden_weights, correction.hidden_bias, features, hidden)
        for unit in range(WIDTH):
            hidden[unit] = max(hidden[unit], 0.0)
        _layer(correction.output_weights, correction.output_bias, hidden, outputs)
        key, car.push = mix(mix(world.seed, world.ticks), me), physics + outputs[MEAN]
        if world.seed:
            car.push += correction.levels[_pick(outputs[SURPRISE:CHANGE], keyed_uniform(key, 0))]
        car.push = clamp(car.push, -HARDEST, HARDEST / 2)
        car.target_speed = MAX_SPEED + car.overspeed if car.push > 0 else 0.0
        side = _pick(outputs[CHANGE:OUTPUTS], keyed_uniform(key, 1) if world.seed else 0.5) - 1
        settled = car.target_lane == car.lane and has_lane(lanes[car.lane], side)
        if side and settled and reachable(lanes[car.lane + side], car):
            car.target_lane, car.max_lateral_speed = car.lane + side, correction.lateral_speed
        elif rules.parallel and car.target_lane == car.lane and abs(car.y - lanes[car.lane].y) < correction.wander:
            car.max_lateral_speed = SETTLING
