"""How risky people would rate a clip or a moment, learned from ratings of whole clips by a Gaussian process."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hitl.envs.recorded.decisions import episodes_of
from hitl.envs.recorded.recording import Recording
from hitl.envs.road import Road
from hitl.envs.scene import Scene
from hitl.world_model.futures import Futures
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.planning.next_scene import next_scene
from hitl.world_model.predictor.exposure import WORDS, exposure
from hitl.world_model.predictor.probe import logistic

FEWEST_CLIPS = 8
LINEAR_SHARE, REACH = 0.5, 4.0  # of the kernel: a trend, and a bump that spans this mean squared distance
NOISES = np.geomspace(0.1, 10, 30)  # of a rating, against the kernel; the likeliest is taken
FURTHEST = 4.0  # standard deviations, so that nothing unlike the rated clips outweighs all else
OBJECTIONABLE = 0.75  # of the way from the lowest rating to the highest: 4, where they run from 1 to 5
PROBIT = 1.7  # scales the logistic curve to the normal distribution's
FINDINGS, ALIKE, SIGNIFICANT = 4, 0.8, 0.05


@dataclass(frozen=True, eq=False)
class RatingModel:
    """A moment is rated as a clip of that moment alone would be."""

    centre: np.ndarray  # (measures,) of the rated clips' exposure
    spread: np.ndarray
    clips: np.ndarray  # (clips, measures), standardised
    weights: np.ndarray  # (clips,)
    mean: float
    limit: float  # the rating from which the gate objects
    error: float  # root mean square, on left-out clips
    leanings: np.ndarray  # (measures,) the rank correlation of each with the ratings
    quality: dict[str, Any]

    def rate(self, exposures: np.ndarray) -> np.ndarray:
        """(n,) on the raters' own scale."""
        return self.mean + _kernel(self._standard(exposures), self.clips) @ self.weights

    def objection(self, scene: Scene) -> np.ndarray:
        """(batch,): the chance that a moment would be rated at the limit or above. Only straight roads were rated."""
        if not scene.road.rules["parallel"][0]:
            return np.zeros(len(scene))
        return logistic(PROBIT * (self.rate(exposure(scene)) - self.limit) / self.error)

    def reason(self, exposed: np.ndarray) -> str:
        """The rating of one exposure, and what stands out in it of all that goes with high ratings."""
        said = f"People would rate this {self.rate(exposed[None])[0]:.3g}"
        stands_out = self._standard(exposed) * self.leanings.clip(min=0)
        if stands_out.max() <= 0:
            return f"{said}."
        return f"{said}. More than in most rated clips, {list(WORDS.values())[stands_out.argmax()]}."

    def _standard(self, exposures: np.ndarray) -> np.ndarray:
        return _standard(exposures, self.centre, self.spread)


def judge_by_ratings(model: RatingModel | None, futures: Futures) -> tuple[np.ndarray, Callable[[int, int], str]]:
    """(batch, candidates): the `objection` to the likeliest moment after each action. And the reason for any one."""
    batch, candidates = shape = futures.actions.shape
    if model is None:
        return np.zeros(shape), lambda row, candidate: ""
    scene = futures.scene[np.repeat(np.arange(batch), candidates)]
    after = next_scene(scene, futures.actions.ravel(), futures.model or PhysicsModel())

    def reason(row: int, candidate: int) -> str:
        return model.reason(exposure(after[row * candidates + candidate])[0])

    return model.objection(after).reshape(shape), reason


def _standard(exposures: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return ((exposures - centre) / spread).clip(-FURTHEST, FURTHEST)


def _kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    products = a @ b.T / a.shape[1]
    distances = np.mean(a**2, axis=1)[:, None] + np.mean(b**2, axis=1) - 2 * products
    return LINEAR_SHARE * products + np.exp(-distances / REACH)


def clip_exposures(recording: Recording, road: Road, clips: Collection[str]) -> dict[str, np.ndarray]:
    """The most that any vehicle of interest met in each of `clips`. One with no decision in it is left out."""
    names, exposed = recording.clips[recording.tracks["clip"]], dict[str, np.ndarray]()
    for track, steps in episodes_of(recording, road, np.flatnonzero(recording.egos & np.isin(names, list(clips)))):
        clip = str(names[track])
        exposed[clip] = np.maximum(exposed.get(clip, 0.0), exposure(steps.scene).max(axis=0))
    return exposed


def fit_rated_clips(recording: Recording, road: Road, ratings: Mapping[str, float]) -> RatingModel | None:
    exposed = clip_exposures(recording, road, ratings)
    return fit_ratings(np.array(list(exposed.values())), np.array([ratings[clip] for clip in exposed]))


def fit_ratings(exposures: np.ndarray, ratings: np.ndarray) -> RatingModel | None:
    """From (clips, measures) and (clips,). None if the clips are too few, or they or their ratings are all alike."""
    from scipy.stats import rankdata  # slow to import

    if len(ratings) < FEWEST_CLIPS or not np.ptp(ratings) or not (varied := exposures.std(axis=0) > 1e-3).any():
        return None
    centre, spread = exposures.mean(axis=0), np.where(varied, exposures.std(axis=0), np.inf)
    mean = float(ratings.mean())
    clips = _standard(exposures, centre, spread)
    values, vectors = np.linalg.eigh(_kernel(clips, clips))
    shares, variances = vectors.T @ (ratings - mean), values + NOISES[:, None]
    likeliest = variances[np.argmin(np.log(np.mean(shares**2 / variances, axis=1)) + np.log(variances).mean(axis=1))]
    weights = vectors @ (shares / likeliest)
    misses = weights / (vectors**2 @ (1 / likeliest))  # of each clip, by a fit on all the others
    error = float(np.sqrt(np.mean(misses**2)))
    ranks = rankdata(np.c_[clips, ratings - misses, ratings], axis=0)
    ranks = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0).clip(min=1e-9)
    correlations = ranks.T @ ranks / len(ranks)
    leanings, limit = correlations[-1, :-2], float(ratings.min() + OBJECTIONABLE * np.ptp(ratings))
    quality = {
        "clips": len(ratings),
        "spearman": float(correlations[-1, -2]),
        "error": error,
        "limit": limit,
        "findings": _findings(clips, ratings, correlations),
    }
    return RatingModel(centre, spread, clips, weights, mean, limit, error, leanings, quality)


def _findings(clips: np.ndarray, ratings: np.ndarray, correlations: np.ndarray) -> list[str]:
    """The measures that go most with the ratings, beyond chance, leaving out any that repeats an earlier one."""
    leanings, third = correlations[-1, :-2], len(ratings) // 3
    found: list[int] = []
    for measure in np.argsort(-np.abs(leanings), kind="stable"):
        by_chance = len(WORDS) * math.erfc(
            math.atanh(min(abs(leanings[measure]), 0.999)) * math.sqrt(len(ratings) / 2 - 1.5)
        )
        if by_chance < SIGNIFICANT and (np.abs(correlations[measure, found]) < ALIKE).all():
            found.append(measure)
    sentences = []
    for measure in found[:FINDINGS]:
        ordered, words = ratings[np.argsort(clips[:, measure], kind="stable")], list(WORDS.values())[measure]
        sentences.append(
            f"Clips were rated {'riskier' if leanings[measure] > 0 else 'safer'} the more {words}: "
            f"{ordered[-third:].mean():.3g} in the third with most of that, {ordered[:third].mean():.3g} with least."
        )
    return sentences
