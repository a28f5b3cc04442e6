"""Learners whose networks are those of Stable-Baselines3, and those that it trains too."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Space
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from hitl.agents.learners.imitation import imitate
from hitl.agents.learners.protocol import DISCOUNT, Episodes, Experience, Schedule


class Sb3Network(ABC):
    """Its network is the MlpPolicy of `model_class`, so Stable-Baselines3 can load it."""

    model_class: Any

    def __init__(self, observation_space: Box, action_space: Space[Any], width: int) -> None:
        self.options: dict[str, Any] = {"net_arch": self.layers(width), "activation_fn": torch.nn.ReLU}
        policy = self.model_class.policy_aliases["MlpPolicy"]
        self.network: Any = policy(observation_space, action_space, lambda _: 0.0, **self.options)

    def layers(self, width: int) -> Any:
        """Its `net_arch`."""
        return [width, width]

    def for_sb3(self) -> tuple[Any, dict[str, Any], dict[str, torch.Tensor]]:
        """The stock algorithm, `policy_kwargs` and weights of a model that acts as this does."""
        return self.model_class, dict(self.options), self.network.state_dict()


class Chooser(Sb3Network):
    """Among listed actions."""

    @abstractmethod
    def preferences(self, observations: torch.Tensor) -> torch.Tensor:
        """(batch, actions): the higher, the more an action is wanted."""

    def act(self, observations: np.ndarray) -> np.ndarray:
        return self.preferences(torch.from_numpy(observations)).argmax(dim=1).numpy()

    def imitate(self, shown: Experience, updates: int, rate: float, seed: int) -> None:
        imitate(self.preferences, self.network.parameters(), shown, updates, rate, seed)


class Sb3Learner(Sb3Network):
    """Stable-Baselines3 trains it, on the reward less the cost."""

    @abstractmethod
    def values(self, observations: torch.Tensor) -> torch.Tensor:
        """(batch,): the pay that it expects from here on."""

    @abstractmethod
    def model(self, env: VecEnv, schedule: Schedule, common: dict[str, Any]) -> Any:
        """What trains the network. `common` holds the arguments that every algorithm takes."""

    def learn(self, episodes: Episodes, schedule: Schedule) -> None:
        common = {"gamma": DISCOUNT, "learning_rate": schedule.rate, "seed": schedule.seed, "device": "cpu"}
        model = self.model(_AsVecEnv(episodes, self), schedule, common | {"policy_kwargs": dict(self.options)})
        model.policy.load_state_dict(self.network.state_dict())
        model.set_logger(Logger(None, []))
        self.network = model.policy
        model.learn(schedule.steps, _Losses(episodes), log_interval=None)


class _Losses(BaseCallback):
    """Passes on what SB3 records of each update."""

    def __init__(self, episodes: Episodes) -> None:
        super().__init__()
        self._episodes = episodes

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        for name, value in self.logger.name_to_value.items():
            if name.startswith("train/") and name not in ("train/n_updates", "train/clip_range"):
                self._episodes.log(name.removeprefix("train/"), value)
        self.logger.dump()

    _on_training_end = _on_rollout_start


class _AsVecEnv(VecEnv):
    """`Episodes` as SB3 sees them. Its buffers hold the proposed action, so a blocked one is learned to be bad."""

    def __init__(self, episodes: Episodes, learner: Sb3Learner) -> None:
        self._episodes, self._learner = episodes, learner
        super().__init__(len(episodes.observations), learner.network.observation_space, learner.network.action_space)

    def reset(self) -> np.ndarray:
        return self._episodes.observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        step = self._episodes.step(self._actions)
        pay, cut_short = (step.reward - step.cost).astype(np.float32), step.truncated & ~step.terminated
        # SB3 would value each cut-short episode's last scene in a call of its own, which takes most of the time.
        with torch.no_grad():
            later = self._learner.values(torch.from_numpy(step.next_observations[cut_short]))
        pay[cut_short] += DISCOUNT * later.numpy()
        return self._episodes.observations, pay, step.terminated | step.truncated, [{}] * self.num_envs

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [None] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError(attr_name)

    def env_method(self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any) -> list[Any]:
        raise AttributeError(method_name)

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs
