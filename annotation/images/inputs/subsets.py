"""Chooses pictures by the class of their object, or by a metadata table."""

import logging
import operator
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

from hitl.annotation.images.inputs.matching import match_files
from hitl.annotation.images.pictures import Picture
from hitl.core.errors import HitlError, unknown
from hitl.core.tables import Row, Table, keyword, read_table

_CONDITION = re.compile(r"(.+?)(!=|<=|>=|==?|<|>)(.*)", re.DOTALL)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NO_NUMBER = ("", "nan", "na", "n_a", "null", "none")  # as `keyword` spells them
_PATH_COLUMNS = ("file", "filename", "file_name", "file_path", "filepath", "image", "image_path", "image_name")

log = logging.getLogger(__name__)


def select(pictures: Sequence[Picture], conditions: Sequence[str], metadata: Path | None) -> list[Picture]:
    """The pictures that meet every condition, such as 'class=car,van', 'city!=Boston' or 'speed>10'."""
    table = read_table(metadata, ["path"], dict.fromkeys(_PATH_COLUMNS, "path")) if metadata else None
    paths = _paths_in(table, pictures) if table and conditions else []
    chosen = [True] * len(pictures)
    for condition in conditions:
        if not (parsed := _CONDITION.fullmatch(condition)):
            raise HitlError(f"Cannot read the condition '{condition}'. Write COLUMN=VALUE, or use !=, <, <=, > or >=.")
        column, relation, value = keyword(parsed[1]), parsed[2], parsed[3].strip()
        if column == "class" and any(picture.category for picture in pictures):
            meets = _equal([picture.category for picture in pictures], relation, value, "class")
        elif table:
            verdicts = _verdicts(table, column, relation, value)
            meets = [path is not None and verdicts[path] for path in paths]
        else:
            raise HitlError(f"'{condition}' needs a table (--metadata), or objects (--boxes or --detect) for 'class'.")
        chosen = list(map(operator.and_, chosen, meets))
        if not any(chosen):
            raise HitlError(f"No image is left after '{condition}'.")
    return list(compress(pictures, chosen))


def _paths_in(table: Table, pictures: Sequence[Picture]) -> list[str | None]:
    paths = match_files(pictures, filter(None, (row.cells["path"] for row in table.rows)), table.path)
    if not any(paths):
        raise HitlError(f"No path in {table.path} names one of these images, such as {pictures[0].name}.")
    if None in paths:
        log.warning("%d images have no row in %s and are left out.", paths.count(None), table.path)
    return paths


def _verdicts(table: Table, column: str, relation: str, value: str) -> dict[str, bool]:
    """Whether each path of the table meets a condition. One with no value meets none."""
    if column not in table.columns:
        raise HitlError(f"{table.path}: {unknown('column', column, table.columns)}")
    cells = [row.cells[column] for row in table.rows]
    if not any(cells):
        raise HitlError(f"{table.path}: the column '{column}' is empty.")
    if relation in _ORDERINGS:
        cells = ["" if keyword(cell) in _NO_NUMBER else cell for cell in cells]
        rows = tuple(Row(row.number, {column: cell}) for row, cell in zip(table.rows, cells, strict=True))
        limit, numbers = _limit(value, relation), replace(table, rows=rows).numbers(column)
        meets = [number is not None and _ORDERINGS[relation](number, limit) for number in numbers]
    else:
        meets = _equal(cells, relation, value, f"value of {column}")
    if "" in cells:
        log.warning("%d rows of %s have no %s and are left out.", cells.count(""), table.path, column)
    verdicts: dict[str, bool] = {}
    for row, verdict in zip(table.rows, meets, strict=True):
        if row.cells["path"] and verdicts.setdefault(row.cells["path"], verdict) != verdict:
            raise table.error(row, f"an earlier row gives '{row.cells['path']}' another {column}. Keep one.")
    return verdicts


def _limit(value: str, relation: str) -> float:
    try:
        return float(value)
    except ValueError:
        raise HitlError(f"'{value}' after {relation} is not a number.") from None


def _equal(cells: Sequence[str], relation: str, value: str, kind: str) -> list[bool]:
    if relation in _ORDERINGS:
        raise HitlError(f"A {kind} is compared with = or !=.")
    present = [_spelling(cell) for cell in cells]
    known = set(present)
    wanted = {_spelling(value)} if _spelling(value) in known else set(map(_spelling, value.split(",")))
    if absent := sorted(wanted - known):
        raise unknown(kind, absent[0], sorted(known)[:50])
    return [bool(cell) and (cell in wanted) != (relation == "!=") for cell in present]


def _spelling(value: str) -> str:
    """Without letter case, extra spaces, or the decimal zeros that a spreadsheet or pandas adds to a whole number."""
    words = " ".join(unicodedata.normalize("NFKC", value).casefold().replace("_", " ").replace("\0", " ").split())
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", words)
