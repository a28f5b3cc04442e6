"""What the text encoder makes of words that rule_words.toml does not have."""

from collections.abc import Sequence

import numpy as np

from hitl.world_model.language.encoders import Encoder
from hitl.world_model.language.rule_words import GRADED, KNOWN, POLAR, UNKNOWN, Word, standing_for

SAME_SENSE = 0.62  # the least cosine at which an unknown word is taken for a known one
SAME_SORT = 0.4  # and, to the nearest three, for a description or conditions
CLEAR_LEAD = 0.04  # of that word over the nearest with another sense
HARDLY_CHANGED = 0.9  # the cosine between a sentence and the same without a word that does not matter
OF_DRIVING = 0.04  # how much nearer to our words than to others a verb must be, to be a manner of driving
SOUND = 0.8  # the share of `_TRIALS` that an encoder must get right

# A word, its synonym, and a word that is spelt more like it.
_TRIALS = (
    ("car", "vehicle", "care"),
    ("fog", "mist", "frog"),
    ("quick", "rapid", "quirk"),
    ("road", "highway", "toad"),
    ("deer", "elk", "deed"),
    ("crash", "collision", "cash"),
    ("close", "near", "clove"),
    ("stop", "halt", "shop"),
    ("large", "big", "barge"),
    ("truck", "lorry", "trick"),
)
_BEFORE_CONDITIONS = {"in", "on", "at", "a", "the", "is", "through", "when", "dense", "hard", "gentle"}
_BEFORE_CIRCUMSTANCES = {
    "in",
    "on",
    "at",
    "near",
    "past",
    "with",
    "without",
    "while",
    "when",
    "is",
    "are",
    "be",
    "for",
    "of",
}
_AFTER_MOVING = {"along", "in", "at", "up", "down", "by", "through", "on", "past", "between", "behind", "into", "from"}
_TEXTS = [text for text in KNOWN if text.isalpha()]
_SORTS = np.array(
    [" ".join(word.named[0].fact if word.named else word.sense for word in KNOWN[text]) for text in _TEXTS]
)
_NAMED = np.array([bool(KNOWN[text][0].named) for text in _TEXTS])
_IN_WORDS = ("description", "conditions")


def is_sound(encoder: Encoder) -> bool:
    """Whether its vectors follow meaning. Those of a plug-in may follow spelling, or nothing."""
    word, synonym, lookalike = np.split(
        encoder.embed([text for texts in zip(*_TRIALS, strict=True) for text in texts]), 3
    )
    alike, unlike = (word * synonym).sum(axis=1), (word * lookalike).sum(axis=1)
    strangers = (word * np.roll(synonym, 1, axis=0)).sum(axis=1)
    return bool(np.mean(alike > unlike + 0.05) >= SOUND and strangers.mean() < SAME_SENSE - 0.15)


def with_guesses(words: Sequence[Word], encoder: Encoder) -> list[Word]:
    """Each unknown word takes the sense of the nearest known one, or none, where that is plain."""
    if all(word.sense != UNKNOWN for word in words) or not is_sound(encoder):
        return list(words)
    vectors, found = encoder.embed(_TEXTS), []
    for at, word in enumerate(words):
        if word.sense != UNKNOWN:
            found.append(word)
            continue
        cosines = vectors @ encoder.embed([word.text])[0]
        is_last_noun = at == len(words) - 1 and at and words[at - 1].text in ("a", "an", "the")
        unlikely = _NAMED | np.isin(_SORTS, list(GRADED)) if is_last_noun else _NAMED
        guess = _noun(words, at, cosines) or _nearest(word.text, np.where(unlikely, -1, cosines))
        found += guess or [Word("", word.text) if _is_idle(words, at, cosines, encoder) else word]
    return found


def _nearest(text: str, cosines: np.ndarray) -> list[Word]:
    best = int(cosines.argmax())
    sort = _SORTS[best]
    if POLAR & set(sort.split()) or (sort in GRADED and text.startswith(("un", "in", "non", "dis"))):
        return []  # it may be the opposite
    plain = cosines[best] >= max(SAME_SENSE, cosines[sort != _SORTS].max() + CLEAR_LEAD)
    return standing_for(_TEXTS[best], text) if plain else []


def _noun(words: Sequence[Word], at: int, cosines: np.ndarray) -> list[Word]:
    """A description keeps its own words, so only that it is one has to be guessed."""
    text = words[at].text
    if not at or text.endswith(("ing", "ly")) or any(word.sense == "car" for word in words[at + 1 : at + 2]):
        return []
    if shaped := _nearest(text, np.where(_NAMED | np.isin(_SORTS, ("car", "unsensed")), cosines, -1)):
        return shaped if _may_stand(shaped, words[at - 1]) else []
    scores = {sort: _nearness(cosines[sort == _SORTS]) for sort in (*_IN_WORDS, "car", "unsensed")}
    second, best = sorted(scores, key=scores.__getitem__)[-2:]
    if best not in _IN_WORDS or scores[best] < max(SAME_SORT, scores[second] + CLEAR_LEAD):
        return []
    guess = standing_for(_TEXTS[int(np.where(best == _SORTS, cosines, -1).argmax())], text)
    return guess if _may_stand(guess, words[at - 1]) else []


def _may_stand(guess: list[Word], before: Word) -> bool:
    return guess[0].sense != "conditions" or bool({before.sense, before.text} & _BEFORE_CONDITIONS)


def _nearness(cosines: np.ndarray) -> float:
    return float(np.sort(cosines)[-3:].mean())


def _is_idle(words: Sequence[Word], at: int, cosines: np.ndarray, encoder: Encoder) -> bool:
    """Whether the rule is the same without this word, as it is without "trundling" in "trundling along at 10 m/s"."""
    texts = [word.text for word in words]
    after = "".join(texts[at + 1 : at + 2]).partition(" ")[0]
    if (
        texts[at].endswith("ing")
        and after in _AFTER_MOVING
        and all(word.sense in ("never", "no", "bad") for word in words[:at])
    ):
        foreign = np.isin(_SORTS, ("unsensed", *_IN_WORDS))
        return _nearness(cosines[~foreign]) - _nearness(cosines[foreign]) >= OF_DRIVING
    before = next((text for text in reversed(texts[:at]) if text not in ("", "a", "an", "the")), "")
    ends_a_phrase = not after or words[at + 1].sense in ("when", UNKNOWN) or after in _BEFORE_CIRCUMSTANCES
    if (not at and not texts[at].endswith(("ing", "ly"))) or (
        before in _BEFORE_CIRCUMSTANCES and (ends_a_phrase or after == "to")
    ):
        return False  # it may be an instruction, or the circumstance that the rule is about
    whole, without = encoder.embed([" ".join(filter(None, each)) for each in (texts, texts[:at] + texts[at + 1 :])])
    return bool(whole @ without >= HARDLY_CHANGED)
