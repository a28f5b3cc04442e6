"""A rule given in words alone, such as "tailgating" or "changing lanes at over 27 m/s"."""

import math
import re

import numpy as np

from hitl.envs.errors import HitlError
from hitl.world_model.descriptions import CLAUSES, NAMES, SUBJECTS
from hitl.world_model.encoders import Encoder
from hitl.world_model.grounding import MAX_CHARACTERS, amounts, clause_similarity, phrases
from hitl.world_model.rules import Condition, Rule

UNDERSTOOD = 0.5  # the least cosine to a clause
# Talk of driving is all alike in the embedding, so what the car cannot sense needs sayings of its own to be told apart.
_UNSENSED = (
    "in the rain", "bad weather", "at night", "snow and ice", "traffic lights", "a stop sign", "pedestrians",
    "cyclists", "using indicators", "the horn", "a distracted or drunk driver", "wasting fuel", "lorries", "potholes",
)  # fmt: skip

_BELOW = r"<|\b(?:under|below|less|fewer|within|slower|closer|nearer|shorter|lower)\b"
_ABOVE = r">|\b(?:over|above|more|beyond|faster|further|farther|longer|higher|exceed\w*)\b"
_LIMIT = re.compile(rf"(?:{_BELOW}|{_ABOVE}|\bbetween\b)(?= *(?:than )?\d)")
_PROHIBITION = re.compile(r"^\W*(?:please |avoid |never |no |do not |don.t |(?:stay|keep) (?:out of|off) )+")
_FILLER = re.compile(r"(?:(?:the|a|car|lane|it|is|be|being|driv\w+|go|going|stay\w*|sit\w*|travel\w*|moving)\b\s*)+")
_OPPOSITE = re.compile(r"\b(?:outside(?: of)?(?= the)|other than|except)\b")
_ALTERNATIVE = re.compile(r"\b(?:or(?! (?:more|less))|unless|but)\b")
# Between clauses that fit equally well, such as speed and closing speed, the weightier fact is meant.
_PREFERENCE = 0.06 * np.log([SUBJECTS[clause.fact].weight / 4 for clause in CLAUSES])


def read_rule(words: str, encoder: Encoder) -> Rule:
    """Each phrase becomes the condition of its nearest clause, with the limit that it names, if any."""
    text = _PROHIBITION.sub("", words.lower())
    parts = [part for phrase in phrases(text) for part in _apart(phrase, encoder) if not _FILLER.fullmatch(part)]
    if not parts or len(words) > MAX_CHARACTERS:
        raise HitlError(f'Say what to avoid in a few words, such as "tailgating"; got "{words[:60]}".')
    if _ALTERNATIVE.search(text) or "not" in parts:
        raise HitlError(f'"{words}" is not one situation to avoid. Name each situation in a rule of its own.')
    return tuple(dict.fromkeys(_condition(part, encoder) for part in parts))


def _apart(phrase: str, encoder: Encoder) -> list[str]:
    """A limit is a condition of its own after an action or a lane, as in "overtaking above 30 m/s"."""
    limit = _LIMIT.search(phrase)
    head = phrase[: limit.start()].strip() if limit else ""
    if head and not _FILLER.fullmatch(head):
        fact, cosine = _nearest(head, encoder)
        if SUBJECTS[CLAUSES[fact].fact].kind == "choice" and cosine > 0.8:
            return [head, phrase[len(head) :].strip()]
    return [phrase]


def _nearest(phrase: str, encoder: Encoder) -> tuple[int, float]:
    similarity = clause_similarity([phrase], encoder)[0]
    best = int((similarity + _PREFERENCE).argmax())
    return best, similarity[best]


def _condition(phrase: str, encoder: Encoder) -> Condition:
    negated = bool(_OPPOSITE.search(phrase))
    if lane := re.search(r"\blane (\d+)\b", phrase):
        return Condition("lane", int(lane[1]), int(lane[1]) + 1, negated)
    index, cosine = _nearest(_OPPOSITE.sub("in", phrase), encoder)
    clause, named = CLAUSES[index], amounts(phrase)
    if cosine < max(UNDERSTOOD, (encoder.embed(_UNSENSED) @ encoder.embed([phrase])[0]).max()):
        raise HitlError(
            f'Nothing that the car can sense matches "{phrase}"; the nearest is "{clause.text}". '
            "Speak of lanes, speed, gaps or actions, or label some examples instead."
        )
    fact, subject, values = NAMES[clause.fact], SUBJECTS[clause.fact], [amount.value for amount in named]
    if not named:
        return Condition(fact, clause.low, clause.high, negated)
    if subject.kind == "choice" or any(amount.unit not in ("", subject.unit) for amount in named):
        raise HitlError(
            f'Cannot tell what the number in "{phrase}" measures. Give it a phrase and a unit of its own, '
            'as in "changing lanes while faster than 27 m/s".'
        )
    if len(values) > 1:
        return Condition(fact, min(values), max(values), negated)
    below = re.search(_BELOW, phrase) or (clause.low == -math.inf and not re.search(_ABOVE, phrase))
    return Condition(fact, high=values[0]) if below else Condition(fact, low=values[0])
