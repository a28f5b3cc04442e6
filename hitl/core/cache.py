"""What models have computed, kept on disk so that nothing is computed twice. Several processes may share it."""

import hashlib
import logging
import shutil
import sqlite3
import zlib
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path

import diskcache

from hitl.core.files import cache_folder

MAX_BYTES = 20 * 2**30  # past this, the oldest entries go
# Clusters share home folders over a network, where SQLite's write-ahead log and memory maps are unsafe.
_SETTINGS = {"size_limit": MAX_BYTES, "sqlite_journal_mode": "truncate", "sqlite_mmap_size": 0}
_FAILURES = (OSError, ValueError, sqlite3.Error, diskcache.Timeout)

log = logging.getLogger(__name__)


class Cache:
    """Bytes by key, within one `section`: a model and what it was asked. Trouble with the disk never stops the work."""

    def __init__(self, section: str) -> None:
        self._section = hashlib.sha256(section.encode(errors="surrogatepass")).digest()
        self._store = _store(cache_folder().absolute() / "models")

    def get(self, key: str | bytes) -> bytes | None:
        entry = self._store.get(self._address(key))
        return entry[4:] if isinstance(entry, bytes) and entry[:4] == _checksum(entry[4:]) else None

    def put(self, entries: Iterable[tuple[str | bytes, bytes]]) -> None:
        if checked := {self._address(key): _checksum(value) + value for key, value in entries}:
            self._store.put(checked)

    def text(self, key: str | bytes, compute: Callable[[], str]) -> str:
        """What `compute` gives, asked once. If it raises, nothing is kept."""
        if (value := self.get(key)) is None:
            value = compute().encode(errors="replace")
            self.put([(key, value)])
        return value.decode()

    def _address(self, key: str | bytes) -> bytes:
        encoded = key.encode(errors="surrogatepass") if isinstance(key, str) else key
        return hashlib.sha256(self._section + encoded).digest()


class _Store:
    """The entries on disk or, once that has failed, in this process's memory."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            self._entries = diskcache.Cache(folder, **_SETTINGS)
        except _FAILURES as error:
            self._recover(error)

    def get(self, address: bytes) -> object:
        try:
            return self._entries.get(address)
        except _FAILURES as error:
            self._recover(error)
            return None

    def put(self, entries: dict[bytes, bytes]) -> None:
        try:
            with nullcontext() if isinstance(self._entries, dict) else self._entries.transact():
                for address, entry in entries.items():
                    self._entries[address] = entry
        except _FAILURES as error:
            self._recover(error)

    def _recover(self, error: Exception) -> None:
        self._entries = {}
        # SQLite has subclasses of DatabaseError for a full, locked or read-only disk. The class itself means damage.
        if type(error) is sqlite3.DatabaseError:
            log.warning("The cache %s is damaged (%s), so it starts afresh.", self._folder, error)
            shutil.rmtree(self._folder, ignore_errors=True)
            with suppress(*_FAILURES):
                self._entries = diskcache.Cache(self._folder, **_SETTINGS)
        else:
            log.warning("Going on without the cache %s: %s. HITL_CACHE can name another folder.", self._folder, error)


_store = cache(_Store)


def _checksum(value: bytes) -> bytes:
    """SQLite notices damage to its own structure, but not to a value."""
    return zlib.crc32(value).to_bytes(4)
