"""Scores for hypotheses about how a target set differs from a reference, and the test of their significance."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.stats import rankdata

from hitl.annotation.images.neighbours import residuals
from hitl.annotation.images.vocabulary import Phrase, Vocabulary

LEVEL = 0.025  # one-sided, so that comparing two sets both ways errs at most 5% of the time
SHUFFLES = 1999
_TAIL = 1.5  # standard deviations
_SPARSITY = 8  # an image twice as far from the reference counts 2**8 times as much
_ODDNESS = 3  # and one twice as far from the rest of its own set, 2**3 times less
_SURE_SHIFT = 2  # the extra weight of a difference of means that owes nothing to chance

# Phrases (h,), target (n, d) and reference (m, d) give scores (h,).
Ranker = Callable[[Vocabulary, Sequence[Phrase], np.ndarray, np.ndarray], np.ndarray]


def auroc(target: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """(h,): the chance that a target item scores (n, h) above a reference item (m, h)."""
    ranks = rankdata(np.concatenate([target, reference]), axis=0)
    return (ranks[: len(target)].mean(axis=0) - (len(target) + 1) / 2) / len(reference)


def by_auroc(
    vocabulary: Vocabulary, phrases: Sequence[Phrase], target: np.ndarray, reference: np.ndarray
) -> np.ndarray:
    """The paper's ranker: cosine similarity to the hypothesis, judged as a classifier of the two sets."""
    vectors = vocabulary.embed(phrases)
    return auroc(target @ vectors.T, reference @ vectors.T)


def by_contrast(
    vocabulary: Vocabulary, phrases: Sequence[Phrase], target: np.ndarray, reference: np.ndarray
) -> np.ndarray:
    """Names what target images have that their closest matches in the reference lack.

    Images with a close match cancel and get little weight, so a few unmatched ones are not drowned by the many. One
    that is odd in its own set too is more likely an accident. The difference of the means is added, for what both sets
    have but the target has more often.
    """
    contrasts = residuals(target, reference)
    weights = np.linalg.norm(contrasts, axis=1).astype(float) ** _SPARSITY
    if len(target) > 1:
        oddness = np.linalg.norm(residuals(target, None), axis=1)
        weights /= np.maximum(oddness, max(np.median(oddness) / 2, 1e-3)) ** _ODDNESS  # copies must not count endlessly
    weights /= max(weights.sum(), 1e-30)
    contrast = weights @ contrasts + _shift(target, reference)
    return vocabulary.salience(phrases, contrast[None], (weights @ target)[None])[0]


def _shift(target: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """(d,): the difference of the means, lengthened by the share of its square that sampling does not explain."""
    shift = target.mean(axis=0) - reference.mean(axis=0)
    by_chance = np.concatenate([target, reference]).var(axis=0).sum() * (1 / len(target) + 1 / len(reference))
    return shift * (1 + _SURE_SHIFT * max(1 - by_chance / max(shift @ shift, 1e-12), 0))


RANKERS: dict[str, Ranker] = {"contrast": by_contrast, "auroc": by_auroc}


def adjusted_p_values(target: np.ndarray, reference: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(h,): Westfall and Young's max-T permutation test on scores (n, h) and (m, h).

    A p-value is the share of shuffles of the two sets in which any hypothesis does as well as this one did, so it
    allows for the number tried and for their overlap. Each is tested for a shift of the mean and for a heavier tail.
    """
    if not len(target) or not len(reference):
        return np.ones(target.shape[1])
    scores = _standardise(np.concatenate([target, reference], dtype=np.float32))
    evidence = np.concatenate([scores, _standardise(np.maximum(scores - _TAIL, 0))], axis=1)
    in_target = (np.arange(len(evidence)) < len(target)).astype(np.float32)
    observed = (in_target @ evidence).reshape(2, -1).max(axis=0)
    best = np.concatenate(
        [
            (rng.permuted(np.tile(in_target, (len(batch), 1)), axis=1) @ evidence).max(axis=1)
            for batch in np.array_split(range(SHUFFLES), 8)
        ]
    )
    return (1 + (best[:, None] >= observed - 1e-3).sum(axis=0)) / (1 + SHUFFLES)


def _standardise(scores: np.ndarray) -> np.ndarray:
    return (scores - scores.mean(axis=0)) / np.maximum(scores.std(axis=0), 1e-4)
