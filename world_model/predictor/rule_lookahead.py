"""Whether rules can still be kept after an action. A gap cannot be reopened in one decision, so one is too few."""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.goals import has_left
from hitl.envs.kernel.drivers import obey
from hitl.envs.kernel.jit import Record, Records, kernel, part, spread
from hitl.envs.kernel.state import COMMANDS, FASTER, IDLE, LANE_LEFT, LANE_RIGHT, SLOWER
from hitl.envs.scene import MAX_OBJECTS
from hitl.world_model.facts.measures import ACTIONS, FACTS, measure
from hitl.world_model.futures import Futures
from hitl.world_model.language.descriptions import NAMES, as_matrix
from hitl.world_model.physics.driver_state import evidence_of
from hitl.world_model.planning.lookahead import Lookahead, begin
from hitl.world_model.planning.search import copy_world, play, workspace
from hitl.world_model.predictor.committee import Committee, objectors

STEPS = 6  # after the action, of about a second each
DISCOUNT = 0.9  # a breach that cannot be avoided counts for over a half even at the last step
DEPTH_WEIGHT = 0.5  # how much worse a deep breach is than a slight one
UNSAFE = 2.0  # the cost of a step that comes near a collision; a slight breach costs 1
WORST = UNSAFE * (STEPS + 1)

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
PLANS = np.array([plan + plan[-1:] * (STEPS - len(plan)) for plan in _PLANS])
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


@part
def _follow(given: Records, tracks: Records, stack: Records, plan: Records, moment: Records, bound: float) -> float:
    """The cost of `plan` from level 1, or at least `bound`. `moment` is scratch; its second FACTS keep the trouble."""
    lanes, rules, limits, committee = given[0], given[1][0], given[2][0], given[3]
    before, facts, values = moment[0][0], moment[1][0], moment[2][0]
    copy_world(stack, 1, 2, 0)
    world, cars, cost = stack[0][2, 0], stack[1][2, 0], 0.0
    for step in range(STEPS):
        if not limits.allowed[plan[step]]:
            return math.inf
        before.speed, before.target_lane = cars[0].speed, cars[0].target_lane
        obey(lanes, rules, cars[0], plan[step])
        danger = play((lanes, rules), limits, tracks, world, cars, limits.hold)
        if danger == 0 and has_left(lanes, rules, cars[0]):
            break
        measure(lanes, rules, before, world, cars, facts)
        facts.command, facts.acceleration = _CODES[plan[step]], facts.acceleration * rules.ticks / limits.hold
        if cost == 0:
            moment[1][1] = facts
        cost += DISCOUNT ** (step + 1) * (UNSAFE if danger > 0 else _breach(committee, values))
        if cost >= bound:
            break
    return cost


@kernel
def _least(given: Records, scene: Records, asked: Records, stack: Records, moment: Records, out: Records) -> None:
    lanes, rules, limits = given[0], given[1][0], given[2][0]
    (actions, values, tracks, plans), (now, later, trouble) = asked, out
    for row in range(len(actions)):
        seen: Record = (scene[0][row], scene[1][row], scene[2][row])
        begin((lanes, rules), seen, STEPS + 2.0, (np.uint64(0), 0, 1), tracks[row], stack)
        for k in range(actions.shape[1]):
            copy_world(stack, 0, 1, 0)
            obey(lanes, rules, stack[1][1, 0, 0], rules.command[actions[row, k]])
            play((lanes, rules), limits, tracks[row], stack[0][1, 0], stack[1][1, 0], rules.ticks)
            best = WORST
            for plan in range(len(plans)):
                cost = _follow(given, tracks[row], stack, plans[plan], moment, best)
                if cost < best:
                    best, trouble[row, k] = cost, moment[1][1]
                if best == 0:
                    break
            now[row, k], later[row, k] = _breach(given[3], values[row, k]), best


def foresee(futures: Futures, committee: Committee) -> Outlook:
    """Try each of PLANS after each action, in the likeliest world."""
    scene, road, shape = futures.scene, futures.scene.road, futures.actions.shape
    outlook = Outlook(np.zeros(shape), np.zeros(shape), np.zeros(shape, FACTS))
    if not committee.holders:
        return outlook
    given = road.lanes, road.rules, Lookahead().limits(road), committee.packed
    tracks = np.empty((len(scene), 0, MAX_OBJECTS, 2)) if futures.tracks is None else futures.tracks
    actions, tracks = np.ascontiguousarray(futures.actions, np.int64), np.ascontiguousarray(tracks, np.float32)
    values = as_matrix(futures.facts).reshape(*actions.shape, len(NAMES))

    def work(rows: slice) -> None:
        facts, asked = np.zeros(2, FACTS), (actions[rows], values[rows], tracks[rows], PLANS)
        moment = np.zeros(1, scene.ego.dtype), facts, as_matrix(facts)
        out = tuple(array[rows] for array in outlook)
        _least(given, evidence_of(scene[rows]), asked, workspace(2, 1), moment, out)

    spread(work, len(scene), grain=16)
    return outlook
