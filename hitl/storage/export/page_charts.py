"""A page's chart, drawn again by Matplotlib, which unlike Plotly writes PDF and SVG without a browser."""

import html
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

SIZE = (5.5, 3.4)  # inches: a column of text
STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,  # a name may hold dollar signs
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "hitl",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def write_chart(chart: dict[str, Any], stem: Path) -> list[Path]:
    """`chart` is what `hitl.core.charts.chart` gave Plotly. The files hold no date, so they are repeatable."""
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the SVG has such text whole
        figure, layout = Figure(SIZE), chart["layout"]
        axes = figure.add_subplot()
        drawn = [(_draw(axes, trace), trace.get("name")) for trace in chart["data"]]
        for line in layout.get("shapes", ()):
            axes.axvline(line["x0"], color=line["line"]["color"], linestyle=":", linewidth=1)
        for name in "xy":
            _set_axis(axes, name, layout[f"{name}axis"])
        named = {html.unescape(name): artist for artist, name in drawn if name}
        if len(named) > 1 or layout["showlegend"]:
            columns = max(min(80 // (max(map(len, named)) + 8), 4), 1)
            axes.legend(named.values(), named, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, frameon=False)
        paths = [stem.with_suffix(".pdf"), stem.with_suffix(".svg")]
        for path, date in zip(paths, ("CreationDate", "Date"), strict=True):
            figure.savefig(path, bbox_inches="tight", metadata={date: None})
    return paths


def _draw(axes: Axes, trace: dict[str, Any]) -> Any:
    x, y, line = trace["x"], np.array(trace["y"], float), trace["line"]
    stepped = line.get("shape") == "hv"
    if trace.get("fill"):  # out along the upper end, and back along the lower
        half = len(x) // 2
        step: Any = "post" if stepped else None
        return axes.fill_between(x[:half], y[:half], y[half:][::-1], step=step, color=trace["fillcolor"], linewidth=0)
    whiskers = trace.get("error_y")
    errors = np.clip(np.array([whiskers["arrayminus"], whiskers["array"]], float), 0, None) if whiskers else None
    if errors is not None:
        axes.errorbar(x, y, errors, fmt="none", ecolor=line["color"], elinewidth=1, capsize=2)
    return axes.plot(
        x,
        y,
        color=line["color"],
        linestyle=("--" if "dash" in line else "-") if "lines" in trace["mode"] else "none",
        drawstyle="steps-post" if stepped else "default",
        marker="o" if "markers" in trace["mode"] else "",
        markersize=4,
    )[0]


def _set_axis(axes: Axes, name: str, settings: dict[str, Any]) -> None:
    axis = getattr(axes, f"{name}axis")
    axis.set_label_text(html.unescape(settings["title"]["text"]))
    axis.grid(color="#e4e6ea", linewidth=0.6)
    if "range" in settings:
        axes.set(**{f"{name}lim": settings["range"]})
    elif settings.get("rangemode") == "tozero":
        low, high = axis.get_data_interval()
        low, high = min(low, 0), max(high, 0) or float(low >= 0)
        axes.set(**{f"{name}lim": (low - 0.02 * (high - low), high + 0.05 * (high - low))})
    axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer="dtick" in settings))
    if settings.get("tickformat", "").endswith("%"):
        axis.set_major_formatter(PercentFormatter(1))
