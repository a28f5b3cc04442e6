"""Someone else's Stable-Baselines3 model as a `Policy`. Only its weights are read: its pickles never run."""

import base64
import io
import json
import pickletools
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hitl.agents.observer import Observer, PlainObserver
from hitl.core.errors import HitlError
from hitl.envs.compiled.observations import make_observer
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.envs.sensor import Noise
from hitl.world_model.reconstruction import reconstruct

MAX_BYTES = 1 << 30  # of each unpacked part of a model file
ACTIVATIONS = ("ReLU", "Tanh", "ELU", "LeakyReLU", "GELU", "SiLU", "Sigmoid", "Mish", "SELU", "Softplus")
CLIP = 10.0  # standard deviations, at which VecNormalize clips
ADVICE = "Load it yourself, and evaluate it on run.guard(your_env)."


class ImportedPolicy:
    """The MlpPolicy of a DQN, PPO or A2C file, fed the scenario's own observation or, if that fits, our agent's."""

    def __init__(self, path: Path, scenario: Scenario, ours: Observer | None = None) -> None:
        settings, weights = _read(path)
        self._layers, self._activation = _network(path, settings, weights)
        inputs, outputs = self._layers[0][0].shape[1], self._layers[-1][0].shape[0]
        stock, road = scenario.template, scenario.road
        self._ours = ours if ours and ours.observation_space.shape == (inputs,) else PlainObserver(road)
        kind, shape = stock.config["observation"]["type"], stock.observation_space.shape
        self._takes_stock = shape is not None and inputs == np.prod(shape)
        if not self._takes_stock and (inputs,) != self._ours.observation_space.shape:
            raise HitlError(f"{path} takes {inputs} inputs, and the {kind} observation has shape {shape}. {ADVICE}")
        if outputs != len(road.actions) or "log_std" in weights:
            raise HitlError(f"{path} does not choose among this scenario's {len(road.actions)} actions. {ADVICE}")
        shows_presence = self._takes_stock and "presence" in getattr(stock.observation_type, "features", ())
        if _was_normalised(settings, inputs, shows_presence):
            raise HitlError(
                f"{path} was trained on rescaled observations, as under VecNormalize, and the file does not hold the "
                f"scales. {ADVICE}"
            )
        self.weights = weights
        self.is_like_ours = not self._takes_stock and isinstance(self._activation, torch.nn.ReLU)
        self._observer = make_observer(stock, road)
        # highway-env's observation is exact, so with a noisy sensor it is made from what the sensor shows.
        self.wants_observations = self._takes_stock and (scenario.noise == Noise() or self._observer is None)
        self.observations: Callable[[], np.ndarray] | None = None  # the simulator's own, for the rows being asked about

    def act(self, scene: Scene) -> np.ndarray:
        if not self._takes_stock:
            return self.choose(self._ours.observe(scene))
        if self.observations is not None:
            return self.choose(self.observations())
        if self._observer is None:
            raise HitlError(f"This model's observation cannot be made from a scene. {ADVICE}")
        return self.choose(self._observer(*reconstruct(scene), scene.ego["sight"].astype(float)))

    @torch.no_grad()
    def choose(self, observations: np.ndarray) -> np.ndarray:
        values = torch.from_numpy(observations).float().flatten(1)
        for weight, bias in self._layers[:-1]:
            values = self._activation(torch.nn.functional.linear(values, weight, bias))
        return torch.nn.functional.linear(values, *self._layers[-1]).argmax(dim=1).numpy()


def _read(path: Path) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    try:
        with zipfile.ZipFile(path) as archive:
            if max(archive.getinfo(name).file_size for name in ("data", "policy.pth")) > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES >> 20} MB")
            weights = torch.load(io.BytesIO(archive.read("policy.pth")), map_location="cpu", weights_only=True)
            return dict(json.loads(archive.read("data"))), dict(weights)
    except Exception as error:
        raise HitlError(f"{path} is not a Stable-Baselines3 model that is safe to read: {str(error)[:120]}") from error


def _network(
    path: Path, settings: dict[str, Any], weights: dict[str, torch.Tensor]
) -> tuple[list[tuple[torch.Tensor, torch.Tensor]], torch.nn.Module]:
    """The layers and the activation. Beside each pickle SB3 keeps its text, such as "<class 'torch.nn.ReLU'>"."""
    options, dqn = settings.get("policy_kwargs", {}), any(name.startswith("q_net.") for name in weights)
    extractor = str(options.get("features_extractor_class", "FlattenExtractor"))
    plain = extractor in ("FlattenExtractor", "<class 'stable_baselines3.common.torch_layers.FlattenExtractor'>")
    if not plain or any("features_extractor" in name for name in weights):
        raise HitlError(f"{path} has a features extractor of its own, whose code is not run here. {ADVICE}")
    layer = r"q_net\.q_net\.\d+" if dqn else r"mlp_extractor\.policy_net\.\d+|action_net"
    layers = [name.removesuffix(".weight") for name in weights if re.fullmatch(rf"({layer})\.weight", name)]
    module = settings.get("policy_class", {}).get("__module__")
    if not layers or module not in ("stable_baselines3.dqn.policies", "stable_baselines3.common.policies"):
        raise HitlError(f"{path} is not a plain MlpPolicy of DQN, PPO or A2C. {ADVICE}")
    if settings.get("observation_space", {}).get("dtype") == "uint8":
        raise HitlError(f"{path} takes images, which Stable-Baselines3 rearranges and rescales. {ADVICE}")
    activation = str(options.get("activation_fn", "ReLU" if dqn else "Tanh"))
    activation = re.sub(r"<class 'torch\.nn\.modules\.activation\.(\w+)'>", r"\1", activation)
    if activation not in ACTIVATIONS:
        raise HitlError(f"{path} uses the activation {activation}. {ADVICE}")
    return [(weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in layers], getattr(torch.nn, activation)()


def _was_normalised(settings: dict[str, Any], inputs: int, shows_presence: bool) -> bool:
    """A file does not say so, but it keeps the last observation of its training.

    highway-env's hold round numbers, such as a presence of 1, or large ones; standardised ones do not. PPO and A2C
    also keep an original observation only under VecNormalize, and DQN always does.
    """
    last, original = (_stored_array(settings.get(key), inputs) for key in ("_last_obs", "_last_original_obs"))
    if last is None:
        return original is not None and "n_steps" in settings
    if not last.any() or np.isin(np.abs(last), (0.5, 1.0)).any() or np.abs(last).max() > CLIP:
        return False
    return shows_presence or (original is not None and not np.isin(last[last != 0], original).any())


def _stored_array(entry: Any, inputs: int) -> np.ndarray | None:
    """The numbers of a pickled batch of observations, found without unpickling it."""
    try:
        pieces = [piece for _, piece, _ in pickletools.genops(base64.b64decode(entry[":serialized:"]))]
        data = max((piece for piece in pieces if isinstance(piece, bytes | bytearray)), key=len)
        return np.frombuffer(data, np.float64 if "f8" in pieces else np.float32).reshape(-1, inputs)
    except (TypeError, KeyError, ValueError):
        return None
