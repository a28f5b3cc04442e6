"""Cuts a sentence into the parts that are most like the paraphrases of paraphrases.toml.

A sentence embedding passes over a word that it cannot place, so a match is first priced word by word. The text encoder
then matches a clause whose wording is new, but only where it loses no word that is known to tell.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from hitl.world_model.language.encoders import Encoder
from hitl.world_model.language.polarity import stance
from hitl.world_model.language.rule_words import (
    AMOUNT,
    POLAR,
    SLIGHT,
    UNKNOWN,
    Word,
    conditions,
    listed,
    read_table,
    split_words,
    stems,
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
CUT_AT_A_PREPOSITION = 0.25
NUDGE = 0.05  # breaks ties: towards a meaning that needs a named thing, and away from denying one
QUOTED = 0.02  # and towards a paraphrase that is given word for word
MATCHES = 4  # kept for each part
BEAM = 24

SAME_MEANING = 0.7  # the least cosine at which the text encoder matches a clause
SAME_WORDING = 0.8  # and where no known word bears it out
UNLIKENESS = 3.0  # the cost of such a match, for each unit that its cosine lacks
LEAD = 0.03  # that it needs over the nearest paraphrase of another meaning
NEIGHBOURS = 4  # the nearest paraphrases of its meaning, whose words the clause may have
LONGEST_CLAUSE = 9  # telling words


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
    said: str  # as the text encoder is given it
    free: bool  # in words of its own, so it is not matched sense by sense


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
    def follows_a_preposition(self) -> bool:
        return self.words[0].said.startswith(("at ", "in ", "on "))

    @property
    def is_whole(self) -> bool:
        """Whether it has every telling word of its paraphrase."""
        return set() < self.paraphrase.senses - SLIGHT <= {word.sense for word in self.words}

    @property
    def unmatched(self) -> list[Word]:
        return [word for word in self.words if word.sense not in {*self.paraphrase.senses, *SLIGHT, AMOUNT}]


class Nearness(NamedTuple):
    paraphrase: Paraphrase
    cosine: float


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
        texts = {side: listed(table.pop(side, "")) for side in ("avoid", "keep", "free_avoid", "free_keep")}
        meaning = Meaning(name, **table)
        for side, each in texts.items():
            kept = side.endswith("keep")
            for text in each:
                words = stance(split_words(text) if kept else [Word("start", ""), *split_words(text)])[1]
                senses = frozenset(word.sense for word in words) - {"start"}
                found.append(Paraphrase(meaning, text, kept, senses, _said(words), side.startswith("free")))
    return found


@cache
def plain_paraphrases() -> list[Paraphrase]:
    return [paraphrase for paraphrase in bank() if not paraphrase.free]


def cuttings(words: Sequence[Word], encoder: Encoder | None = None) -> list[Cutting]:
    """The cheapest ways to read all of `words`, cheapest first. With no `encoder` they are priced by words alone."""
    ending: list[list[Cutting]] = [[Cutting(0.0, ())]]
    for end in range(1, len(words) + 1):
        found = [
            Cutting(before.cost + part.cost + (_cut_before(part) if start else 0), (*before.parts, part))
            for start in range(end)
            if ending[start]
            for part in _parts(words[start:end], encoder)
            for before in ending[start]
        ]
        ending.append(sorted(found, key=lambda cutting: cutting.cost)[:BEAM])
    return ending[-1]


def nearest_in_meaning(words: Sequence[Word], among: Sequence[Paraphrase], encoder: Encoder) -> list[Nearness]:
    """By the embedding of all of `words`, nearest first."""
    vectors = encoder.embed([_said(words), *(paraphrase.said for paraphrase in among)])
    cosines = vectors[1:] @ vectors[0]
    return [Nearness(among[at], float(cosines[at])) for at in np.argsort(-cosines, kind="stable")]


def _cut_before(part: Part) -> float:
    if part.joined:
        return CUT_AT_A_JOINT
    return CUT_AT_A_PREPOSITION if part.follows_a_preposition else CUT


def _said(words: Sequence[Word]) -> str:
    return " ".join(word.said for word in words if word.said)


def _parts(words: Sequence[Word], encoder: Encoder | None) -> Iterator[Part]:
    start = next((at for at, word in enumerate(words) if word.sense != "when"), len(words))
    if start == len(words):
        return
    for denied in (False, True) if words[start].sense == "not" and words[start + 1 :] else (False,):
        clause = tuple(words[start + denied :])
        if sum(word.sense == "not" for word in clause) > 1:
            continue
        matches = _by_words(clause, start > 0)
        polar = {word.sense for word in clause} & POLAR
        for each in _wordings().get(stems(_said(clause)), []):
            if each.senses & POLAR == polar and each.meaning.suited(clause):
                matches.append((each, 0.0 if each.kept and not each.free else -QUOTED))
        if encoder and all(cost > SLIGHT_WORD for _, cost in matches):
            matches += _by_meaning(clause, encoder)
        for paraphrase, cost in matches:
            yield Part(clause, paraphrase, cost + NUDGE * (denied - paraphrase.meaning.named), start > 0, denied)


def _by_words(words: Sequence[Word], joined: bool) -> list[tuple[Paraphrase, float]]:
    places, missing, extra = _prices()
    said = {word.sense for word in words}
    among = [places[sense] for sense in sorted(said) if sense in places]
    present = sorted({*among, places["when"]}) if joined else among
    costs = missing.sum(axis=0) - missing[present].sum(axis=0) + extra[among].sum(axis=0)
    costs = np.round(costs + sum(_weight(sense) for sense in said if sense not in places), 6)
    found: dict[tuple[str, bool], tuple[Paraphrase, float]] = {}
    suits = cache(lambda name: bool(_meanings()[name].suited(words)))
    for row in np.argsort(costs, kind="stable"):
        paraphrase = plain_paraphrases()[row]
        if len(found) == MATCHES or costs[row] >= POLAR_WORD:
            break
        if (said - SLIGHT or costs[row] == 0) and suits(paraphrase.meaning.name):
            found.setdefault((paraphrase.meaning.name, paraphrase.kept), (paraphrase, float(costs[row])))
    return list(found.values())


def _by_meaning(words: Sequence[Word], encoder: Encoder) -> list[tuple[Paraphrase, float]]:
    """The nearest paraphrase in the embedding, of those that the known words allow."""
    said, unknown = {word.sense for word in words}, sum(word.sense == UNKNOWN for word in words)
    fixed, telling = {*POLAR, AMOUNT}, said - SLIGHT - {UNKNOWN}
    if len(words) > LONGEST_CLAUSE or words[-1].sense == "when":
        return []
    possible = {name for name, senses in _all_senses().items() if telling <= senses and _meanings()[name].suited(words)}
    allowed = [
        each
        for each in bank()
        if each.meaning.name in possible
        and each.senses & fixed == said & fixed  # embeddings put opposites side by side
        and len(each.senses - SLIGHT - said - {UNKNOWN}) <= unknown  # and "braking" beside "braking hard"
    ]
    if not allowed:
        return []
    nearest = nearest_in_meaning(words, allowed, encoder)
    best, cosine = nearest[0]
    rival = next((other for each, other in nearest if each.meaning != best.meaning), 0.0)
    same = [each.senses for each, _ in nearest if (each.meaning, each.kept) == (best.meaning, best.kept)][:NEIGHBOURS]
    is_unmoored = not telling or (UNKNOWN in best.senses and not unknown)
    if cosine < max(SAME_WORDING if is_unmoored else SAME_MEANING, rival + LEAD) or not telling <= set().union(*same):
        return []
    return [(best, max(SLIGHT_WORD, UNLIKENESS * (1 - cosine)))]


def _weight(sense: str) -> float:
    return POLAR_WORD if sense in POLAR or sense == AMOUNT else SLIGHT_WORD if sense in SLIGHT else 1.0


@cache
def _meanings() -> dict[str, Meaning]:
    return {paraphrase.meaning.name: paraphrase.meaning for paraphrase in bank()}


@cache
def _all_senses() -> dict[str, set[str]]:
    return {name: {s for each in bank() if each.meaning.name == name for s in each.senses} for name in _meanings()}


@cache
def _wordings() -> dict[tuple[str, ...], list[Paraphrase]]:
    found = defaultdict(list)
    for paraphrase in bank():
        found[stems(paraphrase.said)].append(paraphrase)
    return found


@cache
def _prices() -> tuple[dict[str, int], np.ndarray, np.ndarray]:
    """Each sense's row, and by sense and plain paraphrase, what a clause pays for lacking it and for having it."""
    plain = plain_paraphrases()
    senses = sorted(set().union(*(paraphrase.senses for paraphrase in plain)))
    has = np.array([[sense in paraphrase.senses for paraphrase in plain] for sense in senses])
    names = np.array([f"{paraphrase.meaning.name} {paraphrase.kept}" for paraphrase in plain])
    usual = {name: has[:, names == name].any(axis=1) & ~np.isin(senses, list(POLAR)) for name in set(names)}
    weights = np.array([[_weight(sense)] for sense in senses])
    extra = ~has * np.where(np.transpose([usual[name] for name in names]), USUAL_WORD, 1)
    extra *= np.where(np.array(senses)[:, None] == AMOUNT, SLIGHT_WORD, weights)
    return {sense: row for row, sense in enumerate(senses)}, has * np.maximum(weights, LACKING_WORD), extra
