"""Judging candidate actions: over sampled worlds, and in the worst case that the margins allow."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.drivers import command_of, obey
from hitl.envs.kernel.jit import Records, kernel, part
from hitl.envs.kernel.lanes import clamp
from hitl.envs.kernel.state import COMMANDS, LANE_LEFT, LANE_RIGHT
from hitl.envs.road import Road
from hitl.world_model.facts.measures import measure
from hitl.world_model.physics.driver_sampling import EAGER, Draw
from hitl.world_model.physics.driver_state import Evidence, moment_of
from hitl.world_model.physics.worst_case import Threat, stage_worst_case
from hitl.world_model.planning.clear_road import is_clear
from hitl.world_model.planning.continuations import least_danger
from hitl.world_model.planning.search import LIMITS, Stack, make_stack, play, play_move
from hitl.world_model.planning.worlds import FAR, Dynamics, make_near_world, make_world, ticks_of_a_move
from hitl.world_model.reconstruction import scene_key

SAMPLED, SWERVING, IN_LANE = range(3)
HALF_LIFE = 1.2  # s
TOLERATED = 0.02  # of `Futures.collision`: a brush with the margin, or one sampled crash several seconds away
UNFORESEEN = 0.5  # m/s by which a car ahead may be slower in the other worlds
IN_LANE_SPEEDS = 15.0, 25.0  # m/s. The faster the car, the less a swerve can be undone if the leader swerves too
DRIFT = 0.05  # m sideways
FAMILIAR = 0.25  # the strangeness of a scene up to which its likeliest world may stand for the others
# A worst case counts for less than a sampled crash that is near, yet for enough to block the action. Its danger hardly
# fades, as a stop that is begun too late ends in a crash only many seconds on.
WORST_CASE_WEIGHT, WORST_CASE_HALF_LIFE, WORST_CASE_SECONDS = 0.05, 8.0, 9.0


@dataclass(frozen=True)
class Lookahead:
    """How hard to look."""

    samples: int = 8  # worlds a decision; the first is the likeliest
    horizon: float = 6.0  # s
    budget: int = 8  # continuations that are tried for each first move
    grading_budget: int = 3  # and to say how unsafe an action is, where none of those was safe
    margin_length: float = 1.0  # m
    margin_width: float = 0.35  # m
    seed: int = 0
    in_lane_shares: tuple[float, float] = (0.3, 0.5)  # of the braking margin, to be met in lane at IN_LANE_SPEEDS,
    in_lane_under: float = 3.0  # down to so many m/s under the least speed that the ego can go
    shortcuts: bool = True  # whether a bound may stand in for the search, in traffic that has earned it

    def limits(self, road: Road) -> np.ndarray:
        """(3,) LIMITS: for the sampled worlds, the worst case, and the worst case met without leaving the lane."""
        limits = np.zeros(3, LIMITS)
        limits["hold"] = ticks_of_a_move(road)
        seconds = limits["hold"][0] * road.rules["dt"][0]
        limits["depth"] = max(2, round(max(self.horizon, WORST_CASE_SECONDS) / seconds))
        limits["half_life"], limits["tolerated"], limits["budget"] = WORST_CASE_HALF_LIFE, math.inf, 2 * self.budget
        limits["margin_length"], limits["margin_width"] = self.margin_length, self.margin_width
        limits["allowed"] = [command in road.meanings for command in COMMANDS]
        limits["allowed"][IN_LANE, [LANE_LEFT, LANE_RIGHT]] = False
        sampled = limits[SAMPLED]
        sampled["depth"] = max(2, round(self.horizon / seconds))
        sampled["half_life"], sampled["tolerated"], sampled["budget"] = HALF_LIFE, TOLERATED, self.budget
        sampled["grading_budget"] = self.grading_budget
        return limits


class Search(NamedTuple):
    """One thread's limits and memory."""

    seed: int
    in_lane_shares: tuple[float, float]
    in_lane_under: float
    limits: Records  # by SAMPLED, SWERVING and IN_LANE
    stack: Stack
    worst_stack: Stack
    aims: Records  # (candidates, 2): the target lane and speed that each leads to


def make_search(effort: Lookahead, limits: np.ndarray, candidates: int) -> Search:
    stacks = make_stack(limits["depth"][SAMPLED], effort.samples), make_stack(limits["depth"][SWERVING], 1)
    return Search(effort.seed, effort.in_lane_shares, effort.in_lane_under, limits, *stacks, np.empty((candidates, 2)))


@part
def _danger_under(
    dynamics: Dynamics, search: Search, moment: Evidence, command: int, threat: Threat, kind: int
) -> float:
    """The car will have seen a worst case by its next decision, so it may answer that in a way of its own."""
    stack, limits = search.worst_stack, search.limits[kind]
    world, cars = stack.worlds[0, 0], stack.cars[0, 0]
    make_world(dynamics, moment, WORST_CASE_SECONDS, Draw(scene_key(moment.ego, search.seed), 0, 1), world, cars)
    if not stage_worst_case(dynamics.lanes, dynamics.rules, threat, moment, world, cars):
        return 0.0
    stack.played[0] = 0
    return least_danger(dynamics, limits, stack, command)


