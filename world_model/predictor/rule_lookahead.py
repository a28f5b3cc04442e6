"""Whether rules can still be kept after an action. A gap cannot be reopened in one decision, so one is too few."""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.goals import has_left
from hitl.envs.kernel.drivers import command_of, obey
from hitl.envs.kernel.jit import Record, Records, kernel, part, spread
from hitl.envs.kernel.state import COMMANDS, FASTER, IDLE, LANE_LEFT, LANE_RIGHT, NONE, SLOWER
from hitl.world_model.facts.measures import ACTIONS, FACTS, measure
from hitl.world_model.facts.relations import NOW, Timeline, make_timeline, relate, set_pose
from hitl.world_model.futures import Futures
from hitl.world_model.language.descriptions import NAMES, as_matrix
from hitl.world_model.physics.driver_sampling import Draw
from hitl.world_model.physics.driver_state import Evidence, estimate_drivers, moment_of
from hitl.world_model.planning.lookahead import SAMPLED, TOLERATED
from hitl.world_model.planning.model import as_physics
from hitl.world_model.planning.next_scene import moments_after
from hitl.world_model.planning.search import Stack, copy_world, make_stack, play
from hitl.world_model.planning.worlds import Dynamics, follow_tracks, make_near_world, make_world
from hitl.world_model.predictor.rule_check import KEPT, Asked, Packed, breach, prepare
from hitl.world_model.predictor.rulebook import Rulebook

FOREIGN_SECONDS = 7.0  # for which someone else's world model is asked where the traffic will be
DISCOUNT = 0.9  # a breach that cannot be avoided counts for over a half even six steps on
DEPTH_WEIGHT = 0.5  # how much worse a deep breach is than a slight one
CAREFUL = 10.0  # m/s. What must be passed in breach of a rule about its kind costs least at this speed
UNSAFE = 16.0  # the cost of a step that comes near a collision; a slight breach costs 1
WORST = 7 * UNSAFE  # more than this is no worse

# What the car might do next. It keeps to a plan's last command.
_PLANS = [
    (SLOWER,),
    (IDLE,),
    (FASTER,),
    *((side, then) for side in (LANE_LEFT, LANE_RIGHT) for then in (SLOWER, IDLE)),
    *((first, side, IDLE) for side in (LANE_LEFT, LANE_RIGHT) for first in (SLOWER, IDLE, side)),
    (SLOWER, IDLE),
    *((first, first, side, IDLE) for side in (LANE_LEFT, LANE_RIGHT) for first in (IDLE, SLOWER, FASTER)),
    # Where the way is barred for a moment: wait and go, go and stop, or pass at speed.
    *((first,) * seconds + (then,) for first, then in ((SLOWER, FASTER), (FASTER, SLOWER)) for seconds in (1, 2, 3)),
    *((*before, side, FASTER) for side in (LANE_LEFT, LANE_RIGHT) for before in ((), (FASTER,))),
]
PLANS = np.array([plan + plan[-1:] * (max(map(len, _PLANS)) - len(plan)) for plan in _PLANS])
_CODES = np.array([ACTIONS.index(name) for name in COMMANDS], np.float32)


class Outlook(NamedTuple):
    """Arrays are (batch, candidates). `now + later` is at most WORST."""

    now: np.ndarray  # the breach just after the action: 0, or from 1 up by how far inside a rule it lies
    later: np.ndarray  # the discounted cost of the best plan from there
    rule: np.ndarray  # the first that is broken, now or else in that plan; or NONE
    culprit: np.ndarray  # the slot of the thing that it is about, or NONE


class _Question(NamedTuple):
    actions: Records  # (batch, candidates)
    values: Records  # (batch, candidates, columns), see `Rulebook.values`
    tracks: Records  # see `as_physics`
    ahead: Records  # (batch, candidates) whether it matters that a rule could be broken later on


class _Scratch(NamedTuple):
    stack: Stack
    line: Timeline
    before: Record  # an EGO
    facts: Record  # FACTS of the present step
    values: Records  # the same as numbers. A researcher's own facts follow, and are known for the first step only


@part
def _judge(
    dynamics: Dynamics, book: Packed, line: Timeline, asked: Asked, world: Record, cars: Records
) -> tuple[float, int, int]:
    """Add a world to the timeline. Returns its breach, the first rule that it breaks, and that rule's culprit."""
    if book.back != NONE:
        line.times[asked.instant], line.lanes[asked.instant] = world.ticks * dynamics.rules.dt, cars[0].lane
        for car in cars[: world.count]:
            set_pose(line.poses[asked.instant, car.id + 1], car)
        relate(dynamics.lanes, asked.ego, asked.objects, line, asked.instant)
    worst, first, culprit = 0.0, NONE, NONE
    for rule in range(len(book.starts) - 1):
        depth, slot = breach(book, rule, line, asked)
        if depth == KEPT:
            continue
        if first == NONE:
            first, culprit = rule, slot
        haste = (cars[0].speed / CAREFUL) ** 2 if book.in_words[rule] else 0.0
        worst = max(worst, min(1 + DEPTH_WEIGHT * depth + haste, UNSAFE - 1))
    return worst, first, culprit


