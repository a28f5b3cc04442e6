"""Staging blind spots between decisions, for both back ends.

What is met, when, and whether it is dangerous follow from the episode's key alone; where follows the ego. A danger and
its look-alike take the same draws for everything but their words. A strike falls within a decision, so nothing
moves strangely before it, and no gate has a turn between it and the crash.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from hitl.core.errors import HitlError, unknown
from hitl.envs.blind_spots.kinds import (
    BEHIND_THE_EGO,
    EVERYWHERE,
    HELD_OUT,
    HELD_OUT_KIND,
    IN_AN_OUTER_LANE,
    KINDS,
    ON_EITHER_VERGE,
    ON_THE_RIGHT_VERGE,
    OWN_LANE,
    TRAINING,
    TUNING,
    WORDINGS,
    Lexicon,
    lexicon,
)
from hitl.envs.hazards.placing import free_spot, insert
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.neighbours import rank_afresh
from hitl.envs.kernel.random import keyed_uniform, mix
from hitl.envs.kernel.state import IDM, NONE, OBSTACLE
from hitl.envs.road import Road
from hitl.envs.seeds import EVALUATION_SEEDS, Purpose
from hitl.envs.words import NO_WORDS

FIRST, EVERY, JITTER = 1.0, 9.0, 3.0  # s: when encounters begin
LAST_CALL = 8.0  # s before the end, after which none does
NOTICE = 6.0  # s from the first sight of a vehicle, or of conditions, until they can strike
VERGE_NOTICE = 5.0  # s ahead, at least, that a thing on the verge appears
STRIKE_CHANCE = 0.7  # of each decision that ends exposed
# Whatever comes up behind keeps a short time gap, but not for long, so that the traffic stays highway-env's own.
TAILGATING_GAP, TAILGATING_SECONDS = 0.3, 9.5  # s
HEADWAY = 1.6  # s between a vehicle that joins ahead and its neighbours, so that none has to brake hard
MAX_THINGS = 500  # in one episode
BY_SEED = NONE
_CALIBRATION = int(Purpose.CALIBRATION)
# The draws of an encounter.
_START, _KIND, _DANGEROUS, _WORDING, _SIDE, _DISTANCE, _SPEED = range(7)


class _Script(NamedTuple):
    lanes: Records
    rules: Records
    words: Lexicon
    mixes: Records  # (WORDINGS, kinds): the chance of each kind or an earlier one
    wordings: int  # or BY_SEED
    encounters: int


def episode_keys(seeds: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Random numbers that keep their seeds' purpose, so that a reset with no seed keeps the wordings."""
    span = np.uint64(EVALUATION_SEEDS)
    return seeds // span * span + drawn % span


