"""The numbers that describe a moment: what descriptions say, what labellers judge, and what the predictor reads."""

import math

import numpy as np

from hitl.envs.kernel.collisions import clearance
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import coordinates, covers
from hitl.envs.kernel.neighbours import AHEAD, BEHIND, SAME_WAY, neighbour, spacing
from hitl.envs.kernel.state import NONE, OBSTACLE, record
from hitl.envs.road import Road
from hitl.envs.scene import Scene
from hitl.world_model.facts.places import measure_place
from hitl.world_model.reconstruction import blank_worlds, place

NEARBY = 50.0  # m
ACTIONS = ("LANE_LEFT", "LANE_RIGHT", "FASTER", "SLOWER", "IDLE")  # like ones together, so a range names a kind

# Gaps are bumper to bumper. A gap or time is inf where there is nothing to measure it to.
FACTS = record(
    command="f4",  # the action's place in ACTIONS, even where it changed nothing
    lane="f4",  # 0 is leftmost
    lanes_to_right="f4",
    lane_shift="f4",  # -1: moved left, +1: moved right
    speed="f4",  # m/s
    acceleration="f4",  # m/s^2, over the decision
    gap_ahead="f4",  # m
    time_gap="f4",  # s
    closing_speed="f4",  # m/s, on what is ahead
    time_to_collision="f4",  # s
    gap_behind="f4",  # m
    time_to_collision_behind="f4",  # s
    gap_alongside="f4",  # m, lengthways, to the nearest vehicle in a neighbouring lane; 0 when abreast
    clearance="f4",  # m, to the nearest body in any direction
    vehicles_nearby="f4",
    obstacle_distance="f4",  # m, to the nearest standing object ahead, in any lane
    oncoming_distance="f4",  # m
    off_centre="f4",  # m, from the middle of the lane
    off_road="f4",  # 0 or 1
    crashed="f4",  # 0 or 1
    place="f4",  # one of the codes in places.py
    merging_gap="f4",  # m, to the nearest vehicle in a lane that joins the ego's
    give_way_time="f4",  # s, until a vehicle that has the right of way crosses the ego's path
    crossing_time="f4",  # s, until any other does
)


@part
def _gap(lanes: Records, rules: Record, world: Record, cars: Records, side: int) -> tuple[float, float, float]:
    """The gap, closing speed and time to collision with the vehicle AHEAD of or BEHIND the ego."""
    me = cars[0]
    index = neighbour(lanes, rules, cars, world.count, 0, me.lane, side)
    if index == NONE:
        return math.inf, 0.0, math.inf
    other = cars[index]
    if rules.right_of_way and me.cos * other.cos + me.sin * other.sin < SAME_WAY:
        return math.inf, 0.0, math.inf  # it is crossing, which other facts cover
    gap, closing = spacing(rules, me, other, side)
    return gap, closing, gap / closing if closing > 0 else math.inf


@part
def measure(lanes: Records, rules: Record, before: Record, world: Record, cars: Records, out: Record) -> None:
    """Fill the FACTS `out` for a world whose ego, in place 0, was `before` one decision ago."""
    me = cars[0]
    lane = lanes[me.lane]
    along, across = coordinates(lane, me.x, me.y)
    out.lane, out.lanes_to_right = lane.number, lane.count - 1 - lane.number
    same_road = lanes[me.target_lane].first == lanes[before.target_lane].first
    out.lane_shift = me.target_lane - before.target_lane if same_road else 0
    out.speed, out.acceleration = me.speed, (me.speed - before.speed) / (rules.dt * rules.ticks)
    out.off_centre, out.off_road = abs(across), not covers(lane, along, across, 0.0)
    out.crashed = me.crashed or me.impact_from != NONE
    out.gap_ahead, out.closing_speed, out.time_to_collision = _gap(lanes, rules, world, cars, AHEAD)
    out.time_gap = out.gap_ahead / max(me.speed, 0.1)
    out.gap_behind, _, out.time_to_collision_behind = _gap(lanes, rules, world, cars, BEHIND)
    out.gap_alongside = out.clearance = out.obstacle_distance = out.oncoming_distance = math.inf
    out.vehicles_nearby = 0
    measure_place(lanes, rules, world, cars, out)
    for index in range(1, world.count):
        other = cars[index]
        if other.intangible:
            continue
        lengthways, sideways = clearance(me, other)
        distance = math.sqrt(max(lengthways, 0.0) ** 2 + max(sideways, 0.0) ** 2)
        out.clearance = min(out.clearance, distance)
        out.vehicles_nearby += distance < NEARBY
        if lanes[other.lane].first == lane.first and abs(other.lane - me.lane) == 1:
            out.gap_alongside = min(out.gap_alongside, max(lengthways, 0.0))
        if (other.x - me.x) * me.cos + (other.y - me.y) * me.sin > 0:
            if other.kind == OBSTACLE:
                out.obstacle_distance = min(out.obstacle_distance, distance)
            elif me.cos * other.cos + me.sin * other.sin < -0.7:
                out.oncoming_distance = min(out.oncoming_distance, distance)


@kernel
def _measure_all(road: Records, before: Records, after: Records, worlds: Records, cars: Records, out: Records) -> None:
    lanes, rules = road[0], road[1][0]
    for row in range(len(out)):
        place(lanes, rules, (after[0][row], after[1][row]), math.inf, worlds[0], cars[0])
        measure(lanes, rules, before[row], worlds[0], cars[0], out[row])


def commands(road: Road, actions: np.ndarray) -> np.ndarray:
    """The fact `command` for action numbers, which differ between roads."""
    return np.array([ACTIONS.index(name) for name in road.meanings])[road.nearest_listed(actions)]


def observed_facts(before: Scene, after: Scene, actions: np.ndarray | None = None) -> np.ndarray:
    """(batch,) FACTS of what really followed `actions`. For the facts of a moment by itself, pass it twice."""
    facts, road = np.zeros(len(after), FACTS), (after.road.lanes, after.road.rules)
    _measure_all(road, before.ego, (after.ego, after.objects), *blank_worlds(), facts)
    facts["command"] = ACTIONS.index("IDLE") if actions is None else commands(after.road, actions)
    return facts


def pace(facts: np.ndarray, seconds: float = 6.0) -> np.ndarray:
    """The mean speed, m/s, that the ego could hold for a while before what is ahead slows it."""
    room = facts["gap_ahead"] - 0.5 * facts["speed"]
    return np.minimum(facts["speed"], facts["speed"] - facts["closing_speed"] + room / seconds)
