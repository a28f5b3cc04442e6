"""exit-v0 and exit-v1: cross a highway from its leftmost lane to an exit on the right."""

from typing import Any

import numpy as np

from hitl.envs.compiled.tasks.highway import EGO_SPEED, place_in_front
from hitl.envs.compiled.tasks.routes import plan_routes, send
from hitl.envs.compiled.tasks.task import CompiledTask, linear_gains, rescale
from hitl.envs.kernel.jit import Record, Records, kernel
from hitl.envs.kernel.neighbours import rerank
from hitl.envs.kernel.random import uniform
from hitl.envs.kernel.state import COMMANDED
from hitl.envs.kernel.traffic import add, clear
from hitl.envs.road import Road
from hitl.envs.simulator import Outcome


@kernel
def _spawn(road: Records, setup: Record, worlds: Records, cars: Records, chosen: Records) -> None:
    kind, gains, others, ego_spacing, density, cumulative_odds, routes = setup
    lanes, rules = road[0], road[1][0]
    for row in range(len(worlds)):
        if not chosen[row]:
            continue
        world, own = worlds[row], cars[row]
        clear(world)
        add(lanes, rules, world, own, COMMANDED, place_in_front(world, own, lanes[0], EGO_SPEED, ego_spacing))
        for _ in range(others):
            draw, number = uniform(world, 0.0, 1.0), 0
            while cumulative_odds[number] <= draw:
                number += 1
            lane = lanes[number]
            car = add(lanes, rules, world, own, kind, place_in_front(world, own, lane, lane.speed_limit, 1 / density))
            car.changes_lanes = False
            for k in range(len(gains)):
                car.gains[k] = gains[k]
            send(lanes, routes, car, 0)
        rerank(own, world.count)


class Exit(CompiledTask):
    def __init__(self, config: dict[str, Any], road: Road) -> None:
        super().__init__(config, road)
        odds = np.arange(config["lanes_count"]).cumsum()  # traffic thickens towards the right
        spacing = float(config["ego_spacing"]), float(config["vehicles_density"])
        traffic = self.traffic_kind, linear_gains(config), int(config["vehicles_count"])
        self._setup = *traffic, *spacing, odds / max(odds[-1], 1), plan_routes(road, ["3"])

    @property
    def capacity(self) -> int:
        return int(self.config["vehicles_count"]) + 1

    def spawn(self, worlds: np.ndarray, cars: np.ndarray, chosen: np.ndarray) -> None:
        _spawn((self.road.lanes, self.road.rules), self._setup, worlds, cars, chosen)

    def judge(self, worlds: np.ndarray, cars: np.ndarray, actions: np.ndarray) -> Outcome:
        config, ego = self.config, self.status(worlds, cars)
        aimed = ego["target_lane"]
        reward = (
            config["collision_reward"] * ego["crashed"]
            + config["goal_reward"] * np.isfinite(self.road.lanes["goal"][aimed])
            + config["high_speed_reward"] * rescale(ego["speed"], *config["reward_speed_range"]).clip(0, 1)
            + config["right_lane_reward"] * self.road.lanes["number"][aimed]
        )
        if config["normalize_reward"]:
            reward = rescale(reward, config["collision_reward"], config["goal_reward"]).clip(0, 1)
        return self.outcome(worlds, ego, reward, ego["crashed"])
