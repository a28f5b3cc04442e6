"""The compiled search for sets of rules that fit the evidence: Gibbs sampling of conditions, with restarts of rules.

A moment has up to 15 things in it, and a last bit that stands for none. A condition holds of some of them, and a rule
is broken where the bits of its conditions overlap.
"""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.jit import Records, kernel, part
from hitl.envs.kernel.random import keyed_uniform
from hitl.envs.kernel.state import NONE
from hitl.world_model.predictor.rule_check import EVERYTHING

MAX_RULES = 12
MAX_CONDITIONS = 5  # beside those in words
CHANNELS = 2  # of words: descriptions and conditions. A rule has a place for each, after its conditions
ANOTHER_CONDITION = -0.7  # log odds of one more condition in a rule, before choosing which
ANOTHER_RULE = 2.0  # makes up for scoring one rule where many near copies of it fit as well
NEGLIGIBLE = 12.0  # log odds below the best
FOR, AGAINST = 1.0, -2.5  # log odds from which the evidence says that a text is of a kind, or is not
MEMBER, UNTOLD, OUTSIDER = 1, 0, -1


class Problem(NamedTuple):
    truths: np.ndarray  # (moments, conditions) bits
    solid: np.ndarray  # (moments,) bits: what a rule may be about without a description
    starts: np.ndarray  # (facts + 1,) of each fact's conditions
    facts: np.ndarray  # (conditions + CHANNELS,) that each is on
    log_priors: np.ndarray  # (conditions + CHANNELS,)
    evidence: np.ndarray  # (moments,) log odds that some rule is broken
    support: np.ndarray  # (moments, phrases, facts + CHANNELS), see `Grounding`
    places: np.ndarray  # (texts, moments) bits: the things that have each text
    channels: np.ndarray  # (texts,)
    likeness: np.ndarray  # (texts, texts): how much one text's kind says of another's
    member_share: float  # of texts that are of a kind, where no text that is like them says otherwise


class Draft(NamedTuple):
    """One rule."""

    conditions: np.ndarray  # (MAX_CONDITIONS + CHANNELS,) or NONE
    members: np.ndarray  # (texts,) of its kinds
    verdicts: np.ndarray  # (texts,) MEMBER, UNTOLD or OUTSIDER
    masks: np.ndarray  # (CHANNELS, moments) bits: the things that are of its kinds
    costs: np.ndarray  # (CHANNELS,) the log prior of each kind


class Scratch(NamedTuple):
    drafts: Draft  # each field with one more axis: MAX_RULES rules, then one on trial
    odds: np.ndarray  # (3 more than the most of conditions, moments and texts,)
    totals: np.ndarray  # (conditions,)
    worth: np.ndarray  # (MAX_RULES, moments): what each rule makes of each moment; -inf where it is not broken
    rival: np.ndarray  # (moments,): the most that any other rule makes of it
    bits: np.ndarray  # (moments,)
    gains: np.ndarray  # (moments,)
    cover: np.ndarray  # (moments,) members that break the rule there
    said: np.ndarray  # (phrases,)
    dice: np.ndarray  # (2,) a key, and how many have been thrown


@part
def _throw(work: Scratch) -> float:
    work.dice[1] += np.uint64(1)
    return keyed_uniform(work.dice[0], work.dice[1])


@part
def _choose(work: Scratch, count: int) -> int:
    """An index below `count`, by the log odds in `work.odds`."""
    odds, best, total = work.odds, -math.inf, 0.0
    for k in range(count):
        best = max(best, odds[k])
    for k in range(count):
        if odds[k] > best - NEGLIGIBLE:
            total += math.exp(odds[k] - best)
        odds[k] = total
    target, chosen = _throw(work) * total, 0
    while chosen < count - 1 and odds[chosen] <= target:
        chosen += 1
    return chosen


@part
def _draft(work: Scratch, slot: int) -> Draft:
    each = work.drafts
    return Draft(each.conditions[slot], each.members[slot], each.verdicts[slot], each.masks[slot], each.costs[slot])


@part
def _size(rule: Draft) -> int:
    size = 0
    for condition in rule.conditions:
        size += condition != NONE
    return size


@part
def _bits(problem: Problem, rule: Draft, moment: int) -> int:
    bits = EVERYTHING if rule.conditions[MAX_CONDITIONS] != NONE else problem.solid[moment]
    for place in range(MAX_CONDITIONS):
        if rule.conditions[place] != NONE:
            bits &= problem.truths[moment, rule.conditions[place]]
    for channel in range(CHANNELS):
        if rule.conditions[MAX_CONDITIONS + channel] != NONE:
            bits &= rule.masks[channel, moment]
    return bits


