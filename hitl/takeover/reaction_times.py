"""How long a person takes to answer: a published mean, published percentiles, or the times in a table."""

import logging
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import ndtri

from hitl.core.errors import HitlError, unknown
from hitl.core.tables import Row, Table, keyword, read_table

log = logging.getLogger(__name__)

MEAN_SECONDS = {"instant": 0.0, "alert": 0.83, "distracted": 2.7}
# Real drivers in a simulator: after a request (Goodridge et al.), and after a silent failure (Mole et al. 2020).
PERCENTILE_SECONDS = {"warned": (0.77, 1.17, 2.08), "unwarned": (0.97, 3.48, 6.97)}
PERCENTILES = (0.05, 0.5, 0.95)
SPREAD = 0.45  # of the logarithm; the lognormal shape is an assumption
MIN_SECONDS, MAX_SECONDS = 0.1, 60.0  # whoever is quicker began to move before the request
ROUNDED = 0.006  # s by which a time may change when it is written with two decimals
CLOCK_ROWS = 8  # so many times in rising order are no chance

_MILLISECONDS = "ms|msecs?|millis|millisecs?|milliseconds?"
_UNIT = f"(s|secs?|seconds?|{_MILLISECONDS})"
_IN_UNIT = f"(_in)?_?{_UNIT}"
_REACTION = re.compile(
    rf"(\w+_)?((reaction|rt|latency)(_?times?)?({_IN_UNIT})?|(response|take_?over)(_?times?({_IN_UNIT})?|_{_UNIT}))"
)
_UNIT_ONLY = re.compile(f"{_UNIT}|value")  # a bare column of numbers is called value
_TIMELIKE = re.compile(rf"(\w+_)?(reaction|rt|{_UNIT})(_\w+)?")
_STATISTIC = re.compile(
    r"(\w+_)?(mean|average|avg|median|total|sum|stdd?ev\w*|std|st_dev|deviation|variance|percentile|quartile)(_\w+)?"
    r"|standard_error|minimum|maximum"
)
_SHORT_STATISTIC = re.compile(r"(s_?d|s_?e|sem|var|min|max|m|mdn|mode|n|count|range|iqr|q[13]|(95_)?ci)(_\w+)?")


def reaction_times(name: str, run: Path) -> np.ndarray:
    """Equally likely reaction times in s, ascending: a preset's, those `measured` in the run's cockpit, or a file's."""
    preset, normal = name.strip().lower(), ndtri((np.arange(1000) + 0.5) / 1000)
    if preset in MEAN_SECONDS:
        shape = np.exp(SPREAD * normal)
        return MEAN_SECONDS[preset] * shape / shape.mean()
    if preset in PERCENTILE_SECONDS:  # lognormal on each side of the median, with a spread of its own
        return np.exp(make_interp_spline(ndtri(PERCENTILES), np.log(PERCENTILE_SECONDS[preset]), k=1)(normal))
    path = run / "reaction_times.csv" if preset == "measured" else Path(name)
    if preset == "measured" and not path.exists():
        raise HitlError(f"{run} has no measured reaction times. Answer some takeover requests in: hitl drive {run}")
    if not path.suffix and not path.exists():
        raise unknown("person or reaction-time file", name, [*MEAN_SECONDS, *PERCENTILE_SECONDS, "measured"])
    return _read_times(_without_statistics(read_table(path)), from_cockpit=preset == "measured")


def _read_times(table: Table, from_cockpit: bool) -> np.ndarray:
    column, times = _reaction_column(table), []
    values = _seconds(table, column)
    filled = np.flatnonzero(~np.isnan(values))
    if not from_cockpit and _ends_in_mean_and_sd(values[filled]):
        log.info("%s: left out the last two values, which are the mean and SD of the others.", table.path)
        filled = filled[:-2]
    for row, seconds in ((table.rows[index], values[index]) for index in filled):
        if from_cockpit and 0 <= seconds < MIN_SECONDS:
            log.info("%s, row %d: left out %g s, as that key was already on its way.", table.path, row.number, seconds)
        elif MIN_SECONDS <= seconds <= MAX_SECONDS:
            times.append(seconds)
        else:
            raise table.error(row, _why_no_reaction(seconds, _in_milliseconds(column)))
    if not times:
        raise HitlError(f"{table.path} holds no reaction times. Give one a row, in a column named reaction_seconds.")
    return np.sort(times)


