"""A rule's words as senses, with its amounts and the things that it names set apart. rule_words.toml has the senses."""

import math
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hitl.core.errors import HitlError
from hitl.world_model.language.grounding import QUANTITY, Amount, amounts
from hitl.world_model.language.rules import Condition, Rule

AMOUNT, UNKNOWN = "X", "?"
MASKS = {AMOUNT: "10", "car": "car", "conditions": "fog"}  # each stands for all words of its sense

_ONE = rf"(?:(?<!\S)[-\u2212])?{QUANTITY}"
_PIECES = re.compile(
    r"(?:a second|2)(?= lanes?\b| times?\b(?! gap))"
    rf"|(?P<amount>between {_ONE} and {_ONE}|{_ONE}(?: ?(?:to|-|\u2013) ?{QUANTITY})?|\bX\b)|[<>]=?|[≤≥%]|[^\W\d]+"
    r"|(?P<pause>[,;:\u2014]|(?<=\w\w)[.!?](?= \w)| [-\u2013] )"
)


@dataclass(frozen=True)
class Word:
    sense: str  # "" where it has none that matters
    text: str
    amounts: tuple[Amount, ...] = ()  # two make a range
    bound: str = ""  # how the amount is meant: see polarity.toml
    named: Rule = ()  # what kind of thing or conditions it names
    said: str = ""  # for the text encoder: with the idle words beside it, and with amounts and things masked

    @property
    def masked(self) -> str:
        return MASKS.get(self.sense, self.text)


def read_table(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(name).read_text(encoding="utf-8"))


def listed(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def conditions(form: str) -> Rule:
    """Of a form such as "lane in 1 2, speed > 20 for 3"."""
    found = []
    for written in listed(form):
        fact, sign, *rest = written.split()
        low, high = (rest.pop(0) if sign != "<" else -math.inf), (rest.pop(0) if sign != ">" else math.inf)
        condition = Condition(fact, float(low), float(high), sign == "not")
        if rest:
            condition = condition._replace(when="throughout" if rest[0] == "for" else "earlier", seconds=float(rest[1]))
        found.append(condition)
    return tuple(found)


def _stem(word: str) -> str:
    return re.sub(r"(.)\1$", r"\1", re.sub(r"(?<=\w{3})(?:ing|ed|es|ly|s|e)$", "", word))


def stems(text: str) -> tuple[str, ...]:
    return tuple(
        _stem(word) for word in text.split() if word not in ("a", "an", "the", "your", "another", "is", "being")
    )


def _lexicon() -> Iterator[tuple[str, tuple[Word, ...]]]:
    for senses, texts in _TABLE["senses"].items():
        for text in listed(texts):
            first, *rest = senses.split() or [""]
            yield text, (Word(first, text), *(Word(sense, "") for sense in rest))
    for thing in _TABLE["things"]:
        for text in listed(thing["words"]):
            yield text, (Word("car", text, named=conditions(thing["rule"])),)
    for entry in _TABLE["described"]:
        general, particular = listed(entry.get("general", "")), listed(entry["words"])
        for text in general + particular:
            kind = Condition(entry["fact"], like=(text, *particular) if text in general else (text,))
            yield text, (Word("car" if entry["fact"] == "description" else "conditions", text, named=(kind,)),)


_TABLE = read_table("rule_words.toml")
SLIGHT, POLAR, VERBS = set(_TABLE["slight"]), set(_TABLE["polar"]), set(listed(_TABLE["verbs"]))
GRADED = set(_TABLE["graded"])
KNOWN = dict(_lexicon())
_STEMS = {_stem(text): text for text in reversed(KNOWN) if " " not in text}
_LONGEST = max(len(text.split()) for text in KNOWN)


def split_words(text: str) -> list[Word]:
    """`text` is in lower case, but for any X that stands for an amount."""
    text = re.sub(r"\b(?:can[\u2019']?t|cannot|won[\u2019']t|dont)\b", "do not", " ".join(text.split()))
    text = re.sub(r"[\u2019'](?:s|re)\b", "", re.sub(r"n[\u2019']t\b", " not", text))
    pieces, found, at = list(_PIECES.finditer(text)), [], 0
    texts = [piece[0].removeprefix("a ") if not piece["amount"] else piece[0] for piece in pieces]
    while at < len(pieces):
        length = next((n for n in range(_LONGEST, 1, -1) if " ".join(texts[at : at + n]) in KNOWN), 1)
        phrase = " ".join(texts[at : at + length])
        if pieces[at]["amount"]:
            found.append(_amount(phrase))
        elif pieces[at]["pause"]:
            found.append(Word("when", ","))
        elif phrase == "stop" and "".join(texts[at + 1 : at + 2]).endswith("ing"):
            found.append(Word("bad", phrase))
        else:
            known = phrase if phrase in KNOWN else _STEMS.get(_stem(phrase))
            found += standing_for(known, phrase) if known else [Word(UNKNOWN, phrase)]
        at += length
    return found


def with_adjectives(words: Sequence[Word]) -> list[Word]:
    """ "A slower lorry" becomes one word."""
    found: list[Word] = []
    for word in words:
        if word.sense in ("car", "traffic") and found and (form := _TABLE["adjectives"].get(found[-1].sense)):
            found[-1] = Word("car", f"{found[-1].text} {word.text}", named=conditions(form) + word.named)
        elif word.named and found and found[-1].sense in ("hard", "dense", "gentle", "large"):  # as in "heavy rain"
            found[-1] = word
        else:
            found.append(word)
    return found


def standing_for(known: str, text: str) -> list[Word]:
    first, *rest = KNOWN[known]
    named = tuple(kind._replace(like=(text, *kind.like[1:])) if kind.like else kind for kind in first.named)
    return [replace(first, text=text, named=named), *rest]


def _amount(text: str) -> Word:
    found = amounts(text)
    if re.search(r"\d,\d{3}", text):
        raise HitlError(f'Write "{text}" without the comma, which may stand for a decimal point.')
    if len({amount.unit for amount in found}) > 1:
        raise HitlError(f'Give "{text}" one unit, as in "20 to 25 m/s".')
    if text[0] in "-\u2212":
        found[0] = replace(found[0], value=-found[0].value)
    return Word(AMOUNT, text, tuple(found))
