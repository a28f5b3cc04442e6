"""Whether rules can still be kept after an action. A gap cannot be reopened in one decision, so one is too few."""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.goals import has_left
from hitl.envs.kernel.drivers import command_of, obey
from hitl.envs.kernel.jit import Record, Records, kernel, part, spread
from hitl.envs.kernel.state import COMMANDS, FASTER, IDLE, LANE_LEFT, LANE_RIGHT, SLOWER
from hitl.world_model.facts.measures import ACTIONS, FACTS, measure
from hitl.world_model.futures import Futures
from hitl.world_model.language.descriptions import NAMES, as_matrix
from hitl.world_model.physics.driver_sampling import Draw
from hitl.world_model.physics.driver_state import Evidence, estimate_drivers, moment_of
from hitl.world_model.planning.lookahead import SAMPLED
from hitl.world_model.planning.model import as_physics
from hitl.world_model.planning.search import Stack, copy_world, make_stack, play
from hitl.world_model.planning.worlds import Dynamics, follow_tracks, make_world
from hitl.world_model.predictor.committee import Committee, objectors

FOREIGN_SECONDS = 7.0  # for which someone else's world model is asked where the traffic will be
DISCOUNT = 0.9  # a breach that cannot be avoided counts for over a half even six steps on
DEPTH_WEIGHT = 0.5  # how much worse a deep breach is than a slight one
UNSAFE = 2.0  # the cost of a step that comes near a collision; a slight breach costs 1
WORST = 7 * UNSAFE  # more than this is no worse

# What the car might do next. It keeps to a plan's last command.
_PLANS = [
    (SLOWER,),
    (IDLE,),
    (FASTER,),
    *((side, then) for side in (LANE_LEFT, LANE_RIGHT) for then in (SLOWER, IDLE)),
    *((first, side, IDLE) for side in (LANE_LEFT, LANE_RIGHT) for first in (SLOWER, IDLE, side)),
    (SLOWER, IDLE),
    *((IDLE, IDLE, side, IDLE) for side in (LANE_LEFT, LANE_RIGHT)),
    # Where the way is barred for a moment: wait and go, go and stop, or pass at speed.
    *((first,) * seconds + (then,) for first, then in ((SLOWER, FASTER), (FASTER, SLOWER)) for seconds in (1, 2, 3)),
    *((*before, side, FASTER) for side in (LANE_LEFT, LANE_RIGHT) for before in ((), (FASTER,))),
]
PLANS = np.array([plan + plan[-1:] * (max(map(len, _PLANS)) - len(plan)) for plan in _PLANS])
_CODES = np.array([ACTIONS.index(name) for name in COMMANDS], np.float32)


class Outlook(NamedTuple):
    """Arrays are (batch, candidates). `now + later` is at most WORST."""

    now: np.ndarray  # the breach just after the action
    later: np.ndarray  # the discounted cost of the best plan from there
    trouble: np.ndarray  # FACTS of that plan's first costly step


@part
def _breach(committee: Records, values: Records) -> float:
    """0 unless most members object, and otherwise from 1 up, by how far inside their rules `values` lie."""
    about, bounds, starts, _, members = committee
    if 2 * objectors(committee, values) < members:
        return 0.0
    total, count = 0.0, 1e-9
    for rule in range(len(starts) - 1):
        depth = 1.0
        for k in range(starts[rule], starts[rule + 1]):
            value, low, high = values[about[k, 0]], bounds[k, 0], bounds[k, 1]
            for inside in ((value - low) / (abs(low) + 1), (high - value) / (abs(high) + 1)):
                if not (about[k, 1] or math.isnan(inside)):
                    depth = min(depth, inside)
        if depth >= 0:
            total, count = total + depth, count + 1
    return 1 + DEPTH_WEIGHT * total / count


class _Asked(NamedTuple):
    actions: Records  # (batch, candidates)
    values: Records  # their FACTS, as a matrix
    tracks: Records  # see `as_physics`


class _Scratch(NamedTuple):
    stack: Stack
    before: Record  # an EGO
    facts: Records  # (2,) FACTS: of the present step, and of the first costly one
    values: Records  # the first of those, as a row of numbers


