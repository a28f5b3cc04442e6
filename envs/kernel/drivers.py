"""How vehicles are driven: lane and speed controllers, IDM car following (Treiber 2000), MOBIL (Kesting 2007)."""

import math

import numpy as np

from hitl.envs.kernel.jit import Record, Records, inlined, part
from hitl.envs.kernel.lanes import clamp, coordinates, follow_road, heading_at, place_on, position, reachable, wrap
from hitl.envs.kernel.neighbours import AHEAD, BEHIND, at, lead, neighbour
from hitl.envs.kernel.series import arcsine, power
from hitl.envs.kernel.state import (
    COMMANDED,
    DIRECT,
    FASTER,
    FIRST_SETTING,
    LANE_LEFT,
    LANE_RIGHT,
    LINEAR,
    MAX_SPEED,
    NONE,
    OBSTACLE,
    SETTING_BITS,
    SLOWER,
)

SPEED_LAG = 0.6  # s, time constants of the three controllers
LATERAL_LAG = 0.6
HEADING_LAG = 0.2
MAX_STEERING = math.pi / 3
MAX_SLIP = math.sqrt(3 / 7)  # what MAX_STEERING gives
MAX_ACCELERATION = 6.0
MAX_IMPOSED_BRAKING = 2.0
LANE_CHANGE_PERIOD = 1.0


@inlined
def _not_zero(value: float) -> float:
    return value if abs(value) > 0.01 else 0.01 if value >= 0 else -0.01


@part
def slip_of(steering: float) -> float:
    half = math.tan(steering) / 2
    return half / math.sqrt(1 + half * half)


@inlined
def _steer(lane: Record, car: Record, lateral_gain: float, heading_gain: float) -> float:
    along, across = place_on(lane, car)
    road_heading = heading_at(lane, along + car.speed * HEADING_LAG / 2)
    if road_heading == 0 and abs(across) + abs(car.heading) < 1e-12:
        return 0.0
    per_speed = 1 / _not_zero(car.speed)
    if car.kind == LINEAR:
        turn = car.gains[3] * wrap(road_heading - car.heading) - car.gains[4] * across * per_speed
        return slip_of(clamp(turn * car.length * per_speed, -MAX_STEERING, MAX_STEERING))
    across = clamp(across, -car.max_lateral_speed / lateral_gain, car.max_lateral_speed / lateral_gain)
    approach = arcsine(clamp(-across * per_speed * lateral_gain, -math.sqrt(0.5), math.sqrt(0.5)))
    turn_rate = wrap(road_heading + approach - car.heading) * heading_gain
    return clamp(car.length / 2 * per_speed * turn_rate, -MAX_SLIP, MAX_SLIP)


@inlined
def steer(lane: Record, car: Record) -> float:
    """The slip that brings one of the traffic to the centre of `lane`."""
    return _steer(lane, car, 1 / LATERAL_LAG, 1 / HEADING_LAG)


@inlined
def drive_ego(lane: Record, rules: Record, car: Record) -> None:
    """Pursue `lane` and the target speed with the ego's own controllers."""
    car.slip = _steer(lane, car, rules.lateral_gain, rules.heading_gain)
    wanted = (car.target_speed - car.speed) * rules.speed_gain
    car.acceleration = clamp(wanted, -rules.max_braking, rules.max_acceleration)


@part
def drive_scripted(lane: Record, rules: Record, car: Record) -> None:
    """Set the slip and acceleration of a SCRIPTED or LEARNED vehicle. One that all but stands does not steer."""
    car.slip = steer(lane, car) if car.speed > 1 else 0.0
    car.acceleration = clamp((car.target_speed - car.speed) / rules.dt, min(car.push, 0.0), max(car.push, 0.0))


@part
def pilot(lane: Record, rules: Record, car: Record) -> None:
    """Pursue `lane` and the target speed with a setting of pedal and wheel that is held for a whole decision."""
    period, ranges = rules.dt * rules.ticks, rules.pilot_ranges
    reach = max(abs(car.speed) * max(1.5 * period, LATERAL_LAG), car.length)
    x, y = position(lane, coordinates(lane, car.x, car.y)[0] + reach, 0.0)
    aside = ((y - car.y) * car.cos - (x - car.x) * car.sin) / math.hypot(x - car.x, y - car.y)
    car.slip = clamp(aside * car.length / (reach + car.length), slip_of(ranges[1, 0]), slip_of(ranges[1, 1]))
    car.acceleration = clamp((car.target_speed - car.speed) / max(period, SPEED_LAG), ranges[0, 0], ranges[0, 1])


@part
def speed_index(rules: Record, speed: float) -> int:
    low, high = rules.target_speeds[0], rules.target_speeds[rules.speeds - 1]
    return int(clamp(np.rint((speed - low) / (high - low) * (rules.speeds - 1)), 0, rules.speeds - 1))


@inlined
def command_of(rules: Record, action: int) -> int:
    """What `obey` takes for an action."""
    return action if action >= FIRST_SETTING else rules.command[action]


@part
def _control(bits: int, low: float, high: float) -> float:
    """The setting in the last SETTING_BITS, mapped onto its range in single precision, as highway-env maps it."""
    sign = 1 << (SETTING_BITS - 1)
    setting = np.uint32((bits & (sign - 1)) | (bits & sign) << 1).view(np.float32)
    return np.float64(np.float32(low) + (setting + np.float32(1)) * np.float32(high - low) / np.float32(2))


