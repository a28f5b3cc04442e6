"""Whether words name what to avoid or what to keep to, and which side of an amount they mean.

Embeddings put opposites side by side, so these are left to two classifiers, fitted to the examples of polarity.toml.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise, takewhile

import numpy as np

from hitl.world_model.language.rule_words import AMOUNT, VERBS, Word, listed, read_table, split_words, with_adjectives

RIDGE = 0.05
SURE = 0.45  # the lead that a class needs over the next, where an example's own has about 1
REACH = 4  # words that may stand between an amount and its comparison
UNSURE = "unsure"

_DENIALS = {"not", "no", "never"}
_FRAMING = _DENIALS | {"bad", "must", "fail", "only", "keep", "stay", "keeping"}
_JUDGING = _DENIALS | {"bad", "must", "keep", "stay"}
_IDLE = {"", "only", "keep", "stay", "keeping"}
_VERDICTS = {"never", "bad", "must", "only"}
_RELATIVES = {"that", "who", "which", "so"}
_ACTS = {"brake", "accelerate", "change", "cut", "merge", "pass"}
_COMPARING = {"under", "over", "least", "most", "limit", "minimum"}
_BOUNDING = _COMPARING | _FRAMING - {"bad", "only"}
_COMPARED = {"", "fast", "slow", "close", "hard", "large", "small", "speed", "gap"}


class Classifier:
    """Ridge regression on the cues, their pairs and their number of denials."""

    def __init__(self, examples: dict[str, str], cues_of: Callable[[list[Word]], list[str]]) -> None:
        self._classes = list(examples)
        pairs = [(cues_of(split_words(text)), name) for name, texts in examples.items() for text in listed(texts)]
        self._seen = [self._features(cues) for cues, _ in pairs]
        kernel = np.array([self._likeness(features) for features in self._seen])
        wanted = np.array([[name == each for each in self._classes] for _, name in pairs], float)
        self._weights = np.linalg.solve(kernel + RIDGE * np.eye(len(kernel)), wanted)

    def classify(self, cues: Sequence[str]) -> str:
        scores = self._likeness(self._features(cues)) @ self._weights
        second, best = np.argsort(scores)[-2:]
        return self._classes[best] if scores[best] - scores[second] >= SURE else UNSURE

    def _likeness(self, features: set[object]) -> np.ndarray:
        return np.array([len(features & seen) ** 2 / (len(features) * len(seen)) for seen in self._seen])

    @staticmethod
    def _features(cues: Sequence[str]) -> set[object]:
        return {*cues, *pairwise(["start", *cues, "end"]), sum(cue in _DENIALS or cue == "bad" for cue in cues)}


def stance(words: Sequence[Word]) -> tuple[str, list[Word]]:
    """The sentence's mood, and its other words, with each amount's bound."""
    moods, bounds = _classifiers()
    words = _main_clause_first(with_adjectives(words))
    first, second, *_ = [word for word in words if word.sense] + [Word("", "")] * 2
    if first.sense == "car" and not first.named and second.sense in ("never", "must"):
        words.remove(first)  # "drivers must" speaks of us
    for at in [at for at, word in enumerate(words) if word.sense == AMOUNT]:
        if places := _bounding(words, at):
            words[at] = replace(words[at], bound=bounds.classify([words[place].sense for place in places]))
            for place in places:
                words[place] = Word("", "")
    framing = _framing(words)
    mood = moods.classify(_mood_cues(words))
    rest = [word for at, word in enumerate(words) if at not in framing or word.sense in _IDLE]
    if any(first.text in ("and", ",") and second.sense in _JUDGING for first, second in pairwise(rest)):
        mood = "twice" if mood != "names" or any(word.sense == "never" for word in rest) else mood
    only = next((at for at, word in enumerate(words) if word.sense == "only"), None)
    if only is not None and mood == "names" and {w.sense for w in words[only:][:4]}.isdisjoint({AMOUNT, "small"}):
        mood = "unclear"  # "on the left only" may be a demand, but "only 10 m" is a complaint
    joint = next((word for word in words[only:] if word.sense == "when"), None)
    if only is not None and joint and mood in ("requires", "unclear"):  # "only when" is "never when not"
        at = rest.index(joint) + 1
        mood, rest = "forbids", [*rest[:at], Word("not", ""), *rest[at:]]
    return mood, _telling(rest)


def _telling(words: Sequence[Word]) -> list[Word]:
    """Without those that say nothing of which rule is meant."""
    places = [at for at, word in enumerate(words) if word.sense not in _IDLE]
    spans = pairwise([0, *(at + 1 for at in places[:-1]), len(words)])
    kept = [
        replace(words[at], said=" ".join(word.masked for word in words[start:end] if word.text))
        for at, (start, end) in zip(places, spans, strict=False)
    ]
    found: list[Word] = []
    braking = any(word.sense in ("brake", "crash") for word in kept)
    for word, after in pairwise([*kept, Word("", "")]):
        if found and found[-1].sense == "after" and word.sense in _ACTS:  # what came first is not what is done now
            found[-1] = Word(f"after {word.sense}", f"{found[-1].text} {word.text}", said=f"after {word.said}")
        elif word.sense == "behind" and after.sense in ("car", "traffic"):  # which is not "a car behind"
            found.append(replace(word, sense="follow"))
        elif word.sense == "behind" and _is_of_the_follower(found):
            found.append(replace(word, sense="rear"))
        elif word.sense in _DENIALS or word.sense == "fail":
            found.append(replace(word, sense="not"))
        elif word.sense in ("must", "force"):  # of another driver, unless it is as in "making a turn"
            found += [replace(word, sense="force")] if braking or not word.text.startswith("mak") else []
        elif word.sense != "for" or after.sense == "car" or _is_time(after):
            found.append(word)
    return found


def _is_of_the_follower(before: Sequence[Word]) -> bool:
    """It is in "a car 10 m behind" and "the gap behind", and may not be in "staying 10 m behind"."""
    clause = list(takewhile(lambda word: word.sense != "when", reversed(before)))
    return any(word.sense in ("car", "traffic") for word in clause) or any(word.sense == "gap" for word in clause[:1])


def _is_time(word: Word) -> bool:
    return word.sense == AMOUNT and all(amount.unit == "s" for amount in word.amounts)


def _main_clause_first(words: list[Word]) -> list[Word]:
    """ "In fog, slow down" becomes "slow down when in fog"."""
    comma = next((at for at, word in enumerate(words) if word.text == ","), None)
    if comma and (
        words[0].sense in ("when", "close", "behind", "after", "prior") or words[0].text in ("in", "on", "at")
    ):
        return [*words[comma + 1 :], *words[comma : comma + (words[0].sense != "when")], *words[:comma]]
    return words


def _bounding(words: Sequence[Word], at: int) -> list[int]:
    """The places of the words that say how the amount at `at` is meant."""
    places: list[int] = []
    if any(word.sense == "rule" for word in words[at + 1 : at + 2]):  # to break one is not to go over its amount
        return places
    passed = 0
    for place in range(at - 1, -1, -1):
        sense = words[place].sense
        if sense in _BOUNDING:
            places.insert(0, place)
        elif sense in ("when", AMOUNT) or (sense not in _COMPARED and (places or (passed := passed + 1) > REACH)):
            break
    for place in range(at + 1, len(words)):
        if words[place].text.startswith("or ") or words[place].sense in ("limit", "minimum", "most", "least"):
            places.append(place)
        elif words[place].sense not in ("", "speed", "gap"):
            break
    return places if any(words[place].sense in _COMPARING for place in places) else []


def _framing(words: Sequence[Word]) -> list[int]:
    """The places of the words that say what is thought of the rest: at either end, or a verdict in the main clause."""

    def frames(at: int) -> bool:
        return words[at].sense in _FRAMING or not words[at].sense

    head = list(takewhile(frames, range(len(words))))
    tail = list(takewhile(frames, range(len(words) - 1, len(head), -1)))[::-1]
    middle = range(len(head), len(words) - len(tail))
    main = takewhile(lambda at: words[at].sense not in ("when", "force") and words[at].text not in _RELATIVES, middle)
    return head + [at for at in main if words[at].sense in _VERDICTS and words[at - 1].text != "to"] + tail


def _mood_cues(words: list[Word]) -> list[str]:
    cues = [words[at].sense for at in _framing(words) if words[at].sense]
    first = next((word.text for word in words if word.text and word.text not in ("please", "only")), "")
    return [*cues, "instruction"] if first in VERBS and not set(cues) - {"only"} else cues


def _bound_cues(words: list[Word]) -> list[str]:
    at = next(at for at, word in enumerate(words) if word.sense == AMOUNT)
    return [words[place].sense for place in _bounding(words, at)]


@cache
def _classifiers() -> tuple[Classifier, Classifier]:
    table = read_table("polarity.toml")
    return Classifier(table["moods"], _mood_cues), Classifier(table["bounds"], _bound_cues)
