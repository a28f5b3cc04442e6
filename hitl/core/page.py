"""HTML pages that need no network. Templates are named from the package's root, and most extend core/base.html."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from hitl.core.errors import HitlError
from hitl.core.files import replacing

MISSING = "\N{EN DASH}"
PAGE_SUFFIXES = (".html", ".htm")


def require_page_name(path: Path | str) -> None:
    if Path(path).suffix.lower() not in PAGE_SUFFIXES:
        raise HitlError(f"The page needs a name that ends in .html, not {path}.")


def render_page(template: str, **values: Any) -> str:
    """Render `template`, escaping every value that is not `Markup`. Filters: `number`, `percent` and `span`."""
    loader = FunctionLoader(_source)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"number": number, "percent": percent, "span": span}
    return environment.get_template(template).render(plotly=get_plotlyjs, **values)


def write_page(path: Path, template: str, **values: Any) -> Path:
    return save_page(path, render_page(template, **values))


def save_page(path: Path, page: str) -> Path:
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")  # a file name need not be valid text
    return path


def _source(template: str) -> str:
    """Found through its package, which in an editable install need not lie under hitl/."""
    *packages, name = template.split("/")
    return files(".".join(["hitl", *packages])).joinpath(name).read_text(encoding="utf-8")


def number(value: float | None, digits: int = 0) -> str:
    return MISSING if value is None else f"{value:z,.{digits}f}"


def percent(value: float | None, digits: int = 1) -> str:
    """A fraction in per cent, with more digits where rounding would pass a rare event off as none."""
    if value is None:
        return MISSING
    while 0 < min(abs(value), abs(1 - value)) < 0.005 / 10**digits and digits < 6:
        digits += 1
    return f"{value:z.{digits}%}"


def span(interval: Sequence[float] | None, unit: str = "", digits: int = 1) -> str:
    """An interval as 'low to high', with digits enough to tell them apart. With the unit '%', its ends are fractions.

    One without width is left out: it only says that the sample had no spread.
    """
    if not interval:
        return ""
    in_words = percent if unit == "%" else number
    for shown in range(digits, digits + 4):
        low, high = (in_words(end, shown) for end in interval)
        if low != high:
            return f"{low} to {high}"
    return ""