def _ends_in_mean_and_sd(values: np.ndarray) -> bool:
    """Such rows may have no label, or one in any language."""
    return len(values) >= 5 and any(
        np.allclose(values[-2:], [values[:-2].mean(), values[:-2].std(ddof=ddof)], rtol=0, atol=ROUNDED)
        for ddof in (0, 1)
    )


def _why_no_reaction(seconds: float, in_milliseconds: bool) -> str:
    shown = f"{1000 * seconds:g} ms" if in_milliseconds else f"{seconds:g} s"
    advice = "Correct it, or empty the cell."
    if in_milliseconds and 0 < seconds < MIN_SECONDS:
        advice = "Write thousands without a separator, or name the column reaction_seconds if that is its unit."
    if not in_milliseconds and seconds > MAX_SECONDS:
        advice = "If these are milliseconds, name the column reaction_ms."
    return f"{shown} is not a reaction time from {MIN_SECONDS:g} to {MAX_SECONDS:g} s. {advice}"


def _reaction_column(table: Table) -> str:
    """A column named for reactions or, failing that, for a unit alone, if nothing suggests that it is a clock."""
    numeric = [name for name in table.columns if _holds_numbers(table, name)]
    named = [name for name in numeric if _REACTION.fullmatch(name)]
    found = named or [name for name in table.columns if _UNIT_ONLY.fullmatch(name)]
    advice = "Name the column of reaction times, and no other, reaction_seconds or reaction_ms."
    if not found:
        columns = ", ".join(table.columns)
        raise HitlError(f"{table.path} needs a column named seconds or milliseconds. It has: {columns}. {advice}")
    column, times = found[0], _seconds(table, found[0])
    for other in named or [name for name in numeric if _TIMELIKE.fullmatch(name)]:
        if not np.allclose(_seconds(table, other), times, atol=ROUNDED, equal_nan=True):
            raise HitlError(f"{table.path}: either '{column}' or '{other}' could be the reaction times. {advice}")
    if not named and len(numeric) > 1 and len(times) >= CLOCK_ROWS and (np.diff(times) > 0).all():
        raise HitlError(f"{table.path}: '{column}' rises in every row, as a clock does. {advice}")
    return column


def _holds_numbers(table: Table, column: str) -> bool:
    """Or nothing at all. A column `reaction` may hold words, such as 'brake'."""
    filled = [row.cells[column] for row in table.rows if row.cells[column]]
    return not filled or any(re.match(r"[+-]?[.,]?\d", cell) for cell in filled)


def _in_milliseconds(column: str) -> bool:
    return re.search(f"({_MILLISECONDS})$", column) is not None


def _seconds(table: Table, column: str) -> np.ndarray:
    """NaN for an empty cell."""
    return np.array(table.numbers(column), float) / (1000 if _in_milliseconds(column) else 1)


def _without_statistics(table: Table) -> Table:
    """Rows such as Mean are left out anywhere. SD or Max may be a participant, so those go only as closing rows."""

    def label(row: Row) -> str:
        return next((keyword(cell) for cell in row.cells.values() if re.search(r"[^\W\d]", cell)), "")

    labels = {row.number: label(row) for row in table.rows}
    uses = Counter(labels.values())
    # A word that labels most rows names a condition, such as 'average traffic'.
    rare = {word for word, count in uses.items() if count == 1 or 3 * count <= len(labels)}
    rows = [row for row in table.rows if not ((word := labels[row.number]) in rare and _STATISTIC.fullmatch(word))]
    while rows and uses[last := labels[rows[-1].number]] == 1 and _SHORT_STATISTIC.fullmatch(last):
        rows.pop()
    if left_out := sorted(labels.keys() - {row.number for row in rows}):
        log.info("%s: left out the statistics in rows %s.", table.path, ", ".join(map(str, left_out[:20])))
    return replace(table, rows=tuple(rows))