@part
def _worth(problem: Problem, work: Scratch, rule: Draft, moment: int) -> float:
    """The log odds that a broken rule makes of a moment and its explanation. Leaves each phrase's in `work.said`."""
    worth = problem.evidence[moment]
    for phrase in range(len(work.said) if worth > 0 else 0):
        work.said[phrase] = 0.0
        for condition in rule.conditions:
            if condition != NONE:
                work.said[phrase] = max(work.said[phrase], problem.support[moment, phrase, problem.facts[condition]])
        worth += work.said[phrase]
    return worth


@part
def _gain(worth: float, rival: float) -> float:
    return worth if rival == -math.inf else max(worth - rival, 0.0)


@part
def _log_prior(problem: Problem, rule: Draft) -> float:
    total = ANOTHER_RULE
    for place, condition in enumerate(rule.conditions):
        if condition != NONE:
            total += ANOTHER_CONDITION + problem.log_priors[condition]
            total += rule.costs[place - MAX_CONDITIONS] if place >= MAX_CONDITIONS else 0.0
    return total


@part
def _cover(problem: Problem, work: Scratch, rule: Draft) -> tuple[float, float]:
    """Fill `work.bits` and `work.gains`. Returns all that the rule gains, and all that it loses."""
    won, lost = 0.0, 0.0
    for moment in range(len(work.bits)):
        work.bits[moment], work.gains[moment] = _bits(problem, rule, moment), 0.0
        if work.bits[moment]:
            work.gains[moment] = gain = _gain(_worth(problem, work, rule, moment), work.rival[moment])
            won, lost = won + max(gain, 0.0), lost - min(gain, 0.0)
    return won, lost


@part
def _merit(problem: Problem, work: Scratch, rule: Draft) -> float:
    """The log odds of having `rule` beside the others."""
    if not _size(rule):
        return -math.inf
    won, lost = _cover(problem, work, rule)
    return _log_prior(problem, rule) + won - lost


@part
def _add_where(totals: Records, truths: Records, bits: int, gain: float) -> None:
    mask, amount, nothing = np.uint16(bits), np.float32(gain), np.float32(0)
    for k in range(len(totals)):
        totals[k] += amount if np.uint16(truths[k] & mask) else nothing


@part
def _resample(problem: Problem, work: Scratch, rule: Draft, place: int, anchor: int, patience: float) -> None:
    """Draw one condition of a rule, or none, given all else. It must hold of the moment `anchor`, unless NONE.

    A rule that is still growing covers many good moments. With `patience` they together weigh only so many times what
    the bad ones do, so that it takes the broad conditions that it needs, and not narrow ones that fit a few by chance.
    """
    rule.conditions[place] = NONE
    won, lost = _cover(problem, work, rule)
    scale, totals, count = min(patience * won / (lost + 1e-9), 1.0), work.totals, len(work.totals)
    totals[:] = 0.0
    for moment in range(len(work.bits)):
        bits, gain, truths = work.bits[moment], work.gains[moment], problem.truths[moment]
        if bits and problem.evidence[moment] > 0 and len(work.said):
            worth = _worth(problem, work, rule, moment)
            for fact in range(len(problem.starts) - 1):
                extra, first, end = 0.0, problem.starts[fact], problem.starts[fact + 1]
                for phrase in range(len(work.said)):
                    extra += max(problem.support[moment, phrase, fact] - work.said[phrase], 0.0)
                _add_where(totals[first:end], truths[first:end], bits, _gain(worth + extra, work.rival[moment]))
        elif gain != 0:
            _add_where(totals, truths, bits, gain if gain > 0 else gain * scale)
    for k in range(count):
        allowed = anchor == NONE or problem.truths[anchor, k] & work.bits[anchor]
        work.odds[k] = problem.log_priors[k] + totals[k] if allowed else -math.inf
    work.odds[count] = won - scale * lost - ANOTHER_CONDITION if _size(rule) else -math.inf
    chosen = _choose(work, count + 1)
    rule.conditions[place] = NONE if chosen == count else chosen


@part
def _expected(problem: Problem, rule: Draft, text: int) -> float:
    """The chance that a text is a member, by the texts that are like it."""
    members, weight = problem.member_share, 1.0
    for other in range(len(rule.members)):
        if rule.verdicts[other] != UNTOLD:
            members += problem.likeness[text, other] * (rule.verdicts[other] == MEMBER)
            weight += problem.likeness[text, other]
    return members / weight


@part
def _mask(problem: Problem, rule: Draft, channel: int) -> None:
    mask = rule.masks[channel]
    mask[:] = 0
    for text in range(len(rule.members)):
        if problem.channels[text] == channel and rule.members[text]:
            for moment in range(len(mask)):
                mask[moment] |= problem.places[text, moment]
    rule.conditions[MAX_CONDITIONS + channel] = len(problem.log_priors) - CHANNELS + channel


