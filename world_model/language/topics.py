"""Everything that a rule can be about, and how each is spoken of."""

import math
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from hitl.world_model.facts.relations import COURSE, RELATION
from hitl.world_model.language.descriptions import CLAUSES, NAMES, SUBJECTS

# Of the present moment; of the car's course; of one thing in sight; and in words, of that thing or of the road.
Scope = Literal["moment", "course", "relation", "description", "conditions"]


class Span(NamedTuple):
    low: float
    high: float
    negated: bool
    text: str


@dataclass(frozen=True)
class Topic:
    scope: Scope
    name: str
    unit: str = ""
    kind: Literal["amount", "count", "choice", "words"] = "amount"
    remembered: bool = False
    spans: tuple[Span, ...] = ()
    sayings: tuple[str, ...] = ()


def _read() -> dict[str, Topic]:
    topics = {}
    for fact, (key, subject) in enumerate(zip(NAMES, SUBJECTS, strict=True)):
        sayings = tuple(text for clause in CLAUSES if clause.fact == fact for text in (clause.text, *clause.also))
        remembered = key in (COURSE.names or ())
        topics[key] = Topic("moment", subject.name, subject.unit, subject.kind, remembered, (), sayings)
    for key, table in tomllib.loads(Path(__file__).with_name("relations.toml").read_text(encoding="utf-8")).items():
        spans = tuple(
            Span(span.get("from", -math.inf), span.get("below", math.inf), span.get("negated", False), span["text"])
            for span in table.pop("spans", ())
        )
        scope: Scope = "relation" if key in (RELATION.names or ()) else "course"
        topics[key] = Topic(
            scope, kind="count" if spans else "amount", spans=spans, sayings=tuple(table.pop("sayings")), **table
        )
    return topics | {scope: Topic(scope, scope, kind="words") for scope in ("description", "conditions")}


TOPICS = _read()


def topic_of(fact: str) -> Topic:
    """A fact that is not ours is a researcher's own, and its key is its wording, with any unit in brackets."""
    if fact in TOPICS:
        return TOPICS[fact]
    worded = re.fullmatch(r"(.+?) \(([^()]+)\)", fact)
    name, unit = worded.groups() if worded else (fact, "")
    return Topic("moment", name, unit, sayings=(name,))
