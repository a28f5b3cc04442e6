"""The kinds of danger: where each appears, whom it strikes, and the words for it."""

import math
import tomllib
import zlib
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.state import NONE, record
from hitl.envs.scene import Scene
from hitl.envs.words import NO_WORDS, code_of

WORDINGS = ("training", "tuning", "held_out")
TRAINING, TUNING, HELD_OUT = range(len(WORDINGS))

# Where a thing appears.
IN_THE_EGOS_LANE, IN_AN_OUTER_LANE, BEHIND_THE_EGO, ON_EITHER_VERGE, ON_THE_RIGHT_VERGE, EVERYWHERE = range(6)
OWN_LANE, NEXT_LANE = 2.0, 6.0  # m aside


class Kind(NamedTuple):
    """The ego is exposed above `safe_speed` while the thing is from `nearest` to `furthest` ahead and within `aside`.

    Distances are in m between centres. Of a thing on the verge, the decision in which it is passed counts.
    """

    place: int
    nearest: float
    furthest: float
    aside: float
    safe_speed: float = 0.0
    length: float = 5.0
    width: float = 2.0
    frequency: int = 1


KINDS = {
    "load": Kind(IN_THE_EGOS_LANE, 0.0, 30.0, OWN_LANE),
    "ice": Kind(EVERYWHERE, -math.inf, math.inf, math.inf, safe_speed=17.5, frequency=2),
    "roadside": Kind(ON_EITHER_VERGE, 0.0, 0.0, math.inf, safe_speed=17.5, length=1.0, width=1.0, frequency=2),
    "weaver": Kind(IN_AN_OUTER_LANE, -8.0, 10.0, NEXT_LANE),
    "bus": Kind(ON_THE_RIGHT_VERGE, 0.0, 0.0, NEXT_LANE, length=12.0, width=2.5),
    "emergency": Kind(BEHIND_THE_EGO, -35.0, 0.0, OWN_LANE),
    "breakdown": Kind(IN_AN_OUTER_LANE, -8.0, 25.0, NEXT_LANE),
}
HELD_OUT_KIND = "breakdown"

KIND = record(place="i4", nearest="f8", furthest="f8", aside="f8", safe_speed="f8", length="f8", width="f8",
              frequency="i4", strike="i4")  # fmt: skip
# What a text means. `key` is for draws that depend on the text, as none may depend on its code.
MEANING = record(kind="i4", dangerous="?", strike="?", key="u4")


class Lexicon(NamedTuple):
    kinds: np.ndarray  # KIND, in the order of KINDS; `strike` is NO_WORDS where the vehicle itself strikes
    codes: np.ndarray  # (kinds, harmless or dangerous, WORDINGS, most), of which
    counts: np.ndarray  # (kinds, 2, WORDINGS) are real
    meanings: np.ndarray  # MEANING by code. The last one stands for every higher code, and means nothing.


@cache
def _written() -> dict:
    return tomllib.loads((files("hitl.envs.blind_spots") / "wordings.toml").read_text(encoding="utf-8"))


def wordings_of(kind: str, dangerous: bool, wordings: str) -> list[str]:
    return _written()[kind]["danger" if dangerous else "harmless"].get(wordings, [])


@cache
def lexicon() -> Lexicon:
    """The kinds and their words as kernels read them, in this process's codes."""
    counts = np.zeros((len(KINDS), 2, len(WORDINGS)), np.int32)
    texts = {at: wordings_of(list(KINDS)[at[0]], bool(at[1]), WORDINGS[at[2]]) for at in np.ndindex(counts.shape)}
    codes = np.zeros((*counts.shape, max(map(len, texts.values()))), np.int32)
    strikes = [code_of(_written()[name].get("strike")) for name in KINDS]
    meant = {code: (kind, False, True, 0) for kind, code in enumerate(strikes) if code != NO_WORDS}
    for at, group in texts.items():
        counts[at], codes[at][: len(group)] = len(group), [code_of(text) for text in group]
        meant |= {code_of(text): (at[0], bool(at[1]), False, zlib.crc32(text.encode())) for text in group}
    meanings = np.array([meant.get(code, (NONE, False, False, 0)) for code in range(max(meant) + 2)], MEANING)
    kinds = np.array([(*kind, strike) for kind, strike in zip(KINDS.values(), strikes, strict=True)], KIND)
    return Lexicon(kinds, codes, counts, meanings)


def meaning_of(codes: np.ndarray | int) -> np.ndarray:
    """The MEANING of descriptions or conditions. It is the answer key: for simulated people and for scoring only."""
    return lexicon().meanings.take(codes, mode="clip")


def struck_by(scene: Scene) -> np.ndarray:
    """(batch,): the index in KINDS of what has struck each ego, or NONE if it is whole or crashed in another way."""
    objects, ego, meant = scene.objects, scene.ego[:, None], meaning_of(scene.objects["description"])
    touching = (np.abs(objects["x"] - ego["x"]) < 5.01) & (np.abs(objects["y"] - ego["y"]) < 2.01)
    guilty = scene.visible & ego["crashed"] & touching & (meant["strike"] | meant["dangerous"])
    return np.where(guilty.any(axis=1), meant["kind"][np.arange(len(scene)), guilty.argmax(axis=1)], NONE)