@part
def _sort_texts(problem: Problem, work: Scratch, rule: Draft, channel: int, patience: float) -> None:
    """Give a rule the likeliest kind in a channel: each text in turn is in or out, given all else."""
    rule.masks[channel, :] = EVERYTHING
    rule.conditions[MAX_CONDITIONS + channel] = len(problem.log_priors) - CHANNELS + channel
    _cover(problem, work, rule)
    work.cover[:], rule.costs[channel] = 0, 0.0
    for text in range(len(rule.members)):
        for moment in range(len(work.bits) if problem.channels[text] == channel and rule.members[text] else 0):
            work.cover[moment] += problem.places[text, moment] & work.bits[moment] != 0
    for text in range(len(rule.members)):
        if problem.channels[text] != channel:
            continue
        gain, was = 0.0, rule.members[text]
        for moment in range(len(work.bits)):
            if problem.places[text, moment] & work.bits[moment] and work.cover[moment] == was:
                gain += work.gains[moment] if work.gains[moment] > 0 else work.gains[moment] * patience
        chance = _expected(problem, rule, text)
        rule.members[text] = member = gain + math.log(chance / (1 - chance)) > 0
        rule.verdicts[text] = UNTOLD if AGAINST < gain < FOR or member != (gain > 0) else 2 * member - 1
        rule.costs[channel] += math.log(chance if member else 1 - chance) if gain else 0.0
        for moment in range(len(work.bits) if member != was else 0):
            if problem.places[text, moment] & work.bits[moment]:
                work.cover[moment] += 1 if member else -1
    _mask(problem, rule, channel)


@part
def _revise_words(problem: Problem, work: Scratch, rule: Draft) -> None:
    for channel in range(CHANNELS if len(rule.members) else 0):
        rule.conditions[MAX_CONDITIONS + channel] = NONE
        without = _merit(problem, work, rule)
        _sort_texts(problem, work, rule, channel, 1.0)
        if _merit(problem, work, rule) <= without:
            rule.conditions[MAX_CONDITIONS + channel] = NONE


@part
def _start_from_words(problem: Problem, work: Scratch, rule: Draft, anchor: int) -> int:
    """Perhaps take one of the anchor's texts, with those that are like it, for a kind. Returns its channel or NONE."""
    count = len(rule.members)
    for text in range(count):
        work.odds[text] = 0.0 if problem.places[text, anchor] else -math.inf
    work.odds[count] = -0.5
    seed = _choose(work, count + 1)
    if seed == count:
        return NONE
    least = math.exp(-6 * _throw(work) + 1) * (_throw(work) < 0.8)
    for text in range(count):
        rule.members[text] = text == seed or problem.likeness[seed, text] >= least
    _mask(problem, rule, problem.channels[seed])
    return problem.channels[seed]


@part
def _propose(problem: Problem, work: Scratch, rule: Draft) -> None:
    """Grow a rule from something that is true of a bad moment which no other rule accounts for."""
    for moment in range(len(work.bits)):
        unexplained = 0.0 if work.rival[moment] == -math.inf else -4.0
        work.odds[moment] = unexplained + math.log(max(problem.evidence[moment], 0.0))
    anchor = _choose(work, len(work.bits))
    rule.conditions[:], rule.members[:], rule.verdicts[:] = NONE, False, UNTOLD
    channel, first = _start_from_words(problem, work, rule, anchor), 0
    if channel == NONE and _throw(work) < 0.5:  # a first condition by chance, for rules that no single one leads to
        for k in range(len(work.totals)):
            work.odds[k] = problem.log_priors[k] if problem.truths[anchor, k] else -math.inf
        rule.conditions[0], first = _choose(work, len(work.totals)), 1
    patience = 1 + 2 * _throw(work)
    for place in range(first, MAX_CONDITIONS):
        _resample(problem, work, rule, place, anchor, patience * (1 + place))
        if rule.conditions[place] == NONE:
            break
        if channel != NONE and place:
            _sort_texts(problem, work, rule, channel, 0.5)
            anchor = anchor if _bits(problem, rule, anchor) else NONE
    _refine(problem, work, rule)


@part
def _refine(problem: Problem, work: Scratch, rule: Draft) -> None:
    may_grow = True
    for place in range(MAX_CONDITIONS):
        if rule.conditions[place] != NONE or may_grow:
            may_grow &= rule.conditions[place] != NONE
            _resample(problem, work, rule, place, int(NONE), math.inf)
    _revise_words(problem, work, rule)


@part
def _copy(source: Records, to: Records) -> None:
    for k in range(len(to)):
        to[k] = source[k]


