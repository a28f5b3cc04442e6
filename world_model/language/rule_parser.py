"""A rule given in words alone, such as "tailgating" or "changing lanes at over 27 m/s".

A sentence embedding hardly tells "too close" from "far behind", and passes over a word that it cannot place. So a rule
is cut into runs of terms that each mean one condition, and it is refused unless that accounts for every word.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby

from hitl.core.errors import HitlError
from hitl.world_model.language.descriptions import CLAUSES, NAMES, SUBJECTS
from hitl.world_model.language.encoders import Encoder
from hitl.world_model.language.grounding import MAX_CHARACTERS, clause_similarity
from hitl.world_model.language.rule_polarity import (
    as_avoided,
    opposite,
    require_no_instruction,
    with_denied_limits,
    without_prohibition,
)
from hitl.world_model.language.rule_terms import FILLER, JOINT, LIMIT, NOT, PLAIN_WORDS, WORDING, Token, tokens
from hitl.world_model.language.rules import Condition, Rule, in_words

SAME_WORD = 0.8  # the least cosine at which an unknown word is taken for a known one
MAX_TERMS = 16

_ALTERNATIVES = {"or", "unless", "but"}


@dataclass(frozen=True)
class Pattern:
    """Terms that mean a condition, in any order. A measure's condition takes its bounds from the limit."""

    needed: tuple[frozenset[str], ...]  # one of each
    allowed: frozenset[str]
    condition: Condition

    @staticmethod
    def written(text: str, condition: Condition) -> "Pattern":
        needed = tuple(frozenset(slot.split("|")) for slot in text.split() if not slot.endswith("?"))
        return Pattern(needed, frozenset(re.findall(r"[^\s|?]+", text)), condition)

    def reading(self, run: Sequence[Token]) -> Condition | None:
        terms = {token.term for token in run}
        if len(terms) < len(run) or not terms <= self.allowed or not all(terms & slot for slot in self.needed):
            return None
        limit = next((token.limit for token in run if token.limit), None)
        if limit is None:  # two terms of one slot, as in "slow right lane", are two conditions
            return self.condition if all(len(terms & slot) == 1 for slot in self.needed) else None
        fits = limit.unit in ("", SUBJECTS[NAMES.index(self.condition.fact)].unit)
        stated = limit.unit or len(run) > 1 or LIMIT not in terms
        return self.condition._replace(low=limit.low, high=limit.high) if fits and stated else None


@cache
def _patterns() -> list[Pattern]:
    """The first that fits is meant: rule_terms.toml's, then those made from the vocabulary's sayings."""
    meanings = {clause.text: Condition(NAMES[clause.fact], clause.low, clause.high) for clause in CLAUSES}
    written = [(text, meanings[clause]) for clause, texts in WORDING["readings"].items() for text in texts]
    written += [(text, Condition(fact)) for fact, texts in WORDING["measures"].items() for text in texts]
    written.append(("lane_number", Condition("lane")))
    for clause in CLAUSES:
        for saying in (clause.text, *clause.also):
            terms = [token.term for token in tokens(saying.lower()) if token.term not in (FILLER, JOINT)]
            if terms and LIMIT not in terms and (len(terms) > 1 or terms[0] not in WORDING["terms"]):
                written.append((" ".join(terms), meanings[clause.text]))
    return [Pattern.written(text, condition) for text, condition in written]


def read_rule(words: str, encoder: Encoder) -> Rule:
    """The conditions that together make the situation to avoid."""
    text, prohibited = without_prohibition(words[: MAX_CHARACTERS + 1])
    meant = (token for token in _recognised(tokens(text), encoder) if token.term != FILLER)
    terms = with_denied_limits([next(same) for _, same in groupby(meant, lambda token: (token.term, token.limit))])
    if not 0 < sum(token.term != JOINT for token in terms) <= MAX_TERMS or len(words) > MAX_CHARACTERS:
        raise HitlError(f'Say what to avoid in a few words, such as "tailgating"; got "{words[:60]}".')
    if _ALTERNATIVES & {token.term for token in terms}:
        raise HitlError(f'"{words}" is not one situation to avoid. Name each situation in a rule of its own.')
    require_no_instruction(words)
    readings = sorted(dict.fromkeys(_readings(terms)), key=len)
    if not readings:
        raise _not_understood(words, terms, encoder)
    if rivals := [rule for rule in readings[1:] if len(rule) == len(readings[0]) and set(rule) != set(readings[0])]:
        raise HitlError(f'"{words}" could mean "{in_words(readings[0])}" or "{in_words(rivals[0])}". Reword it.')
    return as_avoided(readings[0], terms, words, prohibited)


def read_again(words: str, earlier: Rule, encoder: Encoder) -> Rule:
    """A rule keeps the reading that its run began with, unless that was the opposite of what the words mean."""
    with suppress(HitlError):
        fresh = read_rule(words, encoder)
        if len(fresh) == len(earlier) and any(opposite(condition) in fresh for condition in earlier):
            return fresh
    return earlier


def _recognised(found: list[Token], encoder: Encoder) -> Iterator[Token]:
    """An unknown word becomes the known word that it is a form or a close synonym of."""
    known = {FILLER, JOINT, *_ALTERNATIVES}.union(*(pattern.allowed for pattern in _patterns()), WORDING["terms"])
    for token in found:
        if token.term not in known and token.term.isalpha():
            cosines = encoder.embed(list(PLAIN_WORDS)) @ encoder.embed([token.term])[0]
            if cosines.max() >= SAME_WORD:
                token = replace(token, term=list(PLAIN_WORDS.values())[cosines.argmax()])
        yield token


def _readings(terms: Sequence[Token]) -> Iterator[Rule]:
    """Every way to cut `terms` into runs that each mean a condition. No run crosses a joint."""
    if not terms:
        yield ()
    elif terms[0].term == JOINT:
        yield from _readings(terms[1:])
    for end in range(1, len(terms) + 1):
        if first := _condition(terms[:end]):
            for rest in _readings(terms[end:]):
                # One fact twice is a misreading, unless the two are limits on either side.
                twins = [other for other in rest if other.fact == first.fact]
                if all(first.high > other.low > first.low or other.high > first.low > other.low for other in twins):
                    yield (first, *rest)


def _condition(run: Sequence[Token]) -> Condition | None:
    plain = next(filter(None, (pattern.reading(run) for pattern in _patterns())), None)
    if plain is None and run and run[0].term == NOT:
        denied = _condition(run[2:] if run[1:] and run[1].term == JOINT else run[1:])
        return denied and denied._replace(negated=not denied.negated)
    return plain


def _not_understood(words: str, terms: Sequence[Token], encoder: Encoder) -> HitlError:
    if any(token.term[0].isdigit() or token.term == LIMIT for token in terms):
        advice = 'Say what a number measures, with under or over and a unit, as in "a gap ahead under 20 m".'
    else:
        nearest = CLAUSES[int(clause_similarity([words.lower()], encoder)[0].argmax())]
        advice = f'The nearest that it can is "{(*nearest.also, nearest.text)[0]}".'
    placed = {JOINT, NOT}.union(*(pattern.allowed for pattern in _patterns()))
    stray = next((f'"{token.words}" in ' for token in terms if token.term not in placed), "")
    return HitlError(
        f'Cannot read {stray}"{words}" as something that the car can sense. {advice} '
        "Speak of lanes, speed, gaps or actions, or label some examples instead."
    )
