"""How unlike the others each image is: Algorithm 1 of Greer and Trivedi, and a score that needs no threshold."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from hitl.annotation.images.models.embedding import Embedded
from hitl.annotation.images.neighbours import nearest, principal_axes
from hitl.core.errors import HitlError

OUTLIER = 2.25  # robust standard deviations above the median; about 2% of ordinary images pass it
MAX_LINKAGE = 15_000  # images; average linkage holds every pair's distance
GROUPS = 8
BURST_NEIGHBOURS, BURST_CLOSENESS = 8, 0.45  # a near copy is within this share of the distance to that neighbour
MAX_BURST = 6  # images
MAIN_LOOK_WEIGHT = 2  # against 1 for each other view; it is the one that sees small objects
RIDGE = 0.3  # of the pool's total variance
GLARING, GLARING_WEIGHT = 4.0, 0.5  # the standard deviations past which one concept adds to the score, and how fast


@dataclass(frozen=True)
class NoveltyScores:
    values: np.ndarray  # (n,), higher is more novel
    threshold: float  # an image above it is novel
    clusters: np.ndarray  # (n,), numbered from 0


def algorithm_1(meaning: np.ndarray, threshold: float | None = None) -> NoveltyScores:
    """Average linkage on angular distance. An image is novel when the cut at `threshold` (rad) leaves it alone.

    Its score is the height at which it first joins a cluster. With no threshold, the cut is Tukey's fence on those.
    """
    count = len(meaning)
    if count > MAX_LINKAGE:
        raise HitlError(f"The clusters method takes at most {MAX_LINKAGE:,} images. Use the default method for more.")
    if count == 1:
        return NoveltyScores(np.zeros(1), threshold or 0.0, np.zeros(1, int))
    tree = linkage(np.arccos(np.clip(squareform(meaning @ meaning.T, checks=False), -1, 1)), method="average")
    heights = np.zeros(2 * count - 1)
    heights[tree[:, :2].astype(int)] = tree[:, 2:3]
    if threshold is None:
        lower, upper = np.quantile(heights[:count], [0.25, 0.75])
        threshold = float(upper + 1.5 * (upper - lower))
    return NoveltyScores(heights[:count], threshold, fcluster(tree, threshold, criterion="distance") - 1)


def surprise(images: Embedded, reference: Embedded | None, concepts: np.ndarray) -> np.ndarray:
    """(n,): how far each image is from the reference, or from the other images, in robust standard deviations.

    It averages several views. What an image means is its similarity to each of the `concepts` (phrases, d), judged by
    Mahalanobis distance: that ignores noise, which no phrase names, and magnifies what rarely varies. Each of its
    looks is judged by the distance to the nearest neighbour. An average would dilute one glaring concept, so that adds.
    """
    pool = images if reference is None else reference
    distinct, copy_of = _distinct(pool.meaning)  # copies of a rare scene must not vouch for each other
    if len(distinct) < 3:
        if reference is not None:
            raise HitlError("The reference needs at least three different images.")
        return np.zeros(len(images))
    ordinary = _Ordinary(pool.meaning[distinct] @ concepts.T)
    usual = [*ordinary.own, *(_nearest_distance(None, look[distinct]) for look in pool.looks)]
    if reference is None:
        views = [view[copy_of] for view in usual]
    else:
        looks = (_nearest_distance(own, known[distinct]) for own, known in zip(images.looks, pool.looks, strict=True))
        views = [*ordinary.of(images.meaning @ concepts.T), *looks]
    oddest, *others = (standard_scores(view, base) for view, base in zip(views, usual, strict=True))
    weights = [1, MAIN_LOOK_WEIGHT, *[1] * (len(pool.looks) - 1)]
    return np.average(others, axis=0, weights=weights) + GLARING_WEIGHT * np.maximum(oddest - GLARING, 0)


def standard_scores(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Distance above the median of `usual`, in a standard deviation that outliers cannot inflate much."""
    median = np.median(usual)
    return (values - median) / max(np.sqrt(np.pi / 2) * np.abs(usual - median).mean(), 1e-3 * median, 1e-6)


