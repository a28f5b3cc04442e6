"""Self-contained HTML pages with thumbnails as evidence."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hitl.annotation.images.models.embedding import Embedded
from hitl.annotation.images.neighbours import nearest, principal_axes
from hitl.annotation.images.pictures import Picture, Unreadable, data_uri, shrunk
from hitl.core.page import write_page

FEWEST_SHOWN, MOST_SHOWN = 20, 100  # between these, the page shows as many images as are novel
_MAP_POINTS = 2000
_COLOURS = ("#4477aa", "#66ccee", "#228833", "#ccbb44", "#aa3377", "#ee8866", "#44aa99", "#8877cc")
_UNLISTED = "#aab0b8"


def write(path: Path, template: str, **values: Any) -> None:
    write_page(path, f"annotation/images/pages/{template}", thumbnail=thumbnail, **values)


def thumbnail(picture: Picture) -> str:
    """A data URI, or nothing for a file that has gone since it was embedded."""
    try:
        image = picture.open()
    except Unreadable:
        return ""
    return data_uri(shrunk(image, 720))


def novelty_evidence(
    ranked: Embedded, reference: Embedded | None, clusters: np.ndarray, batch: Sequence[str], novel: int
) -> dict[str, Any]:
    """What the novelty page shows of images that are in order, most novel first."""
    pool = ranked if reference is None else reference
    matches = nearest(ranked.meaning[: min(max(novel, FEWEST_SHOWN), MOST_SHOWN)], pool.meaning, 4)
    closest = [
        [pool.pictures[i] for i in rows if pool is reference or i != row][:3] for row, rows in enumerate(matches)
    ]
    numbers, sizes = np.unique(clusters, return_counts=True)
    colours = dict(zip(numbers[np.argsort(-sizes, kind="stable")].tolist(), _COLOURS, strict=False))
    by_name = {picture.name: picture for picture in ranked.pictures}
    return {
        "closest": closest,
        "points": _points(ranked.meaning, clusters, colours),
        "clusters": [_cluster(ranked.take(np.flatnonzero(clusters == n)), colour) for n, colour in colours.items()],
        "batch": [by_name[name] for name in batch[:200]],
    }


def _cluster(members: Embedded, colour: str) -> dict[str, Any]:
    typical = members.pictures[int((members.meaning @ members.meaning.mean(axis=0)).argmax())]
    return {"colour": colour, "size": len(members), "typical": typical}


def _points(meaning: np.ndarray, clusters: np.ndarray, colours: dict[int, str]) -> list[dict[str, Any]]:
    """Places from 0 to 1 on the two principal axes, least novel first so that the most novel are drawn on top."""
    rows = np.union1d(
        np.arange(min(MOST_SHOWN, len(meaning))), np.linspace(0, len(meaning) - 1, _MAP_POINTS, dtype=int)
    )
    places = meaning[rows] @ principal_axes(meaning, 2)
    places = (places - places.min(axis=0)) / np.maximum(np.ptp(places, axis=0), 1e-9)
    return [
        {"row": row, "x": x, "y": y, "colour": colours.get(clusters[row], _UNLISTED)}
        for row, (x, y) in reversed(list(zip(rows.tolist(), places.tolist(), strict=True)))
    ]
