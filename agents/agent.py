"""The learning agent: a Stable-Baselines3 network over our observation, stored without pickles."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Discrete
from safetensors.torch import load_file, save

from hitl.agents.algorithms import ALGORITHMS
from hitl.agents.observation import observation_space, observe
from hitl.core.files import replacing
from hitl.envs.road import Road
from hitl.envs.scene import Scene


class Agent:
    """A `Policy`. `predict` works as in Stable-Baselines3, on the observations of `run.observe(env)`."""

    def __init__(self, road: Road, algorithm: str = "ppo", width: int = 128, seed: int = 0) -> None:
        self.algorithm, self._controls = algorithm, road.controls
        self.options: dict[str, Any] = {"net_arch": ALGORITHMS[algorithm].layers(width), "activation_fn": torch.nn.ReLU}
        kind = ALGORITHMS[algorithm].model_class.policy_aliases["MlpPolicy"]
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.network: Any = kind(
                observation_space(road), Discrete(len(road.actions)), lambda _: 0.0, **self.options
            )

    def preferences(self, observations: torch.Tensor) -> torch.Tensor:
        """(batch, actions): logits for PPO, action values for DQN."""
        return ALGORITHMS[self.algorithm].preferences(self.network, observations)

    @torch.no_grad()
    def value(self, observations: np.ndarray) -> np.ndarray:
        """(batch,): the learning reward that the agent expects from here on."""
        return ALGORITHMS[self.algorithm].values(self.network, torch.from_numpy(observations)).numpy()

    def act(self, scene: Scene) -> np.ndarray:
        with torch.no_grad():
            return self.preferences(torch.from_numpy(observe(scene))).argmax(dim=1).numpy()

    def predict(
        self, observation: np.ndarray, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        actions, state = self.network.predict(observation, state, episode_start, deterministic)
        return actions if self._controls is None else self._controls.vectors[actions].astype(np.float32), state

    def save(self, path: Path) -> None:
        with replacing(path) as partial:
            partial.write_bytes(save(self.network.state_dict()))

    def load(self, path: Path) -> "Agent":
        self.network.load_state_dict(load_file(path))
        return self
