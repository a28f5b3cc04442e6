"""One world of traffic: placing vehicles, and moving them with the kinematic bicycle model."""

import math

from hitl.envs.kernel.collisions import collide_all
from hitl.envs.kernel.drivers import (
    LANE_CHANGE_PERIOD,
    command_of,
    drive_ego,
    drive_scripted,
    drive_traffic,
    obey,
    pilot,
    speed_index,
)
from hitl.envs.kernel.jit import Record, Records, inlined, kernel, part
from hitl.envs.kernel.lanes import follow_road, locate
from hitl.envs.kernel.neighbours import at, find_leaders, rerank
from hitl.envs.kernel.right_of_way import check_interval, enforce_right_of_way
from hitl.envs.kernel.series import direction
from hitl.envs.kernel.state import CAR_LENGTH, CAR_WIDTH, COMMANDED, DIRECT, MAX_SPEED, NONE, OBSTACLE, SCRIPTED
from hitl.envs.words import NO_WORDS


@part
def clear(world: Record) -> None:
    world.time, world.ticks, world.count, world.ego, world.next_id = 0.0, 0, 0, 0, 0
    world.since_right_of_way, world.conditions = 0, NO_WORDS


@part
def add(
    lanes: Records, rules: Record, world: Record, cars: Records, kind: int, pose: tuple[float, float, float, float]
) -> Record:
    """Append a vehicle at (x, y, heading, speed) that keeps its lane and speed. Call `rerank` after the last."""
    car = cars[world.count]
    car.kind, car.id, car.rank, car.ranked = kind, world.next_id, world.count, world.count
    car.x, car.y, car.heading, car.speed = pose
    car.cos, car.sin = (1.0, 0.0) if car.heading == 0 else (math.cos(car.heading), math.sin(car.heading))
    car.length, car.width = (CAR_WIDTH if kind == OBSTACLE else CAR_LENGTH), CAR_WIDTH
    car.lane, car.on_arc[0] = 0, 0.0
    locate(lanes, car)
    car.target_lane, car.target_speed = car.lane, (0.0 if kind >= DIRECT else car.speed)
    car.route_at, car.route_end, car.route_lane = 0, 0, NONE
    car.acceleration, car.slip, car.impact_from = 0.0, 0.0, NONE
    car.crashed, car.checks_collisions, car.changes_lanes, car.yielding = False, True, True, False
    phase = (car.x + car.y) * math.pi / LANE_CHANGE_PERIOD
    car.timer, car.exponent = (phase - math.floor(phase)) * LANE_CHANGE_PERIOD, 4.0
    car.comfort_acceleration, car.comfort_braking = rules.comfort_acceleration, rules.comfort_braking
    car.jam_distance, car.time_gap, car.change_gain = rules.jam_distance, rules.time_gap, rules.change_gain
    car.push, car.max_lateral_speed, car.overspeed = 0.0, math.inf, 0.0
    car.description, car.intangible = NO_WORDS, False
    if kind == COMMANDED:
        car.max_lateral_speed = rules.max_lateral_speed
        car.target_speed = rules.target_speeds[speed_index(rules, car.speed)]
    if kind in (COMMANDED, DIRECT):
        world.ego = world.count
    world.count += 1
    world.next_id += 1
    return car


@inlined
def move(lanes: Records, rules: Record, car: Record) -> None:
    """Advance one vehicle by one tick under its slip and acceleration."""
    dt = rules.dt
    if car.crashed:
        car.slip, car.acceleration = 0.0, -car.speed
    if car.speed > MAX_SPEED + car.overspeed:
        car.acceleration = min(car.acceleration, MAX_SPEED + car.overspeed - car.speed)
    elif car.speed < -MAX_SPEED:
        car.acceleration = max(car.acceleration, -MAX_SPEED - car.speed)
    if car.slip == 0:
        car.x += car.speed * car.cos * dt
        car.y += car.speed * car.sin * dt
    else:
        forward = math.sqrt(1 - car.slip * car.slip)
        cos, sin = car.cos * forward - car.sin * car.slip, car.sin * forward + car.cos * car.slip
        if forward == 1 and not rules.parallel:
            # Cars in a crossing lane are equally far ahead of the ego, so rounding decides their order in an
            # observation. Those that hold their lane must therefore round as they do in highway-env.
            cos, sin = math.cos(car.heading + car.slip), math.sin(car.heading + car.slip)
        car.x += car.speed * cos * dt
        car.y += car.speed * sin * dt
        car.heading += car.speed * car.slip / (car.length / 2) * dt
        car.cos, car.sin = direction(car.heading) if rules.parallel else (math.cos(car.heading), math.sin(car.heading))
    if car.impact_from != NONE:
        car.x += car.impact_x
        car.y += car.impact_y
        car.crashed, car.impact_from = True, NONE
    car.speed += car.acceleration * dt
    car.timer += dt
    lane = at(lanes, car.lane)
    if not rules.parallel or abs(car.y - lane.y) >= lane.width / 2:
        locate(lanes, car)


@part
def tick(lanes: Records, rules: Record, world: Record, cars: Records) -> None:
    """Everyone decides, in list order; then everyone moves; then collisions are found."""
    count = world.count
    find_leaders(lanes, rules, world, cars)
    for me in range(count):
        car = at(cars, me)
        if car.kind >= DIRECT or (car.crashed and car.kind != COMMANDED):
            continue
        if not rules.parallel:
            follow_road(lanes, car)
        if car.kind >= SCRIPTED:
            drive_scripted(at(lanes, car.target_lane), rules, car)
        elif car.kind != COMMANDED:
            drive_traffic(lanes, rules, cars, count, me)
        elif not rules.continuous:
            drive_ego(at(lanes, car.target_lane), rules, car)
        elif world.ticks % rules.ticks == 0:
            pilot(at(lanes, car.target_lane), rules, car)
    world.ticks += 1
    if rules.right_of_way:
        world.since_right_of_way += 1
        if world.since_right_of_way >= check_interval(rules):
            world.since_right_of_way = 0
            enforce_right_of_way(lanes, cars, count)
    size, fastest = 0.0, 0.0
    for me in range(count):
        car = at(cars, me)
        if car.kind != OBSTACLE:
            move(lanes, rules, car)
        size, fastest = max(size, car.length + car.width), max(fastest, car.speed)
    if rules.continuous and cars[world.ego].kind == DIRECT:
        cars[world.ego].target_lane = cars[world.ego].lane
    rerank(cars, count)
    collide_all(cars, count, rules.dt, size + fastest * rules.dt)


@kernel
def advance(lanes: Records, all_rules: Records, worlds: Records, cars: Records, actions: Records) -> None:
    """Play one decision in each world. A world whose action is NONE waits."""
    rules = all_rules[0]
    for row in range(len(worlds)):
        if actions[row] == NONE:
            continue
        world = worlds[row]
        obey(lanes, rules, cars[row, world.ego], command_of(rules, actions[row]))
        for _ in range(rules.ticks):
            tick(lanes, rules, world, cars[row])
