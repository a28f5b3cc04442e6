"""Tables as spreadsheets and people save them, read one way everywhere, and written so that no cell is a formula."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from hitl.core.errors import HitlError, unknown
from hitl.core.files import replacing
from hitl.core.numerals import is_number, readings

MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
HEADER_WITHIN = 50  # rows

_SEPARATORS = "\t;,|"
_NO_SEPARATOR = "\x1f"
_FORMULA = re.compile(r"'*\s*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]")
_BRACKETS = re.compile(r"[(\[].*?[)\]]", re.DOTALL)
_IDENTIFIER = re.compile(r"(?=.*[\d.])[\w./\\-]+")
_SUMMARIES = {"total", "totals", "grand_total", "sum", "mean", "average", "median"}

Record = list[str]  # one row's cells


class NoHeaderError(HitlError):
    """A table lacks the columns that were asked for."""


@dataclass(frozen=True)
class Row:
    number: int  # as a spreadsheet shows it, from 1
    cells: Mapping[str, str]  # by column, without surrounding space; "" when empty


@dataclass(frozen=True)
class Header:
    index: int  # of its row; -1 for a bare column of numbers
    columns: list[str]  # "" where there is no name
    decorated: int = 0  # how many required names had to be picked out of longer headings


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
        spelt = [readings(row.cells[column]) for row in self.rows]
        proven = {mark for values in spelt if len(values) == 1 for mark in values}
        return [self._number(row, column, values, proven) for row, values in zip(self.rows, spelt, strict=True)]

    def _number(self, row: Row, column: str, values: Mapping[str, float], proven: set[str]) -> float | None:
        text = row.cells[column]
        if not text:
            return None
        if not values:
            raise self.error(row, f"'{text[:80]}' in column '{column}' is not a number.")
        if len(values) == 1:
            return next(iter(values.values()))
        if len(proven) == 1:
            return values[next(iter(proven))]
        if "," in text:
            either = f"{values[',']:.15g} or {values['.']:.15g}"
            raise self.error(row, f"'{text}' in column '{column}' could be {either}. Write the one you mean.")
        return values["."]


def keyword(text: str) -> str:
    """A column name or keyword in one spelling: 'Sample ID', 'sample-id.' and 'SampleId' all give 'sample_id'."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-zD])", "_", unicodedata.normalize("NFKC", text))
    return re.sub(r"[\W_]+", "_", text.casefold()).strip("_")


