"""Families of simulated drivers who share nothing with highway-env's, or with the world model.

`family_simulator(NAME)` is a batched `hitl.Simulator`, and `FamilyRoad` is the same traffic as a highway-env subclass:

    hitl run runs/dawdlers --scenario experiments/other_traffic.py:Dawdlers
"""

import math
from typing import NamedTuple

import numpy as np
from highway_env.envs.highway_env import HighwayEnvFast
from highway_env.vehicle.controller import MDPVehicle
from highway_env.vehicle.kinematics import Vehicle
from numba import njit

from hitl.envs.compiled.simulator import make_task
from hitl.envs.kernel.drivers import command_of, obey
from hitl.envs.kernel.neighbours import rerank
from hitl.envs.kernel.random import keyed_uniform, mix
from hitl.envs.kernel.state import COMMANDED, DIRECT, VEHICLE, WORLD
from hitl.envs.kernel.traffic import add, clear, tick
from hitl.envs.road import Response
from hitl.envs.scene import Scene
from hitl.envs.sensor import Sensor

KRAUSS, GIPPS, WIEDEMANN = range(3)
LANE_WIDTH, COUNT = 4.0, 25  # vehicles, the ego first


class Family(NamedTuple):
    follower: int
    time_gap: float = 1.0  # s
    dawdling: float = 0.0  # the share of its acceleration that a driver may lose at random
    stop_rate: float = 0.0  # emergency stops a second
    stop_braking: float = 6.0  # m/s^2
    stop_seconds: float = 2.0
    change_seconds: float = 3.0
    accepted_gap: float = 0.8  # s to the follower in the new lane
    whim: float = 0.005  # lane changes a second with no gain
    lorries: float = 0.15
    slowest: float = 21.0  # m/s: the range of the cars' wanted speeds
    fastest: float = 29.0
    spacing: float = 28.0  # m from one vehicle to the next, over all lanes
    ego_limit: float = math.inf  # m/s^2, in either direction


# The gate was tuned on the first five, and only measured on the others.
TUNING = {
    "krauss": Family(KRAUSS, dawdling=0.2),
    "dawdlers": Family(KRAUSS, dawdling=0.5, stop_rate=0.004, ego_limit=4.0),
    "gipps": Family(GIPPS, time_gap=0.9, stop_rate=0.002, stop_braking=4.5, change_seconds=2.0, accepted_gap=0.5),
    "stoppers": Family(WIEDEMANN, 0.9, 0.3, 0.005, 5.0, 3.0, 2.5, slowest=20.0, fastest=27.0, ego_limit=3.5),
    "platoons": Family(GIPPS, 0.7, 0.6, 0.003, 5.5, 2.0, 3.5, 0.7, 0.01, 0.25, 22.0, 31.0, 22.0, ego_limit=3.5),
}
HELD_OUT = {
    "wiedemann": Family(WIEDEMANN, time_gap=1.2, change_seconds=4.0, accepted_gap=0.6, lorries=0.3, spacing=24.0),
    "weavers": Family(KRAUSS, 0.8, 0.4, 0.003, 6.5, 1.5, 2.5, 0.5, 0.02, 0.2, 21.0, 32.0, 24.0, ego_limit=4.0),
}
FAMILIES = TUNING | HELD_OUT
DRIVER = np.dtype([(name, "f8") for name in ("x", "y", "speed", "heading", "length", "width", "wanted", "stopping")]
                  + [("dawdle", "f8"), ("aim", "i8")])  # fmt: skip


