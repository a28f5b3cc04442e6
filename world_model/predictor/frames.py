"""Predicted moments as pictures, and a probe on their embeddings. A frame shows only what a scene and a forecast do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from hitl.envs.render import shot
from hitl.envs.render.clips import Clip
from hitl.envs.render.raster import frame
from hitl.envs.road import Road
from hitl.envs.scene import Scene
from hitl.world_model.futures import WorldModel
from hitl.world_model.predictor.probe import logistic

FrameEncoder = Callable[[Sequence[Image.Image]], np.ndarray]  # to (n, d) unit vectors

SIDE = 224  # px
TRAIL = 0.25  # s: a faint copy of each vehicle shows where it was this long ago, as a still has no speeds
UNDECIDED = 0.05  # a chance of a bad label from here to 1 less this is worth the cost of a frame
FREEDOM = 30.0  # the inverse strength of the penalty on the probe's weights, for embeddings of total variance 1
_CHUNK = 256  # frames in memory at once


@dataclass(frozen=True)
class Camera:
    """Draws and embeds the moment just after an action."""

    encode: FrameEncoder
    model: WorldModel

    def foresee(self, scene: Scene, actions: np.ndarray) -> np.ndarray:
        """(batch, d): the embedding of the world model's likeliest outcome of one action in each scene."""
        motion = self.model.forecast(scene, actions[:, None])
        sizes = np.stack([np.c_[scene.ego[name], scene.objects[name]] for name in ("length", "width")], axis=-1)
        poses = np.concatenate([motion, np.repeat(sizes[:, None], 2, axis=1)], axis=-1)
        return self.see(scene.road, poses, np.pad(scene.objects["intangible"] & scene.visible, ((0, 0), (1, 0))))

    def see(self, road: Road, poses: np.ndarray, intangible: np.ndarray) -> np.ndarray:
        """(n, d) for poses (n, 2, objects, 6) at a decision and at the next, and `intangible` (n, objects)."""
        chunks = (range(len(poses))[start : start + _CHUNK] for start in range(0, len(poses), _CHUNK))
        return np.concatenate([self.encode([draw(road, poses[k], intangible[k]) for k in chunk]) for chunk in chunks])


def draw(road: Road, poses: np.ndarray, intangible: np.ndarray) -> Image.Image:
    """The 80 m around the ego, with no lettering, stretched to the square that encoders take."""
    clip = Clip(road.markings, poses.astype(float), road.period, intangible=tuple(np.flatnonzero(intangible).tolist()))
    now, earlier = (frame(clip, time) for time in (road.period, max(road.period - TRAIL, 0)))
    middle = now.width // 6, shot.BANNER + 1, now.width * 5 // 6, now.height
    return Image.blend(now, earlier, 0.3).crop(middle).resize((SIDE, SIDE))


class FrameProbe(NamedTuple):
    """Logistic regression on a frame's embedding."""

    bias: float
    weights: list[float]  # log odds

    def chance(self, vectors: np.ndarray) -> np.ndarray:
        """(n,): of a bad label."""
        return logistic(self.bias + vectors @ self.weights)


def fit_frame_probe(vectors: np.ndarray, bad: np.ndarray) -> FrameProbe:
    spread = float(np.sqrt(vectors.var(axis=0).sum())) if len(bad) else 0.0
    if bad.all() or not bad.any() or not spread:
        return FrameProbe(-np.inf, [0.0] * vectors.shape[1])
    from sklearn.linear_model import LogisticRegression

    # Frames of one road differ little, so the penalty is set against their own spread.
    centre = vectors.mean(axis=0)
    model = LogisticRegression(C=FREEDOM, max_iter=1000).fit((vectors - centre) / spread, bad)
    weights = model.coef_[0].astype(float) / spread
    return FrameProbe(float(model.intercept_[0] - centre @ weights), weights.tolist())


def undecided(chance: np.ndarray) -> np.ndarray:
    return (chance >= UNDECIDED) & (chance <= 1 - UNDECIDED)


def with_frames(by_text: np.ndarray, by_frames: np.ndarray, alone: bool) -> np.ndarray:
    return by_frames if alone else np.where(undecided(by_text), (by_text + by_frames) / 2, by_text)
