"""Vision-language models that write text: run here with transformers, or behind an OpenAI-compatible endpoint."""

import base64
import logging
import os
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, Protocol

from PIL import Image

from hitl.annotation.images.cache import Cache
from hitl.annotation.images.pictures import Picture, to_bytes
from hitl.core.errors import HitlError, missing_extra
from hitl.world_model.language.encoders import cannot_load

DEFAULT_GENERATOR = "HuggingFaceTB/SmolVLM-500M-Instruct"
KEY_VARIABLE = "HITL_API_KEY"
_LONGEST_SIDE = 512  # px
_CAPTION = "Describe this image in detail: the objects and their colours, the place, the light and the weather."

log = logging.getLogger(__name__)

Prompt = Sequence[str | Image.Image]


class Generator(Protocol):
    @property
    def name(self) -> str:
        """Identifies the model in the cache."""

    def generate(self, prompt: Prompt, max_tokens: int) -> str:
        """The reply to one message of text and images."""


class Endpoint:
    """A model behind `url`/chat/completions. The key, if one is needed, comes from HITL_API_KEY."""

    def __init__(self, url: str, model: str) -> None:
        self.url, self.model = url.rstrip("/").removesuffix("/chat/completions"), model
        self.name = f"{model} at {self.url}"

    def generate(self, prompt: Prompt, max_tokens: int) -> str:
        import httpx

        message = {"role": "user", "content": [_wire_part(part) for part in prompt]}
        request = {"model": self.model, "messages": [message], "max_tokens": max_tokens, "temperature": 0}
        headers = {"Authorization": f"Bearer {key}"} if (key := os.environ.get(KEY_VARIABLE, "").strip()) else {}
        try:
            reply = httpx.post(f"{self.url}/chat/completions", json=request, headers=headers, timeout=300)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise HitlError(f"Cannot reach {self.url}: {error}. Give its address, as in http://HOST:PORT/v1.") from None
        if not reply.is_success:
            advice = f"Check {KEY_VARIABLE}." if reply.status_code in (401, 403) else "Check the model's name."
            raise HitlError(f"{self.url} answered {reply.status_code}: {reply.text[:300]!r}. {advice}")
        try:
            return reply.json()["choices"][0]["message"]["content"].strip()
        except (ValueError, LookupError, TypeError, AttributeError):
            raise HitlError(f"{self.url} did not answer with a chat completion: {reply.text[:300]!r}.") from None


class LocalGenerator:
    """Any image-text-to-text model of transformers, by repository or folder."""

    def __init__(self, name: str = DEFAULT_GENERATOR) -> None:
        self.name = name

    def generate(self, prompt: Prompt, max_tokens: int) -> str:
        inputs = self._inputs(prompt)
        return self._decode(inputs, max_tokens, skip=inputs["input_ids"].shape[1])

    def describe_shift(
        self, target: Sequence[Image.Image], reference: Sequence[Image.Image], question: str, max_tokens: int
    ) -> str:
        """Answer `question` about an image whose visual features are the target's mean less the reference's."""
        import torch

        model, _ = self._loaded
        with torch.inference_mode():
            means = [torch.stack([self._features(i) for i in images]).mean(dim=0) for images in (target, reference)]
            inputs = self._inputs([target[0].resize((224, 224)), question])
            embeddings = model.get_input_embeddings()(inputs["input_ids"])
            embeddings[inputs["input_ids"] == model.config.image_token_id] = means[0] - means[1]
        return self._decode(
            {"inputs_embeds": embeddings, "attention_mask": inputs["attention_mask"]}, max_tokens, skip=0
        )

    def _features(self, image: Image.Image) -> Any:
        """(tokens, width), of one shape for every image so that they can be averaged."""
        import torch

        inputs = self._inputs([image.resize((224, 224))])
        visual = {name: value for name, value in inputs.items() if name.startswith(("pixel_", "image_"))}
        return torch.cat(list(self._loaded[0].get_image_features(**visual).pooler_output))

    def _inputs(self, prompt: Prompt) -> Any:
        model, processor = self._loaded
        content = [{"type": "text", "text": part} if isinstance(part, str) else {"type": "image"} for part in prompt]
        text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        images = [_small(part) for part in prompt if not isinstance(part, str)]
        inputs = processor(text=text, images=images or None, return_tensors="pt")
        limit = model.config.get_text_config().max_position_embeddings
        if inputs["input_ids"].shape[1] > limit:
            raise HitlError(f"The prompt is longer than the {limit} tokens of {self.name}. Lower --sample.")
        return inputs.to(model.device, model.dtype)

    def _decode(self, inputs: Any, max_tokens: int, skip: int) -> str:
        model, processor = self._loaded
        tokens = model.generate(**inputs, max_new_tokens=max_tokens, do_sample=False, no_repeat_ngram_size=6)
        return processor.decode(tokens[0, skip:], skip_special_tokens=True).strip()

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        log.info("Loading %s", self.name)
        from transformers import AutoModelForImageTextToText, AutoProcessor

        from hitl.annotation.images.precision import cpu_has_bf16, device

        dtype = "bfloat16" if device() != "cpu" or cpu_has_bf16() else "float32"
        try:
            model = AutoModelForImageTextToText.from_pretrained(self.name, dtype=dtype, use_safetensors=True)
            processor = AutoProcessor.from_pretrained(self.name)
        except ImportError:
            raise missing_extra("vision") from None
        except (OSError, ValueError) as error:
            raise cannot_load(self.name, error) from None
        processor.image_processor.do_image_splitting = False  # SmolVLM would read each image as 17
        return model.to(device()), processor


def load_generator(model: str | Generator | None, endpoint: str | None = None) -> Generator:
    if endpoint is not None:
        if not isinstance(model, str):
            raise HitlError("Name the endpoint's model with --generator.")
        return Endpoint(endpoint, model)
    return _shared(model or DEFAULT_GENERATOR) if model is None or isinstance(model, str) else model


def caption(generator: Generator, picture: Picture) -> str:
    with Cache() as kept:
        text = kept.text(
            f"captions {generator.name}", picture, lambda: generator.generate([picture.open(), _CAPTION], 80)
        )
    return " ".join(text.split())


@cache
def _shared(model: str) -> LocalGenerator:
    return LocalGenerator(model)


def _small(image: Image.Image) -> Image.Image:
    image = image.copy()
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    return image


def _wire_part(part: str | Image.Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    encoded = base64.b64encode(to_bytes(_small(part), "JPEG")).decode()
    return {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{encoded}"}}
