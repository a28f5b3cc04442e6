"""Replaying recorded traffic around an ego, on both back ends.

Between decisions the director puts each vehicle back on its track. One whose track would take it into the ego, or into
another that has left its own, is `yielding` from then on: it keeps its lane at Gipps's safe speed. The ego is vehicle
0, and its id is its episode's place among the starts. Any other id is a track.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import clamp, locate
from hitl.envs.kernel.neighbours import rank_afresh
from hitl.envs.kernel.random import integer
from hitl.envs.kernel.state import COMMANDED, DIRECT, NONE
from hitl.envs.kernel.traffic import add, clear
from hitl.envs.recorded.episodes import starts_of
from hitl.envs.recorded.reading import read_tracks
from hitl.envs.recorded.recording import RATE, Recording, Tracks, candidates, pose_at
from hitl.envs.road import Road
from hitl.envs.scene import SIGHT
from hitl.envs.seeds import EVALUATION_SEEDS

REACH = SIGHT + 50  # m from the ego, within which vehicles are on the road
SIDE_ROOM, END_ROOM, TIME_ROOM = 0.4, 1.0, 0.4  # m, m and s: a driver who would get less is in someone's way
HORIZON, GLANCE = 3.0, 0.2  # s that a driver looks ahead at the least, and between the moments looked at
BRAKING = 5.0  # m/s^2 that a driver counts on
BRAKE_LIGHT = 1.0  # m/s^2 of braking, from which those behind expect a stop
# Of one who has left their track.
JAM_GAP = 2.0  # m
LEAST_WANTED, SIDEWAYS_SPEED = 5.0, 1.2  # m/s
ACCELERATION, HARDEST = 1.5, 9.0  # m/s^2


class _Script(NamedTuple):
    lanes: Records
    rules: Record
    recorded: Tracks
    starts: Records  # START
    held_out: int  # how many of the first starts are evaluation's alone


@part
def add_recorded(
    lanes: Records, rules: Record, recorded: Tracks, kind: int, track: int, frame: float, world: Record, cars: Records
) -> Record:
    car = add(lanes, rules, world, cars, kind, pose_at(recorded, track, frame))
    car.id, car.length, car.width = track, recorded.tracks[track].length, recorded.tracks[track].width
    car.description = recorded.descriptions[track]
    return car


@part
def _gap(car: Record, x: float, other: Record, other_x: float) -> float:
    return abs(other_x - x) - (car.length + other.length) / 2


@part
def _in_line(car: Record, y: float, other: Record, other_y: float) -> bool:
    return abs(other_y - y) < (car.width + other.width) / 2 + SIDE_ROOM


@part
def _is_in_way(script: _Script, frame: float, car: Record, stray: Record) -> bool:
    """Whether `stray`, carrying on, would be too near the track of `car`. What follows a driver is not their worry."""
    behind = car.x < stray.x
    if not behind and _in_line(car, car.y, stray, stray.y):
        return False
    stopping = behind and stray.acceleration < -BRAKE_LIGHT
    closing = car.speed if stopping else max(car.speed - stray.speed if behind else stray.speed - car.speed, 0.0)
    horizon, aimed = HORIZON + closing / (2 * BRAKING), script.lanes[stray.target_lane].y
    if _gap(car, car.x, stray, stray.x) > (closing + BRAKING) * horizon + END_ROOM + TIME_ROOM * car.speed:
        return False
    for glance in range(int(horizon / GLANCE) + 1):
        x, y, _, speed = pose_at(script.recorded, car.id, frame + glance * GLANCE * RATE)
        seconds = min(glance * GLANCE, stray.speed / BRAKING) if stopping else glance * GLANCE
        there = stray.x + seconds * (stray.speed - (BRAKING * seconds / 2 if stopping else 0.0))
        gap = _gap(car, x, stray, there)
        if gap < END_ROOM + TIME_ROOM * speed and (_in_line(car, y, stray, stray.y) or _in_line(car, y, stray, aimed)):
            return True
    return False


@part
def _has_room(world: Record, cars: Records, new: Record) -> bool:
    """Whether a vehicle can appear without dooming itself or anyone who is off the record."""
    for index in range(world.count - 1):
        other = cars[index]
        if (index == 0 or other.yielding) and (new.lane == other.target_lane or _in_line(new, new.y, other, other.y)):
            rear, front = (new, other) if new.x < other.x else (other, new)
            closing = max(rear.speed * rear.cos - front.speed * front.cos, 0.0)
            needed = END_ROOM + TIME_ROOM * rear.speed + closing * (1 + closing / (2 * BRAKING))
            if _gap(new, new.x, other, other.x) < (needed if world.ticks else 0.0):
                return False
    return True


@part
def _admit(script: _Script, frame: float, world: Record, cars: Records) -> None:
    """Add the vehicles that have come within reach."""
    recorded, replaced, known = script.recorded, script.starts[cars[0].id].track, world.count
    first, stop = candidates(recorded, frame)
    for track in range(first, stop):
        own = recorded.tracks[track]
        if own.end < frame or track == replaced or world.count == len(cars):
            continue
        if abs(recorded.poses[own.first + int(frame - own.start)].x - cars[0].x) > REACH:
            continue
        present = False
        for index in range(1, known):
            present |= cars[index].id == track
        if not present:
            car = add_recorded(script.lanes, script.rules, recorded, DIRECT, track, frame, world, cars)
            car.checks_collisions, car.overspeed, world.ego = False, math.inf, 0
            if not _has_room(world, cars, car):
                world.count -= 1


@part
def _leave_tracks(script: _Script, frame: float, world: Record, cars: Records) -> None:
    """From front to back, so that a whole queue reacts at once."""
    for rank in range(world.count - 1, -1, -1):
        index = cars[rank].ranked
        car = cars[index]
        if index == 0 or car.yielding or script.recorded.tracks[car.id].wrong_way:
            continue
        for other in range(world.count):
            if (other == 0 or cars[other].yielding) and _is_in_way(script, frame, car, cars[other]):
                car.yielding, car.target_speed = True, max(car.speed, LEAST_WANTED)
                break


@part
def _follow(lanes: Records, period: float, car: Record, world: Record, cars: Records) -> float:
    """Head for the lane's centre, and return the next speed from which a stop behind anyone ahead is still possible."""
    centre, wanted = lanes[car.lane].y, min(car.target_speed, car.speed + ACCELERATION * period)
    sideways = clamp((centre - car.y) / max(period, 1.0), -SIDEWAYS_SPEED, SIDEWAYS_SPEED)
    car.heading = math.atan2(sideways, max(car.speed, LEAST_WANTED))
    car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)
    for other in cars[: world.count]:
        if other.x > car.x and (other.target_lane == car.lane or _in_line(car, car.y, other, other.y)):
            stop = max(other.speed * other.cos, 0.0) ** 2 / (2 * BRAKING)
            room = _gap(car, car.x, other, other.x) - JAM_GAP + stop - car.speed * period / 2
            lag = BRAKING * (period / 2 + TIME_ROOM)
            wanted = min(wanted, math.sqrt(lag**2 + 2 * BRAKING * max(room, 0.0)) - lag)
    return max(wanted, car.speed - HARDEST * period)


