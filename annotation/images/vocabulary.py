"""Phrases about driving images, and how well each describes a direction in the embedding space."""

import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np
from scipy.special import softmax

from hitl.annotation.images.models.embedding import embed_phrases, unit
from hitl.annotation.images.models.encoder import ImageEncoder

SUBJECTS = 4  # heads whose every composition is tried
FIT_WEIGHT = 0.5  # of being true of the images, against 1 for telling them from the others
PARAPHRASE = 0.75  # cosine between centred phrases
_LOGIT_SCALE = 100.0  # CLIP's; SigLIP's is close


@dataclass(frozen=True)
class Phrase:
    text: str
    modifier: str = ""  # phrases that share one say the same of different subjects
    head: str = ""  # and those that share this are alternatives


@cache
def families() -> list[dict[str, list[str]]]:
    return list(tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text(encoding="utf-8")).values())


def compose(head: str, modifier: str) -> Phrase:
    """'an ambulance' and 'a white {}' give 'a white ambulance'."""
    noun = head if modifier.startswith("{}") else re.sub(r"^an? ", "", head)
    return Phrase(modifier.format(noun), modifier, head)


class Vocabulary:
    """Only the heads, and each modifier once, are embedded up front: a twelfth of all the compositions."""

    def __init__(self, encoder: ImageEncoder) -> None:
        self.encoder = encoder
        self._modifiers = {head: family["modifiers"] for family in families() for head in family["heads"]}
        general = [compose(family["heads"][0], modifier) for family in families() for modifier in family["modifiers"]]
        self._base = [*map(Phrase, self._modifiers), *general]
        self.concepts = self.embed(self._base)  # (phrases, d), heads first
        self._centre = self.concepts.mean(axis=0)
        self._base_directions = self._directions(self._base, self.concepts)

    def embed(self, phrases: Iterable[Phrase]) -> np.ndarray:
        return embed_phrases([phrase.text for phrase in phrases], self.encoder)

    def about(self, meaning: np.ndarray) -> list[Phrase]:
        """The base phrases, and every composition of the subjects that these images (n, d) show most."""
        heads = list(self._modifiers)
        votes = softmax(_LOGIT_SCALE * meaning @ self.concepts[: len(heads)].T, axis=1).mean(axis=0)
        subjects = [heads[index] for index in np.argsort(-votes)[:SUBJECTS]]
        composed = [compose(head, modifier) for head in subjects for modifier in self._modifiers[head]]
        return list(dict.fromkeys(self._base + composed))

    def salience(self, phrases: Sequence[Phrase], contrasts: np.ndarray, examples: np.ndarray) -> np.ndarray:
        """(n, phrases): how well each phrase names a contrast (n, d) and is true of the example (n, d) that shows it.

        Contrast alone would call red traffic lights 'a red bus'. Both terms are in standard deviations of the base
        phrases, so scores compare between searches.
        """
        vectors = self.embed(phrases)
        contrast = _standardised(contrasts, self._directions(phrases, vectors), self._base_directions)
        return contrast + FIT_WEIGHT * _standardised(examples, vectors, self.concepts)

    def paraphrases(self, phrases: Sequence[Phrase], vectors: np.ndarray) -> np.ndarray:
        """(phrases, phrases): whether two say the same thing."""
        centred, modifiers = self._centred(vectors), np.array([phrase.modifier for phrase in phrases])
        return (centred @ centred.T >= PARAPHRASE) | ((modifiers[:, None] == modifiers) & (modifiers != ""))

    def _directions(self, phrases: Sequence[Phrase], vectors: np.ndarray) -> np.ndarray:
        """What each phrase adds to phrases in general, and to its alternatives: 'in daylight' is also 'not at dusk'."""
        general, heads = self._centred(vectors), np.array([phrase.head for phrase in phrases])
        particular = general.copy()
        for head in set(heads) - {""}:
            particular[heads == head] = unit(vectors[heads == head] - vectors[heads == head].mean(axis=0))
        return general + particular

    def _centred(self, vectors: np.ndarray) -> np.ndarray:
        return unit(vectors - self._centre)


def merge(order: Iterable[int], same: np.ndarray, count: int) -> dict[int, list[int]]:
    """The first `count` phrases in `order` that repeat no earlier one, each with the paraphrases met on the way."""
    kept: dict[int, list[int]] = {}
    for index in order:
        earlier = next((other for other in kept if same[index, other]), None)
        if earlier is not None:
            kept[earlier].append(index)
        elif len(kept) == count:
            break
        else:
            kept[index] = []
    return kept


def _standardised(queries: np.ndarray, vectors: np.ndarray, base: np.ndarray) -> np.ndarray:
    usual = queries @ base.T
    return (queries @ vectors.T - usual.mean(axis=1, keepdims=True)) / (usual.std(axis=1, keepdims=True) + 1e-9)
