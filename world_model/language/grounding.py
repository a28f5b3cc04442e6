"""What a sentence is about: its phrases are compared, in the embedding, with ways to speak of each fact."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hitl.world_model.language.encoders import Encoder
from hitl.world_model.language.topics import topic_of

MAX_PHRASES = 3  # read from one explanation
MAX_CHARACTERS = 400
SHARPNESS = 16.0  # log odds for each unit of cosine
UNRELATED = 0.35  # the cosine of a phrase that is about none of the facts
WRONG_SIDE = 0.3  # taken from a cosine, because embeddings hardly tell left from right

_JOINTS = re.compile(
    r"[;:\n]|[,.](?!\d)|\s-+\s|\b(?:and(?! \d)|while|whilst|when|with|but|if|unless|because|despite|during)\b"
    r"|(?=\b(?:at|in|into) (?!front|least|most|all))"
)
_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_SPELT = {word: float(value) for value, word in enumerate(_WORDS)}
_SPELT |= {"fifteen": 15.0, "twenty": 20.0, "thirty": 30.0, "forty": 40.0, "fifty": 50.0, "half a": 0.5, "a": 1.0}
_UNITS = {  # as written: ours, and how many of ours it is
    r"m/s(?:²|\^?2|/s)|met(?:re|er)s? per second squared": ("m/s²", 1.0),
    r"g": ("m/s²", 9.81),
    r"m/s|mps|met(?:re|er)s? (?:per|a) second": ("m/s", 1.0),
    r"km/?hr?|kph|kilomet(?:re|er)s? (?:per|an) hour": ("m/s", 1 / 3.6),
    r"mph|miles? (?:per|an) hour": ("m/s", 0.44704),
    r"car.lengths?": ("m", 5.0),
    r"feet|ft": ("m", 0.3048),
    r"met(?:re|er)s?|m": ("m", 1.0),
    r"seconds?|secs?|s": ("s", 1.0),
}
_UNIT = rf"(?:{'|'.join(_UNITS)})(?!\w)"
QUANTITY = rf"(?:\d+(?:[.,]\d+)?(?:[ -]?{_UNIT})?|(?:{'|'.join(_SPELT)})[ -]{_UNIT})"  # what `amounts` finds one of
_AMOUNT = re.compile(rf"(?<![\w.])(\d+(?:[.,]\d+)?|(?:{'|'.join(_SPELT)})\b)[ -]?(?:({'|'.join(_UNITS)})(?!\w))?")


@dataclass(frozen=True)
class Amount:
    value: float
    unit: str  # one of the subjects' units, or "" where none was written


@dataclass(frozen=True)
class Grounding:
    """What the explanations of some labels point at."""

    support: np.ndarray  # (labels, phrases, facts): the log odds that a phrase adds to a rule about each fact
    mentions: np.ndarray  # (labels, facts): how much of what was said is about each


def phrases(sentence: str) -> list[str]:
    """The parts of a sentence that may each name a condition."""
    parts = (part.strip(" .!?\"'()") for part in _JOINTS.split(sentence[:MAX_CHARACTERS].lower()))
    return [part for part in parts if re.search(r"\w{3}|\d", part)]


def amounts(phrase: str) -> list[Amount]:
    """The numbers in a phrase, in metres and seconds. In "20 to 25 m/s" the unit belongs to both."""
    found, unit, scale = [], "", 1.0
    for number, written in reversed(_AMOUNT.findall(phrase)):
        if written:
            unit, scale = next(ours for pattern, ours in _UNITS.items() if re.fullmatch(pattern, written))
        if written or number[0].isdigit():
            value = _SPELT[number] if number in _SPELT else float(number.replace(",", "."))
            found.append(Amount(value * scale, unit))
    return found[::-1]


def _sides(texts: Sequence[str]) -> list[int]:
    return [("right" in text) - ("left" in text) for text in texts]


def nearest_of_each(texts: Sequence[str], sayings: Sequence[Sequence[str]], encoder: Encoder) -> np.ndarray:
    """(texts, groups): the cosine to the nearest of each group of sayings."""
    known = [text.lower() for group in sayings for text in group]
    cosines = encoder.embed(texts) @ encoder.embed(known).T
    cosines -= WRONG_SIDE * (np.outer(_sides(texts), _sides(known)) < 0)
    return np.maximum.reduceat(cosines, np.cumsum([0, *map(len, sayings[:-1])]), axis=1)


def named_amounts(explanations: Iterable[str | None]) -> list[Amount]:
    found = (amount for text in explanations for phrase in phrases(text or "") for amount in amounts(phrase))
    return list(dict.fromkeys(found))


def ground(
    explanations: Sequence[str | None],
    facts: Sequence[str],
    in_sight: Sequence[Sequence[list[str]]],
    encoder: Encoder,
    description_encoder: Encoder,
) -> Grounding:
    """Read each explanation. Beside `facts` it may be about each list of texts that was `in_sight` of its moment."""
    split = [phrases(explanation or "") for explanation in explanations]
    repeats, topics = Counter(phrase for parts in split for phrase in parts), len(facts) + len(in_sight[0])
    support, mentions = np.zeros((len(split), MAX_PHRASES * bool(repeats), topics)), np.zeros((len(split), topics))
    similarity = dict(zip(repeats, _fact_similarity(list(repeats), facts, encoder), strict=True)) if repeats else {}
    if about_things := [phrase for parts, seen in zip(split, in_sight, strict=True) if any(seen) for phrase in parts]:
        description_encoder.embed(about_things)  # together, which is quicker
    for row, parts in enumerate(split):
        cosines = {
            phrase: np.r_[similarity[phrase], [_nearest(phrase, texts, description_encoder) for texts in in_sight[row]]]
            for phrase in parts
        }
        for place, phrase in enumerate(sorted(cosines, key=lambda phrase: -cosines[phrase].max())[:MAX_PHRASES]):
            odds = np.exp(SHARPNESS * (cosines[phrase] - UNRELATED))
            about = odds / (odds.sum() + topics / 4)  # the remainder is the chance that it is about none
            weight = 1 / math.sqrt(repeats[phrase])  # a misread phrase is misread every time
            support[row, place] = weight * np.log1p(about * topics * 2)
            mentions[row] += weight * about
    return Grounding(support, mentions)


def _nearest(phrase: str, texts: list[str], encoder: Encoder) -> float:
    return float((encoder.embed(texts) @ encoder.embed([phrase])[0]).max()) if texts else -1.0


def _fact_similarity(texts: Sequence[str], facts: Sequence[str], encoder: Encoder) -> np.ndarray:
    """(texts, facts). A unit in a text counts against the facts that are not in it."""
    topics = [topic_of(fact) for fact in facts]
    similarity = nearest_of_each(texts, [topic.sayings for topic in topics], encoder)
    for row, text in zip(similarity, texts, strict=True):
        if written := [amount.unit for amount in amounts(text) if amount.unit]:
            row += np.where(np.isin([topic.unit for topic in topics], written), 0.2, -0.1)
    return similarity
