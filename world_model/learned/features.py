"""What the learned model reads and predicts for each vehicle, in the frame of its lane, so on a road of any shape."""

import math

import numpy as np

from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import clamp, coordinates, has_lane, heading_at, wrap
from hitl.envs.kernel.neighbours import AHEAD, BEHIND, lead, neighbour
from hitl.envs.kernel.state import NONE, OBSTACLE
from hitl.envs.scene import SPEED, Scene
from hitl.envs.steps import Steps
from hitl.world_model.reconstruction import blank_worlds, place

# A vehicle's features: its own, those of six neighbours, and those of whoever is about to cross its path.
_OWN, _PER_NEIGHBOUR, _CROSSING = 12, 5, 4
FEATURES = _OWN + 6 * _PER_NEIGHBOUR + _CROSSING

# A move lasts one decision: a manoeuvre (the lane aimed for), and four numbers.
LEFT, KEEP, RIGHT = range(3)
ACCELERATION = 0  # m/s^2
SURGE = 1  # m/s: mean speed beyond what steady acceleration gives
OFFSET = 2  # m right of the centre of the lane aimed for, at the end
DRIFT = 3  # m/s to the right, at the end
MOVE = 4

AIM_SECONDS = 0.5  # a vehicle aims for the lane that its drift would take it to in this time
CROSSING_SECONDS = 5.0


def first_rows(scene: Scene) -> np.ndarray:
    """(batch + 1,): where each moment's objects start in an array that lists all visible objects."""
    return np.concatenate([[0], np.cumsum(scene.ego["objects"], dtype=np.int64)])


@part
def lane_pose(lanes: Records, car: Record) -> tuple[float, float, float]:
    """Distance along the car's lane, offset from its centre, and angle to it."""
    lane = lanes[car.lane]
    along, across = coordinates(lane, car.x, car.y)
    return along, across, wrap(car.heading - heading_at(lane, along))


@part
def follows_lane(lanes: Records, car: Record) -> bool:
    """Whether the network speaks for this object. Any other carries straight on, or stands."""
    _, across, angle = lane_pose(lanes, car)
    return car.kind != OBSTACLE and abs(angle) < math.pi / 2 and abs(across) < lanes[car.lane].width


@part
def _rate(later: float, earlier: float, period: float) -> float:
    """A scaled acceleration, or 0 where the history is missing."""
    return 0.0 if math.isnan(later - earlier) else clamp((later - earlier) / period / 2, -4.0, 4.0)


@part
def _describe_own(lanes: Records, period: float, car: Record, past: Records, out: Records) -> None:
    lane = lanes[car.lane]
    along, across, angle = lane_pose(lanes, car)
    out[0], out[1] = (car.speed - 20) / 4, clamp((lane.speed_limit - car.speed) / 10, -2.0, 2.0)
    out[2], out[3] = _rate(car.speed, past[0, SPEED], period), _rate(past[0, SPEED], past[1, SPEED], period)
    out[4], out[5] = math.isnan(past[0, SPEED]), math.isnan(past[1, SPEED])
    out[6], out[7] = across, car.speed * math.sin(angle) / 2
    out[8], out[9] = not has_lane(lane, -1), not has_lane(lane, 1)
    out[10] = 2 * wrap(heading_at(lane, along + 10) - heading_at(lane, along))
    out[11] = max(1 - (lane.length - along) / 50, 0.0)


@part
def _describe_neighbour(road: Records, car: Record, other: Record, earlier_speed: float, out: Records) -> None:
    lanes, rules = road
    nearness = 30 / max(abs(lead(lanes, rules, car, other)), 8.0)
    faster = clamp((other.speed * (car.cos * other.cos + car.sin * other.sin) - car.speed) / 5, -4.0, 4.0)
    out[0], out[1], out[2] = nearness, faster, nearness * faster
    out[3] = nearness * _rate(other.speed, earlier_speed, rules.dt * rules.ticks) / 2
    out[4] = other.speed * math.sin(lane_pose(lanes, other)[2]) / 4


@part
def _describe_crossing(lanes: Records, cars: Records, count: int, car: Record, out: Records) -> None:
    """The vehicle from another road that passes closest soonest, if both keep their velocity."""
    for index in range(count):
        other = cars[index]
        if lanes[other.lane].first == lanes[car.lane].first:
            continue
        dx, dy = other.x - car.x, other.y - car.y
        vx, vy = other.speed * other.cos - car.speed * car.cos, other.speed * other.sin - car.speed * car.sin
        when = clamp(-(dx * vx + dy * vy) / (vx * vx + vy * vy + 1e-6), 0.0, CROSSING_SECONDS)
        threat = 2 * math.exp(-math.hypot(dx + vx * when, dy + vy * when) / 8 - when / CROSSING_SECONDS)
        if threat > out[0]:
            out[0], out[1] = threat, threat * np.sign(lanes[other.lane].priority - lanes[car.lane].priority)
            out[2], out[3] = threat * (dx * car.cos + dy * car.sin) / 20, threat * (dy * car.cos - dx * car.sin) / 20


