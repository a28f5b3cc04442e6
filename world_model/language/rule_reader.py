"""A rule given in words alone, such as "tailgating" or "keep at least 40 m behind a lorry"."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress

from hitl.core.errors import HitlError
from hitl.envs.scene import HISTORY
from hitl.world_model.language.composition import EITHER_WAY, UnreadableError, compose, opposite
from hitl.world_model.language.descriptions import CLAUSES, NAMES
from hitl.world_model.language.encoders import Encoder
from hitl.world_model.language.grounding import MAX_CHARACTERS
from hitl.world_model.language.paraphrases import Cutting, cuttings, nearest_in_meaning, plain_paraphrases
from hitl.world_model.language.polarity import stance
from hitl.world_model.language.rule_words import AMOUNT, UNKNOWN, Word, split_words
from hitl.world_model.language.rules import Condition, Rule, in_words
from hitl.world_model.language.unknown_words import is_sound, with_guesses, without_asides

MAX_WORDS = 20  # that tell
PLAIN = 0.42  # the cost of a reading up to which its words alone settle it
CLOSE_MATCH = 0.95  # the most that a part may cost
NEARLY_AS_GOOD = 0.33  # a reading that costs this much more stands in for one that makes no sense
AS_GOOD = 0.01

_SAYINGS = {
    saying.lower(): Condition(NAMES[clause.fact], clause.low, clause.high)
    for clause in CLAUSES
    if not clause.quiet
    for saying in (clause.text, *clause.also)
}


def read_rule(words: str, encoder: Encoder, period: float = 1.0) -> Rule:
    """The conditions that together make the situation to avoid. `period` is the seconds between decisions."""
    try:
        rule = _by_paraphrases(words, encoder)
    except HitlError:
        if not (rule := _by_sayings(words, encoder)):
            raise
    if any(condition.like for condition in rule) and not is_sound(encoder):
        raise HitlError(f'"{words}" is about descriptions, and the text encoder does not put like words together.')
    longest, remembered = max(condition.seconds for condition in rule), (HISTORY - 1) * period
    if longest > remembered + 1e-6:
        raise HitlError(
            f'"{words}" looks {longest:g} s back, but at {1 / period:g} decisions a second the car can look back '
            f"{remembered:g} s. Give a shorter time."
        )
    return rule


def read_again(words: str, earlier: Rule, encoder: Encoder) -> Rule:
    """A rule keeps the reading that its run began with, unless that was the opposite of what the words mean."""
    with suppress(HitlError):
        fresh = read_rule(words, encoder, math.inf)
        if len(fresh) == len(earlier) and any(opposite(condition) in fresh for condition in earlier):
            return fresh
        if any(each.negated and each._replace(negated=False) in fresh for each in earlier):
            return fresh
    return earlier


def _by_paraphrases(words: str, encoder: Encoder) -> Rule:
    """The text encoder is asked only where the words alone do not settle it, since it takes seconds to load."""
    found = split_words(words[: MAX_CHARACTERS + 1].lower())
    with suppress(HitlError):
        return _from_words(words, found, None, PLAIN)
    if len(found) > 3 * MAX_WORDS or not is_sound(encoder):
        return _from_words(words, found, None)
    return _from_words(words, with_guesses(without_asides(found, encoder), encoder), encoder)


def _from_words(words: str, found: Sequence[Word], encoder: Encoder | None, most: float = math.inf) -> Rule:
    mood, telling = stance(found)
    if not 0 < len(telling) <= MAX_WORDS or len(words) > MAX_CHARACTERS:
        raise HitlError(f'Say what to avoid in a few words, such as "tailgating"; got "{words[:60]}".')
    if any(word.sense == "or" for word in telling):
        raise HitlError(f'"{words}" is not one situation to avoid. Name each situation in a rule of its own.')
    is_sensed = all(word.sense != "unsensed" for word in telling)
    ways = [way for way in cuttings(telling, encoder if is_sensed else None) if not _is_strained(way)]
    good = [way for way in ways if way.cost <= min(most, ways[0].cost + _slack(way, mood))]
    if not is_sensed or not (good := [way for way in good if all(part.cost <= CLOSE_MATCH for part in way.parts)]):
        raise _not_understood(words, telling, ways, encoder)
    return _settle(words, good, mood)


def _by_sayings(words: str, encoder: Encoder) -> Rule:
    """Whatever vocabulary.toml says of a fact can be quoted word for word, so a new fact needs no paraphrases."""
    text = re.sub(r"^(?:avoid|never) ", "", words[:MAX_CHARACTERS].lower().strip(" ."))
    rule: list[Condition] = []
    quoted = False
    for at, piece in enumerate(re.split(r" (?:while|when) ", text)):
        try:
            if stance(split_words(piece))[0] != "names" and piece not in _SAYINGS:
                return ()
            rule += _by_paraphrases(f"when {piece}" if at else piece, encoder)
        except HitlError:
            if piece not in _SAYINGS:
                return ()
            rule, quoted = [*rule, _SAYINGS[piece]], True
    return tuple(rule) if quoted else ()


def _is_strained(way: Cutting) -> bool:
    """Whether it takes a later part for good driving, as "on the right" for "keep right", on too little ground."""
    first, *_ = kept = [part.paraphrase.kept and not part.denied for part in way.parts]
    return any(first or part.cost > 0 or part.follows_a_preposition for part in compress(way.parts[1:], kept[1:]))


def _slack(way: Cutting, mood: str) -> float:
    """A bare instruction is not read loosely, unless that gives it just the words of some good driving."""
    is_kept = way.parts[0].paraphrase.kept and way.parts[0].cost <= 0
    return AS_GOOD if mood == "unclear" and not is_kept else NEARLY_AS_GOOD


def _settle(words: str, ways: Sequence[Cutting], mood: str) -> Rule:
    readings: list[tuple[float, Rule]] = []
    faults: list[str] = []
    for way in ways:
        # A worse match settles no doubt about which way a sentence is meant, unless it is the good driving asked for.
        demands = mood in ("requires", "unclear") and any(part.paraphrase.kept for part in way.parts)
        if EITHER_WAY in faults and way.cost > ways[0].cost + AS_GOOD and not demands:
            continue
        try:
            readings.append((way.cost, compose(way.parts, mood)))
        except UnreadableError as fault:
            faults.append(str(fault))
    if not readings:
        raise HitlError(f'"{words}" {faults[0]}')
    (least, rule), *others = readings
    if rivals := [other for cost, other in others if cost <= least + AS_GOOD and set(other) != set(rule)]:
        raise HitlError(f'"{words}" could mean "{in_words(rule)}" or "{in_words(rivals[0])}". Reword it.')
    return rule


def _not_understood(words: str, telling: Sequence[Word], ways: Sequence[Cutting], encoder: Encoder | None) -> HitlError:
    strays = [word for word in telling if word.sense in ("unsensed", UNKNOWN, "out", "approved")]
    strays += [word for way in ways[:1] for part in way.parts for word in part.unmatched if word.text]
    stray = f'"{strays[0].text}" in ' if strays else ""
    matched = [part for way in ways[:1] for part in way.parts if part.is_whole]
    texts = [part.paraphrase.text.replace(AMOUNT, part.amount.text if part.amount else "") for part in matched]
    if encoder and not texts:
        texts = [nearest_in_meaning(telling, plain_paraphrases(), encoder)[0].paraphrase.text.replace(AMOUNT, "...")]
    nearest = f'The nearest that it can is "{", ".join(texts)}". ' if texts else ""
    return HitlError(
        f'Cannot read {stray}"{words}" as something that the car can sense. {nearest}'
        "Speak of lanes, speed, gaps, other vehicles or the weather, or label some examples instead."
    )