@part
def _follow(
    dynamics: Dynamics,
    limits: Record,
    book: Packed,
    moment: Evidence,
    tracks: Records,
    scratch: _Scratch,
    plan: int,
    bound: float,
) -> tuple[float, int, int]:
    """The cost of a plan from level 1 of the stack, or at least `bound`; and the trouble of its first costly step."""
    lanes, rules, before, facts = dynamics.lanes, dynamics.rules, scratch.before, scratch.facts
    copy_world(scratch.stack, 1, 2, 0)
    world, cars, cost, rule, culprit = scratch.stack.worlds[2, 0], scratch.stack.cars[2, 0], 0.0, NONE, NONE
    for step in range(limits.depth):
        command = PLANS[plan, min(step, PLANS.shape[1] - 1)]
        if not limits.allowed[command]:
            return math.inf, NONE, NONE
        before.speed, before.target_lane = cars[0].speed, cars[0].target_lane
        obey(lanes, rules, cars[0], command)
        follow_tracks(rules, tracks, world, cars, limits.hold)
        danger = play(dynamics, limits, world, cars, limits.hold)
        if danger == 0 and has_left(lanes, rules, cars[0]):
            break
        measure(lanes, rules, before, world, cars, facts)
        facts.command, facts.acceleration = _CODES[command], facts.acceleration * rules.ticks / limits.hold
        asked = Asked(moment.ego, moment.objects, scratch.values, NOW + 2 + step)
        broken, first, slot = _judge(dynamics, book, scratch.line, asked, world, cars)
        if cost == 0 and danger == 0:
            rule, culprit = first, slot
        cost += DISCOUNT ** (step + 1) * (UNSAFE if danger > 0 else broken)
        if cost >= bound:
            break
    return cost, rule, culprit


@kernel
def _least(
    dynamics: Dynamics,
    limits: Record,
    book: Packed,
    batch: Evidence,
    question: _Question,
    scratch: _Scratch,
    out: Outlook,
) -> None:
    rules, stack = dynamics.rules, scratch.stack
    horizon, likeliest = (limits.depth + 2) * limits.hold * rules.dt, Draw(np.uint64(0), 0, 1)
    for row in range(len(question.actions)):
        moment, tracks = moment_of(batch, row), question.tracks[row]
        if book.back == NONE:  # no rule is about what is far away
            make_near_world(dynamics, moment, horizon, likeliest, stack.worlds[0, 0], stack.cars[0, 0])
        else:
            make_world(dynamics, moment, math.inf, likeliest, stack.worlds[0, 0], stack.cars[0, 0])
        for car in stack.cars[0, 0, 1 : stack.worlds[0, 0].count]:
            for kind in range(len(book.kinds[0]) - 1):  # what a rule is about need not make way
                car.changes_lanes &= not book.kinds[car.description, kind]
        prepare(dynamics.lanes, rules, moment.ego, moment.objects, book.back, scratch.line)
        for k in range(question.actions.shape[1]):
            copy_world(stack, 0, 1, 0)
            world, cars = stack.worlds[1, 0], stack.cars[1, 0]
            obey(dynamics.lanes, rules, cars[0], command_of(rules, question.actions[row, k]))
            follow_tracks(rules, tracks, world, cars, rules.ticks)
            play(dynamics, limits, world, cars, rules.ticks)
            asked = Asked(moment.ego, moment.objects, question.values[row, k], NOW + 1)
            now, out.rule[row, k], out.culprit[row, k] = _judge(dynamics, book, scratch.line, asked, world, cars)
            best = WORST if question.ahead[row, k] else 0.0
            for plan in range(len(PLANS)):
                if best == 0:
                    break
                cost, rule, culprit = _follow(dynamics, limits, book, moment, tracks, scratch, plan, best)
                if cost < best and now == 0:
                    out.rule[row, k], out.culprit[row, k] = rule, culprit
                best = min(best, cost)
            out.now[row, k], out.later[row, k] = now, best


def look_ahead(futures: Futures, book: Rulebook) -> Outlook:
    """Try each of PLANS after each action, in the likeliest world of the model that made `futures`."""
    scene, road, shape = futures.scene, futures.scene.road, futures.actions.shape
    outlook = Outlook(np.zeros(shape), np.zeros(shape), np.full(shape, NONE), np.full(shape, NONE))
    if not book.rules:
        return outlook
    carrying_on = np.full((len(scene), math.ceil(FOREIGN_SECONDS / road.period)), road.actions.index("IDLE"))
    (model, tracks), evidence = as_physics(futures.model, scene, carrying_on), estimate_drivers(scene)
    values = book.values(moments_after(futures)) if book.own_facts else as_matrix(futures.facts)
    actions = np.ascontiguousarray(futures.actions, np.int64)
    ahead = book.may_be_broken(scene)[:, None] & (futures.collision <= TOLERATED)  # a collision outranks any rule
    question = _Question(actions, values.reshape(*shape, values.shape[1]), tracks, ahead)
    limits, packed = model.effort.limits(road)[SAMPLED], book.packed(scene)

    def work(rows: slice) -> None:
        step = np.full(values.shape[1], np.nan, np.float32)
        line, before = make_timeline(1 + int(limits["depth"])), np.zeros(1, scene.ego.dtype)[0]
        scratch = _Scratch(make_stack(2, 1), line, before, step[: len(NAMES)].view(FACTS)[0], step)
        share, out = _Question(*(each[rows] for each in question)), Outlook(*(each[rows] for each in outlook))
        _least(model.dynamics(road), limits, packed, evidence.rows(rows), share, scratch, out)

    spread(work, len(scene), grain=16)
    return outlook
