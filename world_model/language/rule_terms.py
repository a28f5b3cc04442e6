"""A rule's words as terms and limits. rule_terms.toml has the terms."""

import math
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from hitl.core.errors import HitlError
from hitl.world_model.language.grounding import QUANTITY, amounts

WORDING = tomllib.loads(Path(__file__).with_name("rule_terms.toml").read_text(encoding="utf-8"))
FILLER, JOINT, NOT, LIMIT = "filler", "joint", "not", "#"

_LISTED = {saying: term for term, text in WORDING["terms"].items() for saying in re.split(r",\s+", text)}
PLAIN_WORDS = {saying: term for saying, term in _LISTED.items() if saying.isalpha()}
_EXPRESSIONS = [(re.compile(rf"(?:{saying})(?![\w'])"), term) for saying, term in _LISTED.items()]

_BELOW = r"<=?|≤|at most|under|below|less|fewer|within|slower|closer|nearer|shorter|smaller|lower"
_ABOVE = (
    r">=?|≥|at least|in excess of|over|above|more|beyond|exceed\w*"
    r"|faster|further|farther|longer|larger|bigger|greater|higher"
)
_LIMIT = re.compile(
    rf"(?:between )?(?P<range>{QUANTITY} ?(?:to|and|-|\u2013) ?{QUANTITY})"
    rf"|(?P<before>{_BELOW}|{_ABOVE})(?: than)? ?{QUANTITY}|{QUANTITY} or (?P<after>{_BELOW}|{_ABOVE})"
)
_IMPLIED_UNITS = {"faster": "m/s", "slower": "m/s"}


@dataclass(frozen=True)
class Limit:
    low: float
    high: float
    unit: str  # "" where none was written
    inclusive: bool = False  # worded as requirements often are: "at least", "or less", "<="


@dataclass(frozen=True)
class Token:
    term: str  # a word that is in no term stands for itself
    words: str
    limit: Limit | None = None
    denied: bool = False  # the limit came after a "not" that forbids it


def tokens(text: str) -> list[Token]:
    """The terms and limits of lower-case text, fillers included. Punctuation between phrases is a joint."""
    text = re.sub(r"(?<=[a-z])-(?=[a-z])|\s+", " ", text.replace("\u2019", "'"))
    found, at = [], 0
    while start := re.compile(r"[\w<>≤≥,;]").search(text, at):
        token = _token_at(text, start.start())
        found.append(token)
        at = start.start() + len(token.words)
    return found


def _token_at(text: str, at: int) -> Token:
    if limit := _LIMIT.match(text, at):
        return Token(LIMIT, limit[0], _limit(limit))
    if lane := re.compile(r"lane (\d+)\b(?![.,]\d| ?(?:m|s|km)\b)").match(text, at):
        return Token("lane_number", lane[0], Limit(int(lane[1]), int(lane[1]) + 1, ""))
    if matches := [(match[0], term) for pattern, term in _EXPRESSIONS if (match := pattern.match(text, at))]:
        words, term = max(matches, key=lambda match: len(match[0]))  # of equals, the first listed
        return Token(term, words)
    word = re.split(r"(?<=.)[^\w']|(?<=[,;<>≤≥])", text[at:], maxsplit=1)[0]
    return Token(JOINT if word in ",;" else word, word)


def _limit(match: re.Match[str]) -> Limit:
    named = amounts(match[0])
    if len({amount.unit for amount in named}) != 1:
        raise HitlError(f'Give "{match[0]}" one unit, as in "20 to 25 m/s".')
    values, word = [amount.value for amount in named], match["before"] or match["after"]
    unit = named[0].unit or _IMPLIED_UNITS.get(word, "")
    if match["range"]:
        return Limit(min(values), max(values), unit)
    inclusive = bool(match["after"] or re.fullmatch(r"[<>]=|[≤≥]|at \w+", word))
    low, high = (-math.inf, values[0]) if re.fullmatch(_BELOW, word) else (values[0], math.inf)
    return Limit(low, high, unit, inclusive)
