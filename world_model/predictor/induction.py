"""From judgements to a committee: sets of rules, drawn by how simple they are and how well they fit."""

from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from hitl.envs.kernel.jit import spread
from hitl.envs.kernel.state import NONE
from hitl.envs.words import NO_WORDS, text_of
from hitl.world_model.language.common_notions import conditions_of_notions, hinted_notions
from hitl.world_model.language.grounding import ground
from hitl.world_model.language.rules import Condition, Rule
from hitl.world_model.predictor.conditions import THINGS, Conditions, as_bits, things_in
from hitl.world_model.predictor.encounters import MAX_TEXTS
from hitl.world_model.predictor.judgements import Judgements
from hitl.world_model.predictor.rule_check import EVERYTHING
from hitl.world_model.predictor.rule_search import MAX_CONDITIONS, MEMBER, OUTSIDER, Chain, Problem, Search

Members = list[list[Rule]]

MEMBERS = 48
SWEEPS = 8  # of each chain in a generation
MEMBER_SHARE = 0.2  # see `Problem`
STUCK = 6.0  # a chain whose log posterior is this far below the best one's is left out, and starts again from that one
WELL_TRIED = 12  # bad moments that break a rule, past which they alone decide what it needs
ALIKE, FALL_OFF = 0.55, 0.12  # the cosine at which another text counts as much as the prior, and over which it fades
REMOTE = 0.4  # of that likeness
HINTED = 1.0  # the weight of each condition of a notion that an explanation is about, where all facts together have 1
WORDS = ("description", "conditions")


