"""Other drivers' hidden intentions, estimated from their history and varied from sample to sample."""

import math

from hitl.envs.kernel.drivers import LANE_CHANGE_PERIOD, LATERAL_LAG, braking
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import clamp, coordinates, has_lane
from hitl.envs.kernel.neighbours import AHEAD, neighbour, rerank
from hitl.envs.kernel.random import keyed_normal, keyed_uniform, mix
from hitl.envs.kernel.right_of_way import enforce_right_of_way
from hitl.envs.kernel.state import DIRECT, IDM, MAX_SPEED, NONE, OBSTACLE
from hitl.envs.scene import MAX_OBJECTS, SPEED
from hitl.world_model.physics.junctions import course_error, guess_from_clue, right_of_way_clock
from hitl.world_model.reconstruction import STANDING

SPEED_DOUBT = 0.7  # m/s, about a driver's target speed
TARGET_DOUBT = 0.1  # of the target speed that a clue gives, in traffic that is wholly strange
BOLDEST, MEEKEST = 0.35, 1.35  # the gaps that a strange driver wants, against the typical driver's
CRUISING = (0.6, 0.88)  # of the speed limit: target speeds that the typical driver may well have
FAMILIAR, UNKNOWN = 0.2, 0.4  # the strangeness of traffic that the typical driver explains, and of traffic never seen
POSITION_DOUBT, MOTION_DOUBT = 0.3, 0.3  # m and m/s, about what the sensor reports
GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly over [0, 1)
EMERGENCY = 2.0  # m/s^2 of braking that traffic does not explain, past which a driver may be stopping


@part
def aim(lanes: Records, car: Record, doubt: float) -> None:
    """A car that is drifting off its lane's centre is heading for the next lane."""
    lane = lanes[car.lane]
    along, across = coordinates(lane, car.x, car.y)
    angle = course_error(lane, car, along)
    if abs(angle) > math.pi / 2:
        car.kind = DIRECT  # against the traffic: expect nothing of it but to carry on
        return
    drift = car.speed * math.sin(angle) * LATERAL_LAG
    side = 1 if drift > 0 else -1
    leaving = side * across > -0.5 and abs(drift) > 0.3  # and not still arriving from the lane before
    if leaving and side * (across + drift) > 1.1 + doubt and has_lane(lane, side):
        car.target_lane = car.lane + side


@part
def _unexplained_acceleration(
    lanes: Records, rules: Record, moment: Record, world: Record, cars: Records, me: int
) -> float:
    """The acceleration over the last decision with the car ahead's effect taken out, or NaN without history."""
    ego, objects = moment
    car, period = cars[me], rules.dt * rules.ticks
    acceleration = (car.speed - objects[car.id].past[0, SPEED]) / period
    front = neighbour(lanes, rules, cars, world.count, me, car.lane, AHEAD)
    if front == NONE:
        return acceleration
    # Wind both cars back to the middle of that decision, as the acceleration is its mean.
    other, ago = cars[front], (period + rules.dt) / 2
    earlier = ego.past[0, SPEED] if front == 0 else objects[other.id].past[0, SPEED]
    x, y, speed, other_speed = car.x, car.y, car.speed, other.speed
    car.speed -= acceleration * ago
    other.speed -= 0.0 if math.isnan(earlier) else (other.speed - earlier) / period * ago
    closed = (speed + car.speed - other_speed - other.speed) / 2 * ago
    car.x, car.y = x - closed * car.cos, y - closed * car.sin
    held_back = braking(lanes, rules, cars, car, car, front)
    car.x, car.y, car.speed, other.speed = x, y, speed, other_speed
    return acceleration + held_back


@part
def strangeness(lanes: Records, objects: Records, world: Record, cars: Records) -> float:
    """From FAMILIAR to 1: how many of the best guesses in `cars` need an odd target speed to explain what they did."""
    odd, known = 0, 0
    for index in range(1, world.count):
        car = cars[index]
        if car.kind == IDM and not math.isnan(objects[car.id].past[0, SPEED]):
            known += 1
            odd += not CRUISING[0] < car.target_speed / lanes[car.lane].speed_limit < CRUISING[1]
    return clamp(4 * odd / known - 0.4, FAMILIAR, 1.0) if known else UNKNOWN


@part
def _bears_down(ego: Record, car: Record) -> bool:
    return car.lane == ego.lane and car.x < ego.x and car.speed > ego.speed + 3


