"""Tables as spreadsheets and people save them, read one way everywhere, and written so that no cell is a formula."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from hitl.core.errors import HitlError, unknown
from hitl.core.files import replacing

MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
HEADER_WITHIN = 50  # rows

_SEPARATORS = "\t;,|"
_NO_SEPARATOR = "\x1f"
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_SUMMARIES = {"total", "totals", "grand_total", "sum", "mean", "average", "median"}


@dataclass(frozen=True)
class Row:
    number: int  # as a spreadsheet shows it, from 1
    cells: Mapping[str, str]  # by column, without surrounding space; "" when empty


@dataclass(frozen=True)
class Table:
    path: Path
    columns: tuple[str, ...]  # each as `keyword` spells it
    rows: tuple[Row, ...]

    def error(self, row: Row, problem: str) -> HitlError:
        return HitlError(f"{self.path}, row {row.number}: {problem}")

    def numbers(self, column: str) -> list[float | None]:
        """One finite number a row, None for an empty cell. The column as a whole says whether commas are decimal."""
        if column not in self.columns:
            raise HitlError(f"{self.path}: {unknown('column', column, self.columns)}")
        texts = [_compact(row.cells[column]) for row in self.rows]
        marks = {mark for text in texts if (mark := _decimal_mark(text))}
        return [self._number(row, column, marks) if row.cells[column] else None for row in self.rows]

    def _number(self, row: Row, column: str, marks: set[str]) -> float:
        text = _compact(row.cells[column])
        mark = _decimal_mark(text) or (next(iter(marks)) if len(marks) == 1 else None)
        if mark is None and "," in text and _NUMBER.fullmatch(text):
            raise self.error(
                row,
                f"'{text}' in column '{column}' could be {text.replace(',', '.')} or {text.replace(',', '')}. "
                "Write the one you mean.",
            )
        grouping = "." if mark == "," else ","
        plain = re.sub(rf"(?<=\d)[{grouping}](?=\d{{3}}(\D|$))", "", text).replace(mark or ".", ".")
        if not _NUMBER.fullmatch(plain) or "," in plain or plain.count(".") > 1 or not math.isfinite(float(plain)):
            raise self.error(row, f"'{row.cells[column][:80]}' in column '{column}' is not a number.")
        return float(plain)


def keyword(text: str) -> str:
    """A column name or keyword in one spelling: 'Sample ID', 'sample-id.' and 'SampleId' all give 'sample_id'."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-zD])", "_", unicodedata.normalize("NFKC", text))
    return re.sub(r"[\W_]+", "_", text.casefold()).strip("_")


def read_text(path: Path) -> str:
    """The text of a user's file, within the size limit."""
    if not path.is_file():
        raise HitlError(f"There is no file at {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise HitlError(f"{path} is larger than {MAX_BYTES >> 20} MB. Split it into smaller files.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise HitlError(f"{path} is not UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8'.") from None


def read_table(path: Path, required: Sequence[str] = (), aliases: Mapping[str, str] | None = None) -> Table:
    """Read a table separated by commas, semicolons, tabs or bars, leaving out titles, empty rows and a closing total.

    The header is the first row that names every `required` column or, with none required, the first full row.
    `aliases` maps other names for a column to its own. A bare column of numbers needs no header: it is called 'value'.
    """
    text = re.sub(r"(?m)\A\s*```\w*$|^```\s*\Z", "", read_text(path))  # the fence around text pasted from a chat
    if not text.strip():
        raise HitlError(f"{path} is empty.")
    try:
        separator, header, columns = _find_header(path, text, required, aliases or {})
        records = list(islice(_records(text, separator, strict=True), header + 1, MAX_ROWS + header + 2))
    except csv.Error as error:
        raise HitlError(f"{path} is not a readable table: {error}. Look for a quote that is never closed.") from None
    if len(records) > MAX_ROWS:
        raise HitlError(f"{path} has more than {MAX_ROWS:,} rows. Split it into smaller files.")
    named = [name for name in columns if name]
    if len(set(named)) < len(named):
        twice = next(name for name in named if named.count(name) > 1)
        raise HitlError(f"{path}, row {header + 1}: two columns mean '{twice}'. Rename or remove one.")
    filled = [(number, record) for number, record in enumerate(records, header + 2) if any(record)]
    while filled and keyword(next(filter(None, filled[-1][1]))) in _SUMMARIES:
        filled.pop()
    return Table(path, tuple(named), tuple(_row(path, number, columns, record) for number, record in filled))


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would run gets a leading apostrophe, which `read_table` removes."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)  # quoted, text stays one cell under any separator
        for row in (columns, *rows):
            writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)


