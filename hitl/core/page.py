"""HTML pages that need no network. Templates are named from the package's root, and most extend core/base.html."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from hitl.core.files import replacing

MISSING = "\N{EN DASH}"


def render_page(template: str, **values: Any) -> str:
    """Render `template`, escaping every value that is not `Markup`. Filters: `number`, `percent` and `span`."""
    loader = FunctionLoader(_source)
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"number": number, "percent": percent, "span": span}
    return environment.get_template(template).render(plotly=get_plotlyjs, **values)


def write_page(path: Path, template: str, **values: Any) -> Path:
    page = render_page(template, **values)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")  # a file name need not be valid text
    return path


def _source(template: str) -> str:
    """Found through its package, which in an editable install need not lie under hitl/."""
    *packages, name = template.split("/")
    return files(".".join(["hitl", *packages])).joinpath(name).read_text(encoding="utf-8")


def number(value: float | None, digits: int = 0) -> str:
    return MISSING if value is None else f"{value:,.{digits}f}"


def percent(value: float | None, digits: int = 1) -> str:
    """A fraction in per cent, with more digits where rounding would pass a rare event off as none."""
    if value is None:
        return MISSING
    while 0 < min(value, 1 - value) < 0.005 / 10**digits:
        digits += 1
    return f"{value:.{digits}%}"


def span(interval: Sequence[float] | None, unit: str = "", digits: int = 1) -> str:
    """An interval as 'low to high'. With the unit '%', its ends are fractions."""
    if interval is None:
        return ""
    return " to ".join((percent if unit == "%" else number)(end, digits) for end in interval)