@kernel
def _describe(given: Records, scene: Records, starts: Records, room: Records, out: Records, driven: Records) -> None:
    lanes, rules, careless, world, cars = given[0], given[1][0], given[2], room[0][0], room[1][0]
    for row in range(len(starts) - 1):
        ego, objects = scene[0][row], scene[1][row]
        place(lanes, rules, (ego, objects), math.inf, world, cars)
        for me in range(1, world.count):
            car = cars[me]
            if not follows_lane(lanes, car):
                continue
            features, driven[starts[row] + car.id] = out[starts[row] + car.id], True
            _describe_own(lanes, rules.dt * rules.ticks, car, objects[car.id].past, features)
            for k in range(6):
                side, way = k // 2 - 1, BEHIND if k % 2 else AHEAD
                if not has_lane(lanes[car.lane], side):
                    continue
                index = neighbour(lanes, rules, cars, world.count, me, car.lane + side, way)
                if index == 0 and side != 0 and careless[row]:
                    index = neighbour(lanes, rules, cars, world.count, 0, car.lane + side, way)
                if index != NONE:
                    earlier = objects[cars[index].id].past[0, SPEED] if index else ego.past[0, SPEED]
                    share = features[_OWN + k * _PER_NEIGHBOUR :]
                    _describe_neighbour((lanes, rules), car, cars[index], earlier, share)
            if not rules.parallel:
                _describe_crossing(lanes, cars, world.count, car, features[FEATURES - _CROSSING :])


def surroundings(scene: Scene, careless: np.ndarray | bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The features of all visible objects, (objects, FEATURES), and which of them follow a lane, (objects,).

    In the moments marked `careless`, drivers overlook the ego when it is in a lane beside theirs.
    """
    starts, given = first_rows(scene), (scene.road.lanes, scene.road.rules, np.full(len(scene), careless))
    features, driven = np.zeros((starts[-1], FEATURES), np.float32), np.zeros(starts[-1], bool)
    _describe(given, (scene.ego, scene.objects), starts, blank_worlds(), features, driven)
    return features, driven


@part
def _measure_move(lanes: Records, period: float, car: Record, later: Record, move: Records) -> int:
    """Fill `move` with what took `car` to `later`, and return the manoeuvre."""
    lane, start = lanes[car.lane], lane_pose(lanes, car)[1]
    _, across, angle = lane_pose(lanes, later)
    if lanes[later.lane].first == lane.first:
        across += (later.lane - car.lane) * lane.width
    drift = later.speed * math.sin(angle)
    side = int(clamp(np.rint((across + drift * AIM_SECONDS) / lane.width), -1, 1))
    side = side if has_lane(lane, side) else 0
    forward = math.sqrt(max((later.x - car.x) ** 2 + (later.y - car.y) ** 2 - (across - start) ** 2, 0.0))
    move[ACCELERATION], move[SURGE] = (
        (later.speed - car.speed) / period,
        forward / period - (car.speed + later.speed) / 2,
    )
    move[OFFSET], move[DRIFT] = across - side * lane.width, drift
    return KEEP + side


@kernel
def _measure_moves(given: Records, scene: Records, starts: Records, rows: Records, room: Records, out: Records) -> None:
    lanes, rules, (ego, objects), (manoeuvres, moves, successors) = given[0], given[1][0], scene, out
    world, cars, next_world, next_cars = room[0][0], room[1][0], room[0][1], room[1][1]
    for row in rows:
        place(lanes, rules, (ego[row], objects[row]), math.inf, world, cars)
        place(lanes, rules, (ego[row + 1], objects[row + 1]), math.inf, next_world, next_cars)
        for me in range(1, world.count):
            car = cars[me]
            for index in range(1, next_world.count):
                later = next_cars[index]
                if objects[row + 1, later.id].id == objects[row, car.id].id:
                    at = starts[row] + car.id
                    manoeuvres[at] = _measure_move(lanes, rules.dt * rules.ticks, car, later, moves[at])
                    successors[at] = starts[row + 1] + later.id
                    break


def recorded_moves(steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each row of `surroundings(steps.scene)`: its manoeuvre, its move, and its row a decision later or NONE.

    Decisions that end in a crash are left out, as an impact is not driving.
    """
    scene, starts = steps.scene, first_rows(steps.scene)
    rows = steps.decisions[~steps.table["crashed"][steps.decisions]]
    out = np.full(starts[-1], KEEP), np.zeros((starts[-1], MOVE), np.float32), np.full(starts[-1], NONE)
    road = scene.road.lanes, scene.road.rules
    _measure_moves(road, (scene.ego, scene.objects), starts, rows, blank_worlds(2), out)
    return out
