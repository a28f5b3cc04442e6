"""Compiled dynamics inside a researcher's own environment, whose resets, rewards and ends stay its own Python.

At each decision the vehicles are read into the kernel, moved there, and written back. A decision in which the road
holds anything that the kernel does not reproduce is played by highway-env.
"""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from highway_env.envs.common.abstract import AbstractEnv
from highway_env.road.lane import CircularLane, SineLane, StraightLane
from highway_env.road.regulation import RegulatedRoad
from highway_env.road.road import Road as StockRoad
from highway_env.road.road import RoadNetwork
from highway_env.vehicle.behavior import IDMVehicle, LinearVehicle
from highway_env.vehicle.controller import MDPVehicle
from highway_env.vehicle.kinematics import Vehicle
from highway_env.vehicle.objects import Landmark, Obstacle

from hitl.envs.class_changes import assigned, shadowed
from hitl.envs.class_constants import DRIVER_CONSTANTS, STOCK_DRIVERS
from hitl.envs.compiled.observations import CompiledObserver, make_observer
from hitl.envs.highway.shortcuts import (
    answer_next_observation,
    before_first_observation,
    has_stock_observation,
    sped_up,
)
from hitl.envs.kernel.collisions import clearance
from hitl.envs.kernel.drivers import slip_of
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.neighbours import rerank
from hitl.envs.kernel.right_of_way import check_interval
from hitl.envs.kernel.state import COMMANDED, DIRECT, IDM, LINEAR, MAX_ROUTE, NONE, OBSTACLE, VEHICLE, WORLD, record
from hitl.envs.kernel.traffic import add, clear, tick
from hitl.envs.road import Road, read_road
from hitl.envs.scenario import Scenario

KINDS = {kind: LINEAR if issubclass(kind, LinearVehicle) else IDM for kind in STOCK_DRIVERS}
KINDS |= {MDPVehicle: COMMANDED, Vehicle: DIRECT, Obstacle: OBSTACLE, Landmark: OBSTACLE}
_MAP_CLASSES = (StockRoad, RegulatedRoad, RoadNetwork, StraightLane, SineLane, CircularLane)
_CLASSES = dict.fromkeys(owner for kind in (*KINDS, *_MAP_CLASSES) for owner in kind.__mro__)
_OWN_CONSTANTS = {*DRIVER_CONSTANTS, "DELTA", "ACCELERATION_PARAMETERS", "STEERING_PARAMETERS", "color", "description"}
_CLASS_ATTRIBUTES = {kind: set(dir(kind)) - _OWN_CONSTANTS for kind in KINDS}

BODY = record(kind="i4", x="f8", y="f8", heading="f8", speed="f8", lane="i4", crashed="?", checks_collisions="?",
              acceleration="f8", steering="f8", hit="?", impact_x="f8", impact_y="f8",
              intangible="?")  # fmt: skip
PLAN = record(target_lane="i4", target_speed="f8", route=f"{MAX_ROUTE}i2", route_end="i2", route_lane="i2")
HABITS = record(timer="f8", changes_lanes="?", yielding="?", exponent="f8", comfort_acceleration="f8",
                comfort_braking="f8", jam_distance="f8", time_gap="f8", change_gain="f8", gains="5f8")  # fmt: skip
_NO_HABITS = np.zeros((), HABITS).item()


def changed_class() -> str | None:
    """The first change to highway-env's classes of vehicles and maps that the kernel cannot follow."""
    for owner in _CLASSES:
        for name in assigned(owner):
            if name not in DRIVER_CONSTANTS:
                return f"the change to {owner.__name__}.{name}"
    return None


def strange_map(env: Any) -> str | None:
    """What the kernel does not reproduce about this episode's map and classes."""
    for piece in (env.road, env.road.network, *env.road.network.lanes_list()):
        if type(piece) not in _MAP_CLASSES or shadowed(piece) - sped_up(piece):
            return f"the changed {type(piece).__name__}"
    if next(kind for kind in type(env).__mro__ if "_simulate" in vars(kind)) is not AbstractEnv:
        return f"{type(env).__name__}'s own _simulate"
    if env.road.record_history or env.config["manual_control"] or len(env.controlled_vehicles) != 1:
        return "show_trajectories, manual control or several controlled vehicles"
    return changed_class()


def strange_thing(env: Any) -> str | None:
    """What the kernel does not reproduce about the things now on the road."""
    for things, standing in ((env.road.vehicles, False), (env.road.objects, True)):
        for thing in things:
            kind = KINDS.get(type(thing))
            if kind is None or (kind == OBSTACLE) != standing or (kind == COMMANDED and thing is not env.vehicle):
                return f"the class {type(thing).__name__} on the road"
            if own := (vars(thing).keys() & _CLASS_ATTRIBUTES[type(thing)]):
                return f"a vehicle's own {min(own)}"
            if not thing.collidable or thing.solid == isinstance(thing, Landmark):  # traffic ignores only those
                return "a thing that nothing collides with"
            route = getattr(thing, "route", None)
            if route and (len(route) > MAX_ROUTE or any(lane is not None for _, _, lane in route[1:])):
                return "a long route, or one that names its lanes"
    return None if KINDS[type(env.vehicle)] in (COMMANDED, DIRECT) else "an ego that drives itself"


