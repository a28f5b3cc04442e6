"""What the text encoder makes of words that rule_words.toml does not have, and of clauses that name no driving."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from hitl.world_model.language.encoders import Encoder
from hitl.world_model.language.paraphrases import bank
from hitl.world_model.language.rule_words import (
    GRADED,
    KNOWN,
    POLAR,
    SLIGHT,
    UNKNOWN,
    VERBS,
    Word,
    listed,
    read_table,
    split_words,
    standing_for,
)

SAME_SENSE = 0.62  # the least cosine at which an unknown word is taken for a known one
SAME_SORT = 0.4  # and, to the nearest three, for a description or conditions
CLEAR_LEAD = 0.04  # of that word over the nearest with another sense
HARDLY_CHANGED = 0.87  # the cosine between a sentence and the same without a word that does not matter
# The suspicion, from -1 to 1, over which a word is refused: anywhere, and in the place where such words stand.
FOREIGN = {False: 0.2, True: -0.2}  # that it is of something that cannot be sensed
TURNING = {False: 0.1, True: -0.3}  # that it turns the rule round
RIDGE = 2.0
SAME_ASIDE = 0.7  # the least cosine at which a clause is taken for an aside
SURELY_FOREIGN = 0.9  # and for a circumstance that cannot be sensed
LONGER = 0.02  # added to it for each word, so that all of an aside goes
OPPOSITES = 0.1  # the lead that an aside needs over praise, which embeddings put beside blame
LONGEST_ASIDE = 10  # words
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
_BEFORE_CIRCUMSTANCES = set(listed("in, on, at, near, past, with, without, while, when, is, are, be, for, of"))
_AFTER_MOVING = {"along", "in", "at", "up", "down", "by", "through", "on", "past", "between", "behind", "into", "from"}
_TEXTS = [text for text in KNOWN if text.isalpha()]
_SORTS = np.array(
    [" ".join(word.named[0].fact if word.named else word.sense for word in KNOWN[text]) for text in _TEXTS]
)
_NAMED = np.array([bool(KNOWN[text][0].named) for text in _TEXTS])
_SUSPECT = ("foreign", "turning")
_IN_WORDS = ("description", "conditions")


def is_sound(encoder: Encoder) -> bool:
    """Whether its vectors follow meaning. Those of a plug-in may follow spelling, or nothing."""
    word, synonym, lookalike = np.split(
        encoder.embed([text for texts in zip(*_TRIALS, strict=True) for text in texts]), 3
    )
    alike, unlike = (word * synonym).sum(axis=1), (word * lookalike).sum(axis=1)
    strangers = (word * np.roll(synonym, 1, axis=0)).sum(axis=1)
    return bool(np.mean(alike > unlike + 0.05) >= SOUND and strangers.mean() < SAME_SENSE - 0.15)


def without_asides(words: Sequence[Word], encoder: Encoder) -> list[Word]:
    """Without a clause at either end such as "for safety". One such as "I hate it when" becomes a ban."""
    found = [(SAME_ASIDE, list(words))]
    for at in range(1, len(words)):
        before, after = list(words[:at]), list(words[at:])
        is_apart = "when" in (before[-1].sense, after[0].sense)  # so "do not tailgate, it is rude" does not deny twice
        ban = [Word("bad", "")]
        sort, score = _as_aside(before, encoder)
        if sort in ("remark", "complaint"):
            found.append((score, (ban if sort == "complaint" else []) + (after[1:] if after[0].text == "," else after)))
        sort, score = _as_aside(after, encoder)
        if sort in ("remark", "verdict"):
            rest = before[:-1] if before[-1].text == "," else before
            found.append((score, rest if sort == "remark" or is_apart else ban + rest))
        elif sort == "foreign" and score >= SURELY_FOREIGN and any(word.sense == UNKNOWN for word in after):
            return before + [replace(word, sense="unsensed") if word.sense == UNKNOWN else word for word in after]
    return max(found, key=lambda each: each[0])[1]


def _as_aside(words: Sequence[Word], encoder: Encoder) -> tuple[str, float]:
    """The sort of the nearest aside and how well it fits, or no sort if the words tell more than it does."""
    sorts, examples = zip(*_asides(), strict=True)
    said = {word.sense for word in words}
    senses = [{word.sense for word in example} for example in examples]
    fits = [said - SLIGHT - {"", UNKNOWN} <= each and each & POLAR <= said for each in senses]
    if len(words) > LONGEST_ASIDE or any(word.named for word in words) or not any(fits):
        return "", 0.0
    texts = [" ".join(word.text for word in each if word.text not in ("", ",")) for each in (words, *examples)]
    vectors = encoder.embed(texts)
    cosines = vectors[1:] @ vectors[0]
    at = int((cosines + OPPOSITES * (np.array(sorts) == "turning")).argmax())
    return sorts[at] if fits[at] else "", float(cosines[at]) + LONGER * sum(word.text != "," for word in words)


def with_guesses(words: Sequence[Word], encoder: Encoder) -> list[Word]:
    """Each unknown word takes the sense of the nearest known one, or none, where that is plain."""
    found = []
    for at, word in enumerate(words):
        if word.sense != UNKNOWN:
            found.append(word)
            continue
        cosines = encoder.embed(_TEXTS) @ encoder.embed([word.text])[0]
        is_last_noun = at == len(words) - 1 and at and words[at - 1].text in ("a", "an", "the")
        unlikely = _NAMED | np.isin(_SORTS, list(GRADED)) if is_last_noun else _NAMED
        is_new = word.text not in _idiomatic()
        foreign, turning = _suspicion(word.text, encoder) if is_new else (-1, -1)
        is_demanded = at and words[at - 1].sense == "must" and not (word.text.endswith("ly") or word.text in VERBS)
        turns = is_demanded or turning > TURNING[_may_judge(words, at)]
        guess = (is_new and _noun(words, at, cosines)) or _nearest(word.text, np.where(unlikely, -1, cosines))
        if guess and not (turns and guess[0].sense in ("", "rule")):
            found += guess
        elif turns or foreign > FOREIGN[_is_circumstance(words, at)]:
            found.append(Word("unsensed", word.text))
        else:
            found.append(Word("", word.text) if _is_idle(words, at, encoder) else word)
    return found


@cache
def _asides() -> list[tuple[str, list[Word]]]:
    table = read_table("rule_words.toml")["asides"]
    return [(sort, split_words(text)) for sort, texts in table.items() for text in listed(texts)]


@cache
def _idiomatic() -> set[str]:
    """The words of free paraphrases that have no sense of their own."""
    return {word.text for each in bank() if each.free for word in split_words(each.text) if word.sense == UNKNOWN}


@cache
def _examples() -> tuple[list[str], np.ndarray]:
    """Words, and for each whether it is of what cannot be sensed, and whether it may turn a rule round."""
    sorts = dict.fromkeys(sorted(_idiomatic()), "")
    for sort, words in _asides():
        if sort in _SUSPECT:
            sorts = {word.text: sort for word in words if word.sense == UNKNOWN} | sorts
    for text, sort in zip(_TEXTS, _SORTS.tolist(), strict=True):
        sorts[text] = "foreign" if sort in ("unsensed", *_IN_WORDS) else "turning" if POLAR & set(sort.split()) else ""
    return list(sorts), np.array(list(sorts.values()))[:, None] == np.array(_SUSPECT)


def _suspicion(text: str, encoder: Encoder) -> np.ndarray:
    """Both of those for a new word, from -1 to 1, by ridge regression with yes and no weighted alike."""
    texts, classes = _examples()
    vectors = np.pad(encoder.embed([*texts, text]), ((0, 0), (0, 1)), constant_values=1)
    scores = []
    for truth in classes.T:
        weighted = vectors[:-1].T * np.where(truth, (~truth).sum() / truth.sum(), 1)
        scatter = weighted @ vectors[:-1] + RIDGE * np.eye(len(weighted))
        scores.append(vectors[-1] @ np.linalg.solve(scatter, weighted @ np.where(truth, 1, -1)))
    return np.array(scores)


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


def _is_circumstance(words: Sequence[Word], at: int) -> bool:
    """Whether it stands as "gravel" does in "speeding on gravel"."""
    before = next((word.text for word in reversed(words[:at]) if word.text not in ("", "a", "an", "the")), "")
    return before in _BEFORE_CIRCUMSTANCES


def _may_judge(words: Sequence[Word], at: int) -> bool:
    """Whether it stands as "shun" or "wise" does in "always shun the left lane" and "keeping right is wise"."""
    is_first = all(word.sense in ("", "never", "no", "not", "must", "bad") for word in words[:at])
    before = [word.text for word in words[max(0, at - 2) : at]]
    return (is_first and not {"a", "at"} & set(before)) or bool({"is", "are", "be"} & set(before))


def _is_idle(words: Sequence[Word], at: int, encoder: Encoder) -> bool:
    """Whether the rule is the same without this word, as it is without "trundling" in "trundling along at 10 m/s"."""
    texts = [word.text for word in words]
    after = "".join(texts[at + 1 : at + 2]).partition(" ")[0]
    is_first = all(word.sense in ("never", "no", "bad") for word in words[:at])
    if texts[at].endswith("ing") and after in _AFTER_MOVING and is_first:
        return bool(_suspicion(texts[at], encoder)[0] <= 0)
    ends_a_phrase = not after or words[at + 1].sense in ("when", UNKNOWN) or after in {*_BEFORE_CIRCUMSTANCES, "to"}
    if (not at and not texts[at].endswith(("ing", "ly"))) or (_is_circumstance(words, at) and ends_a_phrase):
        return False  # it may be an instruction, or the circumstance that the rule is about
    whole, without = encoder.embed([" ".join(filter(None, each)) for each in (texts, texts[:at] + texts[at + 1 :])])
    return bool(whole @ without >= HARDLY_CHANGED)
