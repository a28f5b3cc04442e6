"""Precautions for things and conditions that are described in words: how far to keep away, or how slowly to go.

Few judgements bear on any one description, too few to search all rules with. But there are few enough `Zones` to weigh
every one. So descriptions are grouped by what they mean and by the zones that fit them, and each group gets its zone.
"""

import math
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp

from hitl.world_model.language.kinds import odds_by_the_others
from hitl.world_model.language.rules import Condition, Rule
from hitl.world_model.predictor.encounters import Encounters, encounters_in
from hitl.world_model.predictor.grouping import MIGHT_BE, Grouping, group
from hitl.world_model.predictor.judgements import Judgements
from hitl.world_model.predictor.probe import fit_probe
from hitl.world_model.predictor.rulebook import Senses
from hitl.world_model.predictor.zones import Zones

OBJECTED = 0.9  # the chance of an objection within a zone
BY_TRAFFIC = (0.07, 0.95)  # the least and the most chance of one for the traffic's sake
SUSPECT = 0.1  # the chance of being in a zone, from which a moment is no measure of that
SURE = 1.5  # evidence, under which a judgement counts only in part
PASSES = 3  # each after the first knows what the other things in a moment account for
FOR, AGAINST = 1.2, -1.2  # log odds from which a text is taken to call for a precaution, or for none
MOST_BY_WORDS = 3.0  # log odds
PRECISION = 0.75  # of the evidence about the moments in its zone, that a kind needs
LEANINGS = (0.35, 0.85, 0.15)  # the chance from which a place is in the enforced zone, the narrow one and the wide one


class Precautions(NamedTuple):
    rules: list[Rule]
    narrow: list[Rule]  # the same, as far as they surely reach
    wide: list[Rule]  # and as far as they might
    covered: np.ndarray  # (moments,) whether each is in a zone, where it can teach nothing else

    @staticmethod
    def none(moments: int) -> "Precautions":
        return Precautions([], [], [], np.zeros(moments, bool))

    def among(self, members: Sequence[Sequence[Rule]]) -> list[list[Rule]]:
        """A committee in which half have the narrow ones and half the wide, so that it doubts what lies between."""
        enough = members if len(members) > 1 or not self.rules else [*members, *members]
        return [[*member, *zones] for member, zones in zip(enough, cycle((self.narrow, self.wide)))]


