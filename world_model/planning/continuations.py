"""The search for a safe continuation: an action is safe if some later moves avoid every collision.

One sequence of moves has to work in all the sampled worlds at once. A search in each world apart would choose its
escape knowing what that world's drivers are about to do, and so trust gaps that the real car cannot. But one world is
enough to refute a sequence, so each is played to its end in the world that refuted the last, before any other.
"""

import math

import numpy as np

from hitl.envs.goals import has_left
from hitl.envs.kernel.drivers import obey
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.state import FASTER, IDLE, LANE_LEFT, LANE_RIGHT, NONE, SLOWER
from hitl.world_model.physics.junctions import standing_danger
from hitl.world_model.planning.clear_road import is_clear
from hitl.world_model.planning.search import Stack, play_move, terminal_danger
from hitl.world_model.planning.worlds import Dynamics

# By command: the order in which the moves after it are tried. More of the same comes first, or else braking.
ORDERS = np.tile([SLOWER, IDLE, LANE_LEFT, LANE_RIGHT, FASTER], (5, 1))
ORDERS[IDLE] = IDLE, SLOWER, LANE_LEFT, LANE_RIGHT, FASTER
ORDERS[FASTER] = FASTER, SLOWER, LANE_LEFT, LANE_RIGHT, IDLE
NEGLIGIBLE = 0.001  # a danger that is not worth searching on for
BETTER = 0.9  # of the least danger so far, that another continuation has to get under


@part
def _set_move(plan: Records, level: int, command: int) -> None:
    plan[level] = command
    for later in range(level + 1, len(plan)):
        plan[later] = ORDERS[plan[later - 1], 0]


@part
def _next_plan(plan: Records, level: int) -> bool:
    """Depth first, go on to the next plan that differs by `level`. False if only another first move would."""
    for changed in range(level, 1, -1):
        order = ORDERS[plan[changed - 1]]
        for place in range(len(order) - 1):
            if order[place] == plan[changed]:
                _set_move(plan, changed, order[place + 1])
                return True
    return False


@part
def _aim(dynamics: Dynamics, stack: Stack, level: int, sample: int, command: int) -> tuple[float, float]:
    """The target lane and speed that a command would lead to."""
    stack.ghost[0] = stack.cars[level, sample, 0]
    obey(dynamics.lanes, dynamics.rules, stack.ghost[0], command)
    return stack.ghost[0].target_lane * 1.0, stack.ghost[0].target_speed


@part
def _follow(dynamics: Dynamics, limits: Record, stack: Stack, sample: int, plan: Records, bound: float) -> int:
    """Play a plan in one sample until its danger is known or reaches `bound`, and return the level there.

    It is minus the level of a move that is not allowed, or that does the same as one that is tried before it.
    """
    lanes, rules, braking_from = dynamics.lanes, dynamics.rules, limits.depth * 1
    while braking_from > 1 and plan[braking_from - 1] == SLOWER:
        braking_from -= 1
    for level in range(1, limits.depth):
        world, cars, command = stack.worlds[level, sample], stack.cars[level, sample], plan[level]
        if cars[0].crashed or stack.dangers[level, sample] >= bound or has_left(lanes, rules, cars[0]):
            return level
        if level >= braking_from and limits.bounded and is_clear(lanes, rules, limits, world, cars, 0.0):
            return level
        aim = _aim(dynamics, stack, level, sample, command)
        for other in ORDERS[plan[level - 1]]:
            if other == command:
                break
            if limits.allowed[other] and _aim(dynamics, stack, level, sample, other) == aim:
                return -level
        if not limits.allowed[command]:
            return -level
        if stack.played[sample] <= level or (stack.aims[level, sample, 0], stack.aims[level, sample, 1]) != aim:
            play_move(dynamics, limits, stack, level, sample, command)
    return limits.depth * 1


@part
def _try(dynamics: Dynamics, limits: Record, stack: Stack, action: int, first: int, bound: float) -> float:
    """The mean danger of a first move's plan; inf as soon as that must reach `bound`, and NaN if it is no new plan.

    The plan then makes way for the next that could do better.
    """
    plan, order, samples = stack.plans[first], stack.order, len(stack.order)
    total, worst, blamed, shared = 0.0, 0.0, 0, 0.0
    for place in range(samples):
        sample = order[place]
        if stack.played[sample] == 0:
            play_move(dynamics, limits, stack, 0, sample, action)
        level = _follow(dynamics, limits, stack, sample, plan, bound * samples - total)
        if level < 0:
            total, blamed = math.nan, -level
            break
        world, cars, dangers = stack.worlds[level, sample], stack.cars[level, sample], stack.dangers[:, sample]
        danger = dangers[level]
        if level == limits.depth:
            danger = max(danger, terminal_danger(dynamics.lanes, dynamics.rules, world, cars))
        while level > 0 and dangers[level - 1] == danger:
            level -= 1
        total, blamed = total + danger, max(blamed, level - 1)
        if danger > worst:
            for later in range(place, 0, -1):
                order[later] = order[later - 1]
            order[0], worst = sample, danger
        if level > 0:  # the ego stands alike in every sample
            ego = stack.cars[level, sample, 0]
            shared = max(shared, standing_danger(dynamics.lanes, dynamics.rules, ego, dynamics.margins.standoff))
        if total + shared * (samples - 1 - place) >= bound * samples:
            total = math.inf
            break
    if not _next_plan(plan, blamed):
        plan[1] = NONE
    return total / samples


@part
def _search(dynamics: Dynamics, limits: Record, stack: Stack, action: int, bound: float, budget: int) -> float:
    """Branch and bound for the least mean danger under `bound`, or inf. The plainest plans come first.

    Every first move has a budget of its own: stopping short and getting across are far apart in any one order.
    """
    best, plans = math.inf, stack.plans
    for first in range(len(plans)):
        plans[first, 0] = SLOWER
        _set_move(plans[first], 1, ORDERS[SLOWER, first])
    for tries in (1, budget - 1):
        for first in range(len(plans)):
            left = tries
            while left > 0 and plans[first, 1] != NONE and best > NEGLIGIBLE:
                danger = _try(dynamics, limits, stack, action, first, min(bound, BETTER * best))
                if not math.isnan(danger):
                    best, left = min(best, danger), left - 1
    return best


@part
def least_danger(dynamics: Dynamics, limits: Record, stack: Stack, action: int) -> float:
    """The mean danger along the best continuation found after an action. `played` says where it has been played."""
    for sample in range(len(stack.order)):
        stack.order[sample] = sample
    best = _search(dynamics, limits, stack, action, limits.tolerated, limits.budget)
    if best == math.inf:  # only now does it matter by how much each continuation fails
        best = _search(dynamics, limits, stack, action, math.inf, limits.grading_budget)
    return best
