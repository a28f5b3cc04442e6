"""racetrack-v0 and racetrack-v1: stay on a winding circuit and pass the slower traffic."""

import math
from typing import Any

import numpy as np
from highway_env.vehicle.behavior import IDMVehicle

from hitl.envs.compiled.tasks.task import CompiledTask, ego_kind, rescale
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import heading_at, position
from hitl.envs.kernel.neighbours import rerank
from hitl.envs.kernel.random import integer, uniform
from hitl.envs.kernel.state import IDM
from hitl.envs.kernel.traffic import add, clear
from hitl.envs.simulator import Outcome

LANES = 2  # on every stretch, and the stretches are listed in the order they are driven


@part
def _pose(lane: Record, along: float, speed: float) -> Record:
    x, y = position(lane, along, 0.0)
    return x, y, heading_at(lane, along), speed


@kernel
def _spawn(lanes: Records, all_rules: Records, others: int, worlds: Records, cars: Records, chosen: Records) -> None:
    rules = all_rules[0]
    for row in range(len(worlds)):
        if not chosen[row]:
            continue
        world, own = worlds[row], cars[row]
        clear(world)
        number = integer(world, LANES)
        start = _pose(lanes[number], uniform(world, 20.0, 50.0), lanes[number].speed_limit)
        add(lanes, rules, world, own, ego_kind(rules), start)
        if others > 0:
            along = uniform(world, 0.0, lanes[LANES].length)
            add(lanes, rules, world, own, IDM, _pose(lanes[LANES + number], along, 6.0 + uniform(world, 0.0, 3.0)))
        for _ in range(integer(world, others) if others > 0 else 0):
            lane = lanes[LANES * integer(world, len(lanes) // LANES) + integer(world, LANES)]
            pose = _pose(lane, uniform(world, 0.0, lane.length), 6.0 + uniform(world, 0.0, 3.0))
            x, y, _, _ = pose
            nearest = math.inf
            for index in range(world.count):
                nearest = min(nearest, math.hypot(own[index].x - x, own[index].y - y))
            if nearest >= 20:
                add(lanes, rules, world, own, IDM, pose)
        rerank(own, world.count)


class Racetrack(CompiledTask):
    takes_controls = True

    @staticmethod
    def traffic_class(config: dict[str, Any]) -> type:
        return IDMVehicle  # whatever `other_vehicles_type` says

    @property
    def capacity(self) -> int:
        return max(int(self.config["other_vehicles"]), 0) + 1

    def spawn(self, worlds: np.ndarray, cars: np.ndarray, chosen: np.ndarray) -> None:
        _spawn(self.road.lanes, self.road.rules, int(self.config["other_vehicles"]), worlds, cars, chosen)

    def judge(self, worlds: np.ndarray, cars: np.ndarray, actions: np.ndarray) -> Outcome:
        config, ego, controls = self.config, self.status(worlds, cars), self.road.controls
        effort = actions
        if controls is not None:  # `make_vec` passes vectors, as highway-env charges for one beyond its limits in full
            effort = np.linalg.norm(actions if actions.ndim == 2 else controls.to_vectors(actions), axis=1)
        reward = (
            config["lane_centering_reward"] / (1 + config["lane_centering_cost"] * ego["across"] ** 2)
            + config["action_reward"] * effort
            + config["collision_reward"] * ego["crashed"]
            + self.on_road_pay(ego)
        )
        reward = rescale(reward, config["collision_reward"], 1) * ego["on_road"]
        return self.outcome(worlds, ego, reward, ego["crashed"] | (~ego["on_road"] & config["terminate_off_road"]))
