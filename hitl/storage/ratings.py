"""People's ratings of a run's recorded clips. Each import is a file of its own, which nothing changes or removes."""

import hashlib
import logging
from collections.abc import Collection
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

from hitl.core.errors import HitlError
from hitl.core.numerals import readings
from hitl.core.tables import NoHeaderError, Row, Table, read_table
from hitl.storage.folder import read_json, reading, write_json

log = logging.getLogger(__name__)

MOST_CLIPS = 3000
ALIASES = {"clip_id": "clip", "ratings": "rating"}
TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")


def ratings_table(path: Path) -> Table | None:
    """The file as a table of `clip, rating`, or None if it is of another kind."""
    try:
        table = read_table(path, ("clip", "rating"), ALIASES) if path.suffix.lower() in TABLES else None
    except NoHeaderError:
        return None
    return None if table is None or "sample_id" in table.columns else table


class Ratings:
    def __init__(self, run: Path) -> None:
        self._folder = run / "ratings"

    def by_source(self) -> dict[str, dict[str, list[float]]]:
        """Each source's ratings of each clip, as its latest import has them."""
        sources: dict[str, dict[str, list[float]]] = {}
        for path in sorted(self._folder.glob("[!.]*.json")):
            stored = read_json(path)
            with reading(path):
                for withdrawn in stored["withdraws"]:
                    sources.pop(withdrawn, None)
                given = {str(clip): [*map(float, ratings)] for clip, ratings in stored["ratings"].items()}
                sources.setdefault(stored["source"], {}).update(given)
        return sources

    def means(self) -> dict[str, float]:
        given: dict[str, list[float]] = {}
        for source in self.by_source().values():
            for clip, ratings in source.items():
                given.setdefault(clip, []).extend(ratings)
        return {clip: fmean(ratings) for clip, ratings in sorted(given.items()) if ratings}

    def digest(self) -> str:
        """Empty where there are none."""
        return hashlib.sha256(repr(means).encode()).hexdigest()[:16] if (means := self.means()) else ""

    def add(self, table: Table, clips: Collection[str], annotator: str | None = None, replace: bool = False) -> int:
        """Add all of a table's ratings or none, and return how many. They correct the same source's earlier ones."""
        given: dict[str, list[float]] = {}
        by_number: dict[float | None, list[str]] = {}
        for clip in clips:
            by_number.setdefault(readings(clip).get("."), []).append(clip)
        for row, rating in zip(table.rows, table.numbers("rating"), strict=True):
            if rating is not None:
                given.setdefault(_clip_of(table, row, clips, by_number), []).append(rating)
        if not given:
            raise HitlError(f"{table.path} holds no ratings. Give each clip a number: the higher, the riskier.")
        if len(given.keys() | self.means().keys()) > MOST_CLIPS:
            raise HitlError(f"A run learns from the ratings of at most {MOST_CLIPS:,} clips. Nothing was imported.")
        place = hashlib.sha256(bytes(table.path.resolve())).hexdigest()[:8]
        source, earlier = annotator or f"{table.path.name} ({place})", self.by_source()
        withdraws = ([source] if annotator else list(earlier)) if replace else []
        if others := [name for name in earlier.keys() - {source, *withdraws} if given.keys() & earlier[name].keys()]:
            log.warning("%s rated some of these clips too, so their ratings are averaged.", min(others))
        stored = {"source": source, "withdraws": withdraws, "ratings": given}
        write_json(self._folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{place}.json", stored)
        return sum(map(len, given.values()))


def _clip_of(table: Table, row: Row, clips: Collection[str], by_number: dict[float | None, list[str]]) -> str:
    """A spreadsheet turns the clip 007 into 7, and a rater may name the file that a clip came from."""
    name = row.cells["clip"]
    bare = name.removesuffix(".gz").removesuffix(".xml").removesuffix(".csv")
    if name in clips or bare in clips:
        return name if name in clips else bare
    number = readings(name).get(".")
    alike = [] if number is None else by_number.get(number, [])
    if len(alike) != 1:
        some = ", ".join(sorted(clips)[:3])
        raise table.error(row, f"the run's tracks have no clip '{name[:80]}'. Theirs are named like {some}.")
    return alike[0]
