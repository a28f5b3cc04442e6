"""DQN (Mnih et al. 2015), paid the reward less the cost."""

from typing import Any

import torch
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import VecEnv

from hitl.agents.learners.protocol import Experience, Schedule
from hitl.agents.learners.sb3 import Chooser, Sb3Learner


class Dqn(Chooser, Sb3Learner):
    model_class = DQN

    def preferences(self, observations: torch.Tensor) -> torch.Tensor:
        return self.network.q_net(observations)

    def values(self, observations: torch.Tensor) -> torch.Tensor:
        return self.network.q_net_target(observations).amax(dim=1)

    def imitate(self, shown: Experience, updates: int, rate: float, seed: int) -> None:
        super().imitate(shown, updates, rate, seed)
        self.network.q_net_target.load_state_dict(self.network.q_net.state_dict())

    def model(self, env: VecEnv, schedule: Schedule, common: dict[str, Any]) -> Any:
        batch = min(schedule.batch, schedule.rollout * env.num_envs) // 4
        replay: dict[str, Any] = {
            "buffer_size": min(schedule.steps, 200_000),
            "learning_starts": 0,
            "batch_size": batch,
            "train_freq": 1,
            "gradient_steps": 2,
            "target_update_interval": 50 * env.num_envs,
        }
        return DQN("MlpPolicy", env, exploration_initial_eps=0.1, exploration_final_eps=0.05, **(replay | common))
