"""The anomaly predictor: what people call bad, learned from their labels and their words."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hitl.envs.errors import HitlError
from hitl.envs.files import write_text
from hitl.world_model.avoid import read_rule
from hitl.world_model.descriptions import describe
from hitl.world_model.encoders import Encoder
from hitl.world_model.facts import FACTS
from hitl.world_model.foresight import WORST, breaches
from hitl.world_model.futures import Futures
from hitl.world_model.grounding import ground
from hitl.world_model.induction import induce
from hitl.world_model.quality import assess
from hitl.world_model.risk import TOLERATED, Risk, combine
from hitl.world_model.rules import Committee, Condition, Rule, broken, in_words

FOLDS = 5
SURE = 0.9
MAX_CRASHES = 30  # more would only slow the fit


class Example(NamedTuple):
    """A bad label, kept for giving reasons."""

    facts: dict[str, float]
    category: str
    explanation: str | None


@dataclass(frozen=True, eq=False)
class LabelledPredictor:
    """An `AnomalyPredictor`. Scoring needs no encoder."""

    committee: Committee
    avoided: dict[str, Rule]  # by the words that gave each
    examples: Sequence[Example]
    quality: dict[str, Any]

    def disapproval(self, facts: np.ndarray) -> np.ndarray:
        """The chance that FACTS of any shape would be labelled bad, leaving aside slips of the hand."""
        return self._voters.vote(facts)

    def score(self, futures: Futures) -> Risk:
        disapproval, cost = self.disapproval(futures.facts), breaches(futures, self._voters)
        # Past SURE the score only ranks actions that all break a rule, by how soon each leads out of it.
        outlook = np.maximum(SURE * disapproval, np.interp(cost, (0, SURE, WORST), (0, SURE, 1)))

        def explain(row: int, candidate: int) -> tuple[str, str]:
            facts = futures.facts[row, candidate]
            category, objection = self.objection(facts) if disapproval[row, candidate] >= 0.5 else ("none", "")
            if futures.collision[row, candidate] > TOLERATED / 2:
                category, objection = "collision_risk", f"Some predicted futures end in a collision. {objection}"
            return category, f"{describe(facts)} {objection or 'No collision or objection is predicted.'}".strip()

        return Risk(combine(futures.collision, outlook), explain)

    def objection(self, facts_row: np.ndarray) -> tuple[str, str]:
        """The category, and the words, of the nearest bad label or of the rule in words that a moment breaks."""
        for words, rule in self.avoided.items():
            if broken(rule, facts_row):
                return "other", f'You asked to avoid "{words}" ({in_words(rule)}).'
        rules = list(self.committee.holders)
        weights = np.array([self.committee.holders[rule].bit_count() * broken(rule, facts_row) for rule in rules])
        if not weights.any():
            return "none", ""
        reason = f"Labels count it as bad: {in_words(rules[weights.argmax()])}."
        alike = [self.examples[k] for k in np.argsort(-(weights @ self._breaches), kind="stable")]
        quoted = next((example.explanation for example in alike if example.explanation), None)
        return alike[0].category, reason + (f' A similar scene was explained as: "{quoted}"' if quoted else "")

    @cached_property
    def _voters(self) -> Committee:
        return Committee([[*member, *self.avoided.values()] for member in self.committee.members])

    @cached_property
    def _breaches(self) -> np.ndarray:
        """(rules, examples)"""
        facts = np.array([tuple(example.facts.values()) for example in self.examples], FACTS)
        return np.array([broken(rule, facts) for rule in self.committee.holders])

    def save(self, path: Path) -> None:
        stored = {"members": self.committee.members, "avoided": self.avoided, "examples": self.examples}
        write_text(path, json.dumps(stored | {"quality": self.quality}))

    @staticmethod
    def load(path: Path) -> "LabelledPredictor":
        try:
            stored = json.loads(path.read_text(encoding="utf-8"))
            committee = Committee([[_rule(rule) for rule in member] for member in stored["members"]])
            avoided = {words: _rule(rule) for words, rule in stored["avoided"].items()}
            return LabelledPredictor(committee, avoided, [Example(*e) for e in stored["examples"]], stored["quality"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise HitlError(f"Cannot read the predictor in {path}: {error}. Fit it again.") from None


def _rule(stored: list[list[Any]]) -> Rule:
    return tuple(Condition(*condition) for condition in stored)


def fit_predictor(
    facts: np.ndarray,
    bad: Sequence[bool] | np.ndarray,
    categories: Sequence[Sequence[str]],
    explanations: Sequence[str | None],
    encoder: Encoder,
    *,
    avoid: Sequence[str] = (),
    crashes: np.ndarray | None = None,
    seed: int = 0,
) -> LabelledPredictor:
    """Fit on labelled FACTS, with each label's categories and explanation. `crashes` are FACTS that count as bad."""
    avoided = {words: read_rule(words, encoder) for words in avoid}
    free = np.zeros(0, FACTS) if crashes is None else crashes[:MAX_CRASHES]
    labels, random = len(facts), np.random.default_rng(seed)
    facts, verdicts = np.concatenate([facts, free]), np.r_[np.asarray(bad, bool), np.ones(len(free), bool)]
    categories = [*categories, *[("collision_risk",)] * len(free)]
    words = [text if verdict else None for text, verdict in zip(explanations, bad, strict=True)] + [None] * len(free)

    def learn(rows: np.ndarray, **effort: int) -> Committee:
        grounding = ground(facts[rows], [words[row] for row in rows], encoder)
        return induce(facts[rows], verdicts[rows], grounding, random, **effort)

    committee = learn(np.arange(len(facts)))
    held_out = np.zeros(labels)
    shuffled = np.lexsort((random.random(labels), verdicts[:labels]))
    for fold in (shuffled[k::FOLDS] for k in range(FOLDS)):
        held_out[fold] = learn(np.setdiff1d(np.arange(len(facts)), fold), chains=4).vote(facts[fold])
    examples = [
        Example(
            dict(zip(FACTS.names or (), facts[row].tolist(), strict=True)), [*categories[row], "other"][0], words[row]
        )
        for row in np.flatnonzero(verdicts)
    ]
    return LabelledPredictor(committee, avoided, examples, assess(verdicts[:labels], held_out))
