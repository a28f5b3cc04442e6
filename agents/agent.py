"""The learning agent: a Stable-Baselines3 network over our observation, stored without pickles."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from gymnasium.spaces import Discrete
from safetensors.torch import load_file, save
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.dqn.policies import DQNPolicy

from hitl.agents.observation import observation_space, observe
from hitl.core.files import replacing
from hitl.envs.road import Road
from hitl.envs.scene import Scene

Algorithm = Literal["ppo", "dqn"]


class Agent:
    """A `Policy`. `predict` works as in Stable-Baselines3, on the observations of `run.observe(env)`."""

    def __init__(self, road: Road, algorithm: Algorithm = "ppo", width: int = 128, seed: int = 0) -> None:
        self.algorithm, self._controls = algorithm, road.controls
        layers = {"pi": [width, width], "vf": [width // 2, width // 2]} if algorithm == "ppo" else [width, width]
        self.options: dict[str, Any] = {"net_arch": layers, "activation_fn": torch.nn.ReLU}
        kind = ActorCriticPolicy if algorithm == "ppo" else DQNPolicy
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.network: Any = kind(
                observation_space(road), Discrete(len(road.actions)), lambda _: 0.0, **self.options
            )

    def preferences(self, observations: torch.Tensor) -> torch.Tensor:
        """(batch, actions): logits for PPO, action values for DQN."""
        if self.algorithm == "dqn":
            return self.network.q_net(observations)
        return self.network.action_net(self.network.mlp_extractor.forward_actor(observations))

    @torch.no_grad()
    def value(self, observations: np.ndarray) -> np.ndarray:
        """(batch,): the learning reward that the agent expects from here on."""
        given = torch.from_numpy(observations)
        values = self.network.q_net_target(given) if self.algorithm == "dqn" else self.network.predict_values(given)
        return values.amax(dim=1).numpy()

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