@part
def obey(lanes: Records, rules: Record, car: Record, command: int) -> None:
    """Move the ego's target lane or target speed as a meta-action asks, or set its pedal and wheel."""
    if command >= FIRST_SETTING:
        car.kind, car.target_speed, ranges = DIRECT, 0.0, rules.control_ranges
        car.acceleration = _control(command >> SETTING_BITS, ranges[0, 0], ranges[0, 1])
        car.slip = slip_of(_control(command, ranges[1, 0], ranges[1, 1]))
        return
    if car.kind == DIRECT:  # a world model plans on in meta-actions, for `pilot` to carry out
        car.kind, car.target_speed = COMMANDED, car.speed
    follow_road(lanes, car)
    if command in (FASTER, SLOWER):
        index = speed_index(rules, car.speed) + (1 if command == FASTER else -1)
        car.target_speed = rules.target_speeds[min(max(index, 0), rules.speeds - 1)]
    elif command in (LANE_LEFT, LANE_RIGHT):
        lane = lanes[car.target_lane]
        index = lane.first + min(max(lane.number + (1 if command == LANE_RIGHT else -1), 0), lane.count - 1)
        if reachable(lanes[index], car):
            car.target_lane = index


@inlined
def _desired_gap(driver: Record, car: Record, front: Record) -> float:
    closing = car.speed - front.speed * (car.cos * front.cos + car.sin * front.sin)
    comfort = 2 * math.sqrt(driver.comfort_acceleration * driver.comfort_braking)
    return driver.jam_distance + car.speed * (driver.time_gap + closing / comfort)


@inlined
def free_acceleration(lanes: Records, driver: Record, car: Record) -> float:
    """What `driver` thinks `car` would do on an empty road."""
    if driver.kind == LINEAR:
        return 0.0 if car.kind == DIRECT else driver.gains[0] * (car.target_speed - car.speed)
    wanted = max(abs(min(max(car.target_speed, 0.0), at(lanes, car.lane).speed_limit)), 0.01)
    return driver.comfort_acceleration * (1 - power(max(car.speed, 0.0) / wanted, driver.exponent))


@inlined
def braking(lanes: Records, rules: Record, cars: Records, driver: Record, car: Record, front: int) -> float:
    """What `driver` thinks vehicle `front` takes from the acceleration of `car`."""
    if front == NONE:
        return 0.0
    other = at(cars, front)
    distance = lead(lanes, rules, car, other)
    if driver.kind == LINEAR:
        wanted = driver.jam_distance + max(car.speed, 0.0) * driver.time_gap
        return driver.gains[1] * max(car.speed - other.speed, 0.0) + driver.gains[2] * max(wanted - distance, 0.0)
    crowding = _desired_gap(driver, car, other) / _not_zero(distance)
    return driver.comfort_acceleration * crowding * crowding


@part
def _must_abort_change(lanes: Records, rules: Record, cars: Records, count: int, car: Record) -> bool:
    """Whether someone just ahead is moving into the same lane."""
    furthest = car.jam_distance + abs(car.speed) * (car.time_gap + MAX_SPEED / 2)
    for rank in range(car.rank + 1 if rules.parallel else 0, count):
        other = at(cars, at(cars, rank).ranked)
        if rules.parallel and other.x - car.x > furthest:
            break
        joining = other.target_lane == car.target_lane and other.lane != car.target_lane and other.kind < DIRECT
        if joining and 0 < lead(lanes, rules, car, other) < _desired_gap(car, car, other):
            return True
    return False


@part
def choose_lane(lanes: Records, rules: Record, cars: Records, count: int, me: int, held_back: float) -> None:
    """MOBIL with no politeness. `held_back` is the braking that the present lane costs."""
    car = at(cars, me)
    lane = at(lanes, car.lane)
    routed = car.route_at == 0 and car.route_lane != NONE
    if abs(car.speed) < 1 or (not routed and held_back < car.change_gain):
        return
    for index in (car.lane - 1, car.lane + 1):
        if not (lane.first <= index < lane.first + lane.count and reachable(at(lanes, index), car)):
            continue
        there = braking(lanes, rules, cars, car, car, neighbour(lanes, rules, cars, count, me, index, AHEAD))
        if routed:
            aimed = lanes[car.target_lane].number
            if np.sign(lanes[index].number - aimed) != np.sign(car.route_lane - aimed):
                continue
            if free_acceleration(lanes, car, car) - there < -MAX_IMPOSED_BRAKING:
                continue
        elif held_back - there < car.change_gain:
            continue
        rear = neighbour(lanes, rules, cars, count, me, index, BEHIND)
        if rear != NONE and at(cars, rear).kind != OBSTACLE:
            follower = at(cars, rear)
            imposed = braking(lanes, rules, cars, car, follower, me) - free_acceleration(lanes, car, follower)
            if imposed > MAX_IMPOSED_BRAKING:
                continue
        car.target_lane = index


@inlined
def drive_traffic(lanes: Records, rules: Record, cars: Records, count: int, me: int) -> None:
    """Set the slip and acceleration of a vehicle that drives itself. Call `find_leaders` first."""
    car = at(cars, me)
    held_back = braking(lanes, rules, cars, car, car, car.leader)
    if car.changes_lanes:
        if car.lane != car.target_lane:
            same_road = at(lanes, car.lane).first == at(lanes, car.target_lane).first
            if same_road and _must_abort_change(lanes, rules, cars, count, car):
                car.target_lane = car.lane
        elif car.timer > LANE_CHANGE_PERIOD:
            car.timer = 0.0
            choose_lane(lanes, rules, cars, count, me, held_back)
    if car.lane != car.target_lane:
        front = neighbour(lanes, rules, cars, count, me, car.target_lane, AHEAD)
        held_back = max(held_back, braking(lanes, rules, cars, car, car, front))
    car.slip = steer(at(lanes, car.target_lane), car)
    wanted = free_acceleration(lanes, car, car) - held_back + car.push
    car.acceleration = clamp(wanted, -MAX_ACCELERATION, MAX_ACCELERATION)
