"""Vision-language models that write text: run here with transformers, or behind an OpenAI-compatible endpoint."""

import logging
import re
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, Protocol

from PIL import Image

from hitl.annotation.images.models.cache_keys import picture_key
from hitl.annotation.images.models.endpoint import Endpoint
from hitl.annotation.images.pictures import Picture, shrunk
from hitl.core.cache import Cache
from hitl.core.errors import HitlError
from hitl.core.hub import check_tokenizer, loading, model_identity

DEFAULT_GENERATOR = "HuggingFaceTB/SmolVLM-500M-Instruct"
_CAPTION = "Describe this image in detail: the objects and their colours, the place, the light and the weather."

log = logging.getLogger(__name__)

Prompt = Sequence[str | Image.Image]


class Generator(Protocol):
    @property
    def name(self) -> str:
        """Identifies the model in the cache."""

    def generate(self, prompt: Prompt, max_tokens: int) -> str:
        """The reply to one message of text and images."""


class LocalGenerator:
    """Any image-text-to-text model of transformers, by repository or folder."""

    def __init__(self, name: str = DEFAULT_GENERATOR) -> None:
        self.model, self.name = name, model_identity(name)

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
        images = [shrunk(part) for part in prompt if not isinstance(part, str)]
        inputs = processor(text=text, images=images or None, return_tensors="pt")
        limit = model.config.get_text_config().max_position_embeddings
        if inputs["input_ids"].shape[1] > limit:
            raise HitlError(f"The prompt is longer than the {limit} tokens of {self.model}. Lower --sample.")
        return inputs.to(model.device, model.dtype)

    def _decode(self, inputs: Any, max_tokens: int, skip: int) -> str:
        model, processor = self._loaded
        tokens = model.generate(**inputs, max_new_tokens=max_tokens, do_sample=False, no_repeat_ngram_size=6)
        text = processor.decode(tokens[0, skip:], skip_special_tokens=True).strip()
        if tokens.shape[1] - skip >= max_tokens and (finished := re.match(r"(?s).*([^\W\d][.!?](?!\S)|\n)", text)):
            return finished[0].strip()  # without the sentence that the limit cut short
        return text

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        log.info("Loading %s", self.model)
        from transformers import AutoModelForImageTextToText, AutoProcessor

        from hitl.annotation.images.models.precision import cpu_has_bf16, device

        dtype = "bfloat16" if device() != "cpu" or cpu_has_bf16() else "float32"
        with loading(self.model):
            model = AutoModelForImageTextToText.from_pretrained(self.model, dtype=dtype, use_safetensors=True)
            processor = AutoProcessor.from_pretrained(self.model)
        check_tokenizer(self.model, processor.tokenizer)
        processor.image_processor.do_image_splitting = False  # SmolVLM would read each image as 17
        return model.to(device()), processor


def load_generator(model: str | Generator | None, endpoint: str | None = None) -> Generator:
    if endpoint is not None:
        if not isinstance(model, str):
            raise HitlError("Name the endpoint's model with --generator.")
        return Endpoint(endpoint, model)
    return _shared(model or DEFAULT_GENERATOR) if model is None or isinstance(model, str) else model


def caption(generator: Generator, picture: Picture) -> str:
    def describe() -> str:
        if not (text := " ".join(generator.generate([picture.open(), _CAPTION], 80).split())):
            raise HitlError(f"{generator.name} gave an empty caption for {picture.name}. Try again, or another model.")
        return text

    return Cache(f"captions {generator.name}").text(picture_key(picture), describe)


@cache
def _shared(model: str) -> LocalGenerator:
    return LocalGenerator(model)
