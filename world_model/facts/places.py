"""Facts that only roads with junctions have: what kind of place the ego is in, and who merges or crosses there."""

import math

from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import coordinates
from hitl.envs.kernel.state import CIRCULAR, OBSTACLE

# The codes of the fact `place`, as vocabulary.toml words them.
OPEN_ROAD, BEND, ON_RAMP, EXIT_LANE, ONCOMING_LANE, ROUNDABOUT_ENTRY, ROUNDABOUT, JUNCTION_ENTRY, JUNCTION = range(9)
APPROACH = 25.0  # m before a junction
CONFLICT = 6.0  # m between centres at which two paths cross


@part
def _is_ring(lanes: Records, lane: Record) -> bool:
    """Whether the lane is an arc that carries on round the same centre, at a place where roads join or leave."""
    for k in range(lane.exits if lane.shape == CIRCULAR else 0):
        after = lanes[lane.exit[k]]
        if after.shape == CIRCULAR and after.x == lane.x and after.y == lane.y:
            return lane.exits > 1 or after.exits > 1
    return False


@part
def _place(lanes: Records, rules: Record, me: Record) -> int:
    lane = lanes[me.lane]
    ending = coordinates(lane, me.x, me.y)[0] > lane.length - APPROACH
    if rules.right_of_way and lane.goal == math.inf:
        return JUNCTION if lane.exits == 1 else JUNCTION_ENTRY if ending else OPEN_ROAD
    if _is_ring(lanes, lane):
        return ROUNDABOUT
    if lane.forbidden or (lane.number > 0 and lane.goal < lanes[lane.first].goal):
        return EXIT_LANE if lane.goal < math.inf else ON_RAMP
    if lanes[lane.first + lane.count - 1].forbidden:
        return ON_RAMP
    for k in range(lane.exits):
        after = lanes[lane.exit[k]]
        if ending and _is_ring(lanes, after):
            return ROUNDABOUT_ENTRY
        if after.end_node == lane.start_node and abs(coordinates(after, me.x, me.y)[1]) < after.width / 2:
            return ONCOMING_LANE
    return BEND if lane.shape == CIRCULAR else OPEN_ROAD


@part
def _time_to_cross(me: Record, other: Record) -> float:
    """When two vehicles that hold their velocities pass closest, or inf if they miss each other."""
    dx, dy = other.x - me.x, other.y - me.y
    vx, vy = other.speed * other.cos - me.speed * me.cos, other.speed * other.sin - me.speed * me.sin
    when = -(dx * vx + dy * vy) / (vx * vx + vy * vy + 1e-9)
    return when if when > 0 and math.hypot(dx + vx * when, dy + vy * when) < CONFLICT else math.inf


@part
def measure_place(lanes: Records, rules: Record, world: Record, cars: Records, out: Record) -> None:
    """Fill `place`, `merging_gap`, `give_way_time` and `crossing_time` of the FACTS `out`."""
    out.place = OPEN_ROAD
    out.merging_gap = out.give_way_time = out.crossing_time = math.inf
    if rules.parallel:
        return
    me, mine = cars[0], lanes[cars[0].lane]
    out.place = _place(lanes, rules, me)
    for index in range(1, world.count):
        other, theirs = cars[index], lanes[cars[index].lane]
        if other.kind == OBSTACLE:
            break
        apart, alignment = theirs.first != mine.first, me.cos * other.cos + me.sin * other.sin
        if theirs.end_node == mine.end_node and (apart or theirs.forbidden != mine.forbidden):
            gap = max(math.hypot(other.x - me.x, other.y - me.y) - (me.length + other.length) / 2, 0.0)
            out.merging_gap = min(out.merging_gap, gap)
        if apart and abs(alignment) < 0.9 and out.place >= ROUNDABOUT_ENTRY:
            circling = out.place == ROUNDABOUT_ENTRY and _is_ring(lanes, theirs)
            if circling or theirs.priority > mine.priority:
                out.give_way_time = min(out.give_way_time, _time_to_cross(me, other))
            else:
                out.crossing_time = min(out.crossing_time, _time_to_cross(me, other))
