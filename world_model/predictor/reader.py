"""What an agent is told of descriptions and conditions."""

import numpy as np

from hitl.envs.words import NO_WORDS, text_of
from hitl.world_model.predictor.rulebook import Rulebook


class WordReader:
    def __init__(self, book: Rulebook) -> None:
        self._book = book
        self._sketches: dict[int, np.ndarray] = {}

    def of_concern(self, codes: np.ndarray) -> np.ndarray:
        return self._book.of_a_kind(codes)

    def meanings(self, codes: np.ndarray, size: int) -> np.ndarray:
        """A fixed random projection, which keeps texts that are alike close together."""
        met, places = np.unique(codes, return_inverse=True)
        if new := [code for code in met.tolist() if code != NO_WORDS and code not in self._sketches]:
            vectors = self._book.senses.description_encoder.embed([text_of(code) for code in new])
            projection = np.random.default_rng(0).normal(size=(vectors.shape[1], size)) / np.sqrt(size)
            self._sketches |= {code: vector @ projection for code, vector in zip(new, vectors, strict=True)}
        return np.reshape([self._sketches.get(code, np.zeros(size)) for code in met.tolist()], (-1, size))[places]
