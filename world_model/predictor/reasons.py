"""Why a moment is objected to: the rule, and the words of someone who objected to a moment like it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hitl.world_model.facts.measures import FACTS
from hitl.world_model.language.descriptions import NAMES, said_clauses
from hitl.world_model.language.encoders import Encoder

MAX_QUOTE = 200  # characters


class Example(NamedTuple):
    """A bad judgement, kept for giving reasons."""

    facts: dict[str, float]
    category: str
    explanation: str | None
    rules: Sequence[int] = ()  # the enforced ones that it breaks
    about: str = ""  # the description of the thing that it breaks them with


def facts_of(examples: Sequence[Example]) -> np.ndarray:
    """A fact that is newer than an example is NaN, of which nothing is true."""
    return np.array([tuple(each.facts.get(name, np.nan) for name in NAMES) for each in examples], FACTS)


def shortened(quote: str) -> str:
    words = " ".join(quote.split())
    return words if len(words) <= MAX_QUOTE else words[:MAX_QUOTE].rsplit(" ", 1)[0] + "…"


class Precedents:
    def __init__(self, examples: Sequence[Example], encoder: Encoder) -> None:
        self._examples, self._encoder, self._clauses = examples, encoder, said_clauses(facts_of(examples))

    def cite(self, rule: int | None, facts_row: np.ndarray, about: str) -> tuple[str, str]:
        """The category of the nearest example, and a sentence that quotes the nearest one that was explained."""
        nearness = (self._clauses & said_clauses(facts_row)).mean(axis=1)
        # Words about a moment that is bad for another reason would explain nothing here.
        related = np.array([rule in each.rules for each in self._examples], bool)
        rows = np.flatnonzero(nearness >= nearness.max(initial=0) / 2 if rule is None else related)
        if about and len(rows):
            vectors = self._encoder.embed([about, *(self._examples[k].about for k in rows.tolist())])
            nearness[rows] += vectors[1:] @ vectors[0]
        alike = [self._examples[k] for k in rows[np.argsort(-nearness[rows], kind="stable")].tolist()]
        quote = next((example.explanation for example in alike if example.explanation), None)
        said = f' A similar scene was explained as: "{shortened(quote)}"' if quote else ""
        return alike[0].category if alike else "other", said
