"""Numbers as people write them, with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from contextlib import suppress

from babel import Locale
from babel.numbers import NumberFormatError, parse_decimal

_BY_DECIMAL_MARK = {".": Locale("en"), ",": Locale("de")}


def readings(text: str) -> dict[str, float]:
    """The finite value under each decimal mark that makes sense of the text: '1,234' has two, and '1,5' one."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    text = re.sub(r"(?<=\d)[ '\u2019](?=\d{3}(\D|$))", "", text)  # these group thousands under either mark
    values = {}
    for mark, locale in _BY_DECIMAL_MARK.items():
        with suppress(NumberFormatError, ArithmeticError, ValueError):
            values[mark] = float(parse_decimal(text, locale, strict=True))
    return {mark: value for mark, value in values.items() if math.isfinite(value) and "_" not in text}


def is_number(text: str) -> bool:
    return len(text) < 100 and bool(readings(text))
