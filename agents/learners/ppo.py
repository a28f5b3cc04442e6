"""PPO (Schulman et al. 2017), paid the reward less the cost."""

from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv

from hitl.agents.learners.overlapped_ppo import OverlappedPPO
from hitl.agents.learners.protocol import Schedule
from hitl.agents.learners.sb3 import Sb3Learner

GAE_LAMBDA = 0.8


class Ppo(Sb3Learner):
    model_class = PPO

    def layers(self, width: int) -> Any:
        return {"pi": [width, width], "vf": [width // 2, width // 2]}

    def preferences(self, observations: torch.Tensor) -> torch.Tensor:
        return self.network.action_net(self.network.mlp_extractor.forward_actor(observations))

    def values(self, observations: torch.Tensor) -> torch.Tensor:
        return self.network.predict_values(observations)[:, 0]

    def model(self, env: VecEnv, schedule: Schedule, common: dict[str, Any]) -> Any:
        kind = OverlappedPPO if schedule.overlapped else PPO
        batch = min(schedule.batch, schedule.rollout * env.num_envs)
        rollouts: dict[str, Any] = {"n_steps": schedule.rollout, "batch_size": batch, "n_epochs": schedule.epochs}
        losses: dict[str, Any] = {"gae_lambda": GAE_LAMBDA, "ent_coef": schedule.entropy, "vf_coef": 0.25}
        return kind("MlpPolicy", env, **rollouts, **losses, **common)
