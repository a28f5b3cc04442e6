"""The SQLite file beneath a run's labels, whose failures come out as plain messages."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hitl.core.errors import HitlError

_SCHEMA = """
CREATE TABLE IF NOT EXISTS standing (identity TEXT PRIMARY KEY, source TEXT NOT NULL, annotation TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS history (
    id INTEGER PRIMARY KEY, at TEXT NOT NULL, change TEXT NOT NULL, source TEXT NOT NULL, annotation TEXT NOT NULL
);
"""
# Made on first use, so that reading an older or read-only store never writes to it.
_LOOKUPS = {
    "files": "fingerprint TEXT PRIMARY KEY, source TEXT NOT NULL",
    "syncs": "source TEXT PRIMARY KEY, sync TEXT NOT NULL",
}
_FIXES = {
    sqlite3.SQLITE_FULL: "Free some space and run the same command again.",
    sqlite3.SQLITE_BUSY: "Close the program that holds it open, and run the same command again.",
} | dict.fromkeys(
    (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB),
    "Restore it from a copy, or move it away and fetch them again with `hitl label studio` or `hitl label import`.",
)


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path

    def read(self, query: str) -> list[tuple]:
        if not self.path.exists():
            return []
        with self._connection() as connection:
            return connection.execute(query).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._connection() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def lookup(self, table: str) -> dict[str, str]:
        """One of the tables that map a key to a value."""
        if not self.read(f"SELECT name FROM sqlite_master WHERE name = '{table}'"):
            return {}
        return dict(self.read(f"SELECT * FROM {table}"))

    def put(self, table: str, key: str, value: str) -> None:
        with self.transaction() as connection:
            connection.execute(f"CREATE TABLE IF NOT EXISTS {table} ({_LOOKUPS[table]})")
            connection.execute(f"INSERT OR REPLACE INTO {table} VALUES (?, ?)", (key, value))

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as connection:
                connection.executescript(_SCHEMA)
                yield connection
        except sqlite3.DatabaseError as error:
            fix = _FIXES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "Check its permissions and the free space.")
            raise HitlError(
                f"Cannot use the labels in {self.path}: {error}. Nothing in it was changed. {fix}"
            ) from None
