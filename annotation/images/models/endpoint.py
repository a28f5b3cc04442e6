"""A vision-language model behind an OpenAI-compatible address."""

import os
from collections.abc import Sequence
from typing import Any

from PIL import Image
from pydantic import HttpUrl, ValidationError

from hitl.annotation.images.pictures import data_uri, shrunk
from hitl.core.errors import HitlError, require_extra

KEY_VARIABLE = "HITL_API_KEY"
RETRIES = 4  # after a rate limit, a server's error or a lost connection
TIMEOUT = 300  # s
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")
_CUT_OFF = ("length", "content_filter")


class Endpoint:
    """A model behind `url`/chat/completions. The key, if one is needed, comes from HITL_API_KEY."""

    def __init__(self, url: str, model: str) -> None:
        require_extra("vision", "A model at an endpoint", "openai")
        try:
            HttpUrl(url)
        except ValidationError:
            raise HitlError(f"'{url}' is not an endpoint's address. Give it as in http://HOST:PORT/v1.") from None
        self.url, self.model = url.strip().rstrip("/").removesuffix("/chat/completions"), model
        self.name = f"{model} at {self.url}"
        self._sampling = {"temperature": 0}

    def generate(self, prompt: Sequence[str | Image.Image], max_tokens: int) -> str:
        """The whole reply, never an empty or cut-off one.

        The length is asked for in words. A hard limit has two names, cuts sentences short, and can be spent on a
        model's reasoning before it says anything.
        """
        parts = [*prompt, f"Answer in at most {max(max_tokens * 3 // 4, 1)} words."]
        completion = self._complete([{"role": "user", "content": [_wire_part(part) for part in parts]}])
        try:
            choice = completion.choices[0]
            text = (choice.message.content or "").strip()
        except (LookupError, TypeError, AttributeError):
            raise HitlError(f"{self.url} did not answer with a chat completion: {str(completion)[:300]!r}.") from None
        if choice.finish_reason in _CUT_OFF or not text:
            fault = f"was cut off ({choice.finish_reason})" if choice.finish_reason in _CUT_OFF else "was empty"
            raise HitlError(
                f"A reply of {self.name} {fault}, and is not used. Run again, which reuses the captions so far, or "
                "raise the server's limit on length, or choose another model."
            )
        return text

    def _complete(self, messages: list[dict[str, Any]]) -> Any:
        import openai

        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not key.isascii() or not key.isprintable():
            raise HitlError(f"{KEY_VARIABLE} has characters that no key has. Paste it again.")
        try:
            with openai.OpenAI(
                base_url=self.url,
                api_key=key or "none",
                max_retries=RETRIES,
                timeout=TIMEOUT,
                http_client=openai.DefaultHttpxClient(follow_redirects=False),  # images go only where they were sent
            ) as client:
                request: dict[str, Any] = {"model": self.model, "messages": messages, **self._sampling}
                # The client adds the user's OpenAI account from the environment, which is not meant for this address.
                headers = {name: openai.omit for name in client.default_headers if name.lower() not in _PLAIN_HEADERS}
                authorization = {"Authorization": f"Bearer {key}" if key else openai.omit}
                return client.chat.completions.create(**request, extra_headers=headers | authorization)
        except openai.APIStatusError as error:
            if error.status_code in (400, 422) and self._sampling and "temperature" in error.response.text:
                self._sampling = {}  # reasoning models take only their own
                return self._complete(messages)
            said = f"{self.url} answered {error.status_code}: {error.response.text[:300]!r}"
            raise HitlError(f"{said}. {_advice(error.status_code)}") from None
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            raise HitlError(f"Cannot reach {self.url}: {cause}. Give its address, as in http://HOST:PORT/v1.") from None
        except ValueError:
            raise HitlError(f"{self.url} did not answer with a chat completion: its reply is not JSON.") from None


def _advice(status: int) -> str:
    if status in (401, 403):
        return f"Check {KEY_VARIABLE}."
    if status == 429 or status >= 500:
        return f"It was asked {RETRIES + 1} times. Run again later, which reuses the captions so far."
    if status == 413:
        return "Lower --sample."
    return "Check the address and the model's name."


def _wire_part(part: str | Image.Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": data_uri(shrunk(part))}}
