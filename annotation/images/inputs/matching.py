"""Which entry of a table or of annotations is about which image file."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from hitl.annotation.images.pictures import Picture
from hitl.core.errors import HitlError


class _Name(NamedTuple):
    written: str
    parts: tuple[str, ...]  # the file's stem and then its folders, innermost first
    suffix: str


def match_files(pictures: Sequence[Picture], entries: Iterable[str], origin: Path) -> list[str | None]:
    """For each picture, the entry with its file's stem and the most folders in common. An entry serves one file.

    Folders are ignored when none agree, as the images may have been moved since the entries were written.
    """
    paths = [str(p.source.absolute()) if isinstance(p.source, Path) else p.group or p.name for p in pictures]
    files, left = {path: _name(path) for path in paths}, {entry: _name(entry) for entry in entries}
    found: dict[str, str] = {}
    for depth in range(max((len(entry.parts) for entry in left.values()), default=0), 0, -1):
        offered = _by_parts((e for e in left.values() if depth > 1 or len(e.parts) == 1 or not found), depth)
        for parts, rivals in _by_parts(files.values(), depth).items():
            for file, entry in _pair_off(rivals, offered.get(parts, []), origin):
                found[files.pop(file).written] = left.pop(entry).written
    return [found.get(path) for path in paths]


def _name(path: str) -> _Name:
    pure = PurePosixPath(unicodedata.normalize("NFC", path).replace("\\", "/").casefold())
    stem = re.sub(r"\.[a-z]{3,4}$", "", pure.name)
    return _Name(path, (stem, *reversed(pure.parent.parts)), pure.name[len(stem) :])


def _by_parts(names: Iterable[_Name], depth: int) -> dict[tuple[str, ...], list[_Name]]:
    groups = defaultdict(list)
    for name in names:
        if len(name.parts) >= depth:
            groups[name.parts[:depth]].append(name)
    return groups


def _pair_off(files: Sequence[_Name], entries: Sequence[_Name], origin: Path) -> list[tuple[str, str]]:
    """Among files and entries whose stems and folders agree equally well, only the suffix can decide."""
    every = [(file, entry) for file in files[:10] for entry in entries[:10]]  # more than this cannot differ by suffix
    pairs = [(file, entry) for file, entry in every if file.suffix == entry.suffix] or every
    for (file, entry), (other_file, other_entry) in combinations(pairs, 2):
        if file == other_file:
            problem = f"'{entry.written}' and '{other_entry.written}' could both be {file.written}"
            raise HitlError(f"{origin}: {problem}. Give their folders, or keep one.")
        if entry == other_entry:
            problem = f"'{entry.written}' could be {file.written} or {other_file.written}"
            raise HitlError(f"{origin}: {problem}. Give its folder, or choose one folder of images.")
    return [(file.written, entry.written) for file, entry in pairs]
