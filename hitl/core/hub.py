"""Pretrained models, from the Hugging Face hub or a folder. One with a part missing is completed or refused."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hitl.core.errors import HitlError, missing_extra

log = logging.getLogger(__name__)

VOCABULARIES = ("tokenizer.json", "vocab.*", "*.model")  # a tokenizer reads its words from one of these
_SETTINGS = ("config.json", "open_clip_config.json", "tokenizer_config.json", "*tokens*.json", "merges.txt")
_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"  # which even an empty SentencePiece tokenizer has


def model_folder(name: str, weights: str) -> Path:
    """A local folder, or that of a repository. The hub is not asked when its client knows the copy here to be whole."""
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import get_cached_repo_tree, snapshot_download
    from huggingface_hub.errors import CachedRepoTreeNotFoundError, LocalEntryNotFoundError

    wanted: dict[str, Any] = {"allow_patterns": [weights, *_SETTINGS, *VOCABULARIES], "ignore_patterns": "*/*"}
    with loading(name):
        with suppress(CachedRepoTreeNotFoundError, LocalEntryNotFoundError):
            get_cached_repo_tree(name)  # without this listing, the client takes any part of a model for the whole
            return Path(snapshot_download(name, local_files_only=True, **wanted))
        log.info("Downloading %s (once)", name)
        return Path(snapshot_download(name, **wanted))


def model_identity(name: str) -> str:
    """What the cache knows a model by. A local one whose weights, settings or words have changed is another."""
    if not (folder := Path(name)).is_dir():
        return name
    files = {file for pattern in ("*.safetensors", *_SETTINGS, *VOCABULARIES) for file in folder.glob(pattern)}
    return f"{folder.resolve()} {sorted((file.name, file.stat().st_mtime_ns) for file in files if file.exists())}"


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Say why the model could not be loaded. The libraries raise many unrelated types."""
    try:
        yield
    except HitlError:
        raise
    except Exception as error:
        if isinstance(error, ImportError) and ("timm" in str(error) or "torchvision" in str(error).lower()):
            raise missing_extra("vision") from None
        raise cannot_load(name, str(error).strip().partition("\n")[0].rstrip(".")[:300]) from None


def check_tokenizer(name: str, tokenizer: Any) -> None:
    """Without its vocabulary file, transformers builds a tokenizer that reads every text as the same unknown word."""
    if not set(tokenizer.get_vocab()) - set(tokenizer.all_special_tokens) - set(tokenizer.get_added_vocab()) - {_SPACE}:
        raise cannot_load(name, "its tokenizer's vocabulary is missing")


def cannot_load(name: str, reason: str) -> HitlError:
    advice = "Check the folder's files" if Path(name).is_dir() else "Check its name and the network, or give a folder"
    return HitlError(f"Cannot load the model '{name}': {reason}. {advice}.")
