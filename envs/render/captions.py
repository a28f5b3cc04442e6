"""The captions of described things. They run in rows along the picture's top and bottom, so they hide no traffic."""

import math
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np

from hitl.envs.render.clips import Clip

MOST, MOST_ALIKE = 6, 2  # captions in a clip, and of them with the same words
SIZE, ROW, WIDEST, PADDING = 13, 20, 300, 5  # layout units
BOX = ROW - 2


@dataclass(frozen=True)
class Caption:
    """Of one thing, at each moment of a shot. Places are in layout units."""

    words: list[str]  # empty while the thing is out of sight
    x: np.ndarray  # (n,) the caption's centre
    target: np.ndarray  # (n, 2): the thing, or the point of the picture's edge that is nearest to it
    below: bool
    row: int  # counted from the edge


def shortened(text: str, characters: int) -> str:
    """On one line. `textwrap` would drop the whole of a text that has no spaces."""
    line = " ".join(text.split())
    return line if len(line) <= characters else line[: characters - 3].rstrip() + "..."


def text_width(text: str, size: float = SIZE) -> float:
    """A generous estimate, since the font of an SVG is the viewer's."""
    return size * sum(map(_ems, text))


def fitted(text: str, width: float, size: float = SIZE) -> str:
    ends = np.cumsum([size * _ems(letter) for letter in " ".join(text.split())])
    return shortened(text, int(np.searchsorted(ends, width)))


def box_width(words: str) -> float:
    return text_width(words) + 2 * PADDING


def captioned(clip: Clip) -> list[int]:
    """The columns that get a caption: each text once before any twice, and those that come nearest first."""
    if clip.descriptions is None:
        return []
    apart = np.hypot(*(clip.poses[..., axis] - clip.poses[:, :1, axis] for axis in (0, 1)))
    apart = np.where((clip.descriptions != "") & np.isfinite(apart), apart, np.inf)
    nearest, times, ranked = apart.min(axis=0), Counter[str](), []
    for column in np.argsort(nearest)[: np.isfinite(nearest).sum()].tolist():
        text = clip.descriptions[apart[:, column].argmin(), column]
        times[text] += 1
        if times[text] <= MOST_ALIKE:
            ranked.append((times[text], nearest[column], column))
    return [column for *_, column in sorted(ranked)[:MOST]]


def write_captions(
    texts: np.ndarray, places: np.ndarray, metres: np.ndarray, size: tuple[float, float]
) -> list[Caption]:
    """For things (things, n) with these `texts`, at `places` in a picture of this size and `metres` from the ego."""
    captions: list[Caption] = []
    for own, place, distances in zip(texts, places, metres, strict=True):
        known = np.flatnonzero(np.isfinite(distances))
        if not len(known):
            continue
        place = np.array([np.interp(np.arange(len(place)), known, axis[known]) for axis in place.T]).T
        target, short = place.clip(0, size), {text: fitted(text, WIDEST) for text in set(own)}
        words = [_words(short[text], *rest) for text, *rest in zip(own, place - target, distances, strict=True)]
        half = np.array([box_width(each) for each in words]) / 2 + 4
        x, below = target[:, 0].clip(half, size[0] - half), bool(target[:, 1].mean() > size[1] / 2)
        taken = {other.row for other in captions if other.below == below and _overlap(other, words, x)}
        captions.append(Caption(words, x, target, below, min(set(range(MOST)) - taken)))
    return captions


def _words(text: str, beyond: np.ndarray, metres: float) -> str:
    """What is out of the picture gets its distance and an arrow."""
    if not text or math.isnan(metres):
        return ""
    if not beyond.any():
        return text
    text = f"{text}, {round(metres, -1):.0f} m"
    if beyond[0]:
        return f"{text} →" if beyond[0] > 0 else f"← {text}"
    return f"{text} ↓" if beyond[1] > 0 else f"{text} ↑"


def _overlap(other: Caption, words: list[str], x: np.ndarray) -> bool:
    moments = zip(words, other.words, np.abs(x - other.x), strict=True)
    return any(
        ours and theirs and 2 * apart < box_width(ours) + box_width(theirs) + ROW for ours, theirs, apart in moments
    )


def _ems(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw@%←→":
        return 1.05
    if letter in " ,.:;!'ijlft":
        return 0.35
    return 0.62 if letter.isascii() and not letter.isupper() else 0.78
