"""Where a comparison's files go. Earlier results are replaced only by the very same figures."""

import json
import logging
import re
from itertools import count
from pathlib import Path
from typing import Any

from hitl.core.errors import HitlError
from hitl.takeover.settings import TakeoverSettings

RESULTS = "takeover.json"


class ResultsFolder:
    """Made before the work, so that a folder that cannot be used is refused at once."""

    def __init__(self, run: Path, out: Path | str | None, settings: TakeoverSettings) -> None:
        person = re.sub(r"\W+", "-", Path(settings.person.reaction).stem.strip().lower())
        self._named, self._first = bool(out), Path(out or run / "takeover" / f"{person}-{settings.seed}")
        if out and (self._first / RESULTS).exists() and _stored(self._first).get("settings") != settings.as_json():
            raise HitlError(f"{out} holds a comparison with other settings. Name another folder, or delete that one.")
        self._first.mkdir(parents=True, exist_ok=True)

    def claim(self, document: dict[str, Any]) -> Path:
        """The first folder that is free, or already holds `document`."""
        folder, numbers = self._first, count(2)
        while not _claim(folder, document):
            number = next(numbers)
            folder = self._first / str(number) if self._named else Path(f"{self._first}-{number}")
        if folder != self._first:
            logging.getLogger(__name__).warning("%s holds other results, so these are in %s.", self._first, folder)
        return folder


def _claim(folder: Path, document: dict[str, Any]) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (folder / RESULTS).touch(exist_ok=False)  # atomic, as another comparison may be finishing too
    except FileExistsError:
        return _stored(folder) | {"page": None} == document | {"page": None}
    return True


def _stored(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / RESULTS).read_bytes()))
    except (ValueError, TypeError):
        return {}