@part
def _revise(problem: Problem, work: Scratch, slot: int) -> None:
    """Refine the rule in `slot`, then keep it, replace it with a new one, or drop it."""
    rule, trial = _draft(work, slot), _draft(work, MAX_RULES)
    for moment in range(len(work.bits)):
        work.rival[moment] = work.worth[slot, moment] = -math.inf
        for other in range(MAX_RULES):
            work.rival[moment] = max(work.rival[moment], work.worth[other, moment])
    if _size(rule):
        _refine(problem, work, rule)
    trial.conditions[:] = NONE
    if not _size(rule) or _throw(work) < 0.5:
        _propose(problem, work, trial)
    work.odds[0], work.odds[1], work.odds[2] = _merit(problem, work, rule), _merit(problem, work, trial), 0.0
    outcome = _choose(work, 3)
    if outcome == 2:
        rule.conditions[:] = NONE
        return
    if outcome == 1:
        _copy(trial.conditions, rule.conditions)
        _copy(trial.members, rule.members)
        _copy(trial.verdicts, rule.verdicts)
        _copy(trial.costs, rule.costs)
        for channel in range(CHANNELS):
            _copy(trial.masks[channel], rule.masks[channel])
    for moment in range(len(work.bits)):
        if _bits(problem, rule, moment):
            work.worth[slot, moment] = _worth(problem, work, rule, moment)


class Chain(NamedTuple):
    """After each sweep."""

    conditions: np.ndarray  # (sweeps, MAX_RULES, MAX_CONDITIONS + CHANNELS)
    verdicts: np.ndarray  # (sweeps, MAX_RULES, texts)
    fits: np.ndarray  # (sweeps,) the log posterior


@kernel
def _run(problem: Problem, work: Scratch, chain: Chain) -> None:
    for sweep in range(len(chain.fits)):
        tried_new = False
        for slot in range(MAX_RULES):
            rule = _draft(work, slot)
            empty = _size(rule) == 0
            if not (empty and tried_new):
                _revise(problem, work, slot)
            tried_new |= empty and _size(rule) == 0
            chain.fits[sweep] += _log_prior(problem, rule) if _size(rule) else 0.0
            _copy(rule.conditions, chain.conditions[sweep, slot])
            _copy(rule.verdicts, chain.verdicts[sweep, slot])
        for moment in range(len(work.bits)):
            best = -math.inf
            for slot in range(MAX_RULES):
                best = max(best, work.worth[slot, moment])
            chain.fits[sweep] += best if best > -math.inf else 0.0


class Search:
    """One chain, which can be run on."""

    def __init__(self, problem: Problem, seed: int) -> None:
        (moments, conditions), texts, slots = problem.truths.shape, len(problem.channels), MAX_RULES + 1
        drafts = Draft(
            np.full((slots, MAX_CONDITIONS + CHANNELS), NONE),
            np.zeros((slots, texts), bool),
            np.zeros((slots, texts), np.int8),
            np.zeros((slots, CHANNELS, moments), np.uint16),
            np.zeros((slots, CHANNELS)),
        )
        self._problem = problem
        self._work = Scratch(
            drafts,
            odds=np.zeros(max(conditions, moments, texts) + 3),
            totals=np.zeros(conditions, np.float32),
            worth=np.full((MAX_RULES, moments), -np.inf),
            rival=np.zeros(moments),
            bits=np.zeros(moments, np.uint16),
            gains=np.zeros(moments),
            cover=np.zeros(moments, np.int64),
            said=np.zeros(problem.support.shape[1]),
            dice=np.array([seed, 0], np.uint64),
        )

    def run(self, sweeps: int) -> Chain:
        drafts = self._work.drafts
        conditions, verdicts = (
            np.repeat(each[None, :MAX_RULES], sweeps, axis=0) for each in (drafts.conditions, drafts.verdicts)
        )
        chain = Chain(conditions, verdicts, np.zeros(sweeps))
        _run(self._problem, self._work, chain)
        return chain

    def restart_from(self, other: "Search", random: np.random.Generator) -> None:
        """Take the rules of another chain but for a few, so that what those accounted for is thought out afresh.

        No single step could split a rule that lumps two things together, since each part would add nothing to it.
        """
        for ours, theirs in zip(self._work.drafts, other._work.drafts, strict=True):
            ours[:] = theirs
        used = np.flatnonzero((self._work.drafts.conditions[:MAX_RULES] != NONE).any(axis=1))
        dropped = random.permutation(used)[: random.integers(1, 3)]
        self._work.worth[:] = other._work.worth
        self._work.drafts.conditions[dropped], self._work.worth[dropped] = NONE, -np.inf
