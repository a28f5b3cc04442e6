"""Rules, and how they are put into words.

A rule is broken where all its conditions hold. Those about another thing must all hold of the same thing.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from hitl.world_model.facts.measures import ACTIONS
from hitl.world_model.language.descriptions import CLAUSES, NAMES
from hitl.world_model.language.topics import topic_of

QUOTED = 3  # of the descriptions that make a kind
_PLACES = {0.0: "on the open road"} | {each.low: each.text for each in CLAUSES if NAMES[each.fact] == "place"}


class Condition(NamedTuple):
    """`low <= fact < high`, or its opposite. An infinite `high` includes infinity.

    Of `description` and `conditions` it is instead that they are of a kind: `like` some texts, `unlike` those that
    call for no precaution, and no nearer to the `others` that call for another. The opposite is a text in no list.
    """

    fact: str
    low: float = -math.inf
    high: float = math.inf
    negated: bool = False
    when: Literal["now", "throughout", "earlier"] = "now"  # all the last `seconds`, or at some time in those before now
    seconds: float = 0.0
    like: tuple[str, ...] = ()
    unlike: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    costly: bool = False  # to miss one of the kind has meant a crash, so a doubtful text is taken for one

    def __str__(self) -> str:
        times = {"now": "", "throughout": f" for {self.seconds:g} s", "earlier": f" in the {self.seconds:g} s before"}
        return self._at_one_time() + times[self.when]

    def _at_one_time(self) -> str:
        topic = topic_of(self.fact)
        if topic.kind == "words":
            more = f" and {len(self.like) - QUOTED} more" if self.like[QUOTED:] else ""
            quoted = ", ".join(f'"{text}"' for text in self.like[:QUOTED]) + more
            return f"like {quoted}" if topic.scope == "description" else f"conditions like {quoted}"
        if worded := [span.text for span in topic.spans if span[:3] == (self.low, self.high, self.negated)]:
            return worded[0]
        if self.fact == "command":
            names = [name for code, name in enumerate(ACTIONS) if (self.low <= code < self.high) != self.negated]
            return f"action {' or '.join(names)}"
        if self.fact == "place":
            return " or ".join(text for code, text in _PLACES.items() if (self.low <= code < self.high) != self.negated)
        if self.fact in ("crashed", "off_road"):
            return f"not {topic.name}" if (self.low <= 1 < self.high) == self.negated else topic.name
        if self.negated and (self.low == -math.inf or self.high == math.inf):
            flipped = Condition(self.fact, self.high) if self.low == -math.inf else Condition(self.fact, high=self.low)
            return flipped._at_one_time()
        if self.fact == "its_lead" and -math.inf < self.low < 0 < self.high < math.inf and not self.negated:
            return f"from {-self.low:.3g} m behind to {self.high:.3g} m ahead"
        lead = "with " if topic.scope == "relation" else ""
        return f"{lead}{topic.name} {'not ' if self.negated else ''}{self._span()} {topic.unit}".strip()

    def _span(self) -> str:
        kind = topic_of(self.fact).kind
        if kind != "amount":
            first, last = max(self.low, 0) if kind == "choice" else self.low, self.high - 1
            span = f"{first:g}" if first == last else f"{first:g} to {last:g}"
            return f"at most {last:g}" if first == -math.inf else f"at least {first:g}" if last == math.inf else span
        low, high = (f"{float(f'{limit:.3g}'):g}" for limit in (self.low, self.high))
        if self.low == -math.inf:
            return f"under {high}"
        return f"over {low}" if self.high == math.inf else f"{low} to {high}"


Rule = tuple[Condition, ...]


def is_about_a_thing(condition: Condition) -> bool:
    return topic_of(condition.fact).scope in ("relation", "description")


def in_words(rule: Rule, worded: Callable[[Condition], str] = str) -> str:
    parts = [worded(condition) for condition in rule if not is_about_a_thing(condition)]
    if of_a_thing := sorted(filter(is_about_a_thing, rule), key=lambda condition: not condition.like):
        parts.append("something " + ", ".join(map(worded, of_a_thing)))
    return " and ".join(parts)


def from_json(stored: list[list[Any]]) -> Rule:
    read = (Condition(*row) for row in stored)
    return tuple(c._replace(like=tuple(c.like), unlike=tuple(c.unlike), others=tuple(c.others)) for c in read)