@part
def _stage_world(script: _Script, world: Record, cars: Records) -> None:
    lanes, rules, recorded = script.lanes, script.rules, script.recorded
    period, kept = rules.dt * rules.ticks, 1
    frame = round(script.starts[cars[0].id].frame + world.ticks * rules.dt * RATE, 6)
    for index in range(1, world.count):
        car = cars[index]
        on_track = not (car.yielding or car.crashed or car.impact_from != NONE)
        if on_track:
            car.x, car.y, car.heading, car.speed = pose_at(recorded, car.id, frame)
            car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)
            locate(lanes, car)
        car.target_lane = car.lane
        if abs(car.x - cars[0].x) <= REACH + 20 and not (on_track and frame > recorded.tracks[car.id].end):
            cars[kept] = car
            kept += 1
    world.count = kept
    _admit(script, frame, world, cars)
    rank_afresh(world, cars)
    _leave_tracks(script, frame, world, cars)
    for index in range(1, world.count):
        car = cars[index]
        wanted = pose_at(recorded, car.id, frame + period * RATE)[3]
        if car.yielding and not car.crashed:
            car.target_speed = max(car.target_speed, wanted)
            wanted = _follow(lanes, period, car, world, cars)
        car.acceleration, car.slip = (wanted - car.speed) / period, 0.0


@kernel
def _begin(script: _Script, worlds: Records, cars: Records, chosen: Records) -> None:
    for row in range(len(worlds)):
        if not chosen[row]:
            continue
        world, first, stop = worlds[row], script.held_out, len(script.starts)
        if script.held_out and world.seed < np.uint64(EVALUATION_SEEDS):
            first, stop = 0, script.held_out
        index = first + integer(world, stop - first)
        start, kind = script.starts[index], DIRECT if script.rules.continuous else COMMANDED
        clear(world)
        ego = add_recorded(
            script.lanes, script.rules, script.recorded, kind, start.track, start.frame * 1.0, world, cars[row]
        )
        ego.id = index
        _stage_world(script, world, cars[row])


@kernel
def _stage(script: _Script, worlds: Records, cars: Records, played: Records) -> None:
    for row in range(len(worlds)):
        if played[row]:
            _stage_world(script, worlds[row], cars[row])


def capacity(recording: Recording) -> int:
    """The most vehicles that a world needs room for: those of one clip, or a jam in every lane."""
    return 1 + min(int(np.bincount(recording.tracks["clip"]).max()), int(recording.lanes * 2 * REACH / 6))


class TrackDirector:
    def __init__(self, config: dict[str, Any], road: Road) -> None:
        recording = read_tracks(config["tracks"])
        self._script = _Script(road.lanes, road.rules[0], recording.packed, *starts_of(recording, config["stretch"]))
        self._period = road.period
        self.capacity = capacity(recording)

    def __deepcopy__(self, memo: Any) -> "TrackDirector":
        return self

    def begin(self, worlds: np.ndarray, cars: np.ndarray, chosen: np.ndarray) -> None:
        """Put an ego in one driver's place in each chosen world, with the traffic around them."""
        _begin(self._script, worlds, cars, chosen)

    def stage(self, worlds: np.ndarray, cars: np.ndarray, played: np.ndarray) -> None:
        _stage(self._script, worlds, cars, played)

    def has_run_out(self, worlds: np.ndarray, cars: np.ndarray) -> np.ndarray:
        """(worlds,): whether another decision would pass the end of the stretch, or the ego that of the road."""
        starts, dt = self._script.starts[cars["id"][:, 0]], self._script.rules["dt"]
        late = starts["frame"] + (worlds["ticks"] * dt + self._period) * RATE > starts["last_frame"] + 1e-6
        return late | (cars["x"][:, 0] > starts["last_x"])
