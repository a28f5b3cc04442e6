"""What is noted of the ego at every tick: its least gap, and the first contact of a crash."""

import numpy as np

from hitl.envs.kernel.collisions import clearance
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import coordinates
from hitl.envs.kernel.neighbours import SAME_WAY
from hitl.envs.kernel.state import NONE, record

# What one decision brought. A crash is dated and blamed at the first contact, before the cars are thrown about.
WATCH = record(
    **dict.fromkeys(("gap", "crash_time", "impact_speed"), "f8"),
    **dict.fromkeys(("crashed", "from_behind", "terminated", "truncated", "success"), "?"),
)


def fresh_watches(count: int) -> np.ndarray:
    watches = np.zeros(count, WATCH)
    watches["gap"] = np.inf
    return watches


@part
def _is_behind(lanes: Records, rules: Record, me: Record, other: Record) -> bool:
    """Whether `other` follows an ego that holds its lane."""
    along, across = coordinates(lanes[me.target_lane], me.x, me.y)
    following = rules.parallel or me.cos * other.cos + me.sin * other.sin > SAME_WAY
    return following and abs(across) < 1.0 and coordinates(lanes[me.target_lane], other.x, other.y)[0] < along


@part
def watch(lanes: Records, rules: Record, world: Record, cars: Records, noted: Record) -> None:
    if noted.crashed:
        return
    me = cars[world.ego]
    hit, nearest = me.crashed or me.impact_from != NONE, np.inf
    for index in range(world.count):
        other = cars[index]
        if index == world.ego or abs(other.x - me.x) > 30:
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
    if hit:
        noted.crashed, noted.crash_time, noted.gap = True, world.ticks * rules.dt, 0.0


@kernel
def watch_each(road: Records, worlds: Records, cars: Records, watches: Records) -> None:
    for row in range(len(worlds)):
        watch(road[0], road[1][0], worlds[row], cars[row], watches[row])
