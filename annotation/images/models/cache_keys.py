"""What the cache knows a picture by: the same for the same content and crop, whatever the file is called."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from hitl.annotation.images.pictures import Picture, Unreadable
from hitl.core.cache import Cache


def picture_key(picture: Picture) -> bytes:
    return _digest(picture) + _crop(picture)


def picture_keys(pictures: Sequence[Picture]) -> list[bytes | str]:
    """Each picture's key, or why it has none. A file that has not been touched since it was hashed is not read."""
    known = Cache("file digests")
    hashed: dict[str, bytes] = {}
    keys: list[bytes | str] = []
    for picture in pictures:
        try:
            if (stamp := _stamp(picture)) is None:
                digest = _digest(picture)
            elif not (digest := hashed.get(stamp) or known.get(stamp) or b""):
                digest = hashed[stamp] = _digest(picture)
            keys.append(digest + _crop(picture))
        except Unreadable as problem:
            keys.append(str(problem))
    known.put(hashed.items())
    return keys


def _digest(picture: Picture) -> bytes:
    return hashlib.sha256(picture.content()).digest()


def _crop(picture: Picture) -> bytes:
    return repr((picture.box, picture.margin, picture.outlined)).encode() if picture.box else b""


def _stamp(picture: Picture) -> str | None:
    if not isinstance(picture.source, Path) or not os.access(picture.source, os.R_OK):
        return None
    stat = picture.source.stat()
    return repr((str(picture.source), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
