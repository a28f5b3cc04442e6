"""Nearest neighbours among unit vectors."""

import numpy as np

from hitl.core.errors import missing_extra

EXACT_PAIRS = 4 * 10**8
_SMALL_POOL = 1000  # an index over fewer saves nothing
_COMPONENTS = 64
_MAX_CELLS, _CELL_SIZE, _PROBES = 1024, 40, 12
_SHORTLIST = 24
_ROWS = 256
_COMPARED = 5  # neighbours, whose mean a residual is taken from


def nearest(queries: np.ndarray, known: np.ndarray | None, count: int) -> np.ndarray:
    """(queries, count) rows of `known`, nearest first. With `known` None, each query's nearest other queries."""
    pool = queries if known is None else known
    search = _exact if len(queries) * len(pool) <= EXACT_PAIRS or len(pool) < _SMALL_POOL else _approximate
    if known is not None:
        return search(queries, pool, min(count, len(pool)))
    found = search(queries, pool, min(count + 1, len(pool)))
    # Among copies, a query need not be its own first match.
    itself_last = np.argsort(found == np.arange(len(found))[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, itself_last[:, :-1], axis=1)


def residuals(queries: np.ndarray, known: np.ndarray | None) -> np.ndarray:
    """(queries, d): what each query has that its nearest neighbours lack."""
    pool, neighbours = queries if known is None else known, nearest(queries, known, _COMPARED)
    residual = queries.copy()
    for rows in _chunks(len(queries)):
        residual[rows] -= pool[neighbours[rows]].mean(axis=1)
    return residual


def principal_axes(vectors: np.ndarray, count: int) -> np.ndarray:
    """(d, count), the widest first."""
    sample = vectors[:: max(1, len(vectors) // 10_000)]
    centred = sample - sample.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count]


def _chunks(count: int) -> list[slice]:
    return [slice(start, start + _ROWS) for start in range(0, count, _ROWS)]


def _exact(queries: np.ndarray, pool: np.ndarray, count: int) -> np.ndarray:
    found = np.empty((len(queries), count), int)
    for rows in _chunks(len(queries)):
        closeness = queries[rows] @ pool.T
        best = np.argpartition(closeness, -count, axis=1)[:, -count:]
        order = np.argsort(-np.take_along_axis(closeness, best, axis=1), axis=1)
        found[rows] = np.take_along_axis(best, order, axis=1)
    return found


def _approximate(queries: np.ndarray, pool: np.ndarray, count: int) -> np.ndarray:
    """A shortlist from nearby k-means cells on the leading principal components, which is then compared exactly."""
    try:
        import faiss
    except ImportError:
        raise missing_extra("vision") from None

    width, cells = pool.shape[1], min(_MAX_CELLS, len(pool) // _CELL_SIZE)
    index = faiss.index_factory(width, f"PCA{min(_COMPONENTS, width)},IVF{cells},Flat,RFlat")
    index.train(pool[:: len(pool) // (cells * _CELL_SIZE)])
    index.add(pool)
    faiss.extract_index_ivf(index).nprobe = _PROBES
    faiss.ParameterSpace().set_index_parameter(index, "k_factor_rf", max(_SHORTLIST / count, 1))
    found = index.search(queries, count)[1]
    short = (found < 0).any(axis=1)  # the nearby cells held too few
    found[short] = _exact(queries[short], pool, count)
    return found
