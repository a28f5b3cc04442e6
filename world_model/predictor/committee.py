"""Sets of rules that each fit the judgements. Where they differ, the judgements leave doubt."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from hitl.world_model.facts.moments import Moments
from hitl.world_model.language.rules import Rule
from hitl.world_model.predictor.rulebook import Rulebook, Senses

LEANING = 0.35  # the share of members from which a moment had better be blocked: a miss is worse than a false alarm
WORTH_A_RULE = 1.0  # moments, net, that one more rule must add
NEW_SHARE = 0.25  # of the moments that break it, that no rule before it may object to,
AGREED = 0.75  # unless this share of members have a rule about the same facts, and no rule before it is
WORTH_A_CONDITION = 0.02  # of what a rule adds


@dataclass(frozen=True, eq=False)
class Committee:
    members: Sequence[Sequence[Rule]]
    senses: Senses = field(default_factory=Senses)

    @cached_property
    def book(self) -> Rulebook:
        """Each distinct rule."""
        return Rulebook(list(dict.fromkeys(rule for member in self.members for rule in member)), self.senses)

    def vote(self, moments: Moments) -> np.ndarray:
        """(moments,): the share of members that object."""
        return self._share(self.book.breaches(moments))

    def consensus(self, moments: Moments) -> list[Rule]:
        """A few of its rules that together object to the `moments` that it objects to."""
        breaches = self.book.breaches(moments)
        worth, table = (self._share(breaches) - LEANING).astype(np.float32), breaches.astype(np.float32)
        brevity = 1 - WORTH_A_CONDITION * np.array([len(rule) for rule in self.book.rules])
        subjects = [frozenset(condition.fact for condition in rule) for rule in self.book.rules]
        alike = np.array([one == other for one in subjects for other in subjects]).reshape(len(subjects), len(subjects))
        agreed = (alike @ self._holders > 0).mean(axis=1) >= AGREED
        chosen, left = [], np.ones(len(moments), np.float32)
        while breaches.size:
            gains = (worth * left) @ table * brevity * (agreed | (left @ table >= NEW_SHARE * table.sum(axis=0)))
            if gains[best := int(gains.argmax())] < WORTH_A_RULE:
                break
            chosen.append(self.book.rules[best])
            left[breaches[:, best]], agreed = 0, agreed & ~alike[best]
        return chosen

    def _share(self, breaches: np.ndarray) -> np.ndarray:
        return np.asarray((breaches @ self._holders > 0).mean(axis=1))

    @cached_property
    def _holders(self) -> np.ndarray:
        """(rules, members)"""
        sets = [set(member) for member in self.members]
        held = [[rule in member for member in sets] for rule in self.book.rules]
        return np.array(held, np.float32).reshape(-1, len(sets))
