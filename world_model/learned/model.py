"""The learned world model: an ensemble trained on recorded driving moves the traffic, in place of driver models."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from hitl.core.errors import HitlError
from hitl.core.files import replacing
from hitl.core.threads import one_thread
from hitl.envs.scene import Scene
from hitl.envs.steps import Steps
from hitl.world_model.futures import Futures
from hitl.world_model.learned.ensemble import LOG_CHANCE, MEAN, MEMBERS, MEMORY, SCALE, Ensemble, train
from hitl.world_model.learned.features import ACCELERATION, surroundings
from hitl.world_model.learned.rollout import roll_out
from hitl.world_model.planning.lookahead import Lookahead, forecast_poses, judge_actions

BOLDNESS = 3.0  # a few samples would miss an unlikely cut-in, so lane changes are drawn at this multiple of their odds
CHUNK = 64  # moments rolled out together; more would only cost memory
ATTENTION = 40.0  # m, over which a vehicle's weight in the disagreement falls by a factor e


def _chunks(scene: Scene) -> Iterator[slice]:
    return (slice(first, first + CHUNK) for first in range(0, max(len(scene), 1), CHUNK))


def _ego_path(scene: Scene, plans: np.ndarray) -> np.ndarray:
    """(batch, steps + 1, 4): the ego's poses on an empty road."""
    alone = scene.ego.copy()
    alone["objects"] = 0
    return forecast_poses(Scene(scene.road, alone, scene.objects), plans)[:, :, 0]


class LearnedModel:
    """A `WorldModel` that knows the map and the ego's controls, and learns all it knows of other drivers."""

    def __init__(self, effort: Lookahead | None = None, seed: int = 0) -> None:
        self.effort = effort or Lookahead()
        self._ensemble = Ensemble(seed)
        self._freeze()

    def _freeze(self) -> None:
        self._members = self._ensemble.select(torch.arange(MEMBERS))
        self._samplers = self._ensemble.select(torch.arange(self.effort.samples) % MEMBERS)

    def fit(self, steps: Steps, updates: int, seed: int) -> None:
        """Train on `steps`, from the present weights. The same weights, steps and seed give the same result."""
        with one_thread(), torch.enable_grad():
            train(self._ensemble, steps, updates, seed)
        self._freeze()

    def predict(self, scene: Scene, actions: np.ndarray) -> Futures:
        tracks = np.concatenate([self._sample_tracks(scene[rows]) for rows in _chunks(scene)])
        dangers, facts = judge_actions(scene, actions, self.effort, tracks)
        uncertainty = np.repeat(self.disagreement(scene)[:, None], dangers.shape[1], axis=1)
        return Futures(scene, actions, dangers.mean(axis=2), facts, uncertainty, tracks[:, 0])

    def _sample_tracks(self, scene: Scene) -> np.ndarray:
        """Waypoints for `judge_actions`. All candidates share them: other drivers expect the ego to carry on."""
        road, effort = scene.road, self.effort
        limits = effort.limits(road)[0]
        decisions = limits["depth"] * limits["hold"] // road.rules["ticks"][0]
        path = _ego_path(scene, np.full((len(scene), decisions), road.actions.index("IDLE")))
        strata = np.r_[np.nan, np.linspace(0, 1, effort.samples - 1, endpoint=False)]
        with one_thread():
            return roll_out(self._samplers, scene, path, strata, effort.seed, BOLDNESS)[..., :2]

    def forecast(self, scene: Scene, plans: np.ndarray) -> np.ndarray:
        path, medians = _ego_path(scene, plans), np.full(MEMBERS, np.nan)
        with one_thread():
            each = [roll_out(self._members, scene[k], path[k], medians, self.effort.seed) for k in _chunks(scene)]
        others = _most_central(np.concatenate(each))
        poses = forecast_poses(scene, plans, others[:, None, :, :, :2])
        poses[:, :, 1:] = others
        return poses

    def disagreement(self, scene: Scene) -> np.ndarray:
        """(batch,): how far the members differ about the next moves near the ego. It grows in unfamiliar traffic.

        For one vehicle it is the spread of the expected acceleration, in m/s^2, plus that of the manoeuvres' chances.
        """
        return np.concatenate([self._disagreement(scene[rows]) for rows in _chunks(scene)])

    def _disagreement(self, scene: Scene) -> np.ndarray:
        features, driven = surroundings(scene)
        memory = torch.zeros(MEMBERS, len(features), MEMORY, dtype=torch.float64)
        with one_thread():
            predictions = self._members(torch.from_numpy(features).double().expand(MEMBERS, 1, -1, -1), memory)[0]
        chances, means = np.exp(predictions.numpy()[:, 0, :, :, LOG_CHANCE]), predictions.numpy()[:, 0, ..., MEAN:SCALE]
        spread = np.zeros(scene.objects.shape)
        spread[scene.visible] = driven * ((chances * means[..., ACCELERATION]).sum(2).std(0) + chances.std(0).sum(1))
        distance = np.hypot(*(scene.objects[axis] - scene.ego[axis][:, None] for axis in "xy"))
        return (spread * np.exp(-distance / ATTENTION)).max(axis=1).astype(np.float32)

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_bytes(save(self._ensemble.state_dict()))

    @classmethod
    def load(cls, path: Path, effort: Lookahead | None = None) -> "LearnedModel":
        model = cls(effort)
        try:
            model._ensemble.load_state_dict(load_file(path))
            if not all(weights.isfinite().all() for weights in model._ensemble.parameters()):
                raise ValueError("some weights are not finite")
        except (OSError, SafetensorError, RuntimeError, ValueError) as error:
            raise HitlError(f"{path} does not hold a learned world model ({error}). Fit the model again.") from error
        model._freeze()
        return model


def _most_central(poses: np.ndarray) -> np.ndarray:
    """From (batch, members, moments, objects, 4), each object's track by the member nearest to the members' mean.

    The mean itself could run between two lanes.
    """
    places = poses[..., :2]
    strayed = np.square(places - places.mean(axis=1, keepdims=True)).sum(axis=(2, 4), keepdims=True)
    return np.take_along_axis(poses, strayed.argmin(axis=1, keepdims=True), axis=1)[:, 0]
