"""intersection-v0 and intersection-v2: a crossroads whose traffic comes and goes."""

import math
from typing import Any

import numpy as np

from hitl.envs.compiled.tasks.routes import plan_routes, send
from hitl.envs.compiled.tasks.task import CompiledTask, randomise_behaviour, rescale
from hitl.envs.goals import has_arrived
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import coordinates, position
from hitl.envs.kernel.neighbours import rerank
from hitl.envs.kernel.random import integer, normal, uniform
from hitl.envs.kernel.state import CAR_LENGTH, COMMANDED, NONE
from hitl.envs.kernel.traffic import add, clear, tick
from hitl.envs.road import Road
from hitl.envs.simulator import Outcome

CORNERS = 4
CHOSEN_DESTINATION = CORNERS  # the column of the routes that follows the four corners'
WARM_UP = 3  # s that traffic runs before the ego appears
MOST_ARRIVALS = 160  # more cars than the approaches hold


@part
def _arrive(road: Records, setup: Record, world: Record, cars: Records, arrival: Record) -> None:
    """Perhaps add a car on a random approach."""
    lanes, rules, (kind, approaches, routes) = road[0], road[1][0], setup
    odds, along, along_spread, speed_spread, straight_on = arrival
    if uniform(world, 0.0, 1.0) > odds:
        return
    # Two different corners as `Generator.choice` draws them: Floyd's sample, then a shuffle.
    origin, destination = integer(world, CORNERS - 1), integer(world, CORNERS)
    destination = CORNERS - 1 if destination == origin else destination
    if integer(world, 2) == 0:
        origin, destination = destination, origin
    lane = lanes[approaches[origin]]
    x, y = position(lane, along + 5.0 + normal(world) * along_spread, 0.0)
    speed = 8.0 + normal(world) * speed_spread
    for index in range(world.count):
        if math.hypot(cars[index].x - x, cars[index].y - y) < 15:
            return
    if world.count < len(cars):
        car = add(lanes, rules, world, cars, kind, (x, y, lane.heading, speed))
        send(lanes, routes, car, (origin + 2) % CORNERS if straight_on else destination)
        randomise_behaviour(world, car)
        rerank(cars, world.count)


@part
def _remove(world: Record, cars: Records, index: int) -> None:
    world.count -= 1
    world.ego -= index < world.ego
    for later in range(index, world.count):
        cars[later] = cars[later + 1]
    for other in range(world.count):
        cars[other].rank = cars[other].ranked = other
    rerank(cars, world.count)


@part
def _add_ego(road: Records, setup: Record, world: Record, cars: Records, destination: int) -> None:
    lanes, rules, (_, approaches, routes) = road[0], road[1][0], setup
    lane = lanes[approaches[0]]
    destination = 1 + integer(world, CORNERS - 1) if destination == NONE else destination
    x, y = position(lane, 60.0 + 5.0 * (1.0 + normal(world)), 0.0)
    ego = add(lanes, rules, world, cars, COMMANDED, (x, y, lane.heading, lane.speed_limit))
    send(lanes, routes, ego, destination)
    for index in range(world.count - 2, -1, -1):
        if math.hypot(cars[index].x - x, cars[index].y - y) < 20:
            _remove(world, cars, index)
    rerank(cars, world.count)


@kernel
def _spawn(road: Records, setup: Record, opening: Record, worlds: Records, cars: Records, chosen: Records) -> None:
    first_arrivals, warm_up_ticks, destination = opening
    for row in range(len(worlds)):
        if not chosen[row]:
            continue
        world, own = worlds[row], cars[row]
        clear(world)
        for along in first_arrivals:
            _arrive(road, setup, world, own, (0.6, along, 1.0, 1.0, False))
        for _ in range(warm_up_ticks):
            tick(road[0], road[1][0], world, own)
        _arrive(road, setup, world, own, (1.0, 60.0, 0.1, 0.0, True))
        _add_ego(road, setup, world, own, destination)
        world.ticks, world.next_id = 0, world.count
        for index in range(world.count):
            own[index].id = index


@kernel
def _turn_over(road: Records, setup: Record, odds: float, worlds: Records, cars: Records, played: Records) -> None:
    for row in range(len(worlds)):
        if not played[row]:
            continue
        world, own = worlds[row], cars[row]
        for index in range(world.count - 1, -1, -1):
            car, lane = own[index], road[0][own[index].lane]
            leaving = lane.goal < math.inf and coordinates(lane, car.x, car.y)[0] >= lane.length - 4 * CAR_LENGTH
            if leaving and index != world.ego:
                _remove(world, own, index)
        _arrive(road, setup, world, own, (odds, 0.0, 1.0, 1.0, False))


class Intersection(CompiledTask):
    def __init__(self, config: dict[str, Any], road: Road) -> None:
        super().__init__(config, road)
        approaches = np.array([road.index[f"o{corner}", f"ir{corner}", 0] for corner in range(CORNERS)])
        routes = plan_routes(road, [*(f"o{corner}" for corner in range(CORNERS)), config["destination"]])
        self._road, self._setup = (road.lanes, road.rules), (self.traffic_kind, approaches, routes)
        first_arrivals = np.linspace(0, 80, max(config["initial_vehicle_count"], 0))[:-1]
        destination = CHOSEN_DESTINATION if config["destination"] else NONE
        self._opening = first_arrivals, WARM_UP * int(config["simulation_frequency"]), destination

    @property
    def capacity(self) -> int:
        decisions = self.config["duration"] * self.config["policy_frequency"]
        return int(min(len(self._opening[0]) + decisions, MOST_ARRIVALS)) + 4

    def spawn(self, worlds: np.ndarray, cars: np.ndarray, chosen: np.ndarray) -> None:
        _spawn(self._road, self._setup, self._opening, worlds, cars, chosen)

    def turn_over(self, worlds: np.ndarray, cars: np.ndarray, played: np.ndarray) -> None:
        _turn_over(self._road, self._setup, float(self.config["spawn_probability"]), worlds, cars, played)

    def judge(self, worlds: np.ndarray, cars: np.ndarray, actions: np.ndarray) -> Outcome:
        config, ego = self.config, self.status(worlds, cars)
        arrived = has_arrived(self.road.lanes, ego)
        pace = rescale(ego["speed"], *config["reward_speed_range"]).clip(0, 1)
        driving = config["collision_reward"] * ego["crashed"] + config["high_speed_reward"] * pace
        reward = np.where(arrived, config["arrived_reward"], driving) * ego["on_road"]
        if config["normalize_reward"]:
            reward = rescale(reward, config["collision_reward"], config["arrived_reward"])
        terminated = ego["crashed"] | arrived | (~ego["on_road"] & config["offroad_terminal"])
        return self.outcome(worlds, ego, reward, terminated)
