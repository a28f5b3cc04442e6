"""What people commonly object to, as the meanings of paraphrases.toml have it. It suggests, and labels decide."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from hitl.world_model.language.encoders import Encoder
from hitl.world_model.language.grounding import SHARPNESS, nearest_of_each, phrases
from hitl.world_model.language.paraphrases import bank, filled
from hitl.world_model.language.rule_words import AMOUNT
from hitl.world_model.language.rules import Condition, Rule
from hitl.world_model.language.topics import topic_of

LOOSER_AND_STRICTER = (0.6, 1.0, 1.6)  # times the usual limits
LASTING = (1.0, 2.0)  # s
UNRELATED, OF_NONE = 0.35, 5.0  # the cosine of a text that is about no notion, and as how many notions that counts
REMOTE = 0.3  # and under which it hints at nothing, or any words at all would favour the common notions
LIMIT_DOUBT = 0.6  # the log of the factor by which someone's limit may differ from the usual one
ELSEWHERE = 0.05  # the odds of a limit far from the usual one


@cache
def _notions() -> list[tuple[list[str], list[Rule]]]:
    """The wordings of each, and its rules. A limit that people state is NaN."""
    found: dict[str, tuple[list[str], list[Rule]]] = {}
    for paraphrase in bank():
        if rules := [filled(form, math.nan) for form in paraphrase.meaning.forms if form]:
            found.setdefault(paraphrase.meaning.name, ([], rules))[0].append(paraphrase.text.replace(AMOUNT, "some"))
    return list(found.values())


def usual_rules() -> list[Rule]:
    """Each notion at its usual limits and at looser and stricter ones, for a moment and lasting."""
    usual = [rule for _, rules in _notions() for rule in rules if not np.isnan([_limits(each) for each in rule]).any()]
    scaled = [tuple(_scaled(condition, by) for condition in rule) for rule in usual for by in LOOSER_AND_STRICTER]
    lasting = [tuple(_lasting(condition, span) for condition in rule) for rule in usual for span in LASTING]
    return list(dict.fromkeys(scaled + lasting))


def hinted_notions(explanations: Sequence[str | None], encoder: Encoder) -> np.ndarray:
    """(explanations, notions): the chance that each is about each."""
    hints = np.zeros((len(explanations), len(_notions())))
    repeats = Counter(filter(None, explanations))
    readings = {text: [" ".join(phrases(text)), *phrases(text)] for text in repeats}
    if texts := sorted({part for parts in readings.values() for part in parts}):
        cosines = nearest_of_each(texts, [wordings for wordings, _ in _notions()], encoder)
        odds = np.exp(SHARPNESS * (cosines - UNRELATED)) * (cosines > REMOTE)
        about = dict(zip(texts, odds / (odds.sum(axis=1, keepdims=True) + OF_NONE), strict=True))
        for row, text in enumerate(explanations):
            if text:  # a misread text is misread every time
                hints[row] = np.max([about[part] for part in readings[text]], axis=0) / math.sqrt(repeats[text])
    return hints


def conditions_of_notions(conditions: Sequence[Condition], chances: np.ndarray) -> np.ndarray:
    """(notions, conditions): how each notion's weight is shared among the conditions that say much the same."""
    shares = np.zeros((len(_notions()), len(conditions)))
    alike: dict[tuple[str, str], list[int]] = {}
    for index, condition in enumerate(conditions):
        alike.setdefault((condition.fact, condition.when), []).append(index)
    for row, (_, rules) in zip(shares, _notions(), strict=True):
        for rule in rules:
            for usual in (side for condition in rule for side in _sides(condition)):
                among = alike.get((usual.fact, usual.when), [])
                odds = chances[among] * [_likeness(conditions[index], usual) for index in among]
                row[among] = np.maximum(row[among], odds / (odds.sum() or 1))
    return shares


def _limits(condition: Condition) -> tuple[float, float, float]:
    return condition.low, condition.high, condition.seconds


def _scaled(condition: Condition, by: float) -> Condition:
    if topic_of(condition.fact).kind != "amount":
        return condition
    return condition._replace(low=condition.low * by, high=condition.high * by)


def _lasting(condition: Condition, seconds: float) -> Condition:
    can_last = condition.when == "now" and topic_of(condition.fact).remembered
    return condition._replace(when="throughout", seconds=seconds) if can_last else condition


def _sides(condition: Condition) -> Iterator[Condition]:
    """A band of an amount is learned as two limits."""
    if topic_of(condition.fact).kind == "amount" and not (math.isinf(condition.low) or math.isinf(condition.high)):
        yield from (condition._replace(low=-math.inf), condition._replace(high=math.inf))
    else:
        yield condition


def _shape(condition: Condition) -> tuple[bool, bool, bool]:
    return condition.negated, math.isinf(condition.low), math.isinf(condition.high)


def _likeness(condition: Condition, usual: Condition) -> float:
    if _shape(condition) != _shape(usual):
        return 0.0
    limit, expected = (each.high if math.isinf(each.low) else each.low for each in (condition, usual))
    if math.isnan(expected):
        return 1.0
    if topic_of(usual.fact).kind != "amount":
        return 1.0 if condition[:3] == usual[:3] else ELSEWHERE
    return ELSEWHERE + math.exp(-(((math.asinh(2 * limit) - math.asinh(2 * expected)) / LIMIT_DOUBT) ** 2) / 2)