class PrecautionLearner:
    """What does not change from one fit to the next: which zones each encounter lies in."""

    def __init__(self, judged: Judgements, met: Encounters, senses: Senses) -> None:
        self._met, self._zones = met, Zones.on(judged.moments.scene.road, met.approaches["speed"])
        self._inside = [np.packbits(met.within(self._zones, text), axis=1) for text in range(len(met.texts))]
        self._facts, self._evidence, self._encoder = judged.moments.facts, judged.evidence, senses.encoder

    @staticmethod
    def of(judged: Judgements, senses: Senses) -> "PrecautionLearner | None":
        met = encounters_in(judged, senses)
        return None if met is None else PrecautionLearner(judged, met, senses)

    def learn(self, rows: np.ndarray) -> Precautions:
        """From the judged moments in `rows`."""
        met, texts = self._met, range(len(self._met.texts))
        count, priors = len(self._facts), np.exp(self._zones.log_priors, dtype=np.float32)
        blamed = np.concatenate([self._within(text) @ priors for text in texts])[:, None]
        for _ in range(PASSES):
            gains = self._gains(rows, blamed.sum(axis=1))
            fits = np.array([gains[met.of(text)] @ self._within(text) for text in texts], float)
            if (grouped := group(fits, self._zones.log_priors, met.affinity)) is None:
                return Precautions.none(count)
            kinds, chances, shares = grouped, grouped.chances.T.astype(np.float32), grouped.shares
            blamed = np.concatenate([self._within(text) @ chances * shares[text] for text in texts])
        inside = blamed > 0.5
        supported = gains.clip(0) @ inside > PRECISION * (np.abs(gains) @ inside)
        costly = bool(inside[(self._facts["crashed"][met.moment] > 0) & (gains > 0)][:, supported].any())
        members, harmless = self._verdicts(kinds, supported, gains)
        found = Precautions.none(count)
        for kind in np.flatnonzero(members.any(axis=0)).tolist():
            words, seen = self._described(members, kind, harmless)
            of_things, chances = words.fact == "description", kinds.chances[kind]
            enforced, narrow, wide = (self._zones.covering(chances, seen, of_things, each) for each in LEANINGS)
            found.rules.extend((words._replace(costly=costly), *zone) for zone in enforced)
            found.narrow.extend((words, *zone) for zone in narrow)
            found.wide.extend((words, *zone) for zone in wide)
            found.covered[met.moment[blamed[:, kind] > MIGHT_BE]] |= bool(enforced)
        return found

    def _gains(self, rows: np.ndarray, blamed: np.ndarray) -> np.ndarray:
        """(encounters,): the log odds that each gives of being in a zone. `blamed` is each one's chance so far.

        An objection says little where the traffic, or another thing in sight, accounts for it.
        """
        met, clear = self._met, np.log1p(-OBJECTED * blamed)
        all_clear, bad = np.bincount(met.moment, clear, len(self._facts)), self._evidence > 0
        plain = rows[(all_clear[rows] > math.log(1 - SUSPECT)) & ~(bad & (self._evidence < SURE))[rows]]
        by_traffic = fit_probe(self._facts[plain], bad[plain], self._encoder).chance(self._facts).clip(*BY_TRAFFIC)
        otherwise = 1 - (1 - by_traffic[met.moment]) * np.exp(all_clear[met.moment] - clear)
        objection = np.log1p(OBJECTED * (1 / otherwise - 1) * np.exp(met.said))
        weight = np.minimum(np.abs(self._evidence) / SURE, 1) * np.isin(np.arange(len(bad)), rows)
        return (weight[met.moment] * np.where(bad[met.moment], objection, math.log(1 - OBJECTED))).astype(np.float32)

    def _verdicts(self, kinds: Grouping, supported: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(texts, kinds) members, and (texts,) the harmless, whose likeliest kind's zone people let the car well into.

        A verdict that rests on little, and goes against what a text's words suggest, is held back.
        """
        met = self._met
        cores = np.column_stack([self._zones.at_the_core(met.approaches, chances) for chances in kinds.chances])
        each = np.log1p(np.maximum.reduceat(cores, met.starts[:-1]) * np.expm1(gains)[:, None])
        odds = np.add.reduceat(each, np.flatnonzero(np.diff(met.text, prepend=-1)))
        members = (kinds.shares > MIGHT_BE) & supported
        against = logsumexp(odds + log_softmax(kinds.affinity, axis=1), axis=1)
        sides = np.flatnonzero(members.any(axis=1)), np.flatnonzero((against < AGAINST) & ~members.any(axis=1))
        by_words = np.zeros(len(met.texts))
        by_words[np.concatenate(sides)] = odds_by_the_others(*(met.vectors[side] for side in sides))
        harmless = (against + by_words.clip(0, MOST_BY_WORDS) < AGAINST) & ~members.any(axis=1)
        return members & (kinds.odds + by_words.clip(-MOST_BY_WORDS, 0)[:, None] > FOR), harmless

    def _within(self, text: int) -> np.ndarray:
        return np.unpackbits(self._inside[text], axis=1, count=len(self._zones.table)).astype(np.float32)

    def _described(self, members: np.ndarray, kind: int, harmless: np.ndarray) -> tuple[Condition, np.ndarray]:
        """A kind in words, and the approaches to its members."""
        met = self._met
        of_things, concerning = bool(met.of_things[members[:, kind]][0]), members.any(axis=1)
        like, unlike, others = (
            tuple(met.texts[text] for text in np.flatnonzero(side & (met.of_things == of_things)))
            for side in (members[:, kind], harmless, concerning & ~members[:, kind])
        )
        words = Condition("description" if of_things else "conditions", like=like, unlike=unlike, others=others)
        return words, np.concatenate([met.approaches_of(text) for text in np.flatnonzero(members[:, kind]).tolist()])
