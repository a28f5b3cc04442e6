"""What people did in the cockpit, in one SQLite file. Every write is committed at once."""

import csv
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from hitl.core.errors import HitlError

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


class Journal:
    def __init__(self, run_path: Path | str) -> None:
        self.path = Path(run_path) / "cockpit.sqlite"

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
        with self.path.with_name("reaction_times.csv").open("a", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            if file.tell() == 0:
                writer.writerow(("seconds", "participant", "playback_speed", "at"))
            writer.writerow((f"{seconds:.3f}", participant, speed, _now()))

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=60)) as database:
                database.row_factory = sqlite3.Row
                database.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
                yield database
        except sqlite3.DatabaseError as error:
            raise HitlError(f"Cannot use {self.path}: {error}. Nothing in it was changed.") from None


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
