"""Rules over FACTS, and how they are put into words."""

import math
from typing import NamedTuple

import numpy as np

from hitl.world_model.facts.measures import ACTIONS
from hitl.world_model.language.descriptions import NAMES, SUBJECTS


class Condition(NamedTuple):
    """`low <= fact < high`, or its opposite. An infinite `high` includes infinity."""

    fact: str
    low: float = -math.inf
    high: float = math.inf
    negated: bool = False

    def holds(self, facts: np.ndarray) -> np.ndarray:
        values = facts[self.fact]
        return ((values >= self.low) & ((values < self.high) | (self.high == math.inf))) != self.negated

    def __str__(self) -> str:
        subject = SUBJECTS[NAMES.index(self.fact)]
        if self.fact == "command":
            names = [name for code, name in enumerate(ACTIONS) if (self.low <= code < self.high) != self.negated]
            return f"action {' or '.join(names)}"
        if self.fact in ("crashed", "off_road"):
            return f"not {subject.name}" if (self.low <= 1 < self.high) == self.negated else subject.name
        if self.negated and (self.low == -math.inf or self.high == math.inf):
            return str(
                Condition(self.fact, self.high) if self.low == -math.inf else Condition(self.fact, high=self.low)
            )
        if subject.kind != "amount":
            first, last = max(self.low, 0) if subject.kind == "choice" else self.low, self.high - 1
            span = f"{first:g}" if first == last else f"{first:g} to {last:g}"
            span = f"at most {last:g}" if first == -math.inf else f"at least {first:g}" if last == math.inf else span
        elif self.low == -math.inf:
            span = f"under {self.high:.3g}"
        else:
            span = f"over {self.low:.3g}" if self.high == math.inf else f"{self.low:.3g} to {self.high:.3g}"
        if self.negated:
            span = f"not {span}"
        return f"{subject.name} {span} {subject.unit}".strip()


Rule = tuple[Condition, ...]  # broken where all of its conditions hold


def broken(rule: Rule, facts: np.ndarray) -> np.ndarray:
    return np.logical_and.reduce([condition.holds(facts) for condition in rule])


def in_words(rule: Rule) -> str:
    return " and ".join(map(str, rule))
