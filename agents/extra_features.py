"""What an agent needs to keep people's rules: its recent past, its neighbours', and the things described in words."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hitl.agents.crossing_features import CROSSINGS, describe_crossings
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import clamp, coordinates
from hitl.envs.road import Road
from hitl.envs.scene import HISTORY, SPEED, Scene, X, Y
from hitl.envs.words import NO_WORDS
from hitl.world_model.predictor.reader import MEANING, WordReader

MOVES, PER_NEIGHBOUR = 4, 3
PAST = MOVES + 2 + 6 * PER_NEIGHBOUR  # the ego's, then the nearest behind and ahead in three lanes
NEAR, REACH = 25.0, 150.0  # m

PER_THING, OF_ZONE = 17, 9  # the features of its rule's zone come last
PLACES = 4  # of concern: the nearest behind, the nearest ahead and the next; then the nearest of any that is described
WORDS = PLACES * PER_THING + 2 + 2 * MEANING  # with the conditions' concern and speed, and what they and that last mean


@part
def _stayed_near(ego: Record, seen: Record, width: float, side: int) -> int:
    """For how many earlier decisions a vehicle has been near, in the same lane as seen from the ego."""
    for age in range(HISTORY):
        apart, aside = seen.past[age, X] - ego.past[age, X], seen.past[age, Y] - ego.past[age, Y]
        if not (abs(apart) < NEAR and abs(aside / width - side) < 0.5):
            return age
    return HISTORY


@kernel
def _describe_past(lanes: Records, rules: Record, egos: Records, objects: Records, out: Records) -> None:
    for row in range(len(egos)):
        ego, lane, own = egos[row], lanes[egos[row].lane], out[row]
        later = coordinates(lane, ego.x, ego.y)[1]
        for age in range(MOVES):
            across = coordinates(lane, ego.past[age, X] * 1.0, ego.past[age, Y] * 1.0)[1]
            own[age], later = 2 * (later - across) / lane.width, across
        own[MOVES], own[MOVES + 1] = (ego.speed - ego.past[0, SPEED]) / 4, ego.x / 300 - 2 if rules.parallel else 0.0
        for slot in range(ego.objects - 1 if rules.parallel else -1, -1, -1):  # the nearest is written last
            seen = objects[row, slot]
            side = math.floor((seen.y - lane.y) / lane.width + 0.5)
            if abs(side) <= 1 and abs(seen.x - ego.x) < 3 * NEAR and not seen.intangible:
                at = MOVES + 2 + (2 * (side + 1) + (seen.x > ego.x)) * PER_NEIGHBOUR
                own[at], own[at + 1] = (seen.length - 5) / 5, _stayed_near(ego, seen, lane.width, side) / 3
                own[at + 2] = (seen.speed - seen.past[0, SPEED]) / 4
        for k in range(PAST):
            own[k] = 0.0 if math.isnan(own[k]) else clamp(own[k], -3.0, 3.0)


@part
def _describe_thing(ego: Record, seen: Record, ahead: float, lanes_right: float, out: Records) -> None:
    out[0], out[1], out[2] = 1.0, 2 - 2 * abs(ahead) / REACH, math.copysign(3 * math.exp(-abs(ahead) / 30), ahead)
    out[3], out[4] = clamp(lanes_right, -3.0, 3.0), max(2 - abs(lanes_right), 0.0)
    out[5], out[6] = seen.speed / 15, clamp((ego.speed - seen.speed) / 8, -4.0, 4.0)
    out[7], out[8] = min((seen.length - 5) / 5, 3.0), seen.intangible


@part
def _too_fast(ego: Record, zone: Record) -> float:
    return clamp((ego.target_speed - zone.speed) / 4, -1.0, 4.0) if zone.speed > 0 else 0.0


@part
def _describe_zone(ego: Record, seen: Record, zone: Record, ahead: float, lanes_right: float, out: Records) -> None:
    """Which of three lanes it covers, whether the car is too fast for it, and how soon it is reached."""
    for side in range(3):
        out[side] = 2.0 * (abs(lanes_right + 1 - side) < zone.lanes + 0.5)
    away, closing = max(ahead - zone.ahead, -ahead - zone.behind), (ego.speed - seen.speed) * np.sign(ahead)
    exposed = out[1] > 0 and ego.target_speed > zone.speed
    out[3], out[4], out[5] = zone.speed > 0, _too_fast(ego, zone), clamp(away / 20, -2.0, 4.0)
    out[6] = 3 * exposed * math.exp(-max(away, 0.0) / (3 * max(closing, 1.0)))
    out[7] = 3.0 * (exposed and away < 0)


@kernel
def _describe_things(lanes: Records, egos: Records, objects: Records, readings: Records, out: Records) -> None:
    for row in range(len(egos)):
        ego, lane, nearest, rest = egos[row], lanes[egos[row].target_lane], NO_WORDS, out[row, PLACES * PER_THING :]
        mine = coordinates(lane, ego.x, ego.y)[0]
        for slot in range(ego.objects):
            seen = objects[row, slot]
            if seen.description == NO_WORDS:
                continue
            along, across = coordinates(lane, seen.x * 1.0, seen.y * 1.0)
            ahead, right = along - mine, across / lane.width
            if not (-NEAR if seen.speed < 1 else -2 * NEAR) < ahead < REACH:
                continue
            place = 0 if ahead < 0 else 2 if out[row, PER_THING] else 1
            if readings[seen.description].concern and not out[row, place * PER_THING]:
                own = out[row, place * PER_THING :]
                _describe_thing(ego, seen, ahead, right, own)
                _describe_zone(ego, seen, readings[seen.description], ahead, right, own[OF_ZONE:])
            if nearest == NO_WORDS:
                nearest = seen.description
                _describe_thing(ego, seen, ahead, right, out[row, (PLACES - 1) * PER_THING :])
        conditions = readings[ego.conditions]
        rest[0], rest[1] = 2.0 * conditions.concern, _too_fast(ego, conditions)
        for k in range(MEANING):
            rest[2 + k], rest[2 + MEANING + k] = readings[nearest].meaning[k], conditions.meaning[k]


@dataclass(frozen=True)
class Extras:
    """Features after the plain observation. An agent keeps those that it was made with, and one of 0.2.0 has none."""

    past: bool = False
    reader: WordReader | None = None
    crossings: bool = False

    def on(self, road: Road) -> "Extras":
        """For an agent that learns on `road`."""
        return replace(self, crossings=self.past and bool(road.rules["right_of_way"][0]))

    @property
    def name(self) -> str:
        return "" if not self.past else "past" if self.reader is None else "past and words"

    @staticmethod
    def named(name: str, reader: Callable[[], WordReader]) -> "Extras":
        return Extras(bool(name), reader() if name == "past and words" else None)

    @property
    def size(self) -> int:
        return (PAST if self.past else 0) + (CROSSINGS if self.crossings else 0) + (0 if self.reader is None else WORDS)

    def of(self, scene: Scene) -> np.ndarray:
        """(batch, size)"""
        out, road = np.zeros((len(scene), self.size), np.float32), scene.road
        if self.past:
            _describe_past(road.lanes, road.rules[0], scene.ego, scene.objects, out)
        if self.crossings:
            out[:, PAST : PAST + CROSSINGS] = describe_crossings(scene)
        if self.reader is not None:
            readings = self.reader.readings(scene.objects["description"], scene.ego["conditions"])
            _describe_things(road.lanes, scene.ego, scene.objects, readings, out[:, -WORDS:])
        return out
