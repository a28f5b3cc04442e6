"""A rule given in words alone, such as "tailgating" or "keep at least 40 m behind a lorry"."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

from hitl.core.errors import HitlError
from hitl.envs.scene import HISTORY
from hitl.world_model.language.composition import EITHER_WAY, UnreadableError, compose, opposite
from hitl.world_model.language.descriptions import CLAUSES, NAMES
from hitl.world_model.language.encoders import Encoder
from hitl.world_model.language.grounding import MAX_CHARACTERS
from hitl.world_model.language.paraphrases import Cutting, Part, cuttings, nearest_in_meaning
from hitl.world_model.language.polarity import stance
from hitl.world_model.language.rule_words import AMOUNT, GRADED, UNKNOWN, Word, split_words
from hitl.world_model.language.rules import Condition, Rule, in_words
from hitl.world_model.language.unknown_words import is_sound, with_guesses

MAX_WORDS = 20  # that tell
CLOSE_MATCH = 0.95  # the cost of a part up to which its words alone settle it
LOOSE_MATCH = 2.0  # and up to which the text encoder may vouch for it
SAME_MEANING = 0.7  # the cosine at which it does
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
    text = words[: MAX_CHARACTERS + 1].lower()
    found = split_words(text)
    mood, telling = stance(with_guesses(found, encoder))
    if not 0 < len(telling) <= MAX_WORDS or len(words) > MAX_CHARACTERS:
        raise HitlError(f'Say what to avoid in a few words, such as "tailgating"; got "{words[:60]}".')
    if any(word.sense == "or" for word in telling):
        raise HitlError(f'"{words}" is not one situation to avoid. Name each situation in a rule of its own.')
    ways = cuttings(telling)
    if not ways or any(word.sense == "unsensed" for word in telling):
        raise _not_understood(words, telling, ways, encoder)
    good = [way for way in ways if way.cost <= ways[0].cost + (AS_GOOD if mood == "unclear" else NEARLY_AS_GOOD)]
    if not (good := [way for way in good if all(_is_match(part, encoder) for part in way.parts)]):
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


def _is_match(part: Part, encoder: Encoder) -> bool:
    if part.cost <= CLOSE_MATCH:
        return True
    if part.cost > LOOSE_MATCH or not part.is_whole or any(word.sense in {*GRADED, UNKNOWN} for word in part.unmatched):
        return False
    nearest, cosine = nearest_in_meaning(part.text, encoder)
    agrees = (nearest.meaning, nearest.kept) == (part.meaning, part.paraphrase.kept)
    return agrees and cosine >= SAME_MEANING and is_sound(encoder)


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


def _not_understood(words: str, telling: Sequence[Word], ways: Sequence[Cutting], encoder: Encoder) -> HitlError:
    strays = [word for word in telling if word.sense in ("unsensed", UNKNOWN, "out", "approved")]
    strays += [word for way in ways[:1] for part in way.parts for word in part.unmatched if word.text]
    stray = f'"{strays[0].text}" in ' if strays else ""
    matched = [part for way in ways[:1] for part in way.parts if part.is_whole]
    texts = [part.paraphrase.text.replace(AMOUNT, part.amount.text if part.amount else "") for part in matched]
    nearest = ", ".join(texts) or nearest_in_meaning(words.lower(), encoder)[0].text.replace(AMOUNT, "...")
    return HitlError(
        f'Cannot read {stray}"{words}" as something that the car can sense. The nearest that it can is "{nearest}". '
        "Speak of lanes, speed, gaps, other vehicles or the weather, or label some examples instead."
    )
