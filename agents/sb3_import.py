"""Someone else's Stable-Baselines3 model as a `Policy`. Only its weights are read: its pickles never run."""

import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import torch

from hitl.agents.observation import observation_space, observe
from hitl.core.errors import HitlError
from hitl.envs.compiled.vector import OBSERVATIONS
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.world_model.physics.imagination import reconstruct

MAX_BYTES = 1 << 30  # of each unpacked part of a model file
ACTIVATIONS = ("ReLU", "Tanh", "ELU", "LeakyReLU", "GELU", "SiLU", "Sigmoid", "Mish", "SELU", "Softplus")


class ForeignPolicy:
    """The MlpPolicy of a DQN, PPO or A2C file, fed the scenario's own observation or, if that fits, our agent's."""

    def __init__(self, path: Path, scenario: Scenario) -> None:
        self._layers, self._activation = _read(path)
        inputs, outputs = self._layers[0][0].shape[1], self._layers[-1][0].shape[0]
        stock, road = scenario.template, scenario.road
        kind, self._shape = stock.config["observation"]["type"], stock.observation_space.shape
        self._observer = None
        if kind in OBSERVATIONS and inputs == np.prod(self._shape):
            self._observer = OBSERVATIONS[kind](stock.observation_type, road)
        elif (inputs,) != observation_space(road).shape:
            raise HitlError(
                f"{path} takes {inputs} inputs, and the {kind} observation has shape {self._shape}. "
                "Evaluate it in Python instead, on run.guard(your_env)."
            )
        if outputs != len(road.actions):
            raise HitlError(f"{path} chooses among {outputs} actions, and this scenario has {len(road.actions)}.")

    @torch.no_grad()
    def act(self, scene: Scene) -> np.ndarray:
        if self._observer is None:
            observations = observe(scene)
        else:
            observations = np.zeros((len(scene), *self._shape), np.float32)
            self._observer(*reconstruct(scene), observations)
        values = torch.from_numpy(observations).flatten(1)
        for weight, bias in self._layers[:-1]:
            values = self._activation(torch.nn.functional.linear(values, weight, bias))
        return torch.nn.functional.linear(values, *self._layers[-1]).argmax(dim=1).numpy()


def _read(path: Path) -> tuple[list[tuple[torch.Tensor, torch.Tensor]], torch.nn.Module]:
    try:
        with zipfile.ZipFile(path) as archive:
            if max(archive.getinfo(name).file_size for name in ("data", "policy.pth")) > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES >> 20} MB")
            options = json.loads(archive.read("data")).get("policy_kwargs", {})
            weights = torch.load(io.BytesIO(archive.read("policy.pth")), map_location="cpu", weights_only=True)
        names = list(weights)
    except Exception as error:
        raise HitlError(f"{path} is not a Stable-Baselines3 model that is safe to read: {str(error)[:120]}") from error
    dqn = any(name.startswith("q_net.") for name in names)
    layer = r"q_net\.q_net\.\d+" if dqn else r"mlp_extractor\.policy_net\.\d+|action_net"
    layers = [name.removesuffix(".weight") for name in names if re.fullmatch(rf"({layer})\.weight", name)]
    if not layers or any("features_extractor" in name or "lstm" in name for name in names):
        raise HitlError(f"{path} is not a plain MlpPolicy of DQN, PPO or A2C. Evaluate it on run.guard(your_env).")
    # Beside each pickled option SB3 keeps its text, such as "<class 'torch.nn.modules.activation.ReLU'>".
    activation = re.findall(r"\w+", str(options.get("activation_fn", "ReLU" if dqn else "Tanh")))[-1]
    if activation not in ACTIVATIONS:
        raise HitlError(f"{path} uses the activation {activation}. Evaluate it on run.guard(your_env).")
    return [(weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in layers], getattr(torch.nn, activation)()