def _records(text: str, separator: str, strict: bool = False) -> Iterable[list[str]]:
    csv.field_size_limit(MAX_BYTES)  # an exported task may hold its whole clip
    for record in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict):
        yield [cell.strip() for cell in record]


def _row(path: Path, number: int, columns: Sequence[str], record: Sequence[str]) -> Row:
    width = max(index for index, name in enumerate(columns) if name) + 1
    if any(record[width:]):
        raise HitlError(
            f"{path}, row {number}: there are more cells than column names. "
            "Put quotes around text that contains the separator, or name the extra column."
        )
    cells = [cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell for cell in record]
    return Row(number, {name: cells[i] if i < len(cells) else "" for i, name in enumerate(columns) if name})


def _find_header(
    path: Path, text: str, required: Sequence[str], aliases: Mapping[str, str]
) -> tuple[str, int, list[str]]:
    """The separator, the index of the header row (-1 for none) and its column names."""

    def names(record: Sequence[str]) -> list[str]:
        return [aliases.get(keyword(cell[:200]), keyword(cell[:200])) for cell in record]

    tops = {mark: list(islice(_records(text, mark), HEADER_WITHIN)) for mark in _SEPARATORS + _NO_SEPARATOR}
    lone = _lone_numbers_header(tops[_NO_SEPARATOR])
    if lone is not None:
        columns = names(tops[_NO_SEPARATOR][lone]) if lone >= 0 else []
        columns = columns if any(columns) else ["value"]
        if set(required) <= set(columns):
            return _NO_SEPARATOR, lone, columns
    candidates = [
        (mark, index, names(record))
        for mark, top in tops.items()
        for index, record in enumerate(top)
        if any(names(record)) and not record[0].startswith("sep=")
    ]
    if required:
        matching = [candidate for candidate in candidates if set(required) <= set(candidate[2])]
        if matching:
            return min(matching, key=lambda candidate: (candidate[1], -len(candidate[2])))
        found = max((columns for _, _, columns in candidates), key=lambda c: len(set(c) & set(required)), default=[])
        missing = " or ".join(f"'{name}'" for name in required if name not in found)
        raise HitlError(f"{path} has no column named {missing}. It needs a header row with: {', '.join(required)}.")
    worded = [c for c in candidates if not any(map(_is_number, tops[c[0]][c[1]])) and tops[c[0]][c[1]][0][:1] != "#"]
    if not worded:
        raise HitlError(f"{path} has no header. Add a first row that names the columns.")
    return max(worded, key=lambda candidate: _header_rank(tops[candidate[0]], candidate[1]))


def _header_rank(top: Sequence[Sequence[str]], index: int) -> tuple[int, int]:
    """Higher for a row that names more columns of the rows below it, and then for an earlier one."""
    header, below = top[index], [record for record in top[index + 1 :] if any(record)]
    if 2 * sum(len(record) == len(header) for record in below) < len(below):
        return 0, -index
    return 1 + sum(map(bool, header[1:])), -index  # an index column comes first and has no name


def _lone_numbers_header(lines: Sequence[Sequence[str]]) -> int | None:
    """The header's index (-1 for none) when the table is one column of numbers, whose commas separate nothing."""
    filled = [(index, line[0]) for index, line in enumerate(lines) if any(line)]
    first = next((at for at, (_, line) in enumerate(filled) if _is_number(line)), None)
    if first is None or 2 * sum(_is_number(line) for _, line in filled[first:]) <= len(filled) - first:
        return None
    if first == 0:
        return -1
    index, header = filled[first - 1]
    return None if "," in header and any("," in line for _, line in filled[first:]) else index


def _compact(text: str) -> str:
    """Plain digits and signs, without the spaces or apostrophes that group thousands."""
    text = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    return re.sub(r"(?<=\d)[ '\u2019](?=\d{3}(\D|$))", "", text)


def _is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(_compact(text)))


def _decimal_mark(number: str) -> str | None:
    """The decimal mark that a number's spelling proves, if any: '1,234' proves none."""
    marks = re.findall(r"[.,]", number)
    if not marks or not _NUMBER.fullmatch(number) or re.fullmatch(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", number):
        return None
    if len(marks) > 1 and len(set(marks)) == 1:
        return "." if marks[0] == "," else ","
    return marks[-1]
