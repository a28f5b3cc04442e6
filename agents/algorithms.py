"""The built-in RL algorithms. Each says how its network is built and read, and how Stable-Baselines3 trains it."""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecEnv

from hitl.agents.overlapped_ppo import OverlappedPPO

DISCOUNT = 0.95


@dataclass(frozen=True)
class Schedule:
    """How to learn from one stretch of driving."""

    steps: int  # rounded up to whole rollouts
    rates: tuple[float, float]  # the learning rate at its start and its end
    entropy: float = 0.01
    rollout: int = 16  # decisions in each environment between updates
    batch: int = 1024
    epochs: int = 2
    overlapped: bool = False  # PPO with Muon, updating on a second core while it drives


class Algorithm(Protocol):
    model_class: Any  # of Stable-Baselines3

    def layers(self, width: int) -> Any:
        """Its `net_arch`."""

    def preferences(self, network: Any, observations: torch.Tensor) -> torch.Tensor:
        """(batch, actions): the higher, the more an action is wanted."""

    def values(self, network: Any, observations: torch.Tensor) -> torch.Tensor:
        """(batch,): the learning reward that is expected from here on."""

    def after_imitation(self, network: Any) -> None:
        """Bring the rest of the network in line with preferences that have been changed from outside."""

    def learner(self, env: VecEnv, schedule: Schedule, common: dict[str, Any]) -> Any:
        """The model that trains it. `common` holds the arguments that every algorithm takes."""


class Ppo:
    model_class: Any = PPO

    def layers(self, width: int) -> Any:
        return {"pi": [width, width], "vf": [width // 2, width // 2]}

    def preferences(self, network: Any, observations: torch.Tensor) -> torch.Tensor:
        return network.action_net(network.mlp_extractor.forward_actor(observations))

    def values(self, network: Any, observations: torch.Tensor) -> torch.Tensor:
        return network.predict_values(observations)[:, 0]

    def after_imitation(self, network: Any) -> None:
        """The critic follows by itself."""

    def learner(self, env: VecEnv, schedule: Schedule, common: dict[str, Any]) -> Any:
        kind, batch = (
            OverlappedPPO if schedule.overlapped else PPO,
            min(schedule.batch, schedule.rollout * env.num_envs),
        )
        rollouts: dict[str, Any] = {"n_steps": schedule.rollout, "batch_size": batch, "n_epochs": schedule.epochs}
        return kind("MlpPolicy", env, gae_lambda=0.8, ent_coef=schedule.entropy, vf_coef=0.25, **rollouts, **common)


class Dqn:
    model_class: Any = DQN

    def layers(self, width: int) -> Any:
        return [width, width]

    def preferences(self, network: Any, observations: torch.Tensor) -> torch.Tensor:
        return network.q_net(observations)

    def values(self, network: Any, observations: torch.Tensor) -> torch.Tensor:
        return network.q_net_target(observations).amax(dim=1)

    def after_imitation(self, network: Any) -> None:
        network.q_net_target.load_state_dict(network.q_net.state_dict())

    def learner(self, env: VecEnv, schedule: Schedule, common: dict[str, Any]) -> Any:
        batch = min(schedule.batch, schedule.rollout * env.num_envs) // 4
        options: dict[str, Any] = {
            "buffer_size": min(schedule.steps, 200_000),
            "learning_starts": 0,
            "batch_size": batch,
        }
        options |= {"train_freq": 1, "gradient_steps": 2, "target_update_interval": 50 * env.num_envs}
        return DQN("MlpPolicy", env, exploration_initial_eps=0.1, exploration_final_eps=0.05, **options, **common)


ALGORITHMS: dict[str, Algorithm] = {"ppo": Ppo(), "dqn": Dqn()}
