"""Tracks in tables: our plain one, and NGSIM's. Each becomes sightings, a frame with the plain table's columns."""

import gzip
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hitl.core.errors import HitlError
from hitl.core.numerals import is_number
from hitl.core.tables import find_header, keyword, read_table

MAX_ROWS = 30_000_000
TOP = 200_000  # characters in which the header is looked for
FOOT = 0.3048  # m
NGSIM_LANE_WIDTH = 12 * FOOT

REQUIRED = ("time", "id", "x", "y", "length", "width")
NUMBERS = ("time", "x", "y", "length", "width", "lane_width")
WORDS = ("id", "clip", "description", "ego")
ALIASES = {"t": "time", "timestamp": "time", "lane_width_m": "lane_width", "is_ego": "ego", "clip_id": "clip"}
_OTHER_UNIT = re.compile(r"\b(time|x|y|length|width)[ _]*[(\[_ ](ft|feet|km|cm|mm|ms|min|frames?)\b", re.IGNORECASE)
_MARKS = {"1": True, "1.0": True, "true": True, "yes": True, "0": False, "0.0": False, "false": False, "no": False}

# The columns that are read, by their place among the 18 of a table with no header.
_NGSIM = {"vehicle_id": 0, "global_time": 3, "local_x": 4, "local_y": 5, "v_length": 8, "v_width": 9, "v_class": 10,
          "lane_id": 13}  # fmt: skip
_NGSIM_CLASSES = {1: "motorcycle", 2: "car", 3: "truck"}


def read_sightings(path: Path) -> pd.DataFrame:
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods", ".numbers"):
        return _with_marks(path, _read_sheet(path))
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        top = file.read(TOP)
    if not top.strip():
        raise HitlError(f"{path} is empty.")
    first = top.strip().splitlines()[0]
    separator = next((mark for mark in ";," if mark in first), r"\s+")
    cells = re.split(separator, first.strip())
    if "local_y" in map(keyword, cells):
        return _read_ngsim(path, separator, [keyword(cell) for cell in cells])
    if len(cells) == 18 and all(map(is_number, cells)):
        return _read_ngsim(path, separator, None)
    return _with_marks(path, _read_plain(path, top))


def _read_csv(path: Path, **options: Any) -> pd.DataFrame:
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):  # it warns of cells that it drops
        table = pd.read_csv(path, index_col=False, nrows=MAX_ROWS + 1, encoding="utf-8-sig", **options)
    if len(table) > MAX_ROWS:
        raise HitlError(f"{path} has more than {MAX_ROWS:,} rows. Keep a shorter stretch of time.")
    return table


def _read_plain(path: Path, top: str) -> pd.DataFrame:
    separator, header = find_header(path, top, REQUIRED, ALIASES)
    lines = top.split("\n")
    if unit := _OTHER_UNIT.search(lines[header.index]):
        raise HitlError(f"{path} gives {unit[1]} in {unit[2]}. Tracks are in metres and seconds: convert that column.")
    names = [name or f"column {place}" for place, name in enumerate(header.columns)]
    kinds = {name: float if name in NUMBERS else str for name in names if name in NUMBERS + WORDS}
    commas = separator != "," and re.search(r"\d,\d", "\n".join(lines[header.index + 1 :]))
    missing = {name: ["", "NaN", "nan", "NA", "N/A", "n/a", "null"] if name in NUMBERS else [""] for name in kinds}
    layout = {"sep": separator, "skiprows": header.index + 1, "skipinitialspace": True, "names": names}
    try:
        table = _read_csv(
            path, dtype=kinds, decimal="," if commas else ".", na_values=missing, keep_default_na=False, **layout
        )
    except (ValueError, pd.errors.ParserWarning):
        if path.suffix.lower() == ".gz":
            raise
        return _read_sheet(path)
    return table[list(kinds)]


def _read_sheet(path: Path) -> pd.DataFrame:
    """Slowly, for a sheet that a person has worked on. It also names the row that cannot be read."""
    table = read_table(path, REQUIRED, ALIASES)
    numbers = {name: np.array(table.numbers(name), float) for name in NUMBERS if name in table.columns}
    words = {name: [row.cells[name] or None for row in table.rows] for name in WORDS if name in table.columns}
    return pd.DataFrame(numbers | {name: pd.array(cells, "string") for name, cells in words.items()})


def _with_marks(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """With `ego` as true or false, and no space around words."""
    for name in table.columns.intersection(WORDS):
        table[name] = table[name].astype("string").str.strip().astype("category")
        if table[name].cat.categories.str.fullmatch(r"\d+\.0").all():  # as pandas may write whole numbers
            table[name] = table[name].cat.rename_categories(lambda word: word.removesuffix(".0"))
    if "ego" not in table:
        return table
    spelt = table["ego"].cat.categories
    if strange := [mark for mark in spelt if mark and mark.lower() not in _MARKS]:
        raise HitlError(f"{path} has '{strange[0][:40]}' in column 'ego'. Write 1 for a vehicle of interest, or 0.")
    table["ego"] = table["ego"].isin([mark for mark in spelt if _MARKS.get(mark.lower())])
    if len(table) and not table["ego"].any():
        raise HitlError(f"{path} marks no vehicle with ego = 1. Mark one, or remove the column to take them all.")
    return table


def _read_ngsim(path: Path, separator: str, header: list[str] | None) -> pd.DataFrame:
    """Positions are of the front bumper, in feet: Local_Y along the road and Local_X from its left edge."""
    places = _NGSIM
    if header is not None:
        if lacking := [name for name in _NGSIM if name not in header]:
            raise HitlError(f"{path} looks like an NGSIM table, but has no column {lacking[0]}.")
        places = {name: header.index(name) for name in (*_NGSIM, "location") if name in header}
    kinds = {place: str if name == "location" else float for name, place in places.items()}
    layout = {"sep": separator, "header": None, "skiprows": int(header is not None), "usecols": list(kinds)}
    numerals = {"decimal": ","} if separator == ";" else {"thousands": ","}
    table = _read_csv(path, dtype=kinds, **layout, **numerals)
    table = table.rename(columns={place: name for name, place in places.items()})
    centres = table.groupby("lane_id")["local_x"].median().loc[1:6] * FOOT  # higher numbers are ramps
    width = float(np.median(np.diff(centres) / np.diff(centres.index))) if len(centres) > 1 else NGSIM_LANE_WIDTH
    leftmost = float(np.median(centres - (centres.index - 1) * width)) if len(centres) else width / 2
    sightings = {
        "time": table["global_time"] / 1000,
        "id": table["vehicle_id"].astype("category").map("{:.0f}".format, na_action="ignore"),
        "x": (table["local_y"] - table["v_length"] / 2) * FOOT,
        "y": table["local_x"] * FOOT - leftmost,
        "length": table["v_length"] * FOOT,
        "width": table["v_width"] * FOOT,
        "description": table["v_class"].astype("category").map(_NGSIM_CLASSES),
        "lane_width": width,
    }
    return pd.DataFrame(
        sightings | ({"clip": table["location"].astype("category")} if "location" in table else {}), copy=False
    )
