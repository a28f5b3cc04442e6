"""What our agent sees beyond a straight road: its route laid out straight, its goal, and who will cross its path."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import locate, wrap
from hitl.envs.kernel.paths import PATH_LANES, STRETCH, lay_path, pose_on, project
from hitl.envs.kernel.state import NONE, STRAIGHT, VEHICLE
from hitl.envs.scene import SIGHT, Scene

BENDS = (3.0, 8.0, 20.0)  # m ahead at which the road's direction is given
SECONDS, LOOKS = 4, 2  # conflicts are looked for this many times in each of this many seconds
PACES = 3  # the ego goes on at its lowest, its present and its highest speed
STRANGERS, PER_STRANGER = 4, 6  # the nearest vehicles that are not going the ego's way
GOAL, DETOUR, BEND = 0, 1, 2
CONFLICT = BEND + len(BENDS)
STRANGER = CONFLICT + PACES * SECONDS
EXTRA = STRANGER + STRANGERS * PER_STRANGER
ASIDE = 1_000.0  # m; where strangers are put, out of the way of the straightened lanes


class _Scratch(NamedTuple):
    """Working space, as kernels do not allocate."""

    car: np.ndarray  # (1,) VEHICLE
    ego_path: np.ndarray  # STRETCH
    other_path: np.ndarray
    ego_places: np.ndarray  # (PACES, SECONDS * LOOKS, 2)


@part
def _describe_way(lanes: Records, path: Records, ego: Record, mine: float, out: Records) -> None:
    distance = SIGHT * 2
    for stretch in path:
        lane = lanes[stretch.lane]
        for index in range(lane.first, lane.first + lane.count):
            distance = min(distance, stretch.start + lanes[index].goal - mine)
    out[GOAL] = math.copysign(math.sqrt(abs(distance)), distance) / 5 - 1.5
    for k in range(len(BENDS)):
        out[BEND + k] = 2 * wrap(pose_on(lanes, path, mine + BENDS[k])[2] - ego.heading)


@part
def _project_ego(lanes: Records, rules: Record, path: Records, ego: Record, mine: float, places: Records) -> None:
    for pace in range(PACES):
        wanted = (rules.target_speeds[0], ego.speed, rules.target_speeds[rules.speeds - 1])[pace]
        for look in range(SECONDS * LOOKS):
            time = (look + 1) / LOOKS
            distance = wanted * time + (ego.speed - wanted) * (1 - math.exp(-time))
            places[pace, look, 0], places[pace, look, 1], _ = pose_on(lanes, path, mine + distance)


@part
def _note_conflicts(lanes: Records, seen: Record, scratch: _Scratch, out: Records) -> None:
    """How near `seen` comes to the ego in each second, over every turn that it could take."""
    car, path, places = scratch.car[0], scratch.other_path, scratch.ego_places
    car.x, car.y, car.heading, car.lane = seen.x, seen.y, seen.heading, 0
    locate(lanes, car)
    car.target_lane, turn, turns = car.lane, 0, 1
    while turn < turns:
        count, widest = lay_path(lanes, car, turn, path[:4])
        start, turn, turns = project(lanes, path[:1], car.x, car.y)[0], turn + 1, max(turns, widest)
        for look in range(SECONDS * LOOKS):
            x, y, _ = pose_on(lanes, path[:count], start + seen.speed * (look + 1) / LOOKS)
            for pace in range(PACES):
                at, apart = CONFLICT + pace * SECONDS + look // LOOKS, (x - places[pace, look, 0]) ** 2
                out[at] = max(out[at], 2.5 / (1 + (apart + (y - places[pace, look, 1]) ** 2) / 30))


@part
def _describe_stranger(ego: Record, seen: Record, out: Records) -> None:
    dx, dy, turned = seen.x - ego.x, seen.y - ego.y, seen.heading - ego.heading
    cos, sin, distance = math.cos(ego.heading), math.sin(ego.heading), math.hypot(dx, dy)
    shrink = 3 / (distance + 30)  # close by, a metre matters most
    out[0], out[1], out[2] = 1.0, (dx * cos + dy * sin) * shrink, (dy * cos - dx * sin) * shrink
    out[3], out[4], out[5] = math.cos(turned), math.sin(turned), seen.speed / 8


@kernel
def _straighten(
    lanes: Records, all_rules: Records, egos: Records, objects: Records, scratch: _Scratch, out: Records
) -> None:
    rules = all_rules[0]
    for row in range(len(out)):
        ego, strangers = egos[row], 0
        path = scratch.ego_path[: lay_path(lanes, ego, NONE, scratch.ego_path)[0]]
        mine, offset, direction = project(lanes, path[:1], ego.x, ego.y)
        _describe_way(lanes, path, ego, mine, out[row])
        _project_ego(lanes, rules, path, ego, mine, scratch.ego_places)
        for seen in objects[row, : ego.objects]:
            along, across, heading = project(lanes, path, seen.x * 1.0, seen.y * 1.0)
            lane = lanes[ego.target_lane]
            beside = -(lane.number + 0.7) < across / lane.width < lane.count - lane.number - 0.3
            stranger = not beside or math.cos(seen.heading - heading) < 0.7
            dx, dy = seen.x - ego.x, seen.y - ego.y
            gone = dx * math.cos(seen.heading) + dy * math.sin(seen.heading) > 0.8 * math.hypot(dx, dy) > 16
            matters = not (seen.intangible or (stranger and gone))
            if matters and math.hypot(dx, dy) < SECONDS * (abs(seen.speed) + max(ego.speed, 10.0)):
                _note_conflicts(lanes, seen, scratch, out[row])
            if matters and stranger and strangers < STRANGERS:
                _describe_stranger(ego, seen, out[row, STRANGER + strangers * PER_STRANGER :])
                strangers += 1
            seen.x, seen.y, seen.heading = along, across if beside else ASIDE, seen.heading - heading
        ego.x, ego.y, ego.heading = mine, offset, ego.heading - direction


def straighten(scene: Scene) -> tuple[Scene, np.ndarray]:
    """The scene as if each ego's path ran along x, and (batch, EXTRA) features for what that leaves out."""
    road, copy, extra = scene.road, Scene.concatenate([scene]), np.zeros((len(scene), EXTRA), np.float32)
    ego_path, other_path = np.zeros((2, PATH_LANES), STRETCH)
    scratch = _Scratch(np.zeros(1, VEHICLE), ego_path, other_path, np.zeros((PACES, SECONDS * LOOKS, 2)))
    _straighten(road.lanes, road.rules, copy.ego, copy.objects, scratch, extra)
    extra[:, DETOUR] = np.nan_to_num(road.lanes_from_goal[scene.ego["target_lane"]], nan=-3) / 2
    lanes = road.lanes.copy()
    lanes["shape"], lanes["cos"] = STRAIGHT, 1.0
    lanes["x"] = lanes["y"] = lanes["sin"] = lanes["heading"] = 0.0
    return replace(copy, road=replace(road, lanes=lanes)), extra
