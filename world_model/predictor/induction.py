"""From labels to a committee of rules: which conditions are possible, how likely each is, and which fit."""

import itertools
import math
from functools import cache

import numpy as np

from hitl.envs.kernel.state import NONE
from hitl.world_model.language.descriptions import NAMES, SUBJECTS, as_matrix
from hitl.world_model.language.grounding import Grounding
from hitl.world_model.language.rules import Condition, Rule, broken
from hitl.world_model.predictor.committee import MAX_MEMBERS, Committee
from hitl.world_model.predictor.rule_search import CANDIDATE, Problem, run_chain

MISSED = 0.05  # the assumed chance that a broken rule is labelled good
SPURIOUS = 0.03  # and that a scene which breaks none is labelled bad
SWEEPS = 24
WELL_TRIED = 12  # labels that break a rule, past which they alone decide what it needs
STUCK = 6.0  # a chain whose log posterior is this far below the best one's is left out

_STEPS = np.unique(np.r_[10:40, 40:60:2, 45:100:5])
_ROUND_NUMBERS = np.r_[0.05, _STEPS / 100, _STEPS / 10, _STEPS, 100:201:10]
_GRID = np.r_[-_ROUND_NUMBERS[::-5], _ROUND_NUMBERS]


def induce(
    facts: np.ndarray, bad: np.ndarray, grounding: Grounding, random: np.random.Generator, chains: int = 12
) -> Committee:
    """Sample sets of rules by how simple they are and how well they account for verdicts and explanations."""
    values = as_matrix(facts)
    edges = [_edges(fact, values[:, fact], grounding) for fact in range(len(NAMES))]
    if bad.all() or not bad.any() or not any(map(len, edges)):
        return Committee([[]])
    bins = np.column_stack([np.searchsorted(cuts, values[:, fact], "right") for fact, cuts in enumerate(edges)])
    evidence = np.where(bad, math.log((1 - MISSED) / SPURIOUS), math.log(MISSED / (1 - SPURIOUS)))
    problem = Problem(bins, evidence, grounding.support, _candidates(edges, grounding))
    runs = [run_chain(problem, SWEEPS, random) for _ in range(chains)]
    settled = [(history[SWEEPS // 2 :], fits[SWEEPS // 2 :].mean()) for history, fits in runs]
    best = max(fit for _, fit in settled)
    states = np.concatenate([history for history, fit in settled if fit > best - STUCK])
    bounds = [[-math.inf, *(float(f"{cut:.6g}") for cut in cuts), math.inf] for cuts in edges]

    def condition(index: int) -> Condition:
        fact, low, high, negated, _ = problem.candidates[index].tolist()
        return Condition(NAMES[fact], bounds[fact][low], bounds[fact][high], negated)

    @cache
    def rule(indices: tuple[int, ...]) -> Rule:
        return _tidy([condition(index) for index in indices if index != NONE], facts, bad)

    members = random.permutation(states)[:MAX_MEMBERS].tolist()
    return Committee([[rule(tuple(slot)) for slot in member if max(slot) != NONE] for member in members])


def _tidy(conditions: list[Condition], facts: np.ndarray, bad: np.ndarray) -> Rule:
    """Drop conditions that spare no good label from a well-tried rule, and join two limits on a fact into a band."""
    covered = broken(tuple(conditions), facts)
    for condition in conditions if covered.sum() >= WELL_TRIED else ():
        rest = [other for other in conditions if other != condition]
        if rest and not (broken(tuple(rest), facts) & ~covered & ~bad).any():
            conditions = rest
    bands: dict[str, Condition] = {}
    for new in (condition for condition in conditions if not condition.negated):
        old = bands.get(new.fact, new)
        bands[new.fact] = Condition(new.fact, max(old.low, new.low), min(old.high, new.high))
    joined = {*bands.values(), *(condition for condition in conditions if condition.negated)}
    return tuple(sorted(joined, key=lambda condition: (NAMES.index(condition.fact), condition)))


def _edges(fact: int, values: np.ndarray, grounding: Grounding) -> np.ndarray:
    """The limits that a condition on one fact may have: those with labels on both sides."""
    if SUBJECTS[fact].kind != "amount":
        return np.unique(values)[1:]
    named = [value for about, value, weight in grounding.limits if about == fact and weight > 0.05]
    cuts = np.r_[_GRID, named].astype(np.float32)
    # A value that cars hold exactly, such as a target speed, may belong to either side.
    cuts = np.unique(np.r_[cuts, cuts[np.isin(cuts, values)] * np.float32(1.0001)])
    return cuts[(cuts > values.min(initial=np.inf)) & (cuts <= values.max(initial=-np.inf))]


def _limit_prior(fact: int, cuts: np.ndarray, grounding: Grounding) -> np.ndarray:
    """People choose round limits, and above all those that they name."""
    steps = cuts.astype(float) / 10.0 ** np.floor(np.log10(np.abs(cuts) + 1e-6)) * 2
    prior = np.where(np.abs(steps - steps.round()) < 1e-2, 3.0, 1.0)
    prior /= prior.sum()
    for about, value, weight in grounding.limits:
        if about == fact:
            prior += weight * np.isclose(cuts, value, rtol=1e-3)
    return prior / prior.sum()


def _candidates(edges: list[np.ndarray], grounding: Grounding) -> np.ndarray:
    weights = np.array([subject.weight for subject in SUBJECTS])
    chances = weights / weights.sum() + grounding.mentions
    candidates = []
    for fact, cuts in enumerate(edges):
        bins = len(cuts) + 1
        if bins == 1:
            continue
        spans = [span for edge in range(1, bins) for span in ((0, edge, False), (edge, bins, False))]
        if SUBJECTS[fact].kind == "choice":
            inner = itertools.combinations(range(1, bins), 2)
            spans += [(low, high, negated) for low, high in inner for negated in (False, True)]
        amount = SUBJECTS[fact].kind == "amount"
        prior = np.repeat(_limit_prior(fact, cuts, grounding), 2) if amount else np.ones(len(spans))
        log_priors = np.log(prior / prior.sum() * chances[fact] / chances.sum())
        candidates += [(fact, *span, log_prior) for span, log_prior in zip(spans, log_priors, strict=True)]
    return np.array(candidates, CANDIDATE)
