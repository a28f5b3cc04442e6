"""Cuts a sentence into the parts that are most like the paraphrases of paraphrases.toml.

A sentence embedding passes over a word that it cannot place, so a match is first priced word by word.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from hitl.world_model.language.encoders import Encoder
from hitl.world_model.language.grounding import QUANTITY
from hitl.world_model.language.polarity import stance
from hitl.world_model.language.rule_words import (
    AMOUNT,
    POLAR,
    SLIGHT,
    Word,
    conditions,
    listed,
    read_table,
    split_words,
)
from hitl.world_model.language.rules import Rule, is_about_a_thing
from hitl.world_model.language.topics import topic_of

# Costs, where leaving one telling word unmatched costs 1.
SLIGHT_WORD = 0.3
LACKING_WORD = 0.5  # a slight word of the paraphrase that the part lacks
POLAR_WORD = 3.0
USUAL_WORD = 0.3  # the share that is paid for a word which another paraphrase of the same meaning has
CUT = 0.45  # for each part after the first
CUT_AT_A_JOINT = 0.1
NUDGE = 0.05  # breaks ties: towards a meaning that needs a named thing, and away from denying one
MATCHES = 4  # kept for each part
BEAM = 24


@dataclass(frozen=True)
class Meaning:
    name: str
    forms: Sequence[str]
    either: bool = False
    alone: bool = True
    named: bool = False
    vague: bool = False
    adds: bool = False

    def suited(self, words: Sequence[Word]) -> list[str]:
        """The forms that take the amount and the thing among `words`."""
        stated = [word.amounts[0].unit for word in words if word.amounts]
        named = [kind for word in words for kind in word.named]
        if self.name == "lasting":
            return list(self.forms) if not named and stated in ([], ["s"]) else []
        if len(stated) > 1 or any(kind.fact == "conditions" for kind in named) != (self.name == "conditions"):
            return []
        of_a_thing = any(map(is_about_a_thing, named))
        if self.named and not of_a_thing:
            return []
        return [
            form
            for form in self.forms
            if (AMOUNT in form) == bool(stated)
            and (not stated or stated[0] in ("", unit_of(form)))
            and (not of_a_thing or any(map(is_about_a_thing, filled(form, 1))))
        ]


class Paraphrase(NamedTuple):
    meaning: Meaning
    text: str
    kept: bool  # it names the good driving
    senses: frozenset[str]


class Part(NamedTuple):
    words: tuple[Word, ...]
    paraphrase: Paraphrase
    cost: float
    joined: bool  # it follows "while" or the like
    denied: bool  # and "not"

    @property
    def meaning(self) -> Meaning:
        return self.paraphrase.meaning

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words if word.text)

    @property
    def amount(self) -> Word | None:
        return next((word for word in self.words if word.amounts), None)

    @property
    def is_whole(self) -> bool:
        """Whether it has every telling word of its paraphrase."""
        return set() < self.paraphrase.senses - SLIGHT <= {word.sense for word in self.words}

    @property
    def unmatched(self) -> list[Word]:
        return [word for word in self.words if word.sense not in {*self.paraphrase.senses, *SLIGHT, AMOUNT}]


class Cutting(NamedTuple):
    cost: float
    parts: tuple[Part, ...]


def filled(form: str, amount: float) -> Rule:
    return conditions(form.replace(f"-{AMOUNT}", str(-amount)).replace(AMOUNT, str(amount)))


def unit_of(form: str) -> str:
    written = next(written for written in listed(form) if AMOUNT in written)
    return "s" if written.endswith(f"within {AMOUNT}") else topic_of(written.split()[0]).unit


@cache
def bank() -> list[Paraphrase]:
    found = []
    for name, table in read_table("paraphrases.toml").items():
        texts = {side: listed(table.pop(side, "")) for side in ("avoid", "keep")}
        meaning = Meaning(name, **table)
        for side, each in texts.items():
            for text in each:
                words = split_words(text)
                senses = {word.sense for word in stance([Word("start", ""), *words] if side == "avoid" else words)[1]}
                found.append(Paraphrase(meaning, text, side == "keep", frozenset(senses - {"start"})))
    return found


def cuttings(words: Sequence[Word]) -> list[Cutting]:
    """The cheapest ways to read all of `words`, cheapest first."""
    ending: list[list[Cutting]] = [[Cutting(0.0, ())]]
    for end in range(1, len(words) + 1):
        found = [
            Cutting(
                before.cost + part.cost + (CUT_AT_A_JOINT if part.joined else CUT) * (start > 0), (*before.parts, part)
            )
            for start in range(end)
            if ending[start]
            for part in _parts(words[start:end])
            for before in ending[start]
        ]
        ending.append(sorted(found, key=lambda cutting: cutting.cost)[:BEAM])
    return ending[-1]


def nearest_in_meaning(text: str, encoder: Encoder) -> tuple[Paraphrase, float]:
    """By the embedding of the whole of `text`, with the cosine. Amounts are masked."""
    texts = [paraphrase.text.replace(AMOUNT, "some") for paraphrase in bank()]
    cosines = encoder.embed(texts) @ encoder.embed([re.sub(QUANTITY, "some", text)])[0]
    return bank()[int(cosines.argmax())], float(cosines.max())


def _parts(words: Sequence[Word]) -> Iterator[Part]:
    start = next((at for at, word in enumerate(words) if word.sense != "when"), len(words))
    if start == len(words):
        return
    yield from _matches(tuple(words[start:]), start > 0, False)
    if words[start].sense == "not" and words[start + 1 :]:
        yield from _matches(tuple(words[start + 1 :]), start > 0, True)


def _matches(words: tuple[Word, ...], joined: bool, denied: bool) -> list[Part]:
    senses, has, usual = _tables()
    said = {word.sense for word in words}
    if sum(word.sense == "not" for word in words) > 1:
        return []
    among, weights = np.isin(senses, list(said)), np.array([_weight(sense) for sense in senses])
    is_amount = senses == AMOUNT
    missing = np.maximum(weights, LACKING_WORD) * ~among * ~((senses == "when") & joined)
    extra = np.where(is_amount, SLIGHT_WORD, weights) * among
    costs = has @ missing + (~has * np.where(usual, USUAL_WORD, 1)) @ extra + sum(map(_weight, said - set(senses)))
    found: dict[tuple[str, bool], Part] = {}
    for row in np.argsort(costs, kind="stable"):
        paraphrase = bank()[row]
        if len(found) == MATCHES or costs[row] >= POLAR_WORD:
            break
        key, meaning = (paraphrase.meaning.name, paraphrase.kept), paraphrase.meaning
        if key not in found and (said - SLIGHT or costs[row] == 0) and meaning.suited(words):
            found[key] = Part(words, paraphrase, float(costs[row]) + NUDGE * (denied - meaning.named), joined, denied)
    return list(found.values())


def _weight(sense: str) -> float:
    return POLAR_WORD if sense in POLAR or sense == AMOUNT else SLIGHT_WORD if sense in SLIGHT else 1.0


@cache
def _tables() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The senses, and by paraphrase and sense: whether it has that, and whether its meaning is often said with that."""
    senses = np.array(sorted(set().union(*(paraphrase.senses for paraphrase in bank()))))
    has = np.array([[sense in paraphrase.senses for sense in senses.tolist()] for paraphrase in bank()])
    names = np.array([f"{paraphrase.meaning.name} {paraphrase.kept}" for paraphrase in bank()])
    usual = {name: has[names == name].any(axis=0) & ~np.isin(senses, list(POLAR)) for name in set(names)}
    return senses, has, np.array([usual[name] for name in names])
