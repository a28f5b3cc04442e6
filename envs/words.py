"""Descriptions and conditions as numbers, since records and kernels hold no text.

A code means something only in this process, so files hold the text, and no result may depend on a code's value.
"""

import threading

from hitl.core.errors import HitlError

NO_WORDS = 0
MAX_CHARACTERS = 1000
MAX_TEXTS = 200_000  # different ones in a process

_texts = [""]
_codes = {"": NO_WORDS}
_adding = threading.Lock()


def code_of(text: str | None) -> int:
    if text is None:
        return NO_WORDS
    if not isinstance(text, str):
        raise HitlError(f"A description or the conditions must be text, not {text!r:.80}.")
    text = text.strip()
    if text not in _codes:
        if len(text) > MAX_CHARACTERS:
            raise HitlError(f"A description may have {MAX_CHARACTERS:,} characters, and {text[:40]!r}... has more.")
        with _adding:
            if len(_texts) > MAX_TEXTS:
                raise HitlError(f"There are over {MAX_TEXTS:,} different descriptions. Leave changing numbers out.")
            if text not in _codes:
                _texts.append(text)
                _codes[text] = len(_texts) - 1
    return _codes[text]


def text_of(code: int) -> str:
    return _texts[code]


def known_texts() -> int:
    """Every code so far is below this."""
    return len(_texts)
