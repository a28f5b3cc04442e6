"""TRACKS: a plain table, an NGSIM table, a CommonRoad file or a folder of them, each perhaps gzipped."""

import zipfile
import zlib
from functools import lru_cache
from pathlib import Path
from xml.etree.ElementTree import ParseError

import pandas as pd

from hitl.core.errors import HitlError
from hitl.envs.recorded import commonroad, tables
from hitl.envs.recorded.cleaning import make_recording
from hitl.envs.recorded.recording import Recording

SUFFIXES = (".csv", ".tsv", ".txt", ".xml", ".xlsx")
KEPT = ".npz"  # a run's own copy
MAX_FILES = 10_000


def _plain_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def looks_like_tracks(path: Path) -> bool:
    return _plain_name(path).suffix.lower() in (*SUFFIXES, KEPT)


def read_tracks(path: Path | str) -> Recording:
    """Files that have not changed are read once a process."""
    path = Path(path).expanduser().absolute()
    if not path.exists():
        raise HitlError(f"There are no tracks at {path}: no such file or folder.")
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.rglob("[!.]*") if _is_part(file))
        if not 0 < len(files) <= MAX_FILES:
            kinds = ", ".join(SUFFIXES)
            raise HitlError(f"{path} holds {len(files):,} files of tracks ({kinds}). It needs 1 to {MAX_FILES:,}.")
    return _read(path, tuple((file, file.stat().st_mtime_ns, file.stat().st_size) for file in files))


def _is_part(file: Path) -> bool:
    name = _plain_name(file)
    return file.is_file() and name.suffix.lower() in SUFFIXES and name.stem.lower() not in ("readme", "license")


@lru_cache(maxsize=3)
def _read(path: Path, stamped: tuple[tuple[Path, int, int], ...]) -> Recording:
    if path.suffix == KEPT:
        try:
            return Recording.load(path)
        except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise HitlError(f"{path} is damaged ({error}). Restore it from a copy.") from None
    return make_recording(str(path), _sightings(path, [file for file, *_ in stamped]))


def _sightings(path: Path, files: list[Path]) -> pd.DataFrame:
    parts, taken = [], set[str]()
    for file in files:
        table = _read_file(file)
        name = _plain_name(file.relative_to(path) if path.is_dir() else Path(file.name)).with_suffix("").as_posix()
        if "clip" not in table or table["clip"].isna().all():
            table["clip"] = pd.Series(name, table.index, "category")
        clips = set(table["clip"].cat.categories)
        if twice := clips & taken:
            raise HitlError(f"{path} has the clip {min(twice)} in two files, one of them {file.name}. Rename one.")
        taken |= clips
        parts.append(table)
        if sum(map(len, parts)) > tables.MAX_ROWS:
            raise HitlError(f"{path} has more than {tables.MAX_ROWS:,} rows. Keep fewer files in it.")
    for name in ("clip", "id", "description"):  # unless they share their categories, words are copied to every row
        columns = [table.get(name, pd.Series("", table.index)).astype("category") for table in parts]
        words = sorted({word for column in columns for word in column.cat.categories})
        for table, column in zip(parts, columns, strict=True):
            table[name] = column.cat.set_categories(words)
    return pd.concat([table if "ego" in table else table.assign(ego=True) for table in parts], ignore_index=True)


def _read_file(file: Path) -> pd.DataFrame:
    reader = commonroad if _plain_name(file).suffix.lower() == ".xml" else tables
    try:
        return reader.read_sightings(file)
    except UnicodeDecodeError:
        raise HitlError(f"{file} is not UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8'.") from None
    except (ValueError, ParseError, OSError, EOFError, zlib.error, pd.errors.ParserWarning) as error:
        raise HitlError(f"Cannot read the tracks in {file}: {str(error).strip()[:200]}") from None
