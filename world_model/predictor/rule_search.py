"""The compiled search for sets of rules that fit the labels: Gibbs sampling of conditions, with restarts of rules."""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.jit import Records, kernel, part
from hitl.envs.kernel.state import NONE, record

MAX_RULES = 8
MAX_CONDITIONS = 4
ANOTHER_CONDITION = -0.7  # log odds of one more condition in a rule, before choosing which
ANOTHER_RULE = 2.0  # makes up for scoring one rule where many near copies of it fit as well
NEGLIGIBLE = 12.0  # log odds below the best

# A condition on binned facts: `low <= bin < high`, or its opposite.
CANDIDATE = record(fact="i4", low="i4", high="i4", negated="?", log_prior="f8")


class Problem(NamedTuple):
    bins: np.ndarray  # (labels, facts)
    evidence: np.ndarray  # (labels,) log odds that some rule is broken, by the verdict alone
    support: np.ndarray  # (labels, phrases, facts), see `Grounding`
    candidates: np.ndarray  # CANDIDATE


class Scratch(NamedTuple):
    totals: np.ndarray  # (facts, bins + 1)
    odds: np.ndarray  # (the larger of candidates and labels + 1,)
    worth: np.ndarray  # (MAX_RULES, labels): what each rule makes of each label; -inf where it is not broken
    rival: np.ndarray  # (labels,): the most that any other rule makes of it
    said: np.ndarray  # (phrases,)
    trial: np.ndarray  # (MAX_CONDITIONS,)
    dice: np.ndarray  # uniform numbers
    thrown: np.ndarray  # (1,) how many have been used


@part
def _throw(work: Records) -> float:
    work.thrown[0] += 1
    return work.dice[work.thrown[0] % len(work.dice)]


@part
def _choose(work: Records, count: int) -> int:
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
def _holds(problem: Records, candidate: int, label: int) -> bool:
    condition = problem.candidates[candidate]
    return (condition.low <= problem.bins[label, condition.fact] < condition.high) != condition.negated


@part
def _worth(problem: Records, work: Records, rule: Records, label: int) -> float:
    """The log odds that `rule` makes of a label and its explanation. Leaves each phrase's share in `work.said`."""
    for candidate in rule:
        if candidate != NONE and not _holds(problem, candidate, label):
            return -math.inf
    worth = problem.evidence[label]
    for phrase in range(len(work.said) if worth > 0 else 0):
        work.said[phrase] = 0.0
        for candidate in rule:
            if candidate != NONE:
                support = problem.support[label, phrase, problem.candidates[candidate].fact]
                work.said[phrase] = max(work.said[phrase], support)
        worth += work.said[phrase]
    return worth


@part
def _gain(worth: float, rival: float) -> float:
    return worth if rival == -math.inf else max(worth - rival, 0.0)


@part
def _size(rule: Records) -> int:
    size = 0
    for candidate in rule:
        size += candidate != NONE
    return size


@part
def _log_prior(problem: Records, rule: Records) -> float:
    total = ANOTHER_RULE
    for candidate in rule:
        if candidate != NONE:
            total += ANOTHER_CONDITION + problem.candidates[candidate].log_prior
    return total


@part
def _merit(problem: Records, work: Records, rule: Records) -> float:
    """The log odds of having `rule` beside the others."""
    total = _log_prior(problem, rule)
    for label in range(len(problem.bins)):
        worth = _worth(problem, work, rule, label)
        if worth > -math.inf:
            total += _gain(worth, work.rival[label])
    return total if _size(rule) else -math.inf


@part
def _tally(problem: Records, work: Records, rule: Records) -> float:
    """Sum, below each bin of each fact, the gain from labels that break `rule`. Returns the gain with no more to it."""
    totals, bins, as_it_is = work.totals, problem.bins, 0.0
    totals[:] = 0.0
    for label in range(len(bins)):
        worth = _worth(problem, work, rule, label)
        if worth == -math.inf:
            continue
        rival = work.rival[label]
        as_it_is += _gain(worth, rival)
        for fact in range(len(totals)):
            extra = 0.0
            for phrase in range(len(work.said) if worth > 0 else 0):
                extra += max(problem.support[label, phrase, fact] - work.said[phrase], 0.0)
            totals[fact, bins[label, fact] + 1] += _gain(worth + extra, rival)
    for fact in range(len(totals)):
        for edge in range(1, totals.shape[1]):
            totals[fact, edge] += totals[fact, edge - 1]
    return as_it_is


