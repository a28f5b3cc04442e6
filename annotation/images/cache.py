"""What models have said about images and phrases, kept by content so that nothing is computed twice."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from hitl.annotation.images.pictures import Picture
from hitl.core.errors import HitlError
from hitl.core.files import cache_folder


class Cache:
    """Bytes by shelf (a model and what it was asked) and key. Several processes may share it."""

    def __init__(self) -> None:
        self._path = cache_folder() / "images.sqlite"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._digests: dict[bytes, bytes] = {}  # of files, not yet written

    def __enter__(self) -> Self:
        try:
            self._db = sqlite3.connect(self._path, timeout=60)
            self._db.execute("CREATE TABLE IF NOT EXISTS kept (shelf TEXT, key BLOB, value BLOB, UNIQUE (shelf, key))")
        except sqlite3.Error as error:
            raise self._broken(error) from None
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        with suppress(sqlite3.Error):  # losing these only costs reading the files again
            self.put("file digests", self._digests.items())
        self._db.close()
        if isinstance(error, sqlite3.Error):
            raise self._broken(error) from None

    def get(self, shelf: str, key: bytes) -> bytes | None:
        row = self._db.execute("SELECT value FROM kept WHERE shelf = ? AND key = ?", (shelf, key)).fetchone()
        return row[0] if row else None

    def put(self, shelf: str, entries: Iterable[tuple[bytes, bytes]]) -> None:
        with self._db:
            self._db.executemany("REPLACE INTO kept VALUES (?, ?, ?)", ((shelf, *entry) for entry in entries))

    def text(self, shelf: str, picture: Picture, compute: Callable[[], str]) -> str:
        """What `compute` says about a picture, asked once."""
        key = self.key(picture)
        if (value := self.get(shelf, key)) is None:
            value = compute().encode()
            self.put(shelf, [(key, value)])
        return value.decode()

    def key(self, picture: Picture) -> bytes:
        """The same for the same content and crop, whatever the file is called."""
        crop = repr((picture.box, picture.margin, picture.outlined)).encode() if picture.box else b""
        return self._digest(picture) + crop

    def _digest(self, picture: Picture) -> bytes:
        if not isinstance(picture.source, Path) or not os.access(picture.source, os.R_OK):
            return hashlib.sha256(picture.content()).digest()
        # A file that has not been touched since it was hashed is not read again.
        stat = picture.source.stat()
        stamp = repr((str(picture.source), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode()
        digest = self._digests.get(stamp) or self.get("file digests", stamp)
        if digest is None:
            digest = self._digests[stamp] = hashlib.sha256(picture.content()).digest()
        return digest

    def _broken(self, error: sqlite3.Error) -> HitlError:
        return HitlError(f"The cache {self._path} cannot be used: {error}. Delete it, or set HITL_CACHE to a folder.")
