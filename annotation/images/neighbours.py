"""Nearest neighbours among unit vectors."""

import numpy as np

EXACT_PAIRS = 4 * 10**8
_COMPONENTS = 64
_CELLS, _PROBES = 256, 12
_KEPT_A_CELL, _SHORTLIST = 8, 24
_ROWS = 256


def nearest(queries: np.ndarray, known: np.ndarray | None, count: int) -> np.ndarray:
    """(queries, count) rows of `known`, nearest first. With `known` None, each query's nearest other queries.

    Past `EXACT_PAIRS`, a shortlist is found in nearby cells on the leading principal components, and only it is
    compared exactly.
    """
    pool = queries if known is None else known
    count = min(count, len(pool) - (known is None))
    themselves = np.arange(len(queries)) if known is None else np.full(len(queries), -1)
    if len(queries) * len(pool) <= EXACT_PAIRS:
        shortlist = _best(queries, pool, themselves, count)[0]
    else:
        shortlist = _in_nearby_cells(queries, pool, themselves, count)
    found = []
    for rows in _chunks(len(queries)):
        order = np.argsort(-np.einsum("qd,qkd->qk", queries[rows], pool[shortlist[rows]]), axis=1)
        found.append(np.take_along_axis(shortlist[rows], order[:, :count], axis=1))
    return np.concatenate(found)


def residuals(queries: np.ndarray, known: np.ndarray | None, count: int = 5) -> np.ndarray:
    """(queries, d): what each query has that its nearest neighbours lack."""
    pool, neighbours = queries if known is None else known, nearest(queries, known, count)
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


def _best(left: np.ndarray, right: np.ndarray, themselves: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` rows of `right` with the largest product with each of `left`, in no order, and those products.

    `themselves` (left,) is the row of `right` that each must not be given, or -1.
    """
    found, products = np.empty((len(left), count), int), np.empty((len(left), count), np.float32)
    for rows in _chunks(len(left)):
        closeness, own = left[rows] @ right.T, themselves[rows]
        closeness[own >= 0, own[own >= 0]] = -np.inf
        found[rows] = np.argpartition(closeness, len(right) - count, axis=1)[:, len(right) - count :]
        products[rows] = np.take_along_axis(closeness, found[rows], axis=1)
    return found, products


def _in_nearby_cells(queries: np.ndarray, pool: np.ndarray, themselves: np.ndarray, count: int) -> np.ndarray:
    """(queries, at least count) rows of `pool`: the best of each query's `_PROBES` nearest k-means cells."""
    from sklearn.cluster import KMeans

    axes, centre = np.ascontiguousarray(principal_axes(pool, _COMPONENTS)), pool.mean(axis=0)
    points, known = (vectors @ axes - centre @ axes for vectors in (queries, pool))
    sample = np.unique(known[:: max(1, len(known) // 20_000)], axis=0)
    cells = KMeans(min(_CELLS, len(sample)), init="random", n_init=1, max_iter=10, random_state=0).fit(sample)
    left, cell_of = np.c_[points, np.ones_like(points[:, 0])], cells.predict(known)
    probes = _best(left, _by_distance(cells.cluster_centers_), np.full(len(left), -1), min(_PROBES, cells.n_clusters))[
        0
    ]
    keep = max(count, _KEPT_A_CELL)
    # A place that no cell fills holds the next row, which is no better than any that was found.
    found = np.broadcast_to((themselves[:, None, None] + 1) % len(pool), (*probes.shape, keep)).copy()
    products = np.full(found.shape, -np.inf, np.float32)
    for cell in np.unique(cell_of):
        members, (rows, turns) = np.flatnonzero(cell_of == cell), np.nonzero(probes == cell)
        own = np.where(np.isin(themselves[rows], members), np.searchsorted(members, themselves[rows]), -1)
        best, closeness = _best(left[rows], _by_distance(known[members]), own, min(keep, len(members)))
        at = rows, turns, slice(best.shape[1])
        found[at], products[at] = np.where(closeness > -np.inf, members[best], found[at]), closeness
    order = np.argsort(-products.reshape(len(left), -1), axis=1)[:, : max(count, _SHORTLIST)]
    return np.take_along_axis(found.reshape(len(left), -1), order, axis=1)


def _by_distance(points: np.ndarray) -> np.ndarray:
    """Vectors whose product with (x, 1) is largest for the point that is nearest to x."""
    return np.c_[points, -(points**2).sum(axis=1) / 2]