class Induction:
    """What does not change from one fit to the next: which conditions hold of which judged moments."""

    def __init__(self, judgements: Judgements, conditions: Conditions) -> None:
        scene, encoder = judgements.moments.scene, conditions.senses.description_encoder
        self._conditions, self._evidence = conditions, judgements.evidence
        self._truths, things = conditions.truths(judgements.moments), things_in(scene)
        self._solid = as_bits(~scene.objects["intangible"], things) | np.uint16(1 << THINGS)
        places = {}
        for code in np.setdiff1d(np.take_along_axis(scene.objects["description"], things, 1), [NO_WORDS]):
            places[0, text_of(code)] = as_bits(scene.objects["description"] == code, things)
        for code in np.setdiff1d(scene.ego["conditions"], [NO_WORDS]):
            places[1, text_of(code)] = np.where(scene.ego["conditions"] == code, EVERYTHING, 0)
        self._texts = sorted(sorted(places, key=lambda key: (-np.count_nonzero(places[key]), key))[:MAX_TEXTS])
        self._places = np.array([places[key] for key in self._texts], np.uint16).reshape(-1, len(judgements))
        self._channels = np.array([channel for channel, _ in self._texts], np.int64)
        vectors = encoder.embed([text for _, text in self._texts]) if self._texts else np.zeros((0, 1))
        others = (self._channels[:, None] == self._channels) & ~np.eye(len(vectors), dtype=bool)
        self._likeness = np.exp((vectors @ vectors.T - ALIKE) / FALL_OFF).astype(float) * others
        in_sight = [
            [[self._texts[k][1] for k in np.flatnonzero(there * (self._channels == channel))] for channel in (0, 1)]
            for there in self._places.T
        ]
        self._grounding = ground(
            judgements.explanations.tolist(), conditions.facts, in_sight, conditions.senses.encoder, encoder
        )
        self._hints = hinted_notions(judgements.explanations.tolist(), conditions.senses.encoder)

    def committee(self, rows: np.ndarray, random: np.random.Generator, chains: int, generations: int) -> Members:
        """Sets of rules that account for the judgements in `rows`."""
        if not (self._evidence[rows] > 0).any() or (self._evidence[rows] > 0).all() or not self._conditions.all:
            return [[]]
        problem = self._problem(rows)
        searches = [Search(problem, seed) for seed in random.integers(1 << 62, size=chains).tolist()]
        for _ in range(generations):
            runs = _run_all(searches)
            fits = np.array([run.fits[SWEEPS // 2 :].mean() for run in runs])
            for k in np.flatnonzero(behind := fits < fits.max() - STUCK):
                searches[k].restart_from(searches[fits.argmax()], random)
        settled = [run for run, lagging in zip(runs, behind, strict=True) if not lagging]
        states = [(run.conditions[k], run.verdicts[k]) for run in settled for k in range(SWEEPS // 2, SWEEPS)]

        @cache
        def rule(indices: tuple[int, ...], verdicts: bytes) -> Rule:
            return self._rule(problem, indices, np.frombuffer(verdicts, np.int8))

        drawn = (zip(*states[k], strict=True) for k in random.permutation(len(states))[:MEMBERS])
        slots = [[rule(tuple(indices.tolist()), told.tobytes()) for indices, told in state] for state in drawn]
        return [list(filter(None, member)) for member in slots]

    @cached_property
    def _of_notions(self) -> np.ndarray:
        return conditions_of_notions(self._conditions.all, self._conditions.chances)

    def _problem(self, rows: np.ndarray) -> Problem:
        conditions, count = self._conditions, len(self._conditions.facts)
        # Before any explanation, no fact is likelier than another.
        chances = 1 / (count + len(WORDS)) + self._grounding.mentions[rows].sum(axis=0)
        facts = np.r_[np.repeat(np.arange(count), np.diff(conditions.starts)), count + np.arange(len(WORDS))]
        priors = np.r_[conditions.chances, np.ones(len(WORDS))] * chances[facts]
        if (hints := self._hints[rows].sum(axis=0)).any():
            priors[: -len(WORDS)] += HINTED * hints @ self._of_notions
        return Problem(
            self._truths[rows],
            self._solid[rows],
            conditions.starts,
            facts,
            np.log(priors / priors.sum()),
            self._evidence[rows],
            self._grounding.support[rows],
            np.ascontiguousarray(self._places[:, rows]),
            self._channels,
            self._likeness,
            MEMBER_SHARE,
        )

    def _rule(self, problem: Problem, indices: Sequence[int], verdicts: np.ndarray) -> Rule:
        """No rule at all, if it is about a kind that has no member."""
        bits = {self._conditions.all[k]: problem.truths[:, k] for k in indices[:MAX_CONDITIONS] if k != NONE}
        for channel in np.flatnonzero(np.array(indices[MAX_CONDITIONS:]) != NONE):
            told = verdicts * (self._channels == channel)
            if not len(like := np.flatnonzero(told == MEMBER)):
                return ()
            # Texts on another subject altogether may never have been seen where the rule applies.
            remote = (self._channels == channel) & (told != MEMBER) & (self._likeness[like].max(axis=0) < REMOTE)
            unlike = np.flatnonzero((told == OUTSIDER) | remote)
            members, outsiders = (tuple(self._texts[k][1] for k in side) for side in (like, unlike))
            kind = Condition(WORDS[channel], like=members, unlike=outsiders)
            bits[kind] = np.bitwise_or.reduce(problem.places[like])
        return _joined(_needed(bits, problem.evidence))


def _run_all(searches: list[Search]) -> list[Chain]:
    runs: dict[Search, Chain] = {}
    spread(lambda share: runs.update({each: each.run(SWEEPS) for each in searches[share]}), len(searches), grain=1)
    return [runs[each] for each in searches]


def _needed(bits: dict[Condition, np.ndarray], evidence: np.ndarray) -> list[Condition]:
    """Drop the conditions that spare no good moment from a well-tried rule. An explanation may have put them there."""

    def covered(conditions: list[Condition]) -> np.ndarray:
        return np.bitwise_and.reduce([bits[condition] for condition in conditions]) != 0

    kept = list(bits)
    if not kept or (covered(kept) & (evidence > 0)).sum() < WELL_TRIED:
        return kept
    for condition in bits:
        rest = [other for other in kept if other != condition]
        if rest and not condition.like and not (covered(rest) & ~covered(kept) & (evidence < 0)).any():
            kept = rest
    return kept


def _joined(conditions: list[Condition]) -> Rule:
    """In a fixed order, with two limits on one fact made into a band."""
    bands: dict[object, Condition] = {}
    for new in conditions:
        key = new if new.negated or new.when == "earlier" else (new.fact, new.when, new.seconds)
        old = bands.get(key, new)
        bands[key] = new._replace(low=max(old.low, new.low), high=min(old.high, new.high))
    return tuple(sorted(bands.values(), key=lambda condition: (condition.when != "now", condition)))
