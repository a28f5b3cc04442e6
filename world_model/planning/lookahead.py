"""Judging candidate actions: over sampled worlds, and in the worst case that the margins allow."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.drivers import obey
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.state import COMMANDS
from hitl.envs.road import Road
from hitl.world_model.facts.measures import measure
from hitl.world_model.physics.driver_sampling import Draw
from hitl.world_model.physics.driver_state import Evidence, moment_of
from hitl.world_model.physics.worst_case import sudden_braking
from hitl.world_model.planning.search import LIMITS, Stack, descend, least_danger, make_stack, play
from hitl.world_model.planning.worlds import Dynamics, make_world
from hitl.world_model.reconstruction import scene_key

HALF_LIFE = 1.2  # s
# A worst case counts for less than a sampled crash that is near, yet for enough to block the action. Its danger hardly
# fades, as a stop that is begun too late ends in a crash only many seconds on.
WORST_CASE_WEIGHT, WORST_CASE_HALF_LIFE, WORST_CASE_SECONDS = 0.05, 8.0, 9.0


@dataclass(frozen=True)
class Lookahead:
    """How hard to look."""

    samples: int = 8  # worlds a decision; the first is the likeliest
    horizon: float = 6.0  # s
    budget: int = 80  # moves that one search may try, shared among its first moves
    margin_length: float = 1.0  # m
    margin_width: float = 0.35  # m
    seed: int = 0

    def limits(self, road: Road) -> np.ndarray:
        """(2,) LIMITS, for the sampled worlds and the worst case. Later moves last about a second on any road."""
        decisions = max(1, round(1 / road.period))
        horizons = self.horizon, max(self.horizon, WORST_CASE_SECONDS)
        limits = np.zeros(2, LIMITS)
        limits["depth"] = [max(2, round(horizon / (decisions * road.period))) for horizon in horizons]
        limits["budget"] = self.budget // len(COMMANDS), 2 * self.budget // len(COMMANDS)
        limits["hold"], limits["half_life"] = decisions * road.rules["ticks"][0], (HALF_LIFE, WORST_CASE_HALF_LIFE)
        limits["margin_length"], limits["margin_width"] = self.margin_length, self.margin_width
        limits["allowed"] = [command in road.meanings for command in COMMANDS]
        return limits


class Search(NamedTuple):
    """One thread's limits and memory."""

    seed: int
    limits: Record
    stack: Stack
    worst_limits: Record
    worst_stack: Stack
    aims: Records  # (candidates, 2): the target lane and speed that each leads to


def make_search(effort: Lookahead, road: Road, candidates: int) -> Search:
    limits, worst = effort.limits(road)
    stacks = make_stack(limits["depth"], effort.samples), make_stack(worst["depth"], 1)
    return Search(effort.seed, limits, stacks[0], worst, stacks[1], np.empty((candidates, 2)))


@part
def _worst_danger(dynamics: Dynamics, search: Search, moment: Evidence, command: int, aimed: int) -> float:
    """The car will have seen the worst case by its next decision, so it may answer that in a way of its own."""
    stack, limits = search.worst_stack, search.worst_limits
    world, cars = stack.worlds[0, 0], stack.cars[0, 0]
    make_world(dynamics, moment, WORST_CASE_SECONDS, Draw(scene_key(moment.ego, search.seed), 0, 1), world, cars)
    if not sudden_braking(dynamics.lanes, dynamics.rules, dynamics.margins, moment, aimed, world, cars):
        return 0.0
    descend(dynamics, limits, stack, 0, command, math.inf)
    return least_danger(dynamics, limits, stack)


@part
def _twin(dynamics: Dynamics, search: Search, k: int, command: int) -> int:
    """The first candidate that does the same as candidate `k`, as LANE_LEFT in the leftmost lane does as IDLE."""
    cars, aims, twin = search.stack.cars, search.aims, 0
    cars[1, 0, 0] = cars[0, 0, 0]
    obey(dynamics.lanes, dynamics.rules, cars[1, 0, 0], command)
    aims[k, 0], aims[k, 1] = cars[1, 0, 0].target_lane, cars[1, 0, 0].target_speed
    while aims[twin, 0] != aims[k, 0] or aims[twin, 1] != aims[k, 1]:
        twin += 1
    return k if dynamics.rules.continuous else twin


@kernel
def judge_actions(
    dynamics: Dynamics, search: Search, batch: Evidence, actions: Records, dangers: Records, facts: Records
) -> None:
    """Fill the least danger and the FACTS after each of `actions`. All three are (batch, candidates)."""
    lanes, rules, limits, stack = dynamics.lanes, dynamics.rules, search.limits, search.stack
    samples, horizon = stack.dangers.shape[1], limits.depth * limits.hold * rules.dt
    for row in range(len(actions)):
        moment = moment_of(batch, row)
        for sample in range(samples):  # facts come from sample 0, so it leaves no vehicle out
            draw, reach = Draw(scene_key(moment.ego, search.seed), sample, samples), horizon if sample else math.inf
            make_world(dynamics, moment, reach, draw, stack.worlds[0, sample], stack.cars[0, sample])
        for k in range(actions.shape[1]):
            command = rules.command[actions[row, k]]
            twin = _twin(dynamics, search, k, command)
            if twin < k:
                facts[row, k], dangers[row, k] = facts[row, twin], dangers[row, twin]
                continue
            descend(dynamics, limits, stack, 0, command, math.inf)
            measure(lanes, rules, moment.ego, stack.worlds[1, 0], stack.cars[1, 0], facts[row, k])
            danger = least_danger(dynamics, limits, stack)
            if dynamics.margins.braking > 0:
                danger += WORST_CASE_WEIGHT * _worst_danger(dynamics, search, moment, command, int(search.aims[k, 0]))
            dangers[row, k] = min(danger, 1.0)


@kernel
def forecast_poses(dynamics: Dynamics, search: Search, batch: Evidence, plans: Records, poses: Records) -> None:
    """Fill `poses` as `WorldModel.forecast` returns them."""
    rules, world, cars = dynamics.rules, search.stack.worlds[0, 0], search.stack.cars[0, 0]
    for row in range(len(plans)):
        moment = moment_of(batch, row)
        draw = Draw(scene_key(moment.ego, search.seed), 0, search.stack.dangers.shape[1])
        make_world(dynamics, moment, math.inf, draw, world, cars)
        for step in range(plans.shape[1] + 1):
            if step:
                obey(dynamics.lanes, rules, cars[0], rules.command[plans[row, step - 1]])
                play(dynamics, search.limits, world, cars, rules.ticks)
            for car in cars[: world.count]:
                pose = poses[row, step, car.id + 1]
                pose[0], pose[1], pose[2], pose[3] = car.x, car.y, car.heading, car.speed