@part
def _vary(car: Record, draw: Record, strange: float, blur: float) -> None:
    """Neither the model of drivers nor, as far as `blur` says, the sensor is exact."""
    shared, sample = draw[0], draw[1]
    key = mix(mix(shared, car.id), sample)
    meekness = (keyed_uniform(shared, car.id + 2 * MAX_OBJECTS) + sample * GOLDEN) % 1
    car.x += blur * POSITION_DOUBT * keyed_normal(key, 6) * car.cos
    car.y += blur * POSITION_DOUBT * keyed_normal(key, 6) * car.sin
    car.speed += blur * MOTION_DOUBT * keyed_normal(key, 7)
    wanted = 1 + strange * (BOLDEST + (MEEKEST - BOLDEST) * meekness - 1)
    car.time_gap *= wanted
    car.jam_distance *= math.sqrt(wanted)
    car.comfort_braking *= min(wanted + 0.1, 1.0)
    car.change_gain *= 1 + strange * (2 * keyed_uniform(key, 2) - 1.5)


@part
def _spread_timer(rules: Record, draw: Record, car: Record) -> None:
    """When a driver next thinks of changing lanes matters most, so the samples cover that evenly."""
    key, sample, samples = draw
    stride = 1 if keyed_uniform(key, car.id) < 0.5 else -1
    phase = (keyed_uniform(key, car.id + MAX_OBJECTS) + stride * sample / samples) % 1
    car.timer = (LANE_CHANGE_PERIOD + rules.dt) * phase


@part
def _guess_on_straight(
    road: Records, moment: Record, draw: Record, strange: float, world: Record, cars: Records
) -> None:
    (lanes, rules), (key, sample, _) = road, draw
    doubt = 1.0 if sample else 0.0
    for me in range(1, world.count):
        car, own = cars[me], mix(mix(key, cars[me].id), sample)
        if car.kind == OBSTACLE:
            break
        aim(lanes, car, doubt * (keyed_uniform(own, 0) - 0.6))
        if car.kind == DIRECT:
            continue
        _spread_timer(rules, draw, car)
        if sample:
            _vary(car, draw, strange, 1.0)
        free = _unexplained_acceleration(lanes, rules, moment, world, cars, me)
        if not math.isnan(free):
            # IDM's free acceleration is a (1 - (v / v0)^4); solve it for v0.
            then = (car.speed + moment[1][car.id].past[0, SPEED]) / 2
            ratio = clamp(1 - free / car.comfort_acceleration, 0.3, 4.0)
            car.target_speed = max(then, STANDING) / math.sqrt(math.sqrt(ratio))
            if free < -EMERGENCY:
                car.target_speed *= 1 - doubt * keyed_uniform(own, 3)
        car.target_speed = clamp(car.target_speed + doubt * SPEED_DOUBT * keyed_normal(own, 4), STANDING, MAX_SPEED)
        if sample % 2 and free > car.comfort_acceleration + EMERGENCY and _bears_down(cars[0], car):
            car.kind = DIRECT  # it should have braked for the ego, and has not


@part
def _guess_from_clues(road: Records, time: float, clues: Records, draw: Record, world: Record, cars: Records) -> None:
    (lanes, rules), sample = road, draw[1]
    for me in range(1, world.count):
        car, clue = cars[me], clues[cars[me].id]
        if car.kind == OBSTACLE:
            break
        _spread_timer(rules, draw, car)
        guess_from_clue(road, draw, car, clue)
        if sample:
            _vary(car, draw, clue.strange * 1.0, clue.strange * 1.0)
            car.target_speed *= 1 + clue.strange * TARGET_DOUBT * keyed_normal(mix(draw[0], sample), car.id)
    world.since_right_of_way = right_of_way_clock(rules, time)[1]
    if rules.right_of_way and world.since_right_of_way == 0:  # too lately to have shown yet
        enforce_right_of_way(lanes, cars, world.count)


@part
def guess_intentions(
    road: Records, evidence: Record, draw: Record, strange: float, world: Record, cars: Records
) -> None:
    """Give each placed driver a target lane, target speed, timer and route. `evidence` is (EGO, OBJECTs, CLUEs).

    `draw` is (key, sample, samples). Sample 0 is the best guess; the others vary more the `strange`r the traffic.
    """
    if road[1].parallel:
        _guess_on_straight(road, evidence[:2], draw, strange, world, cars)
    else:
        _guess_from_clues(road, evidence[0].time, evidence[2], draw, world, cars)
    rerank(cars, world.count)
