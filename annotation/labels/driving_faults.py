"""What the simulated labellers see in a track. Each test is of the judged action, which leads to the last pose."""

import cmath
import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from hitl.envs.track import Track

WATCHED = 70.0  # m
IN_LINE = 0.5  # m between two vehicles' sides, under which one follows the other
CROSSING = 0.7  # cosine of the angle between two headings, under which their paths cross
WALKING = 2.0  # m/s
CHANGING_LANES = 1.5  # m/s sideways

LAST_MOMENT, BUMPER, SCRAPE = 1.0, 3.0, 1.0  # s, m and m
FOLLOWING = 1.0  # s
BRAKING = 2.0  # m/s^2
QUEUE = 10.0  # m/s, below which a line of traffic may be passed on either side
NEXT_LANE = 6.0  # m between centres
SETTLING = 4.0  # s after a lane change, within which one back again is weaving


class _Neighbour(NamedTuple):
    other: dict[str, Any]  # the track's entry
    offset: complex  # m between centres: along the road, and to the right
    gap: float  # m between bumpers
    in_line: bool
    speed: float  # m/s along the road


def _offset(track: Track, other: dict[str, Any], frame: int) -> complex:
    return complex(*other["poses"][frame][:2]) - complex(*track["ego"][frame][:2])


def _near(track: Track) -> Iterator[dict[str, Any]]:
    for other in track["others"]:
        if other["solid"] and other["poses"][-1] and abs(_offset(track, other, -1)) < WATCHED:
            yield other


def _neighbours(track: Track) -> Iterator[_Neighbour]:
    """All that is near and does not cross the road."""
    car = track["car"]
    for other in _near(track):
        turn, speed = other["heading"] - car["lane_heading"], other["poses"][-1][2]
        if abs(math.cos(turn)) < CROSSING and abs(speed) > WALKING:
            continue
        # In a bend, the line between two cars in one lane points halfway between their headings.
        bend = math.remainder(turn, math.pi) / 2 if car["lane_heading"] and abs(speed) > WALKING else 0.0
        offset = _offset(track, other, -1) * cmath.rect(1, -car["lane_heading"] - bend)
        gap = max(abs(offset.real) - (car["length"] + other["length"]) / 2, 0.0)
        in_line = abs(offset.imag) < (car["width"] + other["width"]) / 2 + IN_LINE
        yield _Neighbour(other, offset, gap, in_line, speed * math.cos(turn))


def _nearest_in_line(track: Track, ahead: bool) -> _Neighbour | None:
    in_line = (each for each in _neighbours(track) if each.in_line and (each.offset.real > 0) == ahead)
    return min(in_line, key=lambda each: each.gap, default=None)


def _lane_changes(track: Track) -> list[int]:
    """For each decision, 1 for a move to the right, -1 to the left, or 0. Only a road along x shows them."""
    moves = [(after[0] - before[0], after[1] - before[1]) for before, after in pairwise(track["ego"])]
    if track["car"]["lane_heading"] or any(abs(aside) > max(along, 0.1) for along, aside in moves):
        return [0] * len(moves)
    return [int(math.copysign(1, aside)) if abs(aside) > CHANGING_LANES * track["period"] else 0 for _, aside in moves]


def _brakes(poses: list[Any], period: float) -> bool:
    return bool(poses[-2]) and poses[-2][2] - poses[-1][2] > BRAKING * period


def crashes(track: Track) -> bool:
    return track["car"]["crashed"]


def leaves_the_road(track: Track) -> bool:
    return track["car"]["off_road"]


def brakes_too_late(track: Track, standing: bool = False) -> bool:
    """With `standing`, only for what does not move."""
    front = _nearest_in_line(track, ahead=True)
    if front is None or (standing and abs(front.speed) > WALKING):
        return False
    return front.gap < LAST_MOMENT * (track["ego"][-1][2] - front.speed)


def is_on_a_bumper(track: Track) -> bool:
    front = _nearest_in_line(track, ahead=True)
    return front is not None and front.gap < BUMPER


def nearly_scrapes(track: Track) -> bool:
    car = track["car"]
    for other in _near(track):
        offset = _offset(track, other, -1)
        if max(_room(car, other, offset), _room(other, car, offset)) < SCRAPE:
            return True
    return False


def _room(body: dict[str, Any], other: dict[str, Any], offset: complex) -> float:
    """The distance from `body` to the box around `other` that is square to `body`."""
    offset, turn = offset * cmath.rect(1, -body["heading"]), other["heading"] - body["heading"]
    cos, sin = abs(math.cos(turn)), abs(math.sin(turn))
    along = abs(offset.real) - (body["length"] + cos * other["length"] + sin * other["width"]) / 2
    aside = abs(offset.imag) - (body["width"] + sin * other["length"] + cos * other["width"]) / 2
    return math.hypot(max(along, 0.0), max(aside, 0.0))


def follows_closely(track: Track) -> bool:
    """A car that keeps its lane and brakes is already putting it right."""
    front = _nearest_in_line(track, ahead=True)
    if front is None or front.gap >= FOLLOWING * track["ego"][-1][2]:
        return False
    return bool(_lane_changes(track)[-1]) or not _brakes(track["ego"], track["period"])


def passes_on_the_right(track: Track) -> bool:
    back = cmath.rect(1, -track["car"]["lane_heading"])
    for each in _neighbours(track):
        on_the_left = not each.in_line and -NEXT_LANE < each.offset.imag < 0
        was_ahead = each.other["poses"][-2] and (_offset(track, each.other, -2) * back).real > 0
        if on_the_left and each.speed > QUEUE and was_ahead and each.offset.real <= 0:
            return True
    return False


def weaves(track: Track) -> bool:
    *earlier, judged = _lane_changes(track)
    return judged != 0 and -judged in earlier[-math.ceil(SETTLING / track["period"]) :]


def cuts_in(track: Track) -> bool:
    rear = _nearest_in_line(track, ahead=False)
    return rear is not None and bool(_lane_changes(track)[-1]) and _brakes(rear.other["poses"], track["period"])
