"""A simulated person who knows what every wording means. They see a `Scene`, and use no model of ours.

They work out how fast each lane may be driven, follow at that speed, and move to the lane that promises most.
Their delays and slips are drawn from the seed and the scene, so any batch of rows gets the same answers.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.blind_spots.kinds import BEHIND_THE_EGO, EVERYWHERE, ON_THE_RIGHT_VERGE, lexicon
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.random import keyed_uniform, mix
from hitl.envs.kernel.state import COMMANDS, FASTER, IDLE, LANE_LEFT, LANE_RIGHT, NONE, SLOWER, record
from hitl.envs.scene import SPEED, Scene, X

BRAKING, HARDEST_BRAKING = 4.0, 5.0  # m/s^2 that they count on, and that the car has
CLEAR = 10.0  # m that they keep beyond a danger's reach
UNDER_THE_LIMIT = 2.0  # m/s
LEEWAY = 1.0  # m/s above the speed they want, that they put up with
TOO_FAST = 2.0  # m/s above it, from which they object
OWN_TIME_GAP, LEAST_TIME_GAP = 0.45, 0.15  # s behind a car: when they drive, and before they take over
LATE, VERY_LATE = 0.5, 0.05  # the chances of noticing a thing one decision late, and two
SLOW_TO_BELIEVE = 0.15  # the chance, at each decision, of not yet braking for bad conditions
WATCHED = 120.0  # m ahead

# What they make of a lane: the m/s that it allows now and promises later, the m to spare if they brake in it at once,
# or once they have moved into it, and whether it may be entered, has to be left, or has a danger that bears on it.
_LANE = record(speed="f8", promise="f8", spare="f8", spare_on_entry="f8", open="?", must_leave="?", endangered="?")
_OPINION = record(command="i4", objects=f"{len(COMMANDS)}u1", danger="?")


class _Mind(NamedTuple):
    kinds: Records
    meanings: Records
    seed: int
    lapse_rate: float
    fears_everything: bool


@part
def _closing_speed(room: float) -> float:
    """How fast a gap may close, if it is to last a second of that and then braking."""
    return math.sqrt(BRAKING**2 + 2 * BRAKING * room) - BRAKING if room > 0 else room / 2


@kernel
def prudent_speed(kind: Record, ahead: float, aside: float, its_speed: float) -> float:
    """The fastest that they would go with a danger of this KIND so far ahead and aside. Below 0: not there at all."""
    if abs(aside) > kind.aside + 0.5 or ahead < kind.nearest - (CLEAR / 3 if kind.nearest else 0.0):
        return math.inf
    if kind.place == EVERYWHERE:
        return kind.safe_speed - UNDER_THE_LIMIT
    if kind.place == BEHIND_THE_EGO:
        return -1.0 if ahead < 0 else math.inf
    room = ahead - kind.furthest - CLEAR
    if kind.safe_speed:
        return max(_closing_speed(room - CLEAR + kind.safe_speed**2 / (2 * BRAKING)), kind.safe_speed - UNDER_THE_LIMIT)
    return its_speed + _closing_speed(room)


@part
def _feared(mind: _Mind, code: int) -> Record:
    meant = mind.meanings[min(code, len(mind.meanings) - 1)]
    return meant if meant.dangerous or (mind.fears_everything and not meant.strike) else mind.meanings[-1]


@part
def _has_noticed(mind: _Mind, meant: Record, seen: Record) -> bool:
    draw = keyed_uniform(mix(mind.seed, meant.key), seen.id)
    return draw >= LATE or not math.isnan(seen.past[1 if draw < VERY_LATE else 0, X])


@part
def _coming_speed(seen: Record) -> float:
    """That of something which goes on braking for a decision, if it has been."""
    lost = seen.past[0, SPEED] - seen.speed
    return max(seen.speed * math.cos(seen.heading) - (lost if lost > 0 else 0.0), 0.0)


@part
def _scene_key(mind: _Mind, ego: Record) -> int:
    return mix(mix(mind.seed, int(ego.x * 4 + 0.37)), int(ego.time * 16 + 0.5))


@part
def _weigh_traffic(ego: Record, seen: Record, y: float, time_gap: float, lane: Record) -> None:
    drift = seen.speed * math.sin(seen.heading)
    if seen.intangible or min(abs(seen.y - y), abs(seen.y + drift * 0.6 - y)) > 2.9:
        return
    ahead, speed = seen.x - ego.x, _coming_speed(seen)
    gap = abs(ahead) - (ego.length + seen.length) / 2
    if ahead < 0:
        if gap + 0.3 * (ego.speed - seen.speed) < 0.5:
            lane.spare_on_entry = -math.inf
        lane.open &= gap > 1 and seen.speed - ego.speed < _closing_speed(gap - 3)
        return
    closing = max(ego.speed - speed, 0.0)
    spare = gap - closing * (0.3 + closing / (2 * HARDEST_BRAKING))
    lane.spare = min(lane.spare, spare)
    lane.spare_on_entry = min(lane.spare_on_entry, spare - closing if gap > 0 else -math.inf)
    lane.speed = min(lane.speed, speed + _closing_speed(gap - 2 - time_gap * speed))
    lane.promise = min(lane.promise, speed + max(gap - 10, 0.0) / 7)
    lane.open &= gap > 2 and ego.speed < speed + _closing_speed(gap - 2) + LEEWAY


@part
def _weigh_danger(kind: Record, ego: Record, seen: Record, y: float, lane: Record) -> None:
    ahead = seen.x - ego.x
    if ahead < kind.nearest < 0:  # it may catch up
        ahead = min(ahead + max(seen.speed - ego.speed + 3, 0.0) * 1.5, kind.nearest)
    speed = prudent_speed(kind, ahead, seen.y - y, _coming_speed(seen))
    if speed == math.inf or ahead > WATCHED + ego.speed:
        return
    lane.endangered |= speed < ego.speed + 5
    if speed < ego.speed and not kind.safe_speed:
        lane.spare_on_entry = min(lane.spare_on_entry, 0.0)
    if kind.place in (BEHIND_THE_EGO, ON_THE_RIGHT_VERGE):
        lane.must_leave, lane.promise = True, lane.promise - 30
        lane.open &= speed > ego.speed + 5
    elif not kind.safe_speed:
        lane.promise = min(lane.promise, seen.speed + max(ahead - kind.furthest - 10, 0.0) / 7)
        lane.open &= ego.speed < speed + LEEWAY and ahead > kind.furthest
    if kind.place != BEHIND_THE_EGO:
        lane.speed = min(lane.speed, speed)


@part
def _survey(mind: _Mind, road: Records, ego: Record, objects: Records, time_gap: float, lanes: Records) -> None:
    """Fill `lanes` with what they make of each."""
    conditions, limit = _feared(mind, ego.conditions), math.inf
    if conditions.kind != NONE:
        limit = prudent_speed(mind.kinds[conditions.kind], 0.0, 0.0, 0.0)
        cruising = ego.speed > limit + 7 and not ego.past[0, SPEED] > ego.speed + 2
        if cruising and keyed_uniform(_scene_key(mind, ego), 0) < SLOW_TO_BELIEVE:
            limit = math.inf
    for index in range(len(lanes)):
        lane = lanes[index]
        lane.speed, lane.promise, lane.open, lane.must_leave = limit, road[index].speed_limit, True, False
        lane.endangered, lane.spare, lane.spare_on_entry = limit < math.inf, math.inf, math.inf
        for seen in objects[: ego.objects]:
            _weigh_traffic(ego, seen, road[index].y, time_gap, lane)
        for seen in objects[: ego.objects]:
            meant = _feared(mind, seen.description)
            if meant.kind != NONE and _has_noticed(mind, meant, seen):
                _weigh_danger(mind.kinds[meant.kind], ego, seen, road[index].y, lane)


@part
def _speed_after(rules: Record, ego: Record, command: int) -> float:
    """The speed that the car will aim for."""
    if command not in (FASTER, SLOWER):
        return ego.target_speed
    nearest = 0
    for index in range(rules.speeds):
        if abs(rules.target_speeds[index] - ego.speed) < abs(rules.target_speeds[nearest] - ego.speed):
            nearest = index
    return rules.target_speeds[min(nearest + 1, rules.speeds - 1) if command == FASTER else max(nearest - 1, 0)]


@part
def _may_be_joined(road: Records, ego: Record, objects: Records, lane: int) -> bool:
    """Whether a car just ahead, on either side of `lane`, could take the same gap."""
    for seen in objects[: ego.objects]:
        near = 0 < seen.x - ego.x < 9 + 1.7 * max(ego.speed - _coming_speed(seen), 0.0)
        if near and abs(seen.y - road[lane].y) < 6 and not seen.intangible:
            return True
    return False


@part
def _is_an_escape(lanes: Records, own: int, other: int) -> bool:
    """Whether it is too late to brake, and another lane is better."""
    return 0 <= other < len(lanes) and lanes[own].spare < min(2.0, lanes[other].spare_on_entry)


@part
def _choose(road: Records, rules: Record, ego: Record, objects: Records, lanes: Records) -> int:
    own = lanes[ego.target_lane]
    best, spare, command = own.promise + 0.5, -math.inf, IDLE
    for side in (1, -1):
        near, far = ego.target_lane + side, ego.target_lane + 2 * side
        if _is_an_escape(lanes, ego.target_lane, near) and lanes[near].spare_on_entry > spare:
            best, spare, command = math.inf, lanes[near].spare_on_entry, LANE_RIGHT if side > 0 else LANE_LEFT
        if not 0 <= near < len(lanes) or not lanes[near].open or abs(ego.y - road[ego.target_lane].y) > 1.5:
            continue
        promise = lanes[near].promise + (0.6 if side > 0 else 0.0)
        if 0 <= far < len(lanes) and not lanes[near].must_leave:
            promise = max(promise, lanes[far].promise - 1)
        at_ease = ego.target_speed < lanes[near].speed + 2 * LEEWAY and not _may_be_joined(road, ego, objects, near)
        if promise > best and (at_ease or (own.must_leave and ego.target_speed < lanes[near].speed + 5)):
            best, command = promise, LANE_RIGHT if side > 0 else LANE_LEFT
    if command != IDLE:
        return command
    wanted, faster = min(own.speed, lanes[ego.lane].speed) + LEEWAY, _speed_after(rules, ego, FASTER)
    if ego.target_speed > wanted:
        return SLOWER
    if own.must_leave:
        return _make_a_gap(road, rules, ego, objects, faster <= wanted)
    return FASTER if ego.target_speed < faster <= wanted else IDLE


@part
def _make_a_gap(road: Records, rules: Record, ego: Record, objects: Records, may_hurry: bool) -> int:
    """Get away from the nearest car in another lane: past it if the ego is already the quicker, or else behind it."""
    for seen in objects[: ego.objects]:
        if not seen.intangible and 2 < abs(seen.y - road[ego.target_lane].y) < 6:
            gaining = ego.speed - seen.speed + (3 if may_hurry else 0)
            passing = gaining > 2 and ego.x - seen.x + 1.5 * gaining > 6
            return SLOWER if not passing else FASTER if may_hurry else IDLE
    return IDLE


@part
def _objects(rules: Record, ego: Record, lanes: Records, command: int, own_command: int) -> bool:
    """Whether `command` looks unsafe, with `lanes` surveyed as an onlooker does."""
    aimed = min(max(ego.target_lane + (command == LANE_RIGHT) - (command == LANE_LEFT), 0), len(lanes) - 1)
    lane, changing = lanes[aimed], aimed != ego.target_lane
    if changing and not lane.open:
        return True
    if lane.must_leave and lane.endangered and not changing and own_command != IDLE:
        return True
    return command != SLOWER and _speed_after(rules, ego, command) > max(lane.speed, rules.target_speeds[0]) + TOO_FAST


@kernel
def _consider(
    mind: _Mind, road: Records, rules: Record, egos: Records, objects: Records, lanes: Records, opinions: Records
) -> None:
    for row in range(len(egos)):
        ego, opinion = egos[row], opinions[row]
        attentive = keyed_uniform(_scene_key(mind, ego), 1) >= mind.lapse_rate * rules.dt * rules.ticks
        _survey(mind, road, ego, objects[row], OWN_TIME_GAP, lanes)
        opinion.command = _choose(road, rules, ego, objects[row], lanes) if attentive else IDLE
        opinion.danger = lanes[ego.target_lane].endangered
        wary = False  # with a danger about, the usual ways out may be closed
        for lane in lanes:
            wary |= lane.endangered or lane.must_leave
        if not wary:
            _survey(mind, road, ego, objects[row], LEAST_TIME_GAP, lanes)
        for command in range(len(opinion.objects)):
            differs = attentive and command != opinion.command
            opinion.objects[command] = differs and _objects(rules, ego, lanes, command, opinion.command)


@dataclass(frozen=True)
class KnowingPerson:
    """A simulated demonstrator, oracle and supervisor for the blind spots."""

    seed: int = 0
    lapse_rate: float = 0.02  # decisions a second in which they do nothing and see nothing
    fears_everything: bool = False  # they take look-alikes for dangers too

    def act(self, scene: Scene) -> np.ndarray:
        names = scene.road.actions
        actions = np.array([names.index(name if name in names else "IDLE") for name in COMMANDS])
        return actions[self._opinions(scene)["command"]]

    def takes_over(self, scene: Scene, proposed: np.ndarray) -> np.ndarray:
        """(batch,): where they see the proposed action as unsafe, and would take the wheel unasked."""
        commands = scene.road.rules["command"][0][scene.road.checked(proposed, len(scene))]
        return self._opinions(scene)["objects"][np.arange(len(scene)), commands] > 0

    def keeps_wheel(self, scene: Scene) -> np.ndarray:
        """(batch,): where, having taken over, they would not hand back yet, as a danger still bears on their lane."""
        return self._opinions(scene)["danger"]

    def _opinions(self, scene: Scene) -> np.ndarray:
        road, words = scene.road, lexicon()
        if road.controls is not None or not road.rules["parallel"][0]:
            raise HitlError("The simulated person who knows the blind spots drives a straight road, by meta-actions.")
        mind = _Mind(words.kinds, words.meanings, int(self.seed), float(self.lapse_rate), self.fears_everything)
        lanes, opinions = np.zeros(len(road.lanes), _LANE), np.zeros(len(scene), _OPINION)
        _consider(mind, road.lanes, road.rules[0], scene.ego, scene.objects, lanes, opinions)
        return opinions
