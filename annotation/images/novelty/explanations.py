"""What makes an image novel, in words: from the vocabulary, or by Algorithm 2 of Greer and Trivedi."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageOps

from hitl.annotation.images.differences.proposers import statements
from hitl.annotation.images.models.embedding import Embedded
from hitl.annotation.images.models.generators import Generator, caption
from hitl.annotation.images.neighbours import residuals
from hitl.annotation.images.pictures import Picture
from hitl.annotation.images.vocabulary import FAINT, PLAIN_RIVALS, Phrase, Vocabulary, merge

SUPPORT = 0.9  # an explanation must fit the image better than it fits this share of the pool
RUNNER_UP = 0.85  # and name its difference with this share of the best phrase's score
# One image has no others to outvote a slip of the encoder, so a phrase must be among its five best descriptions.
CLEAR = FAINT + PLAIN_RIVALS - 4
NOTHING = "nothing in the vocabulary sets it apart"
MAX_CLUSTERS = 12  # captions in one prompt
TURNS = {180: "an upside-down photo", 90: "a photo on its side", 270: "a photo on its side"}  # by degrees
# Shares of the cosine distance to the nearest image. Under the first after turning, the image was not upright.
UPRIGHT, PERHAPS_UPRIGHT = 0.5, 0.75
MAX_TURNED = 20  # of the novel images; each costs three more embeddings
_PHRASES = 3


def from_vocabulary(images: Embedded, reference: Embedded | None, vocabulary: Vocabulary) -> list[str]:
    """For each image, up to three phrases that name what it has and its nearest neighbours lack."""
    pool = images if reference is None else reference
    if len(pool) < 2:
        return [NOTHING] * len(images)
    phrases = vocabulary.about(images.meaning)
    vectors = vocabulary.embed(phrases)
    contrasts = residuals(images.meaning, None if reference is None else reference.meaning)
    parts = zip(*(np.array_split(rows, 1 + len(rows) // 5000) for rows in (contrasts, images.meaning)), strict=True)
    scores = np.concatenate([_credible(vocabulary, phrases, *part) for part in parts])
    scores[~supported(images.meaning, pool.meaning, vectors)] = 0
    same = vocabulary.paraphrases(phrases, vectors)
    explanations = []
    for row in scores:
        fitting = np.flatnonzero(row > 1)
        best = merge(fitting[np.argsort(-row[fitting])], same, _PHRASES)
        explanations.append("; ".join(phrases[index].text for index in best) or NOTHING)
    return explanations


def _credible(
    vocabulary: Vocabulary, phrases: Sequence[Phrase], contrasts: np.ndarray, meaning: np.ndarray
) -> np.ndarray:
    """(n, phrases): salience, or 0 for a phrase that is not clearly seen in the image or is a distant runner-up."""
    salience = vocabulary.salience(phrases, contrasts, meaning)
    return salience * (
        (vocabulary.clarity(phrases, meaning) >= CLEAR) & (salience >= RUNNER_UP * salience.max(axis=1, keepdims=True))
    )


def from_turning(
    images: Embedded, rows: Sequence[int], reference: Embedded | None, embed: Callable[[list[Image.Image]], Embedded]
) -> dict[int, str]:
    """Those of `rows` that are more ordinary once turned, with the words for it, or none if that is in doubt.

    The encoder misreads such an image with confidence: an upside-down street is 'an underpass in snow'.
    """
    pool, found = (images if reference is None else reference).meaning, {}
    if not rows or len(pool) < 2:
        return {}
    originals = (_small(images.pictures[row].open()) for row in rows)
    turned = embed([image.rotate(angle, expand=True) for image in originals for angle in TURNS]).meaning
    for row, copies in zip(rows, turned.reshape(len(rows), len(TURNS), -1), strict=True):
        likeness = np.vstack([images.meaning[row], copies]) @ pool.T
        if reference is None:
            likeness[:, row] = -1
        own, *others = np.maximum(1 - likeness.max(axis=1), 1e-3)
        if min(others) < PERHAPS_UPRIGHT * own:
            found[row] = list(TURNS.values())[np.argmin(others)] if min(others) < UPRIGHT * own else NOTHING
    return found


def _small(image: Image.Image) -> Image.Image:
    """Encoders see no more than this, and many whole photos at once would fill the memory."""
    return ImageOps.contain(image, (1024, 1024)) if max(image.size) > 1024 else image


def from_facts(pictures: Sequence[Picture], pool: Sequence[Picture]) -> list[str]:
    """For each simulated scene, the three rarest of its true statements, among those false of most of the pool."""
    counts = Counter(fact for picture in pool for fact in picture.facts)
    rare = ([fact for fact in picture.facts if counts[fact] < len(pool) / 2] for picture in pictures)
    return ["; ".join(sorted(facts, key=lambda fact: (counts[fact], fact))[:_PHRASES]) or NOTHING for facts in rare]


def supported(meaning: np.ndarray, pool: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(n, phrases): the check of an explanation against the embeddings."""
    sample = pool[:: max(1, len(pool) // 10_000)]
    return meaning @ vectors.T > np.quantile(sample @ vectors.T, SUPPORT, axis=0) + 1e-6


def algorithm_2(
    novel: Picture, clusters: Sequence[Sequence[Picture]], generator: Generator, rng: np.random.Generator
) -> str:
    """Caption the novel image and one image of each cluster, and ask what only the first caption has."""
    others = [caption(generator, cluster[int(rng.integers(len(cluster)))]) for cluster in clusters]
    listed = "\n".join(f"- {text}" for text in others)
    question = (
        f"Ordinary scenes:\n{listed}\n\nNew scene: {caption(generator, novel)}\n\n"
        "In one short phrase, what does the new scene show that none of the ordinary scenes does?"
    )
    return generator.generate([question], 40)


def consensus(answers: Sequence[str], meaning: np.ndarray, pool: np.ndarray, vocabulary: Vocabulary) -> str | None:
    """The statement that agrees most with the other resamples, among those that the image (d,) bears out."""
    phrases = [Phrase(text) for answer in answers for text in statements(answer)]
    if not phrases:
        return None
    vectors = vocabulary.embed(phrases)
    true = supported(meaning[None], pool, vectors)[0] & (vocabulary.clarity(phrases, meaning[None])[0] > 0)
    return phrases[np.where(true, vectors @ vectors.mean(axis=0), -np.inf).argmax()].text if true.any() else None


def largest_clusters(pictures: Sequence[Picture], clusters: np.ndarray, ordinary: np.ndarray) -> list[list[Picture]]:
    """The members of each cluster for which `ordinary` (n,) holds."""
    numbers, sizes = np.unique(clusters[ordinary], return_counts=True)
    largest = numbers[np.argsort(-sizes)[:MAX_CLUSTERS]]
    return [[pictures[row] for row in np.flatnonzero(ordinary & (clusters == number)).tolist()] for number in largest]
