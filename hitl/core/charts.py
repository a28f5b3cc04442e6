"""Plotly charts, as markup for a page that extends core/base.html."""

import colorsys
import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from markupsafe import Markup
from plotly.io.json import to_json_plotly

# Paul Tol's palette, which colour-blind readers can tell apart.
COLOURS = ("#0077bb", "#ee7733", "#009988", "#cc3311", "#aa4499", "#33bbee", "#999933", "#ee3377")
GREY = "#8a93a1"

Values = Sequence[Any] | np.ndarray
_STYLES: dict[str, dict[str, Any]] = {
    "line": {"mode": "lines"},
    "marked": {"mode": "lines+markers"},
    "joined": {"mode": "lines+markers"},
    "points": {"mode": "markers"},
    "steps": {"mode": "lines", "line": {"shape": "hv"}},
    "dashed": {"mode": "lines", "line": {"dash": "dash"}},
}


@dataclass(frozen=True)
class Series:
    name: str
    x: Values
    y: Values
    style: Literal["line", "marked", "joined", "points", "steps", "dashed"] = "line"
    interval: Values | None = None  # (n, 2), of y: whiskers on points, joined or not; else a band
    colour: str | None = None  # by default, that of its place
    notes: Sequence[str] | None = None  # shown on hovering over each point


def colour_of(place: int) -> str:
    """The colour of one of any number of things. Past the palette, each hue falls between the earlier ones."""
    if place < len(COLOURS):
        return COLOURS[place]
    beyond = place - len(COLOURS)
    shade = colorsys.hls_to_rgb((0.72 + 0.618034 * beyond) % 1, (0.66, 0.36)[beyond % 2], 0.7)
    return "#" + "".join(f"{round(255 * part):02x}" for part in shade)


def chart(series: Sequence[Series], x: str, y: str, *, percent: str = "", height: int = 300, **layout: Any) -> Markup:
    """A chart with the axis titles `x` and `y`.

    Both axes include zero, so that a small gap looks small. `percent` names the axes ('x', 'y' or 'xy') that
    hold fractions. `layout` is Plotly's own; its `xaxis` and `yaxis` add to the usual ones.
    """
    if not any(len(each.x) for each in series):
        return Markup('<p class="note">There is nothing to draw: no episode gave this figure.</p>')
    traces = [trace for at, each in enumerate(series) for trace in _traces(each, each.colour or colour_of(at))]
    for axis, title in (("x", x), ("y", y)):
        usual = {"title": {"text": plain(title), "standoff": 8}, "automargin": True, "zeroline": False}
        usual |= {"gridcolor": "#8a93a12e", "hoverformat": ".4~g", "rangemode": "tozero"}
        usual |= {"tickformat": ".2~%", "hoverformat": ".2~%"} if axis in percent else {}
        layout[f"{axis}axis"] = usual | layout.get(f"{axis}axis", {})
    legend = {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"}
    frame = {"showlegend": len(series) > 1, "legend": legend, "margin": {"l": 8, "r": 8, "t": 12, "b": 8}}
    clear = {"paper_bgcolor": "#0000", "plot_bgcolor": "#0000", "hoverlabel": {"namelength": -1}}
    figure = to_json_plotly({"data": traces, "layout": frame | clear | layout})
    element = Markup('<div class="chart" role="img" aria-label="{}" style="height:{}px" data-figure="{}"></div>')
    return element.format(f"{y} against {x}" if x else y, height, figure)


def plain(text: str) -> str:
    """Text that Plotly shows as it is. Unescaped, it would read tags and links in it."""
    return html.escape(text, quote=False)


def _traces(series: Series, colour: str) -> list[dict[str, Any]]:
    style, name = _STYLES[series.style], plain(series.name)
    x = [plain(value) if isinstance(value, str) else value for value in np.asarray(series.x).tolist()]
    y = np.asarray(series.y, float)
    trace = {"name": name, "legendgroup": name, "x": x, "y": y.tolist(), "cliponaxis": False, **style}
    trace["line"] = {"color": colour, "width": 2, **style.get("line", {})}
    trace["marker"] = {"color": colour, "size": 8}
    if series.notes is not None:
        trace["hovertext"] = [plain(note) for note in series.notes]
    if series.interval is None:
        return [trace]
    low, high = np.asarray(series.interval, float).reshape(-1, 2).T
    if series.style in ("joined", "points") or len(x) == 1:
        whiskers = {"array": (high - y).tolist(), "arrayminus": (y - low).tolist(), "thickness": 1.2}
        return [trace | {"error_y": whiskers | {"color": colour}}]
    band = {"x": [*x, *x[::-1]], "y": np.r_[high, low[::-1]].tolist(), "fill": "toself", "fillcolor": f"{colour}2a"}
    band["line"] = trace["line"]
    return [band | {"mode": "none", "legendgroup": name, "showlegend": False, "hoverinfo": "skip"}, trace]