def groups(meaning: np.ndarray) -> np.ndarray:
    """(n,): a few k-means clusters, for the map and for Algorithm 2."""
    from sklearn.cluster import KMeans

    points = meaning @ principal_axes(meaning, 32)
    count = min(GROUPS, 1 + len(np.unique(points.round(4), axis=0)) // 8)
    return KMeans(count, n_init=1, random_state=0).fit_predict(points)


def varied_batch(meaning: np.ndarray, scores: np.ndarray, count: int, reference: np.ndarray | None) -> list[int]:
    """The most novel image, then each time the one farthest from all those chosen and the reference, times novelty."""
    weights = 1 + np.maximum(standard_scores(scores, scores), 0)
    closest = np.full(len(meaning), -1.0)
    if reference is not None:
        closest = np.einsum("nd,nd->n", meaning, reference[nearest(meaning, reference, 1)[:, 0]])
    chosen: list[int] = []
    for _ in range(min(count, len(meaning))):
        chosen.append(int(((1 - closest) * weights).argmax() if chosen else scores.argmax()))
        closest = np.maximum(closest, meaning @ meaning[chosen[-1]])
        closest[chosen[-1]] = np.inf
    return chosen


def _distinct(meaning: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A row for each different scene, and for every row its scene's place among those."""
    places: dict[bytes, int] = {}
    copy_of = np.array([places.setdefault(vector[:64].tobytes(), len(places)) for vector in meaning])
    scenes = _bursts(meaning[np.unique(copy_of, return_index=True)[1]])[copy_of]
    _, rows, scene_of = np.unique(scenes, return_index=True, return_inverse=True)
    return rows, scene_of


def _bursts(meaning: np.ndarray) -> np.ndarray:
    """(n,): a number that a few images share when they are far closer to each other than to the rest."""
    count = len(meaning)
    if count <= 2 * BURST_NEIGHBOURS:
        return np.arange(count)
    neighbours = nearest(meaning, None, BURST_NEIGHBOURS)
    distances = np.stack([np.linalg.norm(meaning - meaning[column], axis=1) for column in neighbours.T], axis=1)
    rows, ranks = np.nonzero(distances < BURST_CLOSENESS * distances[:, -1:])
    links = coo_array((np.ones(len(rows)), (rows, neighbours[rows, ranks])), shape=(count, count))
    _, bursts = connected_components(links, directed=False)
    # The frames of a long video link up too, and they are no single scene.
    return np.where(np.bincount(bursts)[bursts] <= MAX_BURST, bursts, count + np.arange(count))


class _Ordinary:
    """A ridge-regularised Gaussian over the similarities (n, concepts) of known images.

    It gives each point two numbers: how far its oddest concept is from what the others predict, and its Mahalanobis
    distance. In `own`, each known point is judged against the rest, so that it compares fairly with a new one.
    """

    def __init__(self, known: np.ndarray) -> None:
        self._count, self._centre = len(known), known.mean(axis=0, dtype=np.float64)
        centred = known - self._centre
        scatter = centred.T @ centred
        ridge = RIDGE * np.trace(scatter) / len(known) + 1e-12
        self._inverse = np.linalg.inv(scatter + ridge * np.eye(len(scatter)))
        residuals, leverage = self._residuals(centred)
        rest = np.maximum(1 - leverage, 1e-9)
        residuals /= rest[:, None]
        self._spread = np.maximum(residuals.std(axis=0), 1e-12)
        self.own = self._oddest(residuals), np.sqrt(leverage / rest)

    def of(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residuals, leverage = self._residuals(points - self._centre)
        return self._oddest(residuals), np.sqrt(leverage)

    def _residuals(self, centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residuals = centred @ self._inverse
        return residuals, np.einsum("nd,nd->n", residuals, centred) + 1 / self._count

    def _oddest(self, residuals: np.ndarray) -> np.ndarray:
        return np.abs(residuals / self._spread).max(axis=1)


def _nearest_distance(queries: np.ndarray | None, known: np.ndarray) -> np.ndarray:
    points, pool = (known, None) if queries is None else (queries, known)
    return np.linalg.norm(points - known[nearest(points, pool, 1)[:, 0]], axis=1)
