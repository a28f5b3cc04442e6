"""What a sentence is about: its phrases are compared, in the embedding, with the clauses that are true of a scene."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hitl.world_model.language.descriptions import CLAUSES, NAMES, SUBJECTS, true_clauses
from hitl.world_model.language.encoders import Encoder

MAX_PHRASES = 3  # read from one explanation
MAX_CHARACTERS = 400
SHARPNESS = 16.0  # log odds for each unit of cosine
UNRELATED = 0.35  # the cosine of a phrase that is about none of the facts
WRONG_SIDE = 0.3  # taken from a cosine, because embeddings hardly tell left from right
NAMED, IMPLIED = 6.0, 0.2  # the weight of a limit in a phrase, and of one in its clause; all other limits have 1
UNTRUE = 0.1  # what a clause loses, in cosine, by not being true of the scene

_LIKELIHOOD = np.array([subject.weight for subject in SUBJECTS])
_JOINTS = re.compile(
    r"[;:\n]|[,.](?!\d)|\s-+\s|\b(?:and(?! \d)|while|whilst|when|with|but|if|unless|because|despite|during)\b"
    r"|(?=\b(?:at|in|into) (?!front|least|most|all))"
)
_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_SPELT = {word: float(value) for value, word in enumerate(_WORDS)}
_SPELT |= {"fifteen": 15.0, "twenty": 20.0, "thirty": 30.0, "forty": 40.0, "fifty": 50.0, "half a": 0.5, "a": 1.0}
_UNITS = {  # as written: ours, and how many of ours it is
    r"m/s(?:²|\^?2)": ("m/s²", 1.0),
    r"m/s|mps|met(?:re|er)s? (?:per|a) second": ("m/s", 1.0),
    r"km/?h|kph": ("m/s", 1 / 3.6),
    r"mph": ("m/s", 0.44704),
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

    support: np.ndarray  # (labels, MAX_PHRASES, NAMES): the log odds that a phrase adds to a rule about each fact
    mentions: np.ndarray  # (NAMES,): how much of all that was said is about each fact
    limits: list[tuple[int, float, float]]  # named or implied: the fact, the value and a weight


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


def clause_similarity(texts: Sequence[str], encoder: Encoder) -> np.ndarray:
    """(texts, CLAUSES): the cosine to the nearest way of saying each clause. A unit rules out facts not in it."""
    sayings = [(clause.text, *clause.also) for clause in CLAUSES]
    known = [text.lower() for group in sayings for text in group]
    cosines = encoder.embed(texts) @ encoder.embed(known).T
    cosines -= WRONG_SIDE * (np.outer(_sides(texts), _sides(known)) < 0)
    similarity = np.maximum.reduceat(cosines, np.cumsum([0, *map(len, sayings[:-1])]), axis=1)
    units = np.array([SUBJECTS[clause.fact].unit for clause in CLAUSES])
    for row, text in zip(similarity, texts, strict=True):
        if written := [amount.unit for amount in amounts(text) if amount.unit]:
            row += np.where(np.isin(units, written), 0.2, -0.1)
    return similarity


def ground(facts: np.ndarray, explanations: Sequence[str | None], encoder: Encoder) -> Grounding:
    """Read the explanation of each row of `facts`, where it has one."""
    support, mentions = np.zeros((len(facts), MAX_PHRASES, len(NAMES))), np.zeros(len(NAMES))
    split = [phrases(explanation or "") for explanation in explanations]
    repeats = Counter(phrase for parts in split for phrase in parts)
    if not repeats:
        return Grounding(support, mentions, [])
    similarity = dict(zip(repeats, clause_similarity(list(repeats), encoder), strict=True))
    limits = []
    for row, (parts, true) in enumerate(zip(split, true_clauses(facts), strict=True)):
        clearest = sorted(parts, key=lambda phrase: -similarity[phrase].max())[:MAX_PHRASES]
        for place, phrase in enumerate(clearest):
            about = _about(similarity[phrase] - UNTRUE * ~true)
            weight = 1 / math.sqrt(repeats[phrase])  # a misread phrase is misread every time
            support[row, place] = weight * np.log1p(about * len(NAMES) * 2)
            mentions += weight * about
            limits += _limits(phrase, np.where(true, similarity[phrase], -1), weight * about)
    return Grounding(support, mentions, limits)


def _limits(phrase: str, similarity: np.ndarray, weights: np.ndarray) -> list[tuple[int, float, float]]:
    """The limits that a phrase names, or else those of the true clause that it is most like."""
    if named := amounts(phrase):
        return [
            (fact, amount.value, NAMED * weights[fact])
            for amount in named
            for fact, subject in enumerate(SUBJECTS)
            if amount.unit in ("", subject.unit)
        ]
    clause = CLAUSES[int(similarity.argmax())]
    return [
        (clause.fact, limit, IMPLIED * weights[clause.fact])
        for limit in (clause.low, clause.high)
        if abs(limit) < math.inf
    ]


def _about(similarity: np.ndarray) -> np.ndarray:
    """(NAMES,): the chance that a phrase is about each fact. The remainder is the chance that it is about none."""
    nearest = np.full(len(NAMES), -1.0)
    np.maximum.at(nearest, [clause.fact for clause in CLAUSES], similarity)
    odds = _LIKELIHOOD * np.exp(SHARPNESS * (nearest - UNRELATED))
    return odds / (odds.sum() + _LIKELIHOOD.sum() / 4)