def starting_drivers(family, lanes, generator):
    """The ego at 200 m, with a quarter of the traffic behind it."""
    drivers = np.zeros(COUNT, DRIVER)
    places = np.cumsum(family.spacing * generator.uniform(0.75, 1.25, COUNT))
    drivers["x"] = np.roll(places - places[COUNT // 4] + 200, -(COUNT // 4))
    lorry = (generator.random(COUNT) < family.lorries) & (np.arange(COUNT) > 0)
    drivers["aim"] = np.roll(np.cumsum(generator.integers(1, max(lanes, 2), COUNT)) % lanes, -(COUNT // 4))
    drivers["wanted"] = np.where(
        lorry, generator.uniform(20, 23, COUNT), generator.uniform(family.slowest, family.fastest, COUNT)
    )
    drivers["length"], drivers["width"] = np.where(lorry, 14.0, 5.0), np.where(lorry, 2.5, 2.0)
    drivers["y"], drivers["speed"] = LANE_WIDTH * drivers["aim"], np.minimum(drivers["wanted"], 25.0)
    drivers["speed"][0] = 25.0
    return drivers


@njit
def _nearest(drivers, me, lane, side):
    """The gap to, and the speed of, the nearest vehicle ahead (side 1) or behind that is in or bound for a lane."""
    gap, speed = 1e3, drivers[me].speed
    for index in range(len(drivers)):
        other = drivers[index]
        lead = side * (other.x - drivers[me].x)
        inside = abs(other.y - LANE_WIDTH * lane) < 3.0 or (index > 0 and other.aim == lane)
        if index != me and lead >= 0 and inside and lead - (other.length + drivers[me].length) / 2 < gap:
            gap, speed = lead - (other.length + drivers[me].length) / 2, other.speed
    return gap, speed


@njit
def _safe_speed(family, speed, gap, ahead):
    tau, gap = family.time_gap, gap - 2.0
    if family.follower == KRAUSS:
        return ahead + (gap - ahead * tau) / ((speed + ahead) / (2 * 4.5) + tau)
    if family.follower == GIPPS:
        return -3.4 * tau + math.sqrt(max(3.4**2 * tau**2 + 3.4 * (2 * gap - speed * tau + ahead**2 / 3.4), 0.0))
    spare, closing = gap - tau * min(speed, ahead), speed - ahead  # it reacts only past thresholds of perception
    if spare < 0:
        return min(speed - 0.2, ahead - 1.0)
    if closing > 0.3 + (gap / 60) ** 2 and spare < 8 * closing:
        return speed - 0.2 * closing**2 / (2 * spare + 0.1)
    return speed + (0.05 * (1 if closing < 0.3 else -1) if spare < 8 else 1.0)


@njit
def _change_lane(family, drivers, me, lanes, draw):
    car = drivers[me]
    gap, ahead = _nearest(drivers, me, car.aim, 1)
    here = min(car.wanted, ahead + gap / 12)
    for lane in (car.aim + 1, car.aim - 1):
        if not 0 <= lane < lanes or car.speed < 5:
            continue
        (gap, ahead), (room, behind) = _nearest(drivers, me, lane, 1), _nearest(drivers, me, lane, -1)
        gain = min(car.wanted, ahead + gap / 12) - here
        wants = gain > 1.5 or (lane > car.aim and gain >= 0 and draw < 0.1) or draw < family.whim
        fits = gap > 2 + family.accepted_gap * car.speed + max(car.speed**2 - ahead**2, 0.0) / 9
        if wants and fits and room > 2 + family.accepted_gap * behind + max(behind**2 - car.speed**2, 0.0) / 18:
            car.aim = lane
            return


@njit
def drive(family, drivers, lanes, dt, draws):
    """Set every speed and heading but the ego's for one tick. `draws` are (vehicles, 4) uniform numbers."""
    for me in range(1, len(drivers)):
        car, draw = drivers[me], draws[me]
        aside = LANE_WIDTH * car.aim - car.y
        if abs(aside) < 0.01 and draw[0] < dt:
            _change_lane(family, drivers, me, lanes, draw[0] / dt)
        if draw[1] < dt:
            car.dawdle = family.dawdling * 2.6 * draw[2]
        speed = min(car.wanted, car.speed + dt * (1.0 if car.length > 6 else 2.6))
        for lane in (car.aim, round(car.y / LANE_WIDTH)):
            gap, ahead = _nearest(drivers, me, lane, 1)
            speed = min(speed, _safe_speed(family, car.speed, gap, ahead))
        speed = min(speed - 0.5 * dt * car.dawdle, max(car.wanted - car.dawdle, car.speed - dt * car.dawdle))
        car.stopping = family.stop_seconds if draw[3] < family.stop_rate * dt else car.stopping - dt
        if car.stopping > 0:
            speed = min(speed, car.speed - dt * family.stop_braking)
        car.speed = max(speed, car.speed - 8.0 * dt, 0.0)
        sideways = min(abs(aside) / dt, LANE_WIDTH / family.change_seconds, 0.3 * car.speed)
        car.heading = math.copysign(math.asin(sideways / max(car.speed, 0.1)), aside)


@njit
def _start(lanes, rules, drivers, world, cars):
    clear(world)
    for index, driver in enumerate(drivers):
        car = add(lanes, rules, world, cars, DIRECT if index else COMMANDED, (driver.x, driver.y, 0.0, driver.speed))
        car.length, car.width, car.checks_collisions = driver.length, driver.width, index == 0
    world.ego = 0
    rerank(cars, world.count)


@njit
def _play(family, lanes, rules, actions, all_drivers, worlds, all_cars):
    draws = np.empty((COUNT, 4))
    for row in np.flatnonzero(actions >= 0):
        world, cars, drivers = worlds[row], all_cars[row], all_drivers[row]
        obey(lanes, rules, cars[0], command_of(rules, actions[row]))
        for _ in range(rules.ticks):
            for index in range(COUNT):
                drivers[index].x, drivers[index].y, drivers[index].speed = (
                    cars[index].x,
                    cars[index].y,
                    cars[index].speed,
                )
                for k in range(4):
                    draws[index, k] = keyed_uniform(mix(world.seed, world.ticks), 4 * index + k)
            drive(family, drivers, len(lanes), rules.dt, draws)
            for index in range(1, COUNT):
                car = cars[index]
                car.speed, car.heading = drivers[index].speed, drivers[index].heading
                car.cos, car.sin = math.cos(car.heading), math.sin(car.heading)
            tick(lanes, rules, world, cars)
        world.time += rules.ticks * rules.dt


def family_simulator(name):
    """A `hitl.Simulator` class for a straight highway scenario. It does not tell anyone that the ego is weaker."""
    family = FAMILIES[name]

    class FamilySimulator:
        def __init__(self, scenario, count):
            limits = Response(max_acceleration=family.ego_limit, max_braking=family.ego_limit)
            self._task, self._road = make_task(scenario), scenario.road.with_response(limits)
            self._worlds, self._cars = np.zeros(count, WORLD), np.zeros((count, COUNT), VEHICLE)
            self._drivers = np.zeros((count, COUNT), DRIVER)
            self._sensor = Sensor(Scene.empty(scenario.road, count), scenario.noise)

        @property
        def scene(self):
            return self._sensor.scene

        def reset(self, seeds):
            road = self._road
            for row, seed in seeds.items():
                self._drivers[row] = starting_drivers(family, len(road.lanes), np.random.default_rng(seed))
                self._worlds["seed"][row] = seed
                _start(road.lanes, road.rules[0], self._drivers[row], self._worlds[row], self._cars[row])
            self._sensor.read(self._worlds, self._cars, np.isin(np.arange(len(self._worlds)), list(seeds)))

        def step(self, actions):
            _play(family, self._road.lanes, self._road.rules[0], actions, self._drivers, self._worlds, self._cars)
            self._sensor.read(self._worlds, self._cars, actions >= 0)
            return self._task.judge(self._worlds, self._cars, actions)

    FamilySimulator.__qualname__ = name  # a run earns trust in a simulator by its name
    return FamilySimulator


def limited_ego(limit):
    class LimitedEgo(MDPVehicle):
        def speed_control(self, target_speed):
            return float(np.clip(super().speed_control(target_speed), -limit, limit))

    return LimitedEgo


class _Puppet(Vehicle):
    def on_state_update(self):
        """Nothing reads its lane, and finding it is most of highway-env's work."""


class FamilyRoad(HighwayEnvFast):
    family = FAMILIES["krauss"]

    def _create_vehicles(self):
        lanes = self.config["lanes_count"]
        self._drivers = starting_drivers(self.family, lanes, self.np_random)
        first, *others = self._drivers
        self.vehicle = limited_ego(self.family.ego_limit)(
            self.road, [first["x"], first["y"]], 0, 25.0, target_speeds=self.action_type.target_speeds
        )
        self.road.vehicles = [
            self.vehicle,
            *(_Puppet(self.road, [car["x"], car["y"]], 0, car["speed"]) for car in others),
        ]
        for puppet, driver in zip(self.road.vehicles[1:], others, strict=True):
            puppet.LENGTH, puppet.WIDTH, puppet.check_collisions = driver["length"], driver["width"], False
            puppet.diagonal = math.hypot(puppet.LENGTH, puppet.WIDTH)
        self.road.act = self._act

    def _act(self):
        drivers, vehicles = self._drivers, self.road.vehicles
        drivers["x"], drivers["y"], drivers["speed"] = np.array([(*car.position, car.speed) for car in vehicles]).T
        dt = 1 / self.config["simulation_frequency"]
        drive(self.family, drivers, self.config["lanes_count"], dt, self.np_random.random((COUNT, 4)))
        self.vehicle.act()
        for puppet, speed, heading in zip(vehicles[1:], drivers["speed"][1:], drivers["heading"][1:], strict=True):
            puppet.speed, puppet.heading = speed, heading


class Dawdlers(FamilyRoad):
    family = FAMILIES["dawdlers"]


class Platoons(FamilyRoad):
    family = FAMILIES["platoons"]
