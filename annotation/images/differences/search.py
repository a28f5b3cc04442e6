"""Describes what is more true of a target set than of a reference set: propose, rank, merge and test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hitl.annotation.images.differences.presence import presence
from hitl.annotation.images.differences.proposers import PROPOSERS, propose
from hitl.annotation.images.differences.rankers import LEVEL, RANKERS, adjusted_p_values, auroc
from hitl.annotation.images.models.embedding import Embedded
from hitl.annotation.images.models.generators import Generator
from hitl.annotation.images.pictures import Picture
from hitl.annotation.images.vocabulary import Phrase, Vocabulary, merge
from hitl.core.errors import HitlError, unknown

EXAMPLES = 6
MAX_HYPOTHESES = 5000


@dataclass(frozen=True)
class Hypothesis:
    text: str
    score: float  # by the ranker; higher is better
    significant: bool
    p_value: float  # adjusted for all the hypotheses tried
    auroc: float
    target_share: float  # of the items in which it is seen
    reference_share: float
    paraphrases: tuple[str, ...]
    target_rows: tuple[int, ...]  # the items that fit it best
    reference_rows: tuple[int, ...]


@dataclass(frozen=True)
class DifferenceSearch:
    """How to look for differences. The counts are the paper's."""

    proposer: str = "vocabulary"
    ranker: str = "contrast"
    hypotheses: Sequence[str] = ()  # test these instead of proposing any
    top: int = 10
    rounds: int = 3
    sample: int | None = None  # images of each set in a round: 20, or 100 for the single stage
    seed: int = 0

    def __post_init__(self) -> None:
        if self.proposer not in (proposers := ["vocabulary", *PROPOSERS]):
            raise unknown("proposer", self.proposer, proposers)
        if self.ranker not in RANKERS:
            raise unknown("ranker", self.ranker, RANKERS)
        if min(self.top, self.rounds, 1 if self.sample is None else self.sample) < 1 or self.seed < 0:
            raise HitlError("--top, --rounds and --sample must be at least 1, and --seed at least 0.")
        if isinstance(self.hypotheses, str) or len(self.hypotheses) > MAX_HYPOTHESES:
            raise HitlError(f"Give the hypotheses as a list of at most {MAX_HYPOTHESES:,} phrases.")


def compare(
    target: Embedded, reference: Embedded, vocabulary: Vocabulary, generator: Generator, search: DifferenceSearch
) -> tuple[list[Hypothesis], int]:
    """The best distinct hypotheses, and how many were tried."""
    rng = np.random.default_rng(search.seed)
    phrases, unseen = _hypotheses(target, reference, vocabulary, generator, search, rng)
    vectors = vocabulary.embed(phrases)
    if search.proposer == "single-stage" and not search.hypotheses:
        scores = 1 / np.arange(1, len(phrases) + 1)
    else:
        scores = RANKERS[search.ranker](vocabulary, phrases, target.meaning, reference.meaning)
    fits = target.meaning @ vectors.T, reference.meaning @ vectors.T
    first, second = _independent(target.pictures, unseen[0]), _independent(reference.pictures, unseen[1])
    free_words = bool(search.hypotheses) or search.proposer != "vocabulary"
    present, shares = presence(vocabulary, phrases, (target.meaning[first], reference.meaning[second]), free_words)
    # Both tests must pass, and the first already allows for the number of hypotheses.
    p_values = np.maximum(adjusted_p_values(fits[0][first], fits[1][second], rng), present)
    same = np.eye(len(phrases), dtype=bool) if search.hypotheses else vocabulary.paraphrases(phrases, vectors)
    return _best([phrase.text for phrase in phrases], scores, p_values, fits, shares, same, search.top), len(phrases)