@part
def _worst_danger(dynamics: Dynamics, search: Search, moment: Evidence, command: int, aimed: int) -> float:
    """The hardest braking may be swerved round. Others swerve too, so braking alone must do for a milder one."""
    rules, margins = dynamics.rules, dynamics.margins
    danger = _danger_under(
        dynamics, search, moment, command, Threat(margins.braking, margins.speed_drop, 0.0, aimed), SWERVING
    )
    if rules.parallel and len(dynamics.lanes) > 1:
        lowest = max(rules.target_speeds[0] - search.in_lane_under, 0.0)
        (slow, fast), (least, most) = IN_LANE_SPEEDS, search.in_lane_shares
        share = least + (most - least) * clamp((moment.ego.speed - slow) / (fast - slow), 0.0, 1.0)
        milder = Threat(share * margins.braking, margins.speed_drop, lowest, aimed)
        danger += _danger_under(dynamics, search, moment, command, milder, IN_LANE)
    return danger


@part
def _twin(dynamics: Dynamics, search: Search, k: int, command: int) -> int:
    """The first candidate that does the same as candidate `k`, as LANE_LEFT in the leftmost lane does as IDLE."""
    ghost, aims, twin = search.stack.ghost, search.aims, 0
    ghost[0] = search.stack.cars[0, 0, 0]
    obey(dynamics.lanes, dynamics.rules, ghost[0], command)
    aims[k, 0], aims[k, 1] = ghost[0].target_lane, ghost[0].target_speed
    while aims[twin, 0] != aims[k, 0] or aims[twin, 1] != aims[k, 1]:
        twin += 1
    return k if dynamics.rules.continuous else twin


@part
def _make_sample(dynamics: Dynamics, search: Search, moment: Evidence, sample: int) -> None:
    """Fill level 0 of a sample, if no candidate has needed it yet. Facts come from sample 0, so it has every car."""
    stack, limits = search.stack, search.limits[SAMPLED]
    world, cars = stack.worlds[0, sample], stack.cars[0, sample]
    draw = Draw(scene_key(moment.ego, search.seed), sample, len(stack.played))
    if world.count == 0 and sample == 0:
        make_world(dynamics, moment, math.inf, draw, world, cars)
    elif world.count == 0:
        make_near_world(dynamics, moment, limits.depth * limits.hold * dynamics.rules.dt, draw, world, cars)


@part
def _leaves_it_clear(dynamics: Dynamics, search: Search, sample: int) -> bool:
    stack, limits = search.stack, search.limits[SAMPLED]
    world, cars = stack.worlds[1, sample], stack.cars[1, sample]
    return stack.dangers[1, sample] == 0 and is_clear(dynamics.lanes, dynamics.rules, limits, world, cars, UNFORESEEN)


@part
def _is_anyone_changing_lanes(moment: Evidence, stack: Stack) -> bool:
    """Just ahead, in the likeliest world or perhaps. When that begins, and whether it is given up, is never plain."""
    for index in range(1, stack.worlds[0, 0].count):
        before, after = stack.cars[0, 0, index], stack.cars[1, 0, index]
        moving = abs(after.y - before.y) > DRIFT or after.target_lane != before.lane
        if -FAR / 4 < before.x - moment.ego.x < FAR and (moving or moment.drivers[before.id].way_count > 1):
            return True
    return False


@part
def _is_plain(dynamics: Dynamics, search: Search, moment: Evidence, command: int) -> bool:
    """Whether an action, once played in the likeliest world, is so plainly safe or fatal that no other could differ."""
    stack = search.stack
    before, after = stack.cars[0, 0, 0], stack.cars[1, 0, 0]
    if not search.limits[SAMPLED].bounded or moment.drivers[0].strangeness > FAMILIAR or len(stack.played) <= EAGER:
        return False
    if after.crashed:
        return True
    if _is_anyone_changing_lanes(moment, stack) or not _leaves_it_clear(dynamics, search, 0):
        return False
    if before.lane == after.lane:
        return True
    _make_sample(dynamics, search, moment, EAGER)  # in which others take the same gap, if they could want to
    play_move(dynamics, search.limits[SAMPLED], stack, 0, EAGER, command)
    return _leaves_it_clear(dynamics, search, EAGER)


@kernel
def judge_actions(
    dynamics: Dynamics, search: Search, batch: Evidence, actions: Records, dangers: Records, facts: Records
) -> None:
    """Fill the least danger and the FACTS after each of `actions`. All three are (batch, candidates)."""
    lanes, rules, limits, stack = dynamics.lanes, dynamics.rules, search.limits[SAMPLED], search.stack
    for row in range(len(actions)):
        moment = moment_of(batch, row)
        for world in stack.worlds[0]:
            world.count = 0
        _make_sample(dynamics, search, moment, 0)
        for k in range(actions.shape[1]):
            command = command_of(rules, actions[row, k])
            twin = _twin(dynamics, search, k, command)
            if twin < k:
                facts[row, k], dangers[row, k] = facts[row, twin], dangers[row, twin]
                continue
            for sample in range(len(stack.played)):
                stack.played[sample] = 0
            play_move(dynamics, limits, stack, 0, 0, command)
            measure(lanes, rules, moment.ego, stack.worlds[1, 0], stack.cars[1, 0], facts[row, k])
            danger = stack.dangers[1, 0]
            if not _is_plain(dynamics, search, moment, command):
                for sample in range(len(stack.played)):
                    _make_sample(dynamics, search, moment, sample)
                danger = least_danger(dynamics, limits, stack, command)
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
                obey(dynamics.lanes, rules, cars[0], command_of(rules, plans[row, step - 1]))
                play(dynamics, search.limits[SAMPLED], world, cars, rules.ticks)
            for car in cars[: world.count]:
                pose = poses[row, step, car.id + 1]
                pose[0], pose[1], pose[2], pose[3] = car.x, car.y, car.heading, car.speed
