"""Which descriptions are of a kind, from a few that are and a few that are not: an elk is like a deer, and no bush."""

import math
from collections.abc import Sequence

import numpy as np

from hitl.envs.words import text_of
from hitl.world_model.language.by_code import ByCode
from hitl.world_model.language.encoders import Encoder
from hitl.world_model.language.rules import Condition

RIDGE = 0.3  # how far a single description's verdict may be wrong
MISS_COST, CRASH_COST = 3.0, 10.0  # of taking a member for an outsider, where the reverse costs 1
NEAREST, NEARLY_AS_LIKE = 3, 0.03  # the texts of a kind that another is compared with, and a tie in their cosines
WORTH_HEDGING = 0.15  # such a tie, for a text that clearly calls for some precaution, where a miss is costly
FEWEST = 3  # texts on each side, from which their overlap can be told
ALIKE = 0.5  # the cosine from which a text is of a kind that was only named
CLEARLY = 0.08  # of cosine, by which a strange text is further still
STRANGE_SHARE = 0.02  # of judged descriptions, that are so far from all the others that they would count as strange


def membership(like: np.ndarray, unlike: np.ndarray, vectors: np.ndarray, miss_cost: float = MISS_COST) -> np.ndarray:
    """(vectors,): over 0 for members. It is kernel ridge regression, with the two sides weighing the same."""
    if not len(unlike):
        return (vectors @ like.T).max(axis=1) - ALIKE
    centre, direction, left_out = _ridge(like, unlike)
    return (vectors - centre) @ direction - _threshold(left_out, np.arange(len(left_out)) < len(like), miss_cost)


def odds_by_the_others(like: np.ndarray, unlike: np.ndarray) -> np.ndarray:
    """For each of both in turn, the log odds of its being a member, from all the others."""
    if min(len(like), len(unlike)) < FEWEST:
        return np.zeros(len(like) + len(unlike))
    inside, outside = np.split(scores := _ridge(like, unlike)[2], [len(like)])
    slope = max(inside.mean() - outside.mean(), 0) / ((inside.var() + outside.var()) / 2 + 1e-9)
    return slope * (scores - (inside.mean() + outside.mean()) / 2)


def _ridge(like: np.ndarray, unlike: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, the direction from it, and each known text's score when it is left out."""
    known, members = np.concatenate([like, unlike]), np.arange(len(like) + len(unlike)) < len(like)
    centre, sides = (like.mean(axis=0) + unlike.mean(axis=0)) / 2, np.where(members, 1.0, -1.0)
    known, sizes = known - centre, np.where(members, len(like), len(unlike))
    inverse = np.linalg.inv(known @ known.T + np.diag(RIDGE * 2 * sizes / len(sides)))
    weights = inverse @ sides
    return centre, known.T @ weights, sides - weights / np.diag(inverse)


def _threshold(left_out: np.ndarray, members: np.ndarray, miss_cost: float) -> float:
    """From each known text's score when left out. The more the two sides overlap, the more is given to caution."""
    inside, outside = left_out[members].mean(), left_out[~members].mean()
    if min(members.sum(), (~members).sum()) < FEWEST or inside <= outside:
        return 0.0
    variance = (left_out[members].var() + left_out[~members].var()) / 2
    return float(max((inside + outside) / 2 - variance * math.log(miss_cost) / (inside - outside), outside))


def _nearness(known: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.sort(vectors @ known.T, axis=1)[:, -NEAREST:].mean(axis=1)


def strangeness(judged: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(vectors,): over 0 where a text is clearly further from every judged one than those are from each other."""
    if len(judged) < 2:
        return ALIKE - (vectors @ judged.T).max(axis=1, initial=-1)
    among = judged @ judged.T - 2 * np.eye(len(judged))
    return min(np.quantile(among.max(axis=1), STRANGE_SHARE), ALIKE) - CLEARLY - (vectors @ judged.T).max(axis=1)


class Kinds:
    """Sorts texts into kinds as they are met. One that is unlike any `judged` is of every kind that was learned."""

    def __init__(self, kinds: Sequence[Condition], judged: Sequence[str], encoder: Encoder) -> None:
        self._kinds, self._judged, self._encoder = kinds, judged, encoder
        self._table = ByCode(np.zeros(len(kinds) + 1, bool), self._sort)

    def table(self, *codes: np.ndarray) -> np.ndarray:
        """(every code, kinds + 1), filled for `codes`: each kind, then whether it is strange."""
        return self._table.filled_for(*codes)

    def _sort(self, codes: np.ndarray) -> np.ndarray:
        texts = [text_of(code) for code in codes]
        vectors = self._encoder.embed(texts)

        def embed(known: Sequence[str]) -> np.ndarray:
            return self._encoder.embed(known) if known else vectors[:0]

        def among(known: Sequence[str]) -> np.ndarray:
            return np.array([text in known for text in texts])

        strange = (strangeness(embed(self._judged), vectors) > 0) & ~among(self._judged)
        columns = []
        for kind in self._kinds:
            like, untold = embed(kind.like), ~among(kind.like + kind.unlike + kind.others)
            if kind.others:
                clearly = kind.costly & (membership(like, embed(kind.unlike), vectors, 1.0) > 0)
                behind = _nearness(embed(kind.others), vectors) - _nearness(like, vectors)
                untold &= strange | (behind < np.where(clearly, WORTH_HEDGING, NEARLY_AS_LIKE))
            alike = membership(like, embed(kind.unlike), vectors, CRASH_COST if kind.costly else MISS_COST) > 0
            alike |= strange & bool(kind.unlike)
            columns.append(untold if kind.negated else among(kind.like) | (alike & untold))
        return np.column_stack([*columns, strange])
