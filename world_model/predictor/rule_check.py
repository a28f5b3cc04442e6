"""The compiled test of rules against a timeline."""

import math
from typing import NamedTuple

from hitl.envs.kernel.jit import Record, Records, inlined, kernel, part
from hitl.envs.kernel.state import NONE, record
from hitl.world_model.facts.relations import NOW, Timeline, recall, relate

MOMENT, COURSE, CONDITIONS, RELATION, DESCRIPTION = range(5)  # from RELATION on, a test is of one thing
PRESENT, THROUGHOUT, EARLIER = range(3)
KEPT = -1.0  # the depth of a test that does not hold; one that holds has from 0 to 1
EVERYTHING = 0xFFFF

TEST = record(scope="i4", column="i4", when="i4", negated="?", low="f4", high="f4", seconds="f4")


class Packed(NamedTuple):
    """Rules for kernels. In each, the tests of one thing come last."""

    tests: Records  # TEST
    starts: Records  # (rules + 1,)
    in_words: Records  # (rules,) whether each is about a kind
    kinds: Records  # see `Kinds.table`
    back: int  # decisions that the tests look back, or NONE if they need no timeline


class Asked(NamedTuple):
    """One moment. It is `instant` of the timeline that was recalled from `ego` and `objects`."""

    ego: Record
    objects: Records
    values: Records  # its FACTS, then the researcher's own
    instant: int


@inlined
def _inside(test: Record, value: float) -> float:
    if math.isnan(value) or (value >= test.low and (value < test.high or test.high == math.inf)) == test.negated:
        return KEPT
    depth = 1.0
    if not test.negated and test.low > -math.inf:
        depth = min(depth, (value - test.low) / (abs(test.low) + 1))
    if not test.negated and test.high < math.inf:
        depth = min(depth, (test.high - value) / (abs(test.high) + 1))
    return depth


@inlined
def _at(test: Record, line: Timeline, instant: int, slot: int) -> float:
    if test.scope == COURSE:
        return _inside(test, line.course_values[instant, test.column])
    return _inside(test, line.relation_values[instant, slot, test.column])


@inlined
def _depth(test: Record, kinds: Records, line: Timeline, asked: Asked, slot: int) -> float:
    if test.scope == MOMENT:
        return _inside(test, asked.values[test.column])
    if test.scope in (CONDITIONS, DESCRIPTION):
        words = asked.ego.conditions if test.scope == CONDITIONS else asked.objects[slot].description
        return 1.0 if kinds[words, test.column] else KEPT
    depth = KEPT if test.when == EARLIER else _at(test, line, asked.instant, slot)
    instant, start = asked.instant, line.times[asked.instant] - test.seconds + 1e-3
    while test.when != PRESENT and line.times[instant] > start and (depth == KEPT) == (test.when == EARLIER):
        instant -= 1
        if instant == 0:  # further back than a scene remembers
            return KEPT
        then = _at(test, line, instant, slot)
        depth = then if test.when == EARLIER else min(depth, then)
    return depth


@part
def breach(rules: Packed, rule: int, line: Timeline, asked: Asked) -> tuple[float, int]:
    """How far inside a rule the moment lies, or KEPT; and the slot of the thing that it is about, or NONE."""
    first, end, own = rules.starts[rule], rules.starts[rule + 1], 1.0
    while first < end and rules.tests[first].scope < RELATION and own != KEPT:
        own, first = min(own, _depth(rules.tests[first], rules.kinds, line, asked, 0)), first + 1
    if own == KEPT or first == end:
        return own, NONE
    deepest, culprit, of_words = KEPT, NONE, rules.tests[first].scope == DESCRIPTION
    for slot in range(asked.ego.objects):
        depth = own if of_words or not asked.objects[slot].intangible else KEPT
        for k in range(first, end):
            if depth == KEPT:
                break
            depth = min(depth, _depth(rules.tests[k], rules.kinds, line, asked, slot))
        if depth > deepest:
            deepest, culprit = depth, slot
    return deepest, culprit


@part
def prepare(lanes: Records, rules: Record, ego: Record, objects: Records, back: int, line: Timeline) -> None:
    """Fill a timeline with a scene, and with as many decisions before it as are looked `back`."""
    if back != NONE:
        recall(lanes, rules.dt * rules.ticks, ego, objects, back + 1, line)
        for instant in range(max(NOW - back, 1), NOW + 1):
            relate(lanes, ego, objects, line, instant)


class Batch(NamedTuple):
    lanes: Records
    rules: Record
    ego: Records
    objects: Records
    values: Records


@kernel
def find_breaches(rules: Packed, batch: Batch, line: Timeline, depths: Records, culprits: Records) -> None:
    """Fill `depths` and `culprits`, both (moments, rules)."""
    for row in range(len(depths)):
        prepare(batch.lanes, batch.rules, batch.ego[row], batch.objects[row], rules.back, line)
        asked = Asked(batch.ego[row], batch.objects[row], batch.values[row], NOW)
        for rule in range(depths.shape[1]):
            depths[row, rule], culprits[row, rule] = breach(rules, rule, line, asked)


@kernel
def find_truths(rules: Packed, batch: Batch, line: Timeline, slots: Records, truths: Records) -> None:
    """Fill `truths`, (moments, tests), with a bit for each of a moment's `slots` that a test holds of."""
    for row in range(len(truths)):
        prepare(batch.lanes, batch.rules, batch.ego[row], batch.objects[row], rules.back, line)
        asked = Asked(batch.ego[row], batch.objects[row], batch.values[row], NOW)
        for k in range(len(rules.tests)):
            test, bits = rules.tests[k], 0
            if test.scope < RELATION:
                bits = EVERYTHING if _depth(test, rules.kinds, line, asked, 0) != KEPT else 0
            for place in range(slots.shape[1] if test.scope >= RELATION else 0):
                if slots[row, place] != NONE and _depth(test, rules.kinds, line, asked, slots[row, place]) != KEPT:
                    bits |= 1 << place
            truths[row, k] = bits


@kernel
def find_values(batch: Batch, line: Timeline, course: Records, relations: Records) -> None:
    """Fill the present COURSE of each moment, and its RELATION to each thing."""
    for row in range(len(course)):
        prepare(batch.lanes, batch.rules, batch.ego[row], batch.objects[row], 0, line)
        course[row] = line.course[NOW]
        for slot in range(batch.ego[row].objects):
            relations[row, slot] = line.relations[NOW, slot]
