"""Sentences as vectors. The network loads only when a sentence is not in the cache."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from hitl.core.cache import Cache
from hitl.core.errors import HitlError
from hitl.core.hub import VOCABULARIES, cannot_load, check_tokenizer, loading, model_folder, model_identity
from hitl.world_model.defaults import TEXT_MODEL

MAX_TOKENS = 128  # the rest of a longer text is not read
_WEIGHTS = "model.safetensors"
_BATCH = 64

log = logging.getLogger(__name__)


class Encoder(Protocol):
    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """(n, d) unit vectors. Texts that mean the same lie close together."""


class SentenceEncoder:
    """The mean token of a transformer: a Hugging Face repository or a local folder with safetensors weights."""

    def __init__(self, name: str = TEXT_MODEL) -> None:
        self.name = name
        self._known: dict[str, np.ndarray] = {}

    def check(self) -> None:
        """Fetch the model if it is not here yet, or say why that cannot be done."""
        if not (self._folder / _WEIGHTS).is_file():
            raise HitlError(f"The text encoder '{self.name}' has no {_WEIGHTS}. Name a sentence-transformers model.")
        if not any(file.is_file() for pattern in VOCABULARIES for file in self._folder.glob(pattern)):
            raise cannot_load(self.name, "its tokenizer's vocabulary is missing")

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        if unseen := {text for text in texts if text not in self._known}:
            self._learn(unseen)
        return np.array([self._known[text] for text in texts], np.float32)

    def _learn(self, texts: set[str]) -> None:
        cache = Cache(f"sentences {model_identity(self.name)}")
        self._known |= {text: np.frombuffer(kept, np.float32) for text in texts if (kept := cache.get(text))}
        missing = sorted((text for text in texts if text not in self._known), key=lambda text: (len(text), text))
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            self._known.update(zip(batch, self._compute(batch), strict=True))
            cache.put((text, self._known[text].tobytes()) for text in batch)

    @cached_property
    def _folder(self) -> Path:
        return model_folder(self.name, _WEIGHTS)

    @cached_property
    def _network(self) -> tuple[Any, Any]:
        self.check()
        log.info("Loading %s", self.name)
        import transformers

        transformers.utils.logging.disable_progress_bar()
        transformers.utils.logging.set_verbosity_error()
        with loading(self.name):
            tokenizer = transformers.AutoTokenizer.from_pretrained(self._folder, trust_remote_code=False)
            network = transformers.AutoModel.from_pretrained(
                self._folder, use_safetensors=True, trust_remote_code=False
            )
        check_tokenizer(self.name, tokenizer)
        return tokenizer, network.eval()

    def _compute(self, texts: list[str]) -> np.ndarray:
        tokenizer, network = self._network
        import torch

        tokens = tokenizer(texts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        with torch.inference_mode():
            summed = (network(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1)
        if not summed.isfinite().all():
            raise cannot_load(self.name, "it gives vectors that are not finite")
        return torch.nn.functional.normalize(summed.float()).numpy()
