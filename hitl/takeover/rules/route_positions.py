"""Other vehicles as seen along the ego's route: how far ahead and aside they are, and where their ways cross it."""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import locate
from hitl.envs.kernel.neighbours import SAME_WAY
from hitl.envs.kernel.paths import PATH_LANES, STRETCH, lay_path, pose_on, project
from hitl.envs.kernel.state import NONE, VEHICLE, record
from hitl.envs.scene import Scene
from hitl.envs.sensor import copy_own_state

IN_LANE = 2.8  # m from a lane's centre
TURNS = 4  # exits of a fork that are tried for each vehicle
LOOK_AHEAD, STRIDE = 6.0, 1.0  # s of a vehicle's way that are searched for a crossing, in steps of m
CREEPING = 3.0  # m/s; whoever is slower may still pull out

PLACE = record(
    ahead="f8",  # m along the route, centre to centre
    aside="f8",  # m to its right
    angle="f8",  # rad to it
    mine=f"{TURNS}f8",  # m from the ego's centre to where each way of the vehicle meets the route, or inf
    theirs=f"{TURNS}f8",  # and from the vehicle's
)


class Workspace(NamedTuple):
    """Room for the kernel, which cannot allocate."""

    me: Records  # (1,) VEHICLE
    other: Records
    route: Records  # (PATH_LANES,) STRETCH, the ego's
    way: Records  # and the other's


@part
def _against(lanes: Records, route: Records, x: float, y: float) -> tuple[float, float, float]:
    """As `project`, but a point off the end of a lane is aside by its whole distance from the route."""
    along, across, heading = project(lanes, route, x, y)
    nearest_x, nearest_y, _ = pose_on(lanes, route, along)
    return along, math.copysign(math.hypot(x - nearest_x, y - nearest_y), across), heading


@part
def _find_crossings(lanes: Records, route: Records, mine: float, seen: Record, room: Workspace, place: Record) -> None:
    car, way = room.other[0], room.way
    car.x, car.y, car.heading, car.lane = seen.x, seen.y, seen.heading, 0
    locate(lanes, car)
    car.target_lane, turn, turns = car.lane, 0, 1
    while turn < min(turns, TURNS):
        count, widest = lay_path(lanes, car, turn, way)
        start, gone = project(lanes, way[:1], car.x, car.y)[0], 0.0
        while gone < LOOK_AHEAD * max(seen.speed, CREEPING):
            x, y, _ = pose_on(lanes, way[:count], start + gone)
            along, aside, _ = _against(lanes, route, x, y)
            if abs(aside) < IN_LANE:
                if along > mine - seen.length:  # otherwise it falls in behind
                    place.mine[turn], place.theirs[turn] = along - mine, gone + abs(aside)
                break
            gone += max(abs(aside) - IN_LANE, STRIDE)
        turn, turns = turn + 1, max(turns, widest)


@kernel
def _place_all(
    lanes: Records,
    all_rules: Records,
    egos: Records,
    objects: Records,
    driven: Records,
    room: Workspace,
    places: Records,
) -> None:
    rules, me = all_rules[0], room.me[0]
    for row in range(len(places)):
        copy_own_state(egos[row], me)
        me.target_lane = driven[row]
        route = room.route[: lay_path(lanes, me, NONE, room.route)[0]]
        mine = project(lanes, route[:1], me.x, me.y)[0]
        for slot in range(egos[row].objects):
            seen, place = objects[row, slot], places[row, slot]
            if seen.intangible:
                continue
            along, place.aside, heading = _against(lanes, route, np.float64(seen.x), np.float64(seen.y))
            place.ahead, place.angle = along - mine, seen.heading - heading
            in_line = abs(place.aside) < IN_LANE and abs(math.cos(place.angle)) > SAME_WAY
            if not rules.parallel and not in_line:
                _find_crossings(lanes, route, mine, seen, room, place)


def places_along(scene: Scene, lanes: np.ndarray) -> np.ndarray:
    """(batch, objects) PLACE, if each ego drove its route from its lane in `lanes`. What is not solid is far aside."""
    places = np.zeros((len(scene), max(scene.ego["objects"].max(), 1)), PLACE)
    places["aside"] = places["mine"] = places["theirs"] = np.inf
    room = Workspace(*np.zeros((2, 1), VEHICLE), *np.zeros((2, PATH_LANES), STRETCH))
    _place_all(scene.road.lanes, scene.road.rules, scene.ego, scene.objects, lanes.astype(np.int64), room, places)
    return places
