"""exit-v0 and exit-v1: cross a highway from its leftmost lane to an exit on the right."""

from typing import Any, NamedTuple

import numpy as np

from hitl.envs.compiled.tasks.highway import EGO_SPEED, place_in_front
from hitl.envs.compiled.tasks.routes import plan_routes, send
from hitl.envs.compiled.tasks.task import CompiledTask, linear_gains, rescale
from hitl.envs.kernel.jit import Records, kernel
from hitl.envs.kernel.neighbours import rerank
from hitl.envs.kernel.random import uniform
from hitl.envs.kernel.state import COMMANDED
from hitl.envs.kernel.traffic import add, clear
from hitl.envs.road import Road
from hitl.envs.simulator import Outcome


class _Opening(NamedTuple):
    traffic_kind: int
    gains: np.ndarray
    others: int
    ego_spacing: float
    traffic_spacing: float
    cumulative_lane_odds: np.ndarray
    routes: np.ndarray


@kernel
def _spawn(
    lanes: Records, all_rules: Records, opening: _Opening, worlds: Records, cars: Records, chosen: Records
) -> None:
    rules = all_rules[0]
    for row in range(len(worlds)):
        if not chosen[row]:
            continue
        world, own = worlds[row], cars[row]
        clear(world)
        add(lanes, rules, world, own, COMMANDED, place_in_front(world, own, lanes[0], EGO_SPEED, opening.ego_spacing))
        for _ in range(opening.others):
            draw, number = uniform(world, 0.0, 1.0), 0
            while opening.cumulative_lane_odds[number] <= draw:
                number += 1
            lane = lanes[number]
            pose = place_in_front(world, own, lane, lane.speed_limit, opening.traffic_spacing)
            car = add(lanes, rules, world, own, opening.traffic_kind, pose)
            car.changes_lanes = False
            for k in range(len(opening.gains)):
                car.gains[k] = opening.gains[k]
            send(lanes, opening.routes, car, 0)
        rerank(own, world.count)


class Exit(CompiledTask):
    def __init__(self, config: dict[str, Any], road: Road) -> None:
        super().__init__(config, road)
        odds = np.arange(config["lanes_count"]).cumsum()  # traffic thickens towards the right
        self._opening = _Opening(
            self.traffic_kind,
            linear_gains(config),
            others=int(config["vehicles_count"]),
            ego_spacing=float(config["ego_spacing"]),
            traffic_spacing=1 / config["vehicles_density"],
            cumulative_lane_odds=odds / max(odds[-1], 1),
            routes=plan_routes(road, ["3"]),
        )

    @property
    def capacity(self) -> int:
        return int(self.config["vehicles_count"]) + 1

    def spawn(self, worlds: np.ndarray, cars: np.ndarray, chosen: np.ndarray) -> None:
        _spawn(self.road.lanes, self.road.rules, self._opening, worlds, cars, chosen)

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
