"""What our agent sees: the lanes around it, and the nearest vehicles ahead and behind in each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from hitl.agents.route_features import EXTRA, straighten
from hitl.core.errors import HitlError
from hitl.envs.kernel.drivers import LATERAL_LAG
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import clamp, coordinates, heading_at, wrap
from hitl.envs.road import Road
from hitl.envs.scene import Scene

SIDE_LANES = 2  # on each side of the ego's target lane
PLACES = 3  # in a lane: the nearest behind, the nearest ahead, the next ahead
OWN, PER_VEHICLE = 6, 5
URGES = 3  # of the nearest vehicle ahead: to brake, to move left, to move right
PER_LANE = 1 + PLACES * PER_VEHICLE + URGES
SIZE = OWN + (2 * SIDE_LANES + 1) * PER_LANE
REACH, REAR_REACH = 110.0, 50.0  # m
LIMIT = 5.0  # no feature is larger
VERSION = 2  # in 1, cars on an intersection's ways in could count as being on the ego's route


@part
def _describe_ego(rules: Record, lane: Record, ego: Record, out: Records) -> float:
    along, across = coordinates(lane, ego.x, ego.y)
    slowest, fastest = rules.target_speeds[0], rules.target_speeds[rules.speeds - 1]
    out[0] = 2 * (ego.speed - slowest) / (fastest - slowest) - 1
    out[1] = 2 * (ego.target_speed - slowest) / (fastest - slowest) - 1
    out[2], out[3] = across, 5 * wrap(ego.heading - heading_at(lane, along))
    out[4], out[5] = 2 * lane.number / max(lane.count - 1, 1) - 1, (ego.target_speed - ego.speed) / 2
    for side in range(-SIDE_LANES, SIDE_LANES + 1):
        out[OWN + (side + SIDE_LANES) * PER_LANE] = not 0 <= lane.number + side < lane.count
    return along


@part
def _crowding(objects: Records, count: int, me: Record, lane: Record, side: int) -> float:
    """How hard what is ahead of `me`, `side` lanes to its right, would press on it: about 1 at a two-second gap."""
    across, most = me.y + side * lane.width, 0.0
    for slot in range(count):
        other = objects[slot]
        if other.x > me.x and abs(other.y - across) < 0.75 * lane.width and not other.intangible:
            wanted = me.speed * (2 + (me.speed - other.speed) / 8)
            most = max(most, (wanted / (other.x - me.x)) ** 2)
    return most


@part
def _describe_urges(lane: Record, ego: Record, objects: Records, slot: int, number: int, out: Records) -> None:
    """Most crashes come from a vehicle ahead that brakes or pulls out because of what is ahead of it in turn."""
    here = _crowding(objects, ego.objects, objects[slot], lane, 0)
    out[0] = 2 * here / (1 + here)
    for k, side in enumerate((-1, 1)):
        if 0 <= number + side < lane.count:
            gain = max(here - _crowding(objects, ego.objects, objects[slot], lane, side), 0.0)
            out[1 + k] = 2 * gain / (0.07 + gain) * min(2 * math.exp(-(objects[slot].x - ego.x) / 40), 1.0)


@part
def _describe_traffic(lane: Record, ego: Record, objects: Records, mine: float, out: Records) -> None:
    """Objects come nearest first, so the first to claim a place keeps it."""
    for slot in range(ego.objects):
        seen = objects[slot]
        along, across = coordinates(lane, seen.x * 1.0, seen.y * 1.0)
        distance, angle = along - mine, wrap(seen.heading - heading_at(lane, along))
        if seen.intangible or not -REAR_REACH < distance < REACH:
            continue
        drift = seen.speed * math.sin(angle) * LATERAL_LAG
        closing = ego.speed - seen.speed * math.cos(angle)
        for side in range(-SIDE_LANES, SIDE_LANES + 1):
            offset = across - side * lane.width
            if min(abs(offset), abs(offset + drift)) > 0.7 * lane.width:  # neither in this lane nor entering it
                continue
            at = OWN + (side + SIDE_LANES) * PER_LANE + 1
            if distance >= 0:
                if out[at + PER_VEHICLE] == 0:
                    _describe_urges(lane, ego, objects, slot, lane.number + side, out[at + PLACES * PER_VEHICLE :])
                at += PER_VEHICLE * (1 if out[at + PER_VEHICLE] == 0 else 2)
            if out[at] == 0:
                out[at], out[at + 1] = 2 - 2 * abs(distance) / REACH, 4 * math.exp(-abs(distance) / 12)
                out[at + 2], out[at + 3] = closing / 6, (offset + drift) / 2
                out[at + 4] = 3 * math.exp(-abs(distance - 1.5 * closing) / 10)  # how near it will soon be


@kernel
def _observe(lanes: Records, rules: Records, egos: Records, objects: Records, out: Records) -> None:
    for row in range(len(egos)):
        ego = egos[row]
        lane = lanes[ego.target_lane]
        _describe_traffic(lane, ego, objects[row], _describe_ego(rules[0], lane, ego, out[row]), out[row])
        for k in range(SIZE):
            out[row, k] = clamp(out[row, k], -LIMIT, LIMIT)


def observation_space(road: Road, more: int = 0) -> Box:
    return Box(-LIMIT, LIMIT, (more + (SIZE if road.rules["parallel"][0] else SIZE + EXTRA),), np.float32)


class Interface(NamedTuple):
    """What an agent's network is built for."""

    actions: Sequence[str]
    features: int

    @staticmethod
    def of(road: Road) -> "Interface":
        return Interface(road.actions, observation_space(road).shape[0])

    def require(self, road: Road, name: str) -> None:
        if (tuple(self.actions), self.features) != Interface.of(road):
            raise HitlError(f"This run's agent cannot drive {name}, whose road or actions are of another kind.")


def observe(scene: Scene) -> np.ndarray:
    """(batch, SIZE) float32, and EXTRA more features on a road with bends or junctions."""
    if scene.road.rules["parallel"][0]:
        return _observe_lanes(scene)
    straightened, extra = straighten(scene)
    return np.hstack([_observe_lanes(straightened), extra.clip(-LIMIT, LIMIT)])


def _observe_lanes(scene: Scene) -> np.ndarray:
    out = np.zeros((len(scene), SIZE), np.float32)
    _observe(scene.road.lanes, scene.road.rules, scene.ego, scene.objects, out)
    return out