@part
def _resample(problem: Records, work: Records, rule: Records, place: int, anchor: int) -> None:
    """Draw one condition of a rule, or none, given all else. It must hold of the label `anchor`, unless NONE."""
    rule[place] = NONE
    as_it_is, count, totals, odds = _tally(problem, work, rule), len(problem.candidates), work.totals, work.odds
    for k in range(count):
        condition = problem.candidates[k]
        inside = totals[condition.fact, condition.high] - totals[condition.fact, condition.low]
        odds[k] = condition.log_prior + (totals[condition.fact, -1] - inside if condition.negated else inside)
        if anchor != NONE and not _holds(problem, k, anchor):
            odds[k] = -math.inf
    odds[count] = as_it_is - ANOTHER_CONDITION if _size(rule) else -math.inf
    chosen = _choose(work, count + 1)
    rule[place] = NONE if chosen == count else chosen


@part
def _propose(problem: Records, work: Records) -> None:
    """Grow `work.trial` from something that is true of a bad label which no other rule accounts for."""
    for label in range(len(problem.bins)):
        unexplained = 0.0 if work.rival[label] == -math.inf else -4.0
        work.odds[label] = unexplained if problem.evidence[label] > 0 else -math.inf
    label = _choose(work, len(problem.bins))
    for k in range(len(problem.candidates)):
        condition = problem.candidates[k]
        work.odds[k] = condition.log_prior if _holds(problem, k, label) else -math.inf
        for phrase in range(len(work.said)):
            work.odds[k] += problem.support[label, phrase, condition.fact]
    work.trial[:] = NONE
    work.trial[0] = _choose(work, len(problem.candidates))
    for place in (1, 0, 2, 1):
        _resample(problem, work, work.trial, place, label)


@part
def _revise(problem: Records, work: Records, rules: Records, slot: int) -> None:
    """Refine the rule in `slot`, then keep it, replace it with a new one, or drop it."""
    rule = rules[slot]
    for label in range(len(problem.bins)):
        work.rival[label] = work.worth[slot, label] = -math.inf
        for other in range(MAX_RULES):
            work.rival[label] = max(work.rival[label], work.worth[other, label])
    may_grow = _size(rule) > 0
    for place in range(MAX_CONDITIONS):
        if rule[place] != NONE or may_grow:
            may_grow &= rule[place] != NONE
            _resample(problem, work, rule, place, int(NONE))
    _propose(problem, work)
    work.odds[0], work.odds[1], work.odds[2] = _merit(problem, work, rule), _merit(problem, work, work.trial), 0.0
    outcome = _choose(work, 3)
    for place in range(MAX_CONDITIONS if outcome else 0):
        rule[place] = work.trial[place] if outcome == 1 else NONE
    for label in range(len(problem.bins) if outcome < 2 else 0):
        work.worth[slot, label] = _worth(problem, work, rule, label)


@kernel
def _run(problem: Records, work: Records, rules: Records, history: Records, fits: Records) -> None:
    for sweep in range(len(history)):
        tried_new = False
        for slot in range(MAX_RULES):
            empty = _size(rules[slot]) == 0
            if not (empty and tried_new):
                _revise(problem, work, rules, slot)
            tried_new |= empty
            fits[sweep] += _log_prior(problem, rules[slot]) if _size(rules[slot]) else 0.0
            for place in range(MAX_CONDITIONS):
                history[sweep, slot, place] = rules[slot, place]
        for label in range(len(problem.bins)):
            best = -math.inf
            for slot in range(MAX_RULES):
                best = max(best, work.worth[slot, label])
            fits[sweep] += best if best > -math.inf else 0.0


def run_chain(problem: Problem, sweeps: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The candidates in use after each sweep, (sweeps, MAX_RULES, MAX_CONDITIONS), and each sweep's log posterior."""
    labels, facts = problem.bins.shape
    work = Scratch(
        totals=np.zeros((facts, problem.candidates["high"].max() + 1)),
        odds=np.zeros(max(len(problem.candidates), labels) + 3),
        worth=np.full((MAX_RULES, labels), -np.inf),
        rival=np.zeros(labels),
        said=np.zeros(problem.support.shape[1]),
        trial=np.full(MAX_CONDITIONS, NONE),
        dice=random.random(sweeps * MAX_RULES * 12),
        thrown=np.zeros(1, np.int64),
    )
    history, fits = np.full((sweeps, MAX_RULES, MAX_CONDITIONS), NONE), np.zeros(sweeps)
    _run(problem, work, np.full((MAX_RULES, MAX_CONDITIONS), NONE), history, fits)
    return history, fits