def with_compiled_dynamics(scenario: Scenario, observing: bool = True) -> gym.Env:
    """The scenario's environment, moved by the kernel. If `observing`, its observation is compiled where it can be."""
    env = scenario.make_stock()
    stock: Any = env.unwrapped
    dynamics = _Dynamics(observing)
    stock._simulate = partial(dynamics.simulate, stock)
    if observing and "define_spaces" not in shadowed(stock):
        before_first_observation(stock, dynamics.observe_start)
    return env


class _Dynamics:
    def __init__(self, observing: bool) -> None:
        self._observing = observing
        self._road: Road | None = None  # None where the kernel cannot play this episode
        self._observer: CompiledObserver | None = None
        self._episode = None  # highway-env's road, which each reset replaces

    def simulate(self, env: Any, action: Any = None) -> None:
        if env.road is not self._episode:
            self._begin(env)
        if action is None or self._road is None or strange_thing(env):
            type(env)._simulate(env, action)
            return
        env.action_type.act(action)
        self._observe(env, *_move(env, self._road))

    def observe_start(self, env: Any) -> None:
        self._begin(env)
        self._episode = None  # an own `reset` may yet change the map
        if self._road is not None and self._observer is not None and not strange_thing(env):
            self._observe(env, *_simulated(env, self._road, ticks=0))

    def _observe(self, env: Any, worlds: np.ndarray, cars: np.ndarray) -> None:
        if self._observer is not None:
            sights = np.array([env.PERCEPTION_DISTANCE], float)
            answer_next_observation(env, self._observer(worlds, cars, sights)[0])

    def _begin(self, env: Any) -> None:
        self._episode, self._observer = env.road, None
        self._road = None if strange_map(env) else read_road(env)
        if self._road is not None and self._observing and has_stock_observation(env):
            self._observer = make_observer(env, self._road)


def read_things(things: list[Any], road: Road) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The BODY, PLAN and HABITS of each of highway-env's vehicles and obstacles."""
    bodies = np.array([_body(thing, road) for thing in things], BODY)
    return bodies, np.array([_plan(thing, road) for thing in things], PLAN), np.array([*map(_habits, things)], HABITS)


def _body(thing: Any, road: Road) -> tuple[Any, ...]:
    kind = KINDS[type(thing)]
    body = kind, *thing.position.tolist(), thing.heading, thing.speed, road.index[thing.lane_index], thing.crashed
    if kind == OBSTACLE:
        return *body, thing.check_collisions, 0, 0, False, 0, 0, not thing.solid
    impact = (False, 0, 0) if thing.impact is None else (True, *thing.impact)
    return *body, thing.check_collisions, thing.action["acceleration"], thing.action["steering"], *impact, False


def _plan(thing: Any, road: Road) -> tuple[Any, ...]:
    if KINDS[type(thing)] >= DIRECT:
        return road.index[thing.lane_index], 0, 0, 0, NONE
    aims = road.index[thing.target_lane_index], thing.target_speed
    if not thing.route:
        return *aims, 0, 0, NONE
    roads, lane = [road.index[start, end, 0] for start, end, _ in thing.route], thing.route[0][2]
    return *aims, roads + [0] * (MAX_ROUTE - len(roads)), len(roads), NONE if lane is None else lane


def _habits(thing: Any) -> tuple[Any, ...]:
    if not isinstance(thing, IDMVehicle):
        return _NO_HABITS
    state = thing.timer, thing.enable_lane_change, getattr(thing, "is_yielding", False), thing.DELTA
    following = thing.COMFORT_ACC_MAX, -thing.COMFORT_ACC_MIN, thing.DISTANCE_WANTED, thing.TIME_WANTED
    gains = [*thing.ACCELERATION_PARAMETERS, *thing.STEERING_PARAMETERS] if isinstance(thing, LinearVehicle) else 0
    return *state, *following, thing.LANE_CHANGE_MIN_ACC_GAIN, gains


@part
def _restore(body: Record, plan: Record, habits: Record, car: Record) -> None:
    car.lane, car.crashed, car.checks_collisions = body.lane, body.crashed, body.checks_collisions
    car.acceleration, car.slip, car.intangible = body.acceleration, slip_of(body.steering), body.intangible
    car.impact_from, car.impact_x, car.impact_y = 0 if body.hit else NONE, body.impact_x, body.impact_y
    car.target_lane, car.target_speed = plan.target_lane, plan.target_speed
    car.route_end, car.route_lane = plan.route_end, plan.route_lane
    for step in range(plan.route_end):
        car.route[step] = plan.route[step]
    if car.kind in (IDM, LINEAR):
        car.timer, car.changes_lanes, car.yielding = habits.timer, habits.changes_lanes, habits.yielding
        car.comfort_acceleration, car.comfort_braking = habits.comfort_acceleration, habits.comfort_braking
        car.jam_distance, car.time_gap, car.change_gain = habits.jam_distance, habits.time_gap, habits.change_gain
        car.exponent = habits.exponent
        for k in range(len(habits.gains)):
            car.gains[k] = habits.gains[k]


