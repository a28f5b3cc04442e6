"""Where roads cross or join: which stretches of the ego's way others may take up, second by second."""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.jit import Record, Records, kernel, part, spread
from hitl.envs.kernel.lanes import clamp, locate
from hitl.envs.kernel.paths import PATH_LANES, STRETCH, lay_path, pose_on, project
from hitl.envs.kernel.state import NONE, VEHICLE
from hitl.envs.scene import SPEED, Scene

STATIONS, SECONDS, LOOKS = 12, 5, 2  # places along the ego's way; and looks in each second
PICKING_UP = 3.0  # m/s^2. Each other driver is followed in two manners: carrying on, and hurrying at this
LAID_OUT = 3.5  # s at the top speed, that the places cover
REACH = 70.0  # m, within which a vehicle is followed
SPARE = 1.5  # m between bodies, from which a place is free
# What the ego might do: a share of its range of speeds until some second, and another from then on.
PLANS = np.array([(0, 0, 0), (0.5, 0, 0.5), (1, 0, 1), (0, 1, 1), (0, 2, 1), (0.5, 1, 1), (0.5, 1, 0), (1, 1, 0)])
GRID = 2 * SECONDS * STATIONS
CROSSINGS = GRID + 2 * 2 * len(PLANS)


class _Scratch(NamedTuple):
    car: Record  # a VEHICLE
    ego_path: Records  # STRETCH
    other_path: Records
    stations: Records  # (4, STATIONS): x, y, and the cosine and sine of the heading
    own: Records  # (2, SECONDS * LOOKS, STATIONS): how surely one vehicle takes each up
    taken: Records  # the same of all


@part
def _travelled(speed: float, acceleration: float, fastest: float, time: float) -> float:
    final = clamp(speed + acceleration * time, min(speed, 0.0), max(fastest, speed))
    changing = (final - speed) / acceleration if acceleration else 0.0
    return (speed + final) / 2 * changing + final * (time - changing)


@part
def _take_up(ego: Record, seen: Record, pose: tuple[float, float, float], stations: Records, out: Records) -> None:
    x, y, cos, sin = pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2])
    for k in range(STATIONS):
        dx, dy, own_cos, own_sin = x - stations[0, k], y - stations[1, k], stations[2, k], stations[3, k]
        along, across = abs(cos * own_cos + sin * own_sin), abs(sin * own_cos - cos * own_sin)
        lengthways = abs(dx * own_cos + dy * own_sin) - (ego.length + along * seen.length + across * seen.width) / 2
        sideways = abs(dy * own_cos - dx * own_sin) - (ego.width + across * seen.length + along * seen.width) / 2
        out[k] += clamp(1 - max(lengthways, sideways) / SPARE, 0.0, 1.0)


@part
def _follow(lanes: Records, period: float, spacing: float, ego: Record, seen: Record, work: _Scratch) -> None:
    """Add a vehicle to `work.taken`, by the share of its turns that lead to each place."""
    car, turn, turns, middle = work.car, 0, 1, work.stations[:, STATIONS // 2]
    reach = spacing * STATIONS / 2 + (ego.length + seen.length + ego.width + seen.width) / 2 + SPARE
    car.x, car.y, car.heading, car.lane = seen.x, seen.y, seen.heading, 0
    locate(lanes, car)
    car.target_lane, limit, change = car.lane, lanes[car.lane].speed_limit, (seen.speed - seen.past[0, SPEED]) / period
    work.own[:] = 0.0
    while turn < turns:
        count, widest = lay_path(lanes, car, turn, work.other_path[:4])
        path, turn, turns = work.other_path[:count], turn + 1, max(turns, widest)
        start = project(lanes, path[:1], car.x, car.y)[0]
        for manner, acceleration in enumerate((0.0 if math.isnan(change) else change / 2, PICKING_UP)):
            for look in range(SECONDS * LOOKS):
                pose = pose_on(lanes, path, start + _travelled(seen.speed, acceleration, limit, (look + 1) / LOOKS))
                if (pose[0] - middle[0]) ** 2 + (pose[1] - middle[1]) ** 2 < reach * reach:
                    _take_up(ego, seen, pose, work.stations, work.own[manner, look])
    for manner in range(2):
        for look in range(SECONDS * LOOKS):
            for k in range(STATIONS):
                work.taken[manner, look, k] = max(work.taken[manner, look, k], work.own[manner, look, k] / turns)


@part
def _describe(rules: Record, ego: Record, spacing: float, taken: Records, out: Records) -> None:
    slowest, fastest = rules.target_speeds[0], rules.target_speeds[rules.speeds - 1]
    for manner in range(2):
        for look in range(SECONDS * LOOKS):
            for k in range(STATIONS):
                out[(manner * SECONDS + look // LOOKS) * STATIONS + k] += taken[manner, look, k] / LOOKS
    for plan in range(len(PLANS)):
        speed, distance = ego.speed, 0.0
        for look in range(SECONDS * LOOKS):
            share = PLANS[plan, 0] if look < PLANS[plan, 1] * LOOKS else PLANS[plan, 2]
            change = (slowest + share * (fastest - slowest) - speed) * (1 - math.exp(-rules.speed_gain / LOOKS))
            speed, distance = speed + change, distance + (speed + change / 2) / LOOKS
            place = clamp(distance / spacing, 0.0, STATIONS - 1.001)
            k, beyond = int(place), place % 1.0
            for manner in range(2):
                here = taken[manner, look, k] * (1 - beyond) + taken[manner, look, k + 1] * beyond
                at = GRID + 4 * plan + 2 * manner + (look >= 2 * LOOKS)
                out[at] = max(out[at], 3 * here)


@kernel
def _describe_all(lanes: Records, rules: Record, egos: Records, objects: Records, work: _Scratch, out: Records) -> None:
    spacing = rules.target_speeds[rules.speeds - 1] * LAID_OUT / (STATIONS - 1)
    for row in range(len(out)):
        ego = egos[row]
        path = work.ego_path[: lay_path(lanes, ego, NONE, work.ego_path)[0]]
        mine = project(lanes, path[:1], ego.x, ego.y)[0]
        for k in range(STATIONS):
            work.stations[0, k], work.stations[1, k], heading = pose_on(lanes, path, mine + k * spacing)
            work.stations[2, k], work.stations[3, k] = math.cos(heading), math.sin(heading)
        work.taken[:] = 0.0
        for seen in objects[row, : ego.objects]:
            if not seen.intangible and math.hypot(seen.x - ego.x, seen.y - ego.y) < REACH:
                _follow(lanes, rules.dt * rules.ticks, spacing, ego, seen, work)
        _describe(rules, ego, spacing, work.taken, out[row])


def describe_crossings(scene: Scene) -> np.ndarray:
    """(batch, CROSSINGS)"""
    road, out = scene.road, np.zeros((len(scene), CROSSINGS), np.float32)

    def work(rows: slice) -> None:
        (own_path, path), (own, taken) = np.zeros((2, PATH_LANES), STRETCH), np.zeros((2, 2, SECONDS * LOOKS, STATIONS))
        scratch = _Scratch(np.zeros(1, VEHICLE)[0], own_path, path, np.zeros((4, STATIONS)), own, taken)
        _describe_all(road.lanes, road.rules[0], scene.ego[rows], scene.objects[rows], scratch, out[rows])

    spread(work, len(scene), grain=64)
    return out