def compare_facts(
    target: Sequence[Picture],
    reference: Sequence[Picture],
    search: DifferenceSearch,
    given: Mapping[str, frozenset[str]],
) -> tuple[list[Hypothesis], int]:
    """The same for simulated scenes, whose true statements are known. No encoder has to guess.

    `given` has the statements that each of the user's hypotheses asserts. Without any, every statement is tried.
    The contrast is Cohen's h between the two shares, which counts 10% against 0% for more than 60% against 50%.
    """
    sets = target, reference
    claims = given or {fact: frozenset([fact]) for fact in sorted({f for p in (*target, *reference) for f in p.facts})}
    fits = [np.array([[claim <= p.facts for claim in claims.values()] for p in pictures], float) for pictures in sets]
    shares = np.array([fit.mean(axis=0) for fit in fits])
    contrast = 2 * (np.arcsin(np.sqrt(shares[0])) - np.arcsin(np.sqrt(shares[1])))
    rng = np.random.default_rng(search.seed)
    first, second = (fit[_independent(items, rng.permutation(len(fit)))] for fit, items in zip(fits, sets, strict=True))
    p_values = adjusted_p_values(first, second, rng)
    truth = np.concatenate(fits)
    both = truth.T @ truth
    same = both >= 0.9 * (np.diag(both)[:, None] + np.diag(both) - both)  # true of nearly the same scenes
    scores = auroc(*fits) if search.ranker == "auroc" else contrast
    found = _best(
        list(claims), scores, p_values, fits, shares, np.eye(len(claims), dtype=bool) if given else same, search.top
    )
    if given:
        return [replace(each, paraphrases=tuple(sorted(given[each.text] - {each.text}))) for each in found], len(claims)
    return [each for each in found if each.auroc > 0.5], len(claims)


def _independent(pictures: Sequence[Picture], rows: np.ndarray) -> np.ndarray:
    """Of the shuffled `rows`, one of each group. Means of groups would vary unequally, and mislead."""
    return np.array(list({pictures[row].group or row: row for row in rows}.values()), int)


def _hypotheses(
    target: Embedded,
    reference: Embedded,
    vocabulary: Vocabulary,
    generator: Generator,
    search: DifferenceSearch,
    rng: np.random.Generator,
) -> tuple[list[Phrase], list[np.ndarray]]:
    """The phrases to try, and the rows of each set on which it is fair to test them."""
    rows = [rng.permutation(len(images)) for images in (target, reference)]
    if search.hypotheses:
        return list(map(Phrase, dict.fromkeys(search.hypotheses))), rows
    if search.proposer == "vocabulary":  # it never learns which set an image is in
        return vocabulary.about(np.concatenate([target.meaning, reference.meaning])), rows
    # A generator describes the accidents of its samples too, so half of each set is kept from it for the test.
    shown, unseen = zip(*(np.array_split(order, 2) for order in rows), strict=True)
    rounds, sample = (1, 100) if search.proposer == "single-stage" else (search.rounds, 20)
    sets = target.take(shown[0]).pictures, reference.take(shown[1]).pictures
    texts = propose(PROPOSERS[search.proposer], generator, sets, rounds, search.sample or sample, rng)
    if not texts:
        raise HitlError(f"{generator.name} proposed nothing. Try a larger model, or the vocabulary proposer.")
    return list(map(Phrase, texts)), list(unseen)


def _best(
    texts: Sequence[str],
    scores: np.ndarray,
    p_values: np.ndarray,
    fits: Sequence[np.ndarray],
    shares: np.ndarray,
    same: np.ndarray,
    top: int,
) -> list[Hypothesis]:
    found = []
    for best, others in merge(np.argsort(-scores, kind="stable"), same, top).items():
        # Of the wordings of one finding, the first that is significant stands for it.
        index, *merged = sorted([best, *others], key=lambda wording: p_values[wording] > LEVEL)
        target, reference = (fit[:, index] for fit in fits)
        found.append(
            Hypothesis(
                text=texts[index],
                score=float(scores[best]),
                significant=bool(p_values[index] <= LEVEL),
                p_value=float(p_values[index]),
                auroc=float(auroc(target, reference)),
                target_share=float(shares[0, index]),
                reference_share=float(shares[1, index]),
                paraphrases=tuple(texts[other] for other in merged),
                target_rows=tuple(np.argsort(-target, kind="stable")[:EXAMPLES].tolist()),
                reference_rows=tuple(np.argsort(-reference, kind="stable")[:EXAMPLES].tolist()),
            )
        )
    return found
