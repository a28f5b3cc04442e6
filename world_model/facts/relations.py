"""The car's course, and its relation to each thing in sight, at each of the last few decisions.

All of it is worked out from poses alone, so it reads the same for what was seen and for what is imagined.
"""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.jit import Record, Records, inlined, part
from hitl.envs.kernel.lanes import coordinates, locate
from hitl.envs.kernel.state import VEHICLE, record
from hitl.envs.scene import HEADING, HISTORY, MAX_OBJECTS, SPEED, X, Y

NOW = HISTORY  # a scene's own place in a timeline; earlier decisions come before it, and imagined ones after
TRAFFIC_REACH = 100.0  # m
MOVING = 0.5  # m/s

# vocabulary.toml and relations.toml say what each means. The first four are FACTS too, kept here for their history.
COURSE = record(
    **dict.fromkeys(("lane", "lanes_to_right", "speed", "acceleration", "position", "lane_change"), "f4"),
    **dict.fromkeys(("sideways_speed", "over_traffic", "room_left", "room_right"), "f4"),
    **dict.fromkeys(("room_ahead_left", "room_ahead_right", "room_behind_left", "room_behind_right"), "f4"),
)
RELATION = record(
    **dict.fromkeys(("its_side", "lanes_apart", "its_lead", "passing", "its_gap", "its_gap_ahead"), "f4"),
    **dict.fromkeys(("its_gap_behind", "its_gap_sideways", "its_time_gap", "its_time_gap_behind"), "f4"),
    **dict.fromkeys(("its_time_to_collision", "gaining", "its_speed", "its_acceleration"), "f4"),
    **dict.fromkeys(("its_sideways_speed", "its_length", "its_width"), "f4"),
)
_RELATIONS, _COURSES = len(RELATION.names or ()), len(COURSE.names or ())


class Timeline(NamedTuple):
    """Working space for one moment and those around it. Bodies are the ego, then the scene's slots."""

    times: Records  # (instants,) s
    lanes: Records  # (instants,) the ego's
    poses: Records  # (instants, bodies, 4), NaN where unseen
    course: Records  # (instants,) COURSE
    relations: Records  # (instants, MAX_OBJECTS) RELATION
    course_values: Records  # the same two as plain numbers
    relation_values: Records
    ghost: Record  # a VEHICLE, for finding lanes


def make_timeline(imagined: int = 0) -> Timeline:
    instants = NOW + 1 + imagined
    course, relations = np.zeros(instants, COURSE), np.zeros((instants, MAX_OBJECTS), RELATION)
    return Timeline(
        np.zeros(instants),
        np.zeros(instants, np.int64),
        np.zeros((instants, 1 + MAX_OBJECTS, 4), np.float32),
        course,
        relations,
        course.view(np.float32).reshape(instants, -1),
        relations.view(np.float32).reshape(instants, MAX_OBJECTS, -1),
        np.zeros(1, VEHICLE)[0],
    )


@inlined
def set_pose(pose: Records, body: Record) -> None:
    pose[X], pose[Y], pose[HEADING], pose[SPEED] = body.x, body.y, body.heading, body.speed


@part
def recall(lanes: Records, period: float, ego: Record, objects: Records, back: int, line: Timeline) -> None:
    """Fill the poses of a scene and of the `back` decisions before it."""
    line.times[NOW], line.lanes[NOW], ghost = 0.0, ego.lane, line.ghost
    set_pose(line.poses[NOW, 0], ego)
    for slot in range(ego.objects):
        set_pose(line.poses[NOW, 1 + slot], objects[slot])
    ghost.lane = ego.lane
    for age in range(min(back, HISTORY)):
        instant = NOW - 1 - age
        for column in range(4):
            line.poses[instant, 0, column] = ego.past[age, column]
            for slot in range(ego.objects):
                line.poses[instant, 1 + slot, column] = objects[slot].past[age, column]
        ghost.x, ghost.y, ghost.heading = ego.past[age, X], ego.past[age, Y], ego.past[age, HEADING]
        if not math.isnan(ghost.x):
            locate(lanes, ghost)
        line.times[instant], line.lanes[instant] = -(age + 1) * period, ghost.lane


@inlined
def _on(lane: Record, pose: Records) -> tuple[float, float]:
    return coordinates(lane, pose[X] * 1.0, pose[Y] * 1.0)


