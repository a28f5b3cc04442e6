"""highway-v0 and highway-fast-v0."""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.compiled.tasks.task import CompiledTask, ego_kind, randomise_behaviour, rescale
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.neighbours import rerank
from hitl.envs.kernel.random import integer, uniform
from hitl.envs.kernel.state import NONE
from hitl.envs.kernel.traffic import add, clear
from hitl.envs.simulator import Outcome

EGO_SPEED = 25.0


class _Opening(NamedTuple):
    traffic_kind: int
    others: int
    ego_lane: int  # NONE for any
    ego_spacing: float
    traffic_spacing: float
    all_collide: bool


@part
def place_in_front(world: Record, cars: Records, lane: Record, speed: float, spacing: float) -> Record:
    """The pose of a new vehicle in `lane`, a random gap ahead of the last one added."""
    offset = spacing * (12 + speed) * math.exp(-5 / 40 * lane.count)
    x = cars[world.count - 1].x if world.count else 3 * offset
    return x + offset * uniform(world, 0.9, 1.1), lane.y, 0.0, speed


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
        lane = lanes[integer(world, len(lanes)) if opening.ego_lane == NONE else opening.ego_lane]
        pose = place_in_front(world, own, lane, EGO_SPEED, opening.ego_spacing)
        add(lanes, rules, world, own, ego_kind(rules), pose)
        for _ in range(opening.others):
            lane = lanes[integer(world, len(lanes))]
            speed = uniform(world, 0.7 * lane.speed_limit, 0.8 * lane.speed_limit)
            pose = place_in_front(world, own, lane, speed, opening.traffic_spacing)
            car = add(lanes, rules, world, own, opening.traffic_kind, pose)
            car.checks_collisions = opening.all_collide
            randomise_behaviour(world, car)
        rerank(own, world.count)


class Highway(CompiledTask):
    takes_controls = True
    all_collide = True

    @property
    def capacity(self) -> int:
        return int(self.config["vehicles_count"]) + 1

    def spawn(self, worlds: np.ndarray, cars: np.ndarray, chosen: np.ndarray) -> None:
        config, lanes = self.config, self.road.lanes
        opening = _Opening(
            self.traffic_kind,
            others=int(config["vehicles_count"]),
            ego_lane=NONE if config["initial_lane_id"] is None else int(config["initial_lane_id"]) % len(lanes),
            ego_spacing=float(config["ego_spacing"]),
            traffic_spacing=1 / config["vehicles_density"],
            all_collide=self.all_collide,
        )
        _spawn(lanes, self.road.rules, opening, worlds, cars, chosen)

    def judge(self, worlds: np.ndarray, cars: np.ndarray, actions: np.ndarray) -> Outcome:
        config, ego = self.config, self.status(worlds, cars)
        crashed, on_road = ego["crashed"], ego["on_road"]
        reward = (
            config["collision_reward"] * crashed
            + config["right_lane_reward"] * ego["target_lane"] / max(len(self.road.lanes) - 1, 1)
            + config["high_speed_reward"] * rescale(ego["forward_speed"], *config["reward_speed_range"]).clip(0, 1)
            + self.on_road_pay(ego)
        )
        if config["normalize_reward"]:
            best = config["high_speed_reward"] + config["right_lane_reward"]
            reward = rescale(reward, config["collision_reward"], best)
        terminated = crashed | (~on_road & config["offroad_terminal"])
        return self.outcome(worlds, ego, reward * on_road, terminated)


class FastHighway(Highway):
    """Other vehicles pass through each other."""

    all_collide = False
