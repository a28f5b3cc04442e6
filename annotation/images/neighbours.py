"""Nearest neighbours among unit vectors."""

from itertools import pairwise

import numpy as np

EXACT_PAIRS = 4 * 10**8
_COMPONENTS = 64
_BLOCKS = 32
_ROWS = 256


def nearest(queries: np.ndarray, known: np.ndarray | None, count: int) -> np.ndarray:
    """(queries, count) rows of `known`, nearest first. With `known` None, each query's nearest other queries.

    Past `EXACT_PAIRS`, the best of each block of `known` is found on the leading principal components, and those
    few are compared exactly.
    """
    pool = queries if known is None else known
    count = min(count, len(pool) - (known is None))
    exact = len(queries) * len(pool) <= EXACT_PAIRS
    left, right = (queries, pool) if exact else _compressed(queries, pool)
    found = []
    for start in range(0, len(queries), _ROWS):
        rows = np.arange(start, min(start + _ROWS, len(queries)))
        themselves = rows if known is None else np.full(len(rows), -1)
        if exact:
            candidates = np.argpartition(-_closeness(left[rows], right, themselves), count - 1, axis=1)[:, :count]
        else:
            candidates = _block_winners(left[rows], right, themselves)
        order = np.argsort(-np.einsum("qd,qkd->qk", queries[rows], pool[candidates]), axis=1)
        found.append(np.take_along_axis(candidates, order[:, :count], axis=1))
    return np.concatenate(found)


def residuals(queries: np.ndarray, known: np.ndarray | None, count: int = 5) -> np.ndarray:
    """(queries, d): what each query has that its nearest neighbours lack."""
    pool, neighbours = queries if known is None else known, nearest(queries, known, count)
    residual = queries.copy()
    for start in range(0, len(queries), _ROWS):
        residual[start : start + _ROWS] -= pool[neighbours[start : start + _ROWS]].mean(axis=1)
    return residual


def principal_axes(vectors: np.ndarray, count: int) -> np.ndarray:
    """(d, count), the widest first."""
    sample = vectors[:: max(1, len(vectors) // 10_000)]
    centred = sample - sample.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count]


def _compressed(queries: np.ndarray, pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Short vectors whose product is largest for the pair that is nearest along the principal axes."""
    axes = np.ascontiguousarray(principal_axes(pool, _COMPONENTS))
    left, right = queries @ axes, pool @ axes
    return np.c_[left, np.ones_like(left[:, 0])], np.c_[right, -(right**2).sum(axis=1) / 2]


def _closeness(left: np.ndarray, right: np.ndarray, themselves: np.ndarray) -> np.ndarray:
    """Every product, except of a row of `left` with the row of `right` that it is, where there is one."""
    closeness, inside = left @ right.T, (themselves >= 0) & (themselves < len(right))
    closeness[inside, themselves[inside]] = -np.inf
    return closeness


def _block_winners(left: np.ndarray, right: np.ndarray, themselves: np.ndarray) -> np.ndarray:
    blocks = pairwise(np.linspace(0, len(right), _BLOCKS + 1, dtype=int))
    winners = [start + _closeness(left, right[start:stop], themselves - start).argmax(axis=1) for start, stop in blocks]
    return np.stack(winners, axis=1)
