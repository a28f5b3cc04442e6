"""A page's table as CSV, for a program, and as LaTeX, for a paper. Both hold the figures as the page rounds them."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from hitl.core.files import write_text
from hitl.core.page import MISSING
from hitl.core.tables import write_csv
from hitl.storage.export.latex import tabular

_NUMBER = r"[+-]?\d[\d,]*(?:\.\d+)?(?:e[+-]\d+)?%?"
_INTERVAL = re.compile(rf"({_NUMBER}) to ({_NUMBER})")


class TableCell(NamedTuple):
    text: str
    small: str  # what stands under it, such as its interval
    is_words: bool  # even if it looks like a number

    def whole(self) -> str:
        return f"{self.text} ({self.small})" if self.small else self.text


def write_table(table: Any, stem: Path) -> list[Path]:
    """`table` is an lxml element whose first row holds the headings."""
    head, *body = ([_cell(each, place) for place, each in enumerate(row)] for row in table.iter("tr"))
    rows = [row + [TableCell("", "", False)] * (len(head) - len(row)) for row in body]
    columns = [each for at, title in enumerate(head) for each in _csv_columns(title, [row[at] for row in rows])]
    paths = [stem.with_suffix(".csv"), stem.with_suffix(".tex")]
    write_csv(paths[0], [name for name, _ in columns], zip(*(values for _, values in columns), strict=True))
    titles, *texts = ([cell.whole() for cell in row] for row in (head, *rows))
    write_text(paths[1], tabular(titles, texts, [cell.is_words for cell in head]))
    return paths


def _cell(element: Any, place: int) -> TableCell:
    shown = "not(ancestor::*[@aria-hidden])"
    text = " ".join(element.xpath(f".//text()[{shown} and not(ancestor::small)]"))
    small = " ".join(element.xpath(f".//small//text()[{shown}]"))
    return TableCell(" ".join(text.split()), " ".join(small.split()), place == 0 or "words" in element.classes)


def _csv_columns(title: TableCell, cells: list[TableCell]) -> list[tuple[str, list[Any]]]:
    """The values, then the ends of their intervals and any other small print, each in a column of its own."""
    columns: list[tuple[str, list[Any]]] = [
        (title.text, [cell.text if cell.is_words else _value(cell.text) for cell in cells])
    ]
    intervals = [_INTERVAL.fullmatch(cell.small) for cell in cells]
    if any(intervals):
        for group, end in enumerate(("low", "high"), 1):
            columns.append((f"{title.text} {end}", [found and _value(found[group]) for found in intervals]))
    notes = [None if found else cell.small or None for cell, found in zip(cells, intervals, strict=True)]
    if any(notes):
        columns.append((f"{title.text} note", notes))
    return columns


def _value(text: str) -> float | str | None:
    """A number where the text is one. Percentages become fractions, as rates are in every other file."""
    if not re.fullmatch(_NUMBER, text):
        return None if text in ("", MISSING) else text
    digits = text.replace(",", "")
    if digits.endswith("%"):
        return float(Decimal(digits[:-1]) / 100)
    return int(digits) if digits.lstrip("+-").isdigit() else float(digits)
