"""The lanes that a vehicle will drive, laid end to end, so that distance means the same round bends and junctions."""

import math

from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import coordinates, entry, heading_at, position
from hitl.envs.kernel.state import NONE, record

PATH_LANES = 6
TURNING_BACK = -0.7  # cosine: at the edge of a map, the road out joins the road back in
STRETCH = record(lane="i4", start="f8")  # `start` is metres along the path


@part
def _next_lane(lanes: Records, lane: Record, road: int) -> int:
    """The lane of `road` that continues `lane`. With no road given, the closest lane of any."""
    x, y = position(lane, lane.length, 0.0)
    chosen, best = NONE, math.inf
    for k in range(lane.exits):
        index, distance = entry(lanes, lane, lane.exit[k], NONE, x, y)
        if (road < 0 or road == lane.exit[k]) and distance < best:
            chosen, best = index, distance
    return chosen


@part
def lay_path(lanes: Records, car: Record, turn: int, path: Records) -> tuple[int, int]:
    """Fill `path` with STRETCHes from the car's target lane on, along its route, or else by exit number `turn`.

    With `turn` NONE, the closest road is taken. Returns the number of stretches and the most exits passed at once.
    """
    path[0].lane, path[0].start = car.target_lane, 0.0
    count, widest = 1, 1
    while count < len(path):
        lane = lanes[path[count - 1].lane]
        road = NONE if turn == NONE or lane.exits == 0 else lane.exit[turn % lane.exits]
        for step in range(car.route_at, car.route_end):
            if lanes[car.route[step]].start_node == lane.end_node:
                road = car.route[step]
                break
        index = _next_lane(lanes, lane, road)
        if index == NONE or math.cos(heading_at(lane, lane.length) - heading_at(lanes[index], 0.0)) < TURNING_BACK:
            break
        x, y = position(lane, lane.length, 0.0)
        path[count].lane = index
        path[count].start = path[count - 1].start + lane.length - coordinates(lanes[index], x, y)[0]
        count, widest = count + 1, max(widest, lane.exits)
    return count, widest


@part
def pose_on(lanes: Records, path: Records, distance: float) -> tuple[float, float, float]:
    """x, y and heading at a distance along a path."""
    k = 0
    while k + 1 < len(path) and distance >= path[k + 1].start:
        k += 1
    lane, along = lanes[path[k].lane], distance - path[k].start
    x, y = position(lane, along, 0.0)
    return x, y, heading_at(lane, along)


@part
def project(lanes: Records, path: Records, x: float, y: float) -> tuple[float, float, float]:
    """The distance along a path nearest to a point, the point's offset to the right, and the path's heading there."""
    nearest, best = (0.0, 0.0, 0.0), math.inf
    for stretch in path:
        lane = lanes[stretch.lane]
        along, across = coordinates(lane, x, y)
        distance = abs(across) + max(along - lane.length, 0.0) + max(-along, 0.0)
        if distance < best:
            nearest, best = (stretch.start + along, across, heading_at(lane, along)), distance
    return nearest