@part
def _relate_one(lane: Record, ego: Record, seen: Record, line: Timeline, instant: int, slot: int) -> None:
    out, now, before = line.relations[instant, slot], line.poses[instant], line.poses[max(instant - 1, 0)]
    seconds = line.times[instant] - line.times[max(instant - 1, 0)]
    (mine, my_across), (along, across) = _on(lane, now[0]), _on(lane, now[1 + slot])
    along_before, across_before = _on(lane, before[1 + slot])
    lead, lead_before = along - mine, along_before - _on(lane, before[0])[0]
    gap, speed = max(abs(lead) - (ego.length + seen.length) / 2, 0.0), now[1 + slot, SPEED]
    gaining = now[0, SPEED] - speed * math.cos(now[1 + slot, HEADING] - now[0, HEADING])
    out.its_side = math.floor(across / lane.width + 0.5)
    out.lanes_apart, out.its_lead, out.its_gap = abs(out.its_side), lead, gap
    out.passing = (lead_before > 0 >= lead) * 1.0 - (lead_before <= 0 < lead)
    out.its_gap_ahead, out.its_gap_behind = (gap, math.inf) if lead > 0 else (math.inf, gap)
    out.its_gap_sideways = max(abs(across - my_across) - (ego.width + seen.width) / 2, 0.0)
    out.its_time_gap = out.its_gap_ahead / max(now[0, SPEED], 0.1)
    out.its_time_gap_behind = out.its_gap_behind / max(speed, 0.1)
    out.its_time_to_collision = gap / abs(gaining) if gaining * lead > 0 else math.inf
    out.gaining, out.its_speed, out.its_length, out.its_width = gaining, speed, seen.length, seen.width
    out.its_acceleration = (speed - before[1 + slot, SPEED]) / seconds
    out.its_sideways_speed = abs(across - across_before) / seconds


@part
def _measure_room(lane: Record, ego: Record, objects: Records, line: Timeline, instant: int) -> None:
    out, total, count = line.course[instant], 0.0, 0
    out.room_ahead_left = out.room_behind_left = math.inf if lane.number > 0 else 0.0
    out.room_ahead_right = out.room_behind_right = math.inf if lane.number < lane.count - 1 else 0.0
    for slot in range(ego.objects):
        other = line.relations[instant, slot]
        if objects[slot].intangible:
            continue
        if other.its_side == -1:
            out.room_ahead_left = min(out.room_ahead_left, other.its_gap_ahead)
            out.room_behind_left = min(out.room_behind_left, other.its_gap_behind)
        elif other.its_side == 1:
            out.room_ahead_right = min(out.room_ahead_right, other.its_gap_ahead)
            out.room_behind_right = min(out.room_behind_right, other.its_gap_behind)
        if other.its_gap < TRAFFIC_REACH and other.its_speed > MOVING:
            total, count = total + other.gaining, count + 1
    out.room_left = min(out.room_ahead_left, out.room_behind_left)
    out.room_right = min(out.room_ahead_right, out.room_behind_right)
    out.over_traffic = total / max(count, 1)


@part
def relate(lanes: Records, ego: Record, objects: Records, line: Timeline, instant: int) -> None:
    """Fill the course and the relations of one instant, from its poses and those of the instant before."""
    out, now, earlier = line.course[instant], line.poses[instant], max(instant - 1, 0)
    lane, was, before = lanes[line.lanes[instant]], lanes[line.lanes[earlier]], line.poses[earlier, 0]
    for slot in range(ego.objects):
        if math.isnan(now[0, X] + now[1 + slot, X]):
            for column in range(_RELATIONS):
                line.relation_values[instant, slot, column] = math.nan
        else:
            _relate_one(lane, ego, objects[slot], line, instant, slot)
    if math.isnan(now[0, X]):
        for column in range(_COURSES):
            line.course_values[instant, column] = math.nan
        return
    seconds = line.times[instant] - line.times[earlier]
    out.lane, out.lanes_to_right, out.position = lane.number, lane.count - 1 - lane.number, now[0, X]
    out.speed, out.acceleration = now[0, SPEED], (now[0, SPEED] - before[SPEED]) / seconds
    out.lane_change = lane.number - was.number if lane.first == was.first else 0
    out.sideways_speed = abs(_on(lane, now[0])[1] - _on(lane, before)[1]) / seconds
    _measure_room(lane, ego, objects, line, instant)
