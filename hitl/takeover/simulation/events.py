"""What is noted of the ego at every tick: its least gap, and the first contact of a crash."""

import numpy as np

from hitl.envs.kernel.collisions import clearance
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import coordinates, room_to_edge
from hitl.envs.kernel.neighbours import SAME_WAY
from hitl.envs.kernel.state import NONE, record

# What one decision brought. A crash is dated and blamed at the first contact, before the cars are thrown about.
EVENTS = record(
    **dict.fromkeys(("reward", "gap", "crash_time", "impact_speed"), "f8"),
    **dict.fromkeys(("crashed", "from_behind", "terminated", "truncated", "success"), "?"),
)


def no_events(count: int) -> np.ndarray:
    events = np.zeros(count, EVENTS)
    events["gap"] = np.inf
    return events


@part
def _is_behind(lanes: Records, rules: Record, me: Record, other: Record) -> bool:
    """Whether `other` follows an ego that holds its lane."""
    along, across = coordinates(lanes[me.target_lane], me.x, me.y)
    following = rules.parallel or me.cos * other.cos + me.sin * other.sin > SAME_WAY
    return following and abs(across) < 1.0 and coordinates(lanes[me.target_lane], other.x, other.y)[0] < along


@part
def note_events(lanes: Records, rules: Record, world: Record, cars: Records, noted: Record) -> None:
    if noted.crashed:
        return
    me = cars[world.ego]
    hit, nearest = me.crashed or me.impact_from != NONE, np.inf
    for index in range(world.count):
        other = cars[index]
        if index == world.ego or other.intangible or abs(other.x - me.x) > 30:
            continue
        lengthways, sideways = clearance(me, other)
        gap = np.hypot(max(lengthways, 0.0), max(sideways, 0.0))
        if hit and gap < nearest and (me.impact_from == NONE or index == me.impact_from):
            nearest = gap
            noted.from_behind = _is_behind(lanes, rules, me, other)
            noted.impact_speed = np.hypot(
                me.speed * me.cos - other.speed * other.cos, me.speed * me.sin - other.speed * other.sin
            )
        noted.gap = min(noted.gap, gap)
    if hit or (rules.continuous and room_to_edge(lanes, me) < 0):  # leaving the road counts as a crash
        noted.crashed, noted.crash_time, noted.gap = True, world.time, 0.0


@kernel
def note_all_events(lanes: Records, rules: Records, worlds: Records, cars: Records, events: Records) -> None:
    for row in range(len(worlds)):
        note_events(lanes, rules[0], worlds[row], cars[row], events[row])
