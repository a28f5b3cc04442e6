"""intersection-v0 and intersection-v2: a crossroads whose traffic comes and goes."""

import math
from typing import Any, NamedTuple

import numpy as np

from hitl.envs.compiled.tasks.routes import plan_routes, send
from hitl.envs.compiled.tasks.task import CompiledTask, randomise_behaviour, rescale
from hitl.envs.goals import has_arrived
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import coordinates, position
from hitl.envs.kernel.neighbours import rank_afresh, rerank
from hitl.envs.kernel.random import integer, normal, uniform
from hitl.envs.kernel.state import CAR_LENGTH, COMMANDED, NONE
from hitl.envs.kernel.traffic import add, clear, tick
from hitl.envs.road import Road
from hitl.envs.simulator import Outcome

CORNERS = 4
CHOSEN_DESTINATION = CORNERS  # the column of the routes that follows the four corners'
WARM_UP = 3  # s that traffic runs before the ego appears
MOST_ARRIVALS = 160  # more cars than the approaches hold


class _Junction(NamedTuple):
    lanes: np.ndarray
    rules: np.ndarray
    traffic_kind: int
    approaches: np.ndarray  # the lane from each corner
    routes: np.ndarray


class _Arrival(NamedTuple):
    odds: float
    along: float  # m
    along_spread: float
    speed_spread: float
    straight_on: bool


class _Opening(NamedTuple):
    first_arrivals: np.ndarray  # m along an approach
    warm_up_ticks: int
    destination: int  # the ego's; NONE for any


@part
def _arrive(junction: _Junction, world: Record, cars: Records, arrival: _Arrival) -> None:
    """Perhaps add a car on a random approach."""
    lanes, rules = junction.lanes, junction.rules[0]
    if uniform(world, 0.0, 1.0) > arrival.odds:
        return
    # Two different corners as `Generator.choice` draws them: Floyd's sample, then a shuffle.
    origin, destination = integer(world, CORNERS - 1), integer(world, CORNERS)
    destination = CORNERS - 1 if destination == origin else destination
    if integer(world, 2) == 0:
        origin, destination = destination, origin
    lane = lanes[junction.approaches[origin]]
    x, y = position(lane, arrival.along + 5.0 + normal(world) * arrival.along_spread, 0.0)
    speed = 8.0 + normal(world) * arrival.speed_spread
    for index in range(world.count):
        if math.hypot(cars[index].x - x, cars[index].y - y) < 15:
            return
    if world.count < len(cars):
        car = add(lanes, rules, world, cars, junction.traffic_kind, (x, y, lane.heading, speed))
        send(lanes, junction.routes, car, (origin + 2) % CORNERS if arrival.straight_on else destination)
        randomise_behaviour(world, car)
        rerank(cars, world.count)


@part
def _remove(world: Record, cars: Records, index: int) -> None:
    world.count -= 1
    world.ego -= index < world.ego
    for later in range(index, world.count):
        cars[later] = cars[later + 1]
    rank_afresh(world, cars)


@part
def _add_ego(junction: _Junction, world: Record, cars: Records, destination: int) -> None:
    lanes, rules = junction.lanes, junction.rules[0]
    lane = lanes[junction.approaches[0]]
    destination = 1 + integer(world, CORNERS - 1) if destination == NONE else destination
    x, y = position(lane, 60.0 + 5.0 * (1.0 + normal(world)), 0.0)
    ego = add(lanes, rules, world, cars, COMMANDED, (x, y, lane.heading, lane.speed_limit))
    send(lanes, junction.routes, ego, destination)
    for index in range(world.count - 2, -1, -1):
        if math.hypot(cars[index].x - x, cars[index].y - y) < 20:
            _remove(world, cars, index)
    rerank(cars, world.count)


@kernel
def _spawn(junction: _Junction, opening: _Opening, worlds: Records, cars: Records, chosen: Records) -> None:
    for row in range(len(worlds)):
        if not chosen[row]:
            continue
        world, own = worlds[row], cars[row]
        clear(world)
        for along in opening.first_arrivals:
            _arrive(junction, world, own, _Arrival(0.6, along, 1.0, 1.0, False))
        for _ in range(opening.warm_up_ticks):
            tick(junction.lanes, junction.rules[0], world, own)
        _arrive(junction, world, own, _Arrival(1.0, 60.0, 0.1, 0.0, True))
        _add_ego(junction, world, own, opening.destination)
        world.ticks, world.next_id = 0, world.count
        for index in range(world.count):
            own[index].id = index


@kernel
def _turn_over(junction: _Junction, odds: float, worlds: Records, cars: Records, played: Records) -> None:
    for row in range(len(worlds)):
        if not played[row]:
            continue
        world, own = worlds[row], cars[row]
        for index in range(world.count - 1, -1, -1):
            car, lane = own[index], junction.lanes[own[index].lane]
            leaving = lane.goal < math.inf and coordinates(lane, car.x, car.y)[0] >= lane.length - 4 * CAR_LENGTH
            if leaving and index != world.ego:
                _remove(world, own, index)
        _arrive(junction, world, own, _Arrival(odds, 0.0, 1.0, 1.0, False))


class Intersection(CompiledTask):
    def __init__(self, config: dict[str, Any], road: Road) -> None:
        super().__init__(config, road)
        approaches = np.array([road.index[f"o{corner}", f"ir{corner}", 0] for corner in range(CORNERS)])
        routes = plan_routes(road, [*(f"o{corner}" for corner in range(CORNERS)), config["destination"]])
        self._junction = _Junction(road.lanes, road.rules, self.traffic_kind, approaches, routes)
        first_arrivals = np.linspace(0, 80, max(config["initial_vehicle_count"], 0))[:-1]
        destination = CHOSEN_DESTINATION if config["destination"] else NONE
        self._opening = _Opening(first_arrivals, WARM_UP * int(config["simulation_frequency"]), destination)

    @property
    def capacity(self) -> int:
        decisions = self.config["duration"] * self.config["policy_frequency"]
        return int(min(len(self._opening.first_arrivals) + decisions, MOST_ARRIVALS)) + 4

    def spawn(self, worlds: np.ndarray, cars: np.ndarray, chosen: np.ndarray) -> None:
        _spawn(self._junction, self._opening, worlds, cars, chosen)

    def turn_over(self, worlds: np.ndarray, cars: np.ndarray, played: np.ndarray) -> None:
        _turn_over(self._junction, float(self.config["spawn_probability"]), worlds, cars, played)

    def judge(self, worlds: np.ndarray, cars: np.ndarray, actions: np.ndarray) -> Outcome:
        config, ego = self.config, self.status(worlds, cars)
        arrived = has_arrived(self.road.lanes, ego)
        pace = rescale(ego["speed"], *config["reward_speed_range"]).clip(0, 1)
        driving = (
            config["collision_reward"] * ego["crashed"] + config["high_speed_reward"] * pace + self.on_road_pay(ego)
        )
        reward = np.where(arrived, config["arrived_reward"], driving) * ego["on_road"]
        if config["normalize_reward"]:
            reward = rescale(reward, config["collision_reward"], config["arrived_reward"])
        terminated = ego["crashed"] | arrived | (~ego["on_road"] & config["offroad_terminal"])
        return self.outcome(worlds, ego, reward, terminated)
