"""Whether a thing is seen in more of the target's images than of the reference's."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import hypergeom

from hitl.annotation.images.vocabulary import FAINT, PLAIN_RIVALS, Phrase, Vocabulary


def presence(
    vocabulary: Vocabulary, phrases: Sequence[Phrase], sets: Sequence[np.ndarray], free_words: bool
) -> tuple[np.ndarray, np.ndarray]:
    """For the target (n, d) and the reference (m, d): Fisher's p-values (h,), and the shares (2, h) that they test.

    'A green traffic light' describes a red one quite well, so each phrase is counted at the clarity that parts the sets
    best. These p-values do not allow for that choice, so they serve only to raise those of the permutation test.
    """
    sizes = np.array([len(meaning) for meaning in sets])
    if not sizes.all():
        return np.ones(len(phrases)), np.zeros((2, len(phrases)))
    counts = np.array(list(_counts(vocabulary, phrases, sets, free_words)))  # (ways of counting, 2, h)
    p_values = hypergeom.sf(counts[:, 0] - 1, sizes.sum(), counts.sum(axis=1), sizes[0])
    best = p_values.argmin(axis=0)
    return p_values.min(axis=0), counts[best, :, np.arange(len(phrases))].T / sizes[:, None]


def _counts(
    vocabulary: Vocabulary, phrases: Sequence[Phrase], sets: Sequence[np.ndarray], free_words: bool
) -> Iterator[list[np.ndarray]]:
    wordings = [(phrases, FAINT)]
    if free_words:
        # A bare word loses to whole captions, so 'dusk' is also looked for as 'a street, dusk'. That fits any street
        # faintly, whatever the word.
        subject = vocabulary.subjects(np.concatenate(sets))[0]
        wordings.append(([Phrase(f"{subject}, {phrase.text}") for phrase in phrases], FAINT + 1))
    for wording, least in wordings:
        clarities = [vocabulary.clarity(wording, meaning) for meaning in sets]
        for level in range(least, FAINT + PLAIN_RIVALS + 1):
            yield [(clarity >= level).sum(axis=0) for clarity in clarities]
