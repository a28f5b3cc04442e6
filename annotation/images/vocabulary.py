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
PLAIN_RIVALS = 10  # a phrase that fewer others beat is seen in an image
FAINT_RIVALS = 40  # and with fewer than this, it is seen if it is also the best of its kind
FAINT = 1  # the clarity of such a phrase
MODIFIER_RIVALS = 3  # the limit among the compositions of one head
_TIE = 1e-5  # so that rounding never has a phrase beat itself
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
        number = {head: place for place, family in enumerate(families()) for head in family["heads"]}
        # Phrases of one kind answer one question: which vehicle it is, or what is so of the vehicle.
        self._kinds = np.array([2 * number[phrase.head or phrase.text] + bool(phrase.head) for phrase in self._base])
        self.concepts = self.embed(self._base)  # (phrases, d), heads first
        self._centre = self.concepts.mean(axis=0)
        self._base_directions = self._directions(self._base, self.concepts)

    def embed(self, phrases: Iterable[Phrase]) -> np.ndarray:
        return embed_phrases([phrase.text for phrase in phrases], self.encoder)

    def subjects(self, meaning: np.ndarray) -> list[str]:
        """The heads that these images (n, d) show most, in order."""
        heads = list(self._modifiers)
        votes = softmax(_LOGIT_SCALE * meaning @ self.concepts[: len(heads)].T, axis=1).mean(axis=0)
        return [heads[index] for index in np.argsort(-votes)[:SUBJECTS]]

    def about(self, meaning: np.ndarray) -> list[Phrase]:
        """The base phrases, and every composition of the subjects of these images (n, d)."""
        composed = [compose(head, modifier) for head in self.subjects(meaning) for modifier in self._modifiers[head]]
        return list(dict.fromkeys(self._base + composed))

    def salience(self, phrases: Sequence[Phrase], contrasts: np.ndarray, examples: np.ndarray) -> np.ndarray:
        """(n, phrases): how well each phrase names a contrast (n, d) and is true of the example (n, d) that shows it.

        Contrast alone would call red traffic lights 'a red bus'. Both terms are in standard deviations of the base
        phrases, so scores compare between searches.
        """
        vectors = self.embed(phrases)
        contrast = _standardised(contrasts, self._directions(phrases, vectors), self._base_directions)
        return contrast + FIT_WEIGHT * _standardised(examples, vectors, self.concepts)

    def clarity(self, phrases: Sequence[Phrase], meaning: np.ndarray) -> np.ndarray:
        """(n, phrases): 0 where a phrase is not seen in an image (n, d), else FAINT or, with fewer rivals, more.

        To fit one image better than another is not to be in it: 'a river' fits a green light better than a red one.
        So a phrase must beat nearly all the base phrases.
        """
        vectors = self.embed(phrases)
        fits, usual = meaning @ vectors.T + _TIE, meaning @ self.concepts.T
        rivals = _count_above(usual, fits)
        kinds = self._kinds[(self._centred(vectors) @ self._centred(self.concepts).T).argmax(axis=1)]
        best = np.stack([usual.max(axis=1, where=self._kinds == k, initial=-1) for k in range(kinds.max() + 1)], axis=1)
        faint = (rivals < FAINT_RIVALS) & (fits >= best[:, kinds])
        clarity = np.where(rivals < PLAIN_RIVALS, FAINT + PLAIN_RIVALS - rivals, FAINT * faint)
        heads = np.array([phrase.head for phrase in phrases])
        for head in set(heads) - {phrase.head for phrase in self._base}:
            # 'A cyclist with an umbrella' fits any cyclist well, so each half must hold by itself.
            composed, alone = fits[:, heads == head], usual[:, [self._base.index(Phrase(head))]]
            modifier_holds = (_count_above(composed, composed) < MODIFIER_RIVALS) & (composed > alone)
            clarity[:, heads == head] *= modifier_holds & (_count_above(usual, alone) < 2 * PLAIN_RIVALS)
        return clarity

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


def _count_above(rivals: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """(n, h): in each row, how many `rivals` (n, r) exceed each of `fits` (n, h)."""
    at_most = [np.searchsorted(row, own, side="right") for row, own in zip(np.sort(rivals), fits, strict=True)]
    return rivals.shape[1] - np.array(at_most, np.int16).reshape(fits.shape)


def _standardised(queries: np.ndarray, vectors: np.ndarray, base: np.ndarray) -> np.ndarray:
    usual = queries @ base.T
    return (queries @ vectors.T - usual.mean(axis=1, keepdims=True)) / (usual.std(axis=1, keepdims=True) + 1e-9)