@part
def _is_touched(cars: Records, landmark: Record) -> bool:
    for car in cars:
        checked = car.kind != OBSTACLE and (car.checks_collisions or landmark.checks_collisions)
        if checked and max(clearance(car, landmark)) <= 0 and max(clearance(landmark, car)) <= 0:
            return True
    return False


@kernel
def _play(
    lanes: Records,
    all_rules: Records,
    bodies: Records,
    plans: Records,
    habits: Records,
    ego: int,
    road_ticks: int,
    ticks: int,
    worlds: Records,
    cars: Records,
) -> None:
    rules, world = all_rules[0], worlds[0]
    clear(world)
    for index in range(len(bodies)):
        body = bodies[index]
        car = add(lanes, rules, world, cars, body.kind, (body.x, body.y, body.heading, body.speed))
        _restore(body, plans[index], habits[index], car)
    world.ego, world.since_right_of_way = ego, road_ticks % check_interval(rules)
    rerank(cars, world.count)
    for _ in range(ticks):
        tick(lanes, rules, world, cars)
        for index in range(len(bodies)):
            bodies[index].hit = bodies[index].intangible and (bodies[index].hit or _is_touched(cars, cars[index]))


def _simulated(env: Any, road: Road, ticks: int) -> tuple[np.ndarray, np.ndarray]:
    """The WORLD and VEHICLEs of `env` after some ticks, as a batch of one."""
    things = env.road.vehicles + env.road.objects
    worlds, cars = np.zeros(1, WORLD), np.zeros((1, len(things)), VEHICLE)
    ego, road_ticks = things.index(env.vehicle), getattr(env.road, "steps", 0)
    bodies, plans, habits = read_things(things, road)
    _play(road.lanes, road.rules, bodies, plans, habits, ego, road_ticks, ticks, worlds, cars[0])
    for index in np.flatnonzero(bodies["intangible"] & bodies["hit"]):
        things[index].hit = True
    return worlds, cars


def _move(env: Any, road: Road) -> tuple[np.ndarray, np.ndarray]:
    """Play the ticks of one decision in `env`, and return the kernel's records of it."""
    ticks = int(road.rules["ticks"][0])
    worlds, cars = _simulated(env, road, ticks)
    _write_things(env.road.vehicles + env.road.objects, cars[0], road, env.road)
    env.steps += ticks
    if isinstance(env.road, RegulatedRoad):
        env.road.steps += ticks
    return worlds, cars


def _write_things(things: list[Any], cars: np.ndarray, road: Road, stock_road: Any) -> None:
    lanes, steering = stock_road.network.lanes_list(), np.arctan(2 * np.tan(np.arcsin(cars["slip"]))).tolist()
    bodies = cars[["kind", "x", "y", "heading", "speed", "lane", "crashed", "acceleration", "impact_from"]].tolist()
    plans = cars[["target_lane", "target_speed", "route_at", "timer", "yielding"]].tolist()
    for index, thing in enumerate(things):
        kind, x, y, heading, speed, lane, thing.crashed, acceleration, impact_from = bodies[index]
        if kind == OBSTACLE:
            continue
        thing.position[:], thing.heading, thing.speed = (x, y), np.float64(heading), np.float64(speed)
        thing.lane_index, thing.lane = road.names[lane], lanes[lane]
        thing.impact = None if impact_from == NONE else np.array([cars["impact_x"][index], cars["impact_y"][index]])
        if kind == DIRECT and not thing.crashed:
            thing.action["acceleration"] = acceleration
            continue
        thing.action = {"steering": steering[index], "acceleration": acceleration}
        if kind != DIRECT:
            _write_plan(thing, road, *plans[index])


def _write_plan(
    vehicle: Any, road: Road, target_lane: int, target_speed: float, driven: int, timer: float, yielding: bool
) -> None:
    vehicle.target_lane_index, vehicle.target_speed = road.names[target_lane], np.float64(target_speed)
    if driven:
        del vehicle.route[:driven]
    if not isinstance(vehicle, IDMVehicle):
        return
    vehicle.timer = timer
    if yielding:
        vehicle.is_yielding, vehicle.yield_timer, vehicle.color = True, 0, RegulatedRoad.YIELDING_COLOR
    elif getattr(vehicle, "is_yielding", False):
        vehicle.is_yielding = False
        del vehicle.color