def read_text(path: Path) -> str:
    """The text of a user's file, within the size limit."""
    _require_file(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise HitlError(f"{path} is not UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8'.") from None


def read_table(path: Path, required: Sequence[str] = (), aliases: Mapping[str, str] | None = None) -> Table:
    """Read a workbook, or text separated by commas, semicolons, tabs or bars, without titles, empty rows and totals.

    The header is the first row that names every `required` column, as "Verdict (good/bad)" names 'verdict'. With none
    required, it is the first full row. `aliases` maps other names for a column to its own. A bare column of numbers
    needs no header: it is called 'value'.
    """
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise HitlError(f"{path} is a kind of workbook that cannot be read. Save it as .xlsx or 'CSV UTF-8'.")
    read = _read_workbook if path.suffix.lower() in (".xlsx", ".xlsm") else _read_separated
    header, records = read(path, required, aliases or {})
    if len(records) > MAX_ROWS:
        raise HitlError(f"{path} has more than {MAX_ROWS:,} rows. Split it into smaller files.")
    named = [name for name in header.columns if name]
    if len(set(named)) < len(named):
        twice = next(name for name in named if named.count(name) > 1)
        raise HitlError(f"{path}, row {header.index + 1}: two columns mean '{twice}'. Rename or remove one.")
    filled = [(number, record) for number, record in enumerate(records, header.index + 2) if any(record)]
    while filled and keyword(next(filter(None, filled[-1][1]))) in _SUMMARIES:
        filled.pop()
    rows = tuple(_row(path, number, header.columns, record, required or named) for number, record in filled)
    return Table(path, tuple(named), rows)


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would run gets a leading apostrophe, which `read_table` removes."""
    with replacing(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)  # quoted, text stays one cell under any separator
        for row in (columns, *rows):
            writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)


def _require_file(path: Path) -> None:
    if not path.is_file():
        raise HitlError(f"There is no file at {path}.")
    _require_size(path, path.stat().st_size)


def _require_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise HitlError(f"{path} is larger than {MAX_BYTES >> 20} MB. Split it into smaller files.")


def _read_workbook(path: Path, required: Sequence[str], aliases: Mapping[str, str]) -> tuple[Header, list[Record]]:
    """The one sheet that has the required columns or, with none required, anything."""
    import openpyxl

    _require_file(path)
    sheets = {}
    try:
        with zipfile.ZipFile(path) as archive:
            _require_size(path, sum(part.file_size for part in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # they are about formatting, which is not read
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some programs store a wrong size, which would cut rows off
                rows = islice(sheet.values, MAX_ROWS + HEADER_WITHIN + 1)
                sheets[sheet.title] = [["" if cell is None else str(cell).strip() for cell in row] for row in rows]
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError):
        raise HitlError(f"{path} is not a readable workbook. Save it again as .xlsx, with no password.") from None
    headers = {title: _header(records[:HEADER_WITHIN], required, aliases) for title, records in sheets.items()}
    found = {title: header for title, header in headers.items() if header}
    if not found:
        raise _no_header(path, [records[:HEADER_WITHIN] for records in sheets.values()], required, aliases)
    if len(found) > 1:
        raise HitlError(f"{path} has a table on several sheets: {', '.join(found)}. Save each as a file of its own.")
    ((title, header),) = found.items()
    return header, sheets[title][header.index + 1 :]


def find_header(path: Path, text: str, required: Sequence[str], aliases: Mapping[str, str]) -> tuple[str, Header]:
    """The separator and the header of a table that starts with `text`, as `read_table` finds them."""
    # Known column names show which separator is right. Without them it has to be guessed.
    separators = _SEPARATORS + _NO_SEPARATOR if required else _guess_separator(text)
    tops = {separator: list(islice(_records(text, separator), HEADER_WITHIN)) for separator in separators}
    found = {separator: header for separator, top in tops.items() if (header := _header(top, required, aliases))}
    if not found:
        raise _no_header(path, tops.values(), required, aliases)
    separator = min(found, key=lambda mark: (found[mark].decorated, found[mark].index, -len(found[mark].columns)))
    return separator, found[separator]


def _read_separated(path: Path, required: Sequence[str], aliases: Mapping[str, str]) -> tuple[Header, list[Record]]:
    text = re.sub(r"(?m)\A\s*```\w*$|^```\s*\Z", "", read_text(path))  # the fence around text pasted from a chat
    if not text.strip():
        raise HitlError(f"{path} is empty.")
    (separator, header), records = find_header(path, text, required, aliases), []
    try:
        for record in islice(_records(text, separator, strict=True), header.index + MAX_ROWS + 2):
            records.append(record)
    except csv.Error:
        raise HitlError(
            f"{path}, row {len(records) + 1}: a quote is never closed, or is closed in the middle of a cell. "
            "Remove it, or double it inside a quoted cell."
        ) from None
    return header, records[header.index + 1 :]


def _records(text: str, separator: str, strict: bool = False) -> Iterator[Record]:
    csv.field_size_limit(MAX_BYTES)  # an exported task may hold its whole clip
    for record in csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict):
        yield [cell.strip() for cell in record]


def _guess_separator(text: str) -> str:
    import clevercsv

    lines = list(islice(_records(text, _NO_SEPARATOR), HEADER_WITHIN))
    lone = _lone_numbers_header(lines)
    # Under a heading with no comma, "0,8" is one number. Under "driver,ms", "1,850" is two.
    if lone is not None and (lone < 0 or "," not in lines[lone][0] or "," not in "".join(chain(*lines[lone + 1 :]))):
        return _NO_SEPARATOR
    sample = "".join(line[:1000] for line in islice(io.StringIO(text), HEADER_WITHIN)).replace("\0", "")
    dialect = clevercsv.Detector().detect(sample, delimiters=list(_SEPARATORS))
    if dialect is None:  # several fit equally well
        return max(_SEPARATORS, key=sample.count)
    return dialect.delimiter or _NO_SEPARATOR


def _header(top: Sequence[Record], required: Sequence[str], aliases: Mapping[str, str]) -> Header | None:
    if (lone := _lone_numbers_header(top)) is not None:
        columns = _names(top[lone], required, aliases)[0] if lone >= 0 else []
        columns = columns if any(columns) else ["value"]
        if set(required) <= set(columns):
            return Header(lone, columns)
    rows = [Header(index, *_names(record, required, aliases)) for index, record in enumerate(top)]
    rows = [row for row in rows if any(row.columns) and not top[row.index][0].startswith("sep=")]
    if required:
        return min((row for row in rows if set(required) <= set(row.columns)), key=lambda r: r.decorated, default=None)
    worded = [row for row in rows if not any(map(is_number, top[row.index])) and top[row.index][0][:1] != "#"]
    # An index column comes first and has no name.
    return max(worded, key=lambda row: sum(map(bool, top[row.index][1:])), default=None)


def _names(record: Record, required: Sequence[str], aliases: Mapping[str, str]) -> tuple[list[str], int]:
    """The columns that a row would name, and how many of the required ones it names among other words."""
    plain = [keyword(cell[:200]) for cell in record]
    names = [aliases.get(name, name) for name in plain]
    lacking = [name for name in required if name not in names]
    for name in lacking:
        for index, cell in enumerate(record):
            bare = keyword(_BRACKETS.sub("", cell[:200]))
            if names[index] not in required and (aliases.get(bare) == name or f"_{name}_" in f"_{bare}_"):
                names[index] = name
    return names, len(lacking)


def _lone_numbers_header(top: Sequence[Record]) -> int | None:
    """The header's index (-1 for none) when the table is one column of numbers."""
    filled = [(index, record) for index, record in enumerate(top) if any(record)]
    numbers = [is_number(record[0]) and not any(record[1:]) for _, record in filled]
    if not any(numbers) or 2 * sum(numbers) <= len(numbers) - numbers.index(True):
        return None
    return -1 if numbers[0] else filled[numbers.index(True) - 1][0]


def _no_header(
    path: Path, tops: Iterable[Sequence[Record]], required: Sequence[str], aliases: Mapping[str, str]
) -> HitlError:
    if not required:
        return NoHeaderError(f"{path} has no header. Add a first row that names the columns.")
    rows = (set(_names(record, required, aliases)[0]) & set(required) for top in tops for record in top)
    nearest = max(rows, key=len, default=set())
    missing = " or ".join(f"'{name}'" for name in required if name not in nearest)
    return NoHeaderError(f"{path} has no column named {missing}. It needs a header row with: {', '.join(required)}.")


def _row(path: Path, number: int, columns: Sequence[str], record: Record, needed: Sequence[str]) -> Row:
    for line in (line for cell in record if "\n" in cell for line in cell.splitlines()[1:]):
        # With two columns, of which one may hold anything, a row cannot be told from a line of prose.
        if (len(needed) > 1 or len(columns) > 2) and _is_row(line, [columns.index(name) for name in needed]):
            raise HitlError(
                f"{path}, row {number}: a stray quote has drawn later rows into one cell, from '{line[:60]}'. "
                "Remove the quote."
            )
    width = max(index for index, name in enumerate(columns) if name) + 1
    if any(record[width:]):
        raise HitlError(
            f"{path}, row {number}: there are more cells than column names. "
            "Put quotes around text that contains the separator, or name the extra column."
        )
    cells = [cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell for cell in record]
    return Row(number, {name: cells[i] if i < len(cells) else "" for i, name in enumerate(columns) if name})


def _is_row(line: str, needed: Sequence[int]) -> bool:
    """Whether a line inside a cell is no prose: it has an id or a number, and single words, where a row needs them."""
    for separator in _SEPARATORS:
        cells = [cell.strip(' "') for cell in line.split(separator)]
        if len(cells) > max(1, *needed) and _IDENTIFIER.fullmatch(cells[needed[0]]):
            return not any(" " in cells[index] for index in needed[:2])
    return False
