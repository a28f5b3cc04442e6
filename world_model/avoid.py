"""A rule given in words alone, such as "tailgating" or "changing lanes at over 27 m/s"."""

import math
import re

from hitl.envs.errors import HitlError
from hitl.world_model.descriptions import CLAUSES, NAMES, SUBJECTS
from hitl.world_model.encoders import Encoder
from hitl.world_model.grounding import amounts, clause_similarity, phrases
from hitl.world_model.rules import Condition, Rule

UNDERSTOOD = 0.5  # the least cosine to a clause

_BELOW = re.compile(r"<|\b(?:under|below|less|fewer|within|slower|closer|nearer|shorter|lower)\b")
_ABOVE = re.compile(r">|\b(?:over|above|more|beyond|faster|further|farther|longer|higher|exceed\w*)\b")


def read_rule(words: str, encoder: Encoder) -> Rule:
    """Each phrase becomes the condition of its nearest clause, with the limit that it names, if any."""
    parts = phrases(words)
    if not parts:
        raise HitlError(f'The rule "{words}" says nothing. Describe what to avoid, such as "tailgating".')
    conditions = []
    for phrase, similarity in zip(parts, clause_similarity(parts, encoder), strict=True):
        clause = CLAUSES[int(similarity.argmax())]
        if similarity.max() < UNDERSTOOD:
            raise HitlError(
                f'Nothing that the car can sense matches "{phrase}"; the nearest is "{clause.text}". '
                "Speak of lanes, speed, gaps or actions, or label some examples instead."
            )
        conditions.append(_with_limits(Condition(NAMES[clause.fact], clause.low, clause.high), phrase))
    return tuple(conditions)


def _with_limits(condition: Condition, phrase: str) -> Condition:
    values = [amount.value for amount in amounts(phrase)]
    if not values or SUBJECTS[NAMES.index(condition.fact)].kind != "amount":
        return condition
    if len(values) > 1:
        return Condition(condition.fact, min(values), max(values))
    below = _BELOW.search(phrase) or (condition.low == -math.inf and not _ABOVE.search(phrase))
    return Condition(condition.fact, high=values[0]) if below else Condition(condition.fact, low=values[0])