@part
def _wordings(script: _Script, world: Record) -> int:
    if script.wordings != BY_SEED:
        return script.wordings
    purpose = int(world.seed // np.uint64(EVALUATION_SEEDS))
    return HELD_OUT if purpose == 0 else TUNING if purpose == _CALIBRATION else TRAINING


@part
def _start(world: Record, number: int, period: float) -> float:
    """When an encounter begins, which is at the end of a decision."""
    due = FIRST + number * EVERY + math.floor(JITTER * keyed_uniform(mix(world.seed, number), _START))
    return math.ceil(due / period - 1e-6) * period


@part
def _appear(script: _Script, world: Record, cars: Records, key: int, kind: Record, description: int) -> None:
    lanes, rules, me = script.lanes, script.rules[0], cars[world.ego]
    far, last, lane = keyed_uniform(key, _DISTANCE), len(lanes) - 1, me.target_lane + 0
    on_verge = kind.place in (ON_EITHER_VERGE, ON_THE_RIGHT_VERGE)
    if on_verge:
        left = kind.place == ON_EITHER_VERGE and keyed_uniform(key, _SIDE) < 0.5
        y = lanes[0].y - lanes[0].width if left else lanes[last].y + lanes[last].width
        pose = (me.x + max(me.speed, 25.0) * (VERGE_NOTICE + far), y, 0.0, 0.0)
    elif kind.place == BEHIND_THE_EGO:
        pose = (me.x - 24 - 4 * far, lanes[lane].y, 0.0, me.speed + 4)
        if free_spot(lanes[lane], world, cars, pose[0], TAILGATING_GAP) != pose[0]:
            return
    else:
        if kind.place == IN_AN_OUTER_LANE and 0 < lane < last:
            lane = 0 if keyed_uniform(key, _SIDE) < 0.5 else last
        x = free_spot(lanes[lane], world, cars, me.x + kind.furthest + 35 + 15 * far, HEADWAY)
        pose = (x, lanes[lane].y, 0.0, 21 + 3 * keyed_uniform(key, _SPEED))
    thing = insert(lanes, rules, world, cars, OBSTACLE if on_verge else IDM, pose)
    thing.description, thing.intangible, thing.length, thing.width = description, on_verge, kind.length, kind.width
    # With no lane changes to time, the timer tells its age; on the verge, how long ago it was passed.
    thing.changes_lanes, thing.timer = False, 0.0
    if kind.place == BEHIND_THE_EGO:
        thing.target_speed, thing.time_gap = lanes[lane].speed_limit, TAILGATING_GAP


@part
def _go_on(script: _Script, world: Record, cars: Records) -> float:
    """Set the conditions, and begin an encounter if one is due. Returns the seconds since the latest began."""
    rules, words = script.rules[0], script.words
    now, period = world.ticks * rules.dt, rules.dt * rules.ticks
    number = min(math.floor((now - FIRST) / EVERY + 1e-6), script.encounters - 1)
    if number >= 0 and now < _start(world, number, period) - 1e-6:
        number -= 1
    world.conditions = NO_WORDS
    if number < 0:
        return 0.0
    key, wordings, age = mix(world.seed, number), _wordings(script, world), now - _start(world, number, period)
    index, dangerous = 0, int(keyed_uniform(key, _DANGEROUS) < 0.5)
    while script.mixes[wordings, index] <= keyed_uniform(key, _KIND):
        index += 1
    choice = int(keyed_uniform(key, _WORDING) * words.counts[index, dangerous, wordings])
    description = words.codes[index, dangerous, wordings, choice]
    if words.kinds[index].place == EVERYWHERE:
        world.conditions = description if age < EVERY + JITTER else NO_WORDS
    elif age < period / 2 and world.count < len(cars) - 1:
        _appear(script, world, cars, key, words.kinds[index], description)
    return age


@part
def _is_exposed(kind: Record, me: Record, thing: Record) -> bool:
    ahead, within = thing.x - me.x, abs(thing.y - me.y) < kind.aside and me.speed > kind.safe_speed
    if thing.kind == OBSTACLE:
        return within and ahead <= 0 and thing.timer == 0
    return within and kind.nearest < ahead < kind.furthest and thing.timer > NOTICE - 1e-6


@part
def _strike(script: _Script, world: Record, cars: Records, kind: Record, source: int) -> None:
    """Leave the ego wrecked, and touching what struck it."""
    me = cars[world.ego]
    me.crashed = True
    if kind.strike != NO_WORDS:
        pose = (me.x + me.length / 2 + 1, me.y, 0.0, 0.0)
        insert(script.lanes, script.rules[0], world, cars, OBSTACLE, pose).description = kind.strike
        return
    car = cars[source]
    if abs(car.y - me.y) < OWN_LANE:
        car.x, car.y = me.x + math.copysign((me.length + car.length) / 2, car.x - me.x), me.y
    else:
        car.x, car.y = me.x, me.y + math.copysign((me.width + car.width) / 2, car.y - me.y)
    car.crashed = True
    rank_afresh(world, cars)


@kernel
def _stage(script: _Script, worlds: Records, cars: Records, played: Records) -> None:
    words, period = script.words, script.rules[0].dt * script.rules[0].ticks
    for row in range(len(worlds)):
        world, own = worlds[row], cars[row]
        if not played[row] or own[world.ego].crashed:
            continue
        me, driven_in, age = own[world.ego], world.conditions, _go_on(script, world, own)
        unlucky = keyed_uniform(mix(world.seed, -1), world.ticks) < STRIKE_CHANCE
        meant = words.meanings[min(driven_in, len(words.meanings) - 1)]
        slippery = meant.dangerous and driven_in == world.conditions and age > NOTICE - 1e-6
        if unlucky and slippery and me.speed > words.kinds[meant.kind].safe_speed:
            _strike(script, world, own, words.kinds[meant.kind], NONE)
        for index in range(world.count):
            thing = own[index]
            meant = words.meanings[min(thing.description, len(words.meanings) - 1)]
            if unlucky and meant.dangerous and not me.crashed and _is_exposed(words.kinds[meant.kind], me, thing):
                _strike(script, world, own, words.kinds[meant.kind], index)
            if thing.kind == OBSTACLE and thing.x <= me.x:
                thing.timer += period
            elif thing.kind == IDM and not thing.changes_lanes and thing.timer > TAILGATING_SECONDS:
                thing.time_gap = script.rules[0].time_gap


class BlindSpotDirector:
    """The blind spots of one highway. An episode's key, from `episode_keys`, is in the `seed` of its WORLD."""

    def __init__(self, config: Mapping[str, Any], road: Road) -> None:
        wordings = str(config["wordings"]).strip().lower().replace("-", "_").replace(" ", "_")
        if wordings not in (*WORDINGS, "by_seed"):
            raise unknown("choice of wordings", str(config["wordings"]), (*WORDINGS, "by_seed"))
        if config["held_out_kind"] and wordings not in ("held_out", "by_seed"):
            raise HitlError('The held-out kind has only held-out wordings. Set wordings to "held_out" or "by_seed".')
        if config["lanes_count"] < 3 or config["controlled_vehicles"] != 1 or config["policy_frequency"] < 1:
            raise HitlError(
                "Blind spots need room and time for a precaution: one controlled vehicle, a lanes_count of 3 or more, "
                "and a policy_frequency of 1 or more."
            )
        frequencies = np.tile(lexicon().kinds["frequency"], (len(WORDINGS), 1))
        frequencies[:, list(KINDS).index(HELD_OUT_KIND)] *= [False, False, bool(config["held_out_kind"])]
        self._mixes = frequencies.cumsum(axis=1) / frequencies.sum(axis=1, keepdims=True)
        self._road, self._wordings = road, BY_SEED if wordings == "by_seed" else WORDINGS.index(wordings)
        self._encounters = max(int(min((config["duration"] - LAST_CALL - FIRST) / EVERY + 1, MAX_THINGS)), 0)
        self.room = self._encounters + 1  # places for what is added

    def stage(self, worlds: np.ndarray, cars: np.ndarray, played: np.ndarray) -> None:
        """Begin encounters, and let dangers strike, in the worlds that have just played a decision."""
        script = _Script(self._road.lanes, self._road.rules, lexicon(), self._mixes, self._wordings, self._encounters)
        _stage(script, worlds, cars, played)
