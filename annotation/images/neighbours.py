"""Nearest neighbours among unit vectors."""

from itertools import pairwise

import numpy as np

EXACT_PAIRS = 4 * 10**8
_COMPONENTS = 64
_BLOCKS = 32
_ROWS = 512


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
        closeness = left[rows] @ right.T
        if known is None:
            closeness[rows - start, rows] = -np.inf
        candidates = np.argpartition(-closeness, count - 1, axis=1)[:, :count] if exact else _block_winners(closeness)
        order = np.argsort(-np.einsum("qd,qkd->qk", queries[rows], pool[candidates]), axis=1)
        found.append(np.take_along_axis(candidates, order[:, :count], axis=1))
    return np.concatenate(found)


def residuals(queries: np.ndarray, known: np.ndarray | None, count: int = 5) -> np.ndarray:
    """(queries, d): what each query has that its nearest neighbours lack."""
    pool, neighbours = queries if known is None else known, nearest(queries, known, count)
    residual = queries.copy()
    for column in neighbours.T:
        residual -= pool[column] / neighbours.shape[1]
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


def _block_winners(closeness: np.ndarray) -> np.ndarray:
    edges = np.linspace(0, closeness.shape[1], _BLOCKS + 1, dtype=int)
    return np.stack([start + closeness[:, start:stop].argmax(axis=1) for start, stop in pairwise(edges)], axis=1)