@part
def _follow(
    dynamics: Dynamics, limits: Record, committee: Records, tracks: Records, scratch: _Scratch, plan: int, bound: float
) -> float:
    """The cost of a plan from level 1 of the stack, or at least `bound`."""
    lanes, rules, before, facts = dynamics.lanes, dynamics.rules, scratch.before, scratch.facts[0]
    copy_world(scratch.stack, 1, 2, 0)
    world, cars, cost = scratch.stack.worlds[2, 0], scratch.stack.cars[2, 0], 0.0
    for step in range(limits.depth):
        command = PLANS[plan, min(step, PLANS.shape[1] - 1)]
        if not limits.allowed[command]:
            return math.inf
        before.speed, before.target_lane = cars[0].speed, cars[0].target_lane
        obey(lanes, rules, cars[0], command)
        follow_tracks(rules, tracks, world, cars, limits.hold)
        danger = play(dynamics, limits, world, cars, limits.hold)
        if danger == 0 and has_left(lanes, rules, cars[0]):
            break
        measure(lanes, rules, before, world, cars, facts)
        facts.command, facts.acceleration = _CODES[command], facts.acceleration * rules.ticks / limits.hold
        if cost == 0:
            scratch.facts[1] = facts
        cost += DISCOUNT ** (step + 1) * (UNSAFE if danger > 0 else _breach(committee, scratch.values))
        if cost >= bound:
            break
    return cost


@kernel
def _least(
    dynamics: Dynamics,
    limits: Record,
    committee: Records,
    batch: Evidence,
    asked: _Asked,
    scratch: _Scratch,
    out: Outlook,
) -> None:
    rules, stack = dynamics.rules, scratch.stack
    horizon = (limits.depth + 2) * limits.hold * rules.dt
    for row in range(len(asked.actions)):
        draw, tracks = Draw(np.uint64(0), 0, 1), asked.tracks[row]
        make_world(dynamics, moment_of(batch, row), horizon, draw, stack.worlds[0, 0], stack.cars[0, 0])
        for k in range(asked.actions.shape[1]):
            copy_world(stack, 0, 1, 0)
            world, cars, best = stack.worlds[1, 0], stack.cars[1, 0], WORST
            obey(dynamics.lanes, rules, cars[0], command_of(rules, asked.actions[row, k]))
            follow_tracks(rules, tracks, world, cars, rules.ticks)
            play(dynamics, limits, world, cars, rules.ticks)
            for plan in range(len(PLANS)):
                cost = _follow(dynamics, limits, committee, tracks, scratch, plan, best)
                if cost < best:
                    best, out.trouble[row, k] = cost, scratch.facts[1]
                if best == 0:
                    break
            out.now[row, k], out.later[row, k] = _breach(committee, asked.values[row, k]), best


def look_ahead(futures: Futures, committee: Committee) -> Outlook:
    """Try each of PLANS after each action, in the likeliest world of the model that made `futures`."""
    scene, road, shape = futures.scene, futures.scene.road, futures.actions.shape
    outlook = Outlook(np.zeros(shape), np.zeros(shape), np.zeros(shape, FACTS))
    if not committee.holders:
        return outlook
    carrying_on = np.full((len(scene), math.ceil(FOREIGN_SECONDS / road.period)), road.actions.index("IDLE"))
    (model, tracks), evidence = as_physics(futures.model, scene, carrying_on), estimate_drivers(scene)
    values = as_matrix(futures.facts).reshape(*shape, len(NAMES))
    asked, limits = (
        _Asked(np.ascontiguousarray(futures.actions, np.int64), values, tracks),
        model.effort.limits(road)[SAMPLED],
    )

    def work(rows: slice) -> None:
        facts = np.zeros(2, FACTS)
        scratch = _Scratch(make_stack(2, 1), np.zeros(1, scene.ego.dtype)[0], facts, as_matrix(facts)[0])
        share, out = _Asked(*(each[rows] for each in asked)), Outlook(*(each[rows] for each in outlook))
        _least(model.dynamics(road), limits, committee.packed, evidence.rows(rows), share, scratch, out)

    spread(work, len(scene), grain=16)
    return outlook
