"""What people did in the cockpit, in one SQLite file. Every write is committed at once."""

import csv
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hitl.core.errors import HitlError
from hitl.core.files import replacing

ANONYMOUS = "anonymous"  # the participant until someone gives a name

_SCHEMA = """
CREATE TABLE IF NOT EXISTS sessions (id INTEGER PRIMARY KEY, at TEXT, participant TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS episodes (id INTEGER PRIMARY KEY, at TEXT, session INTEGER, mode TEXT, file TEXT);
CREATE TABLE IF NOT EXISTS decisions (
    id INTEGER PRIMARY KEY, at TEXT, episode INTEGER, step INTEGER, speed REAL,
    pressed TEXT, person TEXT, agent TEXT, executed TEXT, actor TEXT, why TEXT
);
CREATE TABLE IF NOT EXISTS requests (id INTEGER PRIMARY KEY, at TEXT, session INTEGER, episode INTEGER, step INTEGER);
CREATE TABLE IF NOT EXISTS takeovers (
    id INTEGER PRIMARY KEY, at TEXT, session INTEGER, episode INTEGER, step INTEGER, asked INTEGER, seconds REAL
);
CREATE TABLE IF NOT EXISTS answers (id INTEGER PRIMARY KEY, at TEXT, session INTEGER, question TEXT, score INTEGER);
"""
_DRIVEN = """
SELECT file, mode, participant, began AS at, ROW_NUMBER() OVER (ORDER BY episodes.id) AS number
FROM episodes JOIN (SELECT episode, MIN(at) AS began FROM decisions GROUP BY episode) ON episode = episodes.id
LEFT JOIN sessions ON sessions.id = session ORDER BY episodes.id
"""


class Journal:
    """That of a run, or of one study in it. `own_tables` is the schema of what only a study keeps."""

    def __init__(self, folder: Path | str, own_tables: str = "") -> None:
        self.path, self._schema = Path(folder) / "cockpit.sqlite", _SCHEMA + own_tables
        self._reaction_times = self.path.with_name("reaction_times.csv")

    def add(self, table: str, *rows: Mapping[str, Any]) -> int:
        """Insert rows, all or none, and return the id of the last. Table and column names are ours, never a user's."""
        with self._connection() as database, database:
            for row in rows:
                stamped = {"at": _now(), **row}
                names, marks = ", ".join(stamped), ", ".join("?" * len(stamped))
                database.execute(f"INSERT INTO {table} ({names}) VALUES ({marks})", list(stamped.values()))
            return database.execute("SELECT last_insert_rowid()").fetchone()[0]

    def read(self, query: str, *values: Any) -> list[dict[str, Any]]:
        if not self.path.exists():
            return []
        with self._connection() as database:
            return [dict(row) for row in database.execute(query, values)]

    def add_reaction_time(self, seconds: float, participant: str, speed: float) -> None:
        """Append to the table that `hitl takeover` reads."""
        with self._reaction_times.open("a", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            if file.tell() == 0:
                writer.writerow(("seconds", "participant", "playback_speed", "at"))
            writer.writerow((f"{seconds:.3f}", participant, speed, _now()))

    def known_as(self, name: str) -> str:
        """`name` as it was first spelled here, so that p01 and P01 are one person."""
        known = [row["participant"] for row in self.read("SELECT participant FROM sessions ORDER BY id")]
        return name if name in known else next((each for each in known if each.casefold() == name.casefold()), name)

    def rename(self, session: int, name: str) -> None:
        """Credit the latest session, and its reaction times, to `name`."""
        (was,) = self.read("SELECT at, participant FROM sessions WHERE id = ?", session)
        if self._reaction_times.exists():
            with self._reaction_times.open(newline="", encoding="utf-8", errors="surrogateescape") as file:
                rows = list(csv.reader(file))
            for row in rows[1:]:
                if len(row) > 3 and row[1] == was["participant"] and row[3] >= was["at"]:
                    row[1] = name
            with (
                replacing(self._reaction_times) as partial,
                partial.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file,
            ):
                csv.writer(file).writerows(rows)
        with self._connection() as database, database:
            database.execute("UPDATE sessions SET participant = ? WHERE id = ?", (name, session))

    def driven_episodes(self) -> list[dict[str, Any]]:
        """The `file`, `mode`, `participant`, start (`at`) and `number` of each. A number never changes."""
        return self.read(_DRIVEN)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database:
                database.row_factory = sqlite3.Row
                database.executescript(f"BEGIN; {self._schema} COMMIT;")
                yield database
        except sqlite3.DatabaseError as error:
            raise HitlError(f"Cannot use {self.path}: {error}. Nothing in it was changed.") from None


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
