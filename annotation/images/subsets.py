"""Chooses pictures by the class of their object, or by a metadata table."""

import logging
import operator
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from hitl.annotation.images.pictures import Picture
from hitl.annotation.tables import Table, keyword, read_table
from hitl.envs.errors import HitlError, unknown

_CONDITION = re.compile(r"(.+?)(!=|<=|>=|==?|<|>)(.*)", re.DOTALL)
_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_PATH_COLUMNS = ("file", "filename", "file_name", "file_path", "filepath", "image", "image_path", "image_name")

log = logging.getLogger(__name__)


class FileIndex:
    """Finds the entry that names a picture's file: the one with its stem and the most parent folders in common."""

    def __init__(self, names: Iterable[str], origin: Path) -> None:
        self._origin = origin
        self._by_stem: dict[str, list[tuple[str, list[str]]]] = defaultdict(list)
        for name in names:
            parts = _parts(name)
            self._by_stem[parts[0]].append((name, parts))

    def match(self, picture: Picture) -> str | None:
        parts = _parts(str(picture.source.absolute()) if isinstance(picture.source, Path) else picture.name)
        shared = {name: _in_common(parts, other) for name, other in self._by_stem.get(parts[0], [])}
        best = [name for name in shared if shared[name] == max(shared.values())]
        if len(best) > 1:
            raise HitlError(
                f"{self._origin}: '{best[0]}' and '{best[1]}' could both be {picture.name}. Give full paths."
            )
        return best[0] if best else None


def select(pictures: Sequence[Picture], conditions: Sequence[str], metadata: Path | None) -> list[Picture]:
    """The pictures that meet every condition, such as 'class=car,van', 'city!=Boston' or 'speed>10'."""
    chosen = list(pictures)
    table = read_table(metadata, ["path"], dict.fromkeys(_PATH_COLUMNS, "path")) if metadata else None
    for condition in conditions:
        if not (parsed := _CONDITION.fullmatch(condition)):
            raise HitlError(f"Cannot read the condition '{condition}'. Write COLUMN=VALUE, or use !=, <, <=, > or >=.")
        column, relation, value = keyword(parsed[1]), parsed[2], parsed[3].strip()
        if column == "class" and any(picture.category for picture in pictures):
            meets = _equal([picture.category for picture in chosen], relation, value, "class")
        elif table:
            meets = _by_table(chosen, table, column, relation, value)
        else:
            raise HitlError(
                f"'{condition}' needs a table (--metadata), or objects (--boxes or --detector) for 'class'."
            )
        chosen = [picture for picture, kept in zip(chosen, meets, strict=True) if kept]
        if not chosen:
            raise HitlError(f"No image is left after '{condition}'.")
    return chosen


def _by_table(pictures: Sequence[Picture], table: Table, column: str, relation: str, value: str) -> list[bool]:
    if column not in table.columns:
        raise HitlError(f"{table.path}: {unknown('column', column, table.columns)}")
    if not any(row.cells[column] for row in table.rows):
        raise HitlError(f"{table.path}: the column '{column}' is empty.")
    if relation in _ORDERINGS:
        try:
            limit = float(value)
        except ValueError:
            raise HitlError(f"'{value}' after {relation} is not a number.") from None
        meets = [number is not None and _ORDERINGS[relation](number, limit) for number in table.numbers(column)]
    else:
        meets = _equal([row.cells[column] for row in table.rows], relation, value, f"value of {column}")
    verdicts: dict[str, bool] = {}
    for row, verdict in zip(table.rows, meets, strict=True):
        if row.cells["path"] and verdicts.setdefault(row.cells["path"], verdict) != verdict:
            raise table.error(row, f"an earlier row gives '{row.cells['path']}' another {column}. Keep one.")
    index = FileIndex(verdicts, table.path)
    names = [index.match(picture) for picture in pictures]
    if not any(names):
        raise HitlError(f"No path in {table.path} names one of these images, such as {pictures[0].name}.")
    if None in names:
        log.warning("%d images have no row in %s and are left out.", names.count(None), table.path)
    return [name is not None and verdicts[name] for name in names]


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
    return " ".join(unicodedata.normalize("NFKC", value).casefold().replace("_", " ").split())


def _parts(path: str) -> list[str]:
    """The file's stem and then its folders, innermost first."""
    pure = PurePosixPath(path.replace("\\", "/").casefold())
    return [re.sub(r"\.[a-z]{3,4}$", "", pure.name), *reversed(pure.parent.parts)]


def _in_common(first: Sequence[str], second: Sequence[str]) -> int:
    return next((depth for depth, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), len(second))
