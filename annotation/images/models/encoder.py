"""Image and text encoders. Heavy libraries load only when something is not in the cache."""

import logging
from collections.abc import Sequence
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from PIL import Image

from hitl.core.errors import HitlError, missing_extra
from hitl.core.hub import check_tokenizer, loading, model_folder, model_identity
from hitl.world_model.defaults import IMAGE_MODEL

_WEIGHTS = "open_clip_model.safetensors"
_CPU_BATCH = 2  # a larger one's activations fall out of the processor's cache

log = logging.getLogger(__name__)


class ImageEncoder(Protocol):
    """Puts images and phrases in one space. Vectors need not have unit length."""

    @property
    def name(self) -> str:
        """Identifies the weights in the cache."""

    def images(self, images: Sequence[Image.Image]) -> tuple[np.ndarray, ...]:
        """Each image's meaning (n, d), comparable with phrases, then one or more looks (n, any), for images only."""

    def phrases(self, phrases: Sequence[str]) -> np.ndarray:
        """(n, d)"""


class OpenClip:
    """Any open_clip model: a Hugging Face repository, a local folder, or 'ARCHITECTURE:TAG' as open_clip lists it."""

    def __init__(self, model: str = IMAGE_MODEL) -> None:
        self.model = model.removeprefix("hf-hub:").removeprefix("local-dir:")

    @cached_property
    def name(self) -> str:
        return model_identity(self.model)

    def images(self, images: Sequence[Image.Image]) -> tuple[np.ndarray, ...]:
        """There are two looks. The mean patch of the last block but one keeps detail that captions leave out."""
        network, preprocess = self._network
        import torch

        from hitl.annotation.images.models.precision import device, quickly

        pixels, vectors = torch.stack([preprocess(image) for image in images]).to(device()), []
        with quickly(network.visual):
            for batch in pixels.split(_CPU_BATCH if device() == "cpu" else len(pixels)):
                output = network.visual.forward_intermediates(batch)
                blocks = output["image_intermediates"]
                vectors.append((output["image_features"], blocks[-2].float().mean(dim=(2, 3)), _texture(blocks)))
        return tuple(torch.cat(kind).float().cpu().numpy() for kind in zip(*vectors, strict=True))

    def phrases(self, phrases: Sequence[str]) -> np.ndarray:
        network, _ = self._network
        from hitl.annotation.images.models.precision import device, quickly

        with quickly(network.text if hasattr(network, "text") else network.transformer):
            return network.encode_text(self._tokenizer(list(phrases)).to(device())).float().cpu().numpy()

    def check(self) -> None:
        """Fetch the model if it is not here yet, or say why it cannot be used."""
        if not (self.folder / _WEIGHTS).is_file() or not (self.folder / "open_clip_config.json").is_file():
            raise HitlError(f"'{self.model}' is not an open_clip model: it needs open_clip_config.json and {_WEIGHTS}.")

    @cached_property
    def folder(self) -> Path:
        """Where the weights are, after downloading them if need be."""
        if find_spec("open_clip") is None:
            raise missing_extra("vision")
        return model_folder(_repository(self.model), _WEIGHTS)

    @cached_property
    def _tokenizer(self) -> Any:
        import open_clip

        with loading(self.model):
            tokenizer = open_clip.get_tokenizer(f"local-dir:{self.folder}")
        if isinstance(tokenizer, open_clip.tokenizer.HFTokenizer):  # CLIP's own vocabulary ships with open_clip
            check_tokenizer(self.model, tokenizer.tokenizer)
        return tokenizer

    @cached_property
    def _network(self) -> tuple[Any, Any]:
        self.check()
        log.info("Loading %s", self.model)
        source = f"local-dir:{self.folder}"
        import open_clip
        import torch
        from safetensors.torch import load_file

        from hitl.annotation.images.models.precision import device

        # Building the network empty and mapping the file into it saves initialising weights only to replace them.
        logging.getLogger("open_clip.factory").setLevel(logging.ERROR)  # it would warn that they are random
        with loading(self.model):
            with torch.device("meta"):
                network, _, preprocess = open_clip.create_model_and_transforms(
                    source, load_weights=False, device="meta"
                )
            network.load_state_dict(load_file(self.folder / _WEIGHTS), strict=False, assign=True)
            if any(tensor.is_meta for tensor in (*network.parameters(), *network.buffers())):
                network = open_clip.create_model(source)  # some, such as CLIP's causal mask, are not in the file
        return network.float().to(device()).eval(), preprocess


def _texture(blocks: Sequence[Any]) -> Any:
    """(n, channels): how much each feature varies across the image, in blocks (n, channels, height, width).

    It is summed over the blocks a quarter, half and three quarters of the way in, which see edges, parts and clutter.
    """
    from torch.nn.functional import avg_pool2d, normalize, pad

    chosen = [blocks[max(len(blocks) * quarter // 4 - 1, 0)].float() for quarter in (1, 2, 3)]
    spreads = [normalize(avg_pool2d(block, 2).std(dim=(2, 3), correction=0)) for block in chosen]
    return sum(pad(spread, (0, spreads[-1].shape[1] - spread.shape[1])) for spread in spreads)  # convnets widen


def load_encoder(model: str | ImageEncoder) -> ImageEncoder:
    return _shared(model) if isinstance(model, str) else model


@cache
def _shared(model: str) -> OpenClip:
    return OpenClip(model)


def _repository(model: str) -> str:
    architecture, _, tag = model.partition(":")
    if not tag or Path(model).is_dir():
        return model
    import open_clip

    return open_clip.get_pretrained_cfg(architecture, tag).get("hf_hub", model).rstrip("/")
