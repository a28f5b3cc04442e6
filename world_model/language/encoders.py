"""Sentences as vectors. The network loads only when a sentence is not in the cache."""

import hashlib
import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from hitl.core.errors import HitlError
from hitl.core.files import cache_folder, replacing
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

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        missing = sorted({text for text in texts if not self._recall(text)}, key=lambda text: (len(text), text))
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            for text, vector in zip(batch, self._compute(batch), strict=True):
                self._known[text] = vector
                with replacing(self._path(text)) as partial:
                    np.save(partial, vector)
        return np.array([self._known[text] for text in texts], np.float32)

    def _recall(self, text: str) -> bool:
        if text not in self._known:
            try:
                self._known[text] = np.load(self._path(text))
            except (OSError, ValueError, EOFError):  # absent or damaged
                return False
        return True

    def _path(self, text: str) -> Path:
        return self._shelf / f"{_digest(text)}.npy"

    @cached_property
    def _shelf(self) -> Path:
        return cache_folder() / "sentences" / _digest(model_identity(self.name, _WEIGHTS))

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
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self._folder, trust_remote_code=False)
            network = transformers.AutoModel.from_pretrained(
                self._folder, use_safetensors=True, trust_remote_code=False
            )
            return tokenizer, network.eval()
        except (OSError, ValueError) as error:
            raise cannot_load(self.name, error) from None

    def _compute(self, texts: list[str]) -> np.ndarray:
        tokenizer, network = self._network
        import torch

        tokens = tokenizer(texts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        with torch.inference_mode():
            summed = (network(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1)
        return torch.nn.functional.normalize(summed.float()).numpy()


def model_folder(name: str, weights: str) -> Path:
    """A local folder, or that of a Hugging Face repository. The hub is asked only if the `weights` file is not here."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        if isinstance(cached := try_to_load_from_cache(name, weights), str):
            return Path(cached).parent
        # The weights come last, so that their presence means a whole download.
        snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.model"], ignore_patterns="*/*")
        return Path(snapshot_download(name, allow_patterns=weights))
    except Exception as error:  # the hub client raises many unrelated types
        raise cannot_load(name, error) from None


def model_identity(name: str, weights: str) -> str:
    """What a cache knows a model by. A local one that is trained further is another."""
    file = Path(name, weights)
    return f"{file.resolve()}@{file.stat().st_mtime_ns}" if file.is_file() else name


def cannot_load(name: str, error: Exception) -> HitlError:
    reason = str(error).strip().partition("\n")[0].rstrip(".")[:160]
    return HitlError(f"Cannot load the model '{name}': {reason}. Check its name and the network, or give a folder.")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
