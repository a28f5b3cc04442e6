"""SAC (Haarnoja et al. 2018) on pedal and wheel, paid the reward less the cost.

It departs from the paper in three ways. The entropy bonus follows the schedule and is not tuned. The critics learn from
returns of three steps. And the actor waits for them at the start of each stretch of learning, as untrained critics
would undo what it has cloned.
"""

import math
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Space
from stable_baselines3 import SAC
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.common.vec_env import VecEnv

from hitl.agents.learners.protocol import Experience, Schedule
from hitl.agents.learners.sb3 import Sb3Learner
from hitl.envs.steps import AGENT

BATCH = 512  # an update costs little more than with fewer
UPDATES, REPLAYS = 3000, 8  # a short stretch gets that many updates, unless each decision would be replayed more often
REMEMBERED = 200_000  # decisions
RETURN_STEPS, TARGET_RATE = 3, 0.02
WAIT, RAMP = 100, 200  # updates before the actor starts to learn, and then until it does so at the full rate
FIRST_LOG_STD = -1.5  # SB3's 0 would drown a cloned action in noise


class _PatientSAC(SAC):
    def _update_learning_rate(self, optimizers: Any) -> None:
        super()._update_learning_rate(optimizers)
        share = min(max((self._n_updates - WAIT) / RAMP, 0.0), 1.0)
        update_learning_rate(self.actor.optimizer, share * self.lr_schedule(self._current_progress_remaining))


class Sac(Sb3Learner):
    model_class = SAC
    continuous = True

    def __init__(self, observation_space: Box, action_space: Space[Any], width: int) -> None:
        super().__init__(observation_space, action_space, width)
        torch.nn.init.constant_(self.network.actor.log_std.bias, FIRST_LOG_STD)

    def layers(self, width: int) -> Any:
        return {"pi": [width // 2, width // 2], "qf": [width // 2, width // 2]}

    def values(self, observations: torch.Tensor) -> torch.Tensor:
        return torch.minimum(*self.network.critic_target(observations, self._best(observations)))[:, 0]

    def model(self, env: VecEnv, schedule: Schedule, common: dict[str, Any]) -> Any:
        common["policy_kwargs"]["optimizer_kwargs"] = {"fused": True}
        wanted = math.ceil(min(UPDATES / schedule.steps, REPLAYS / BATCH) * env.num_envs)
        options: dict[str, Any] = {
            "buffer_size": max(min(schedule.steps, REMEMBERED), schedule.rollout * env.num_envs),
            "learning_starts": 0,
            "batch_size": BATCH,
            "gradient_steps": max(wanted, schedule.epochs // 2),
            "n_steps": RETURN_STEPS,
            "tau": TARGET_RATE,
            "ent_coef": schedule.entropy / 2,
        }
        return _PatientSAC("MlpPolicy", env, **(options | common))

    def act(self, observations: np.ndarray) -> np.ndarray:
        return self.network.unscale_action(self._best(torch.from_numpy(observations)).numpy())

    def imitate(self, shown: Experience, updates: int, rate: float, seed: int) -> None:
        """Regress on what others did in its place. Its own decisions hold it to what it does now."""
        observations = torch.from_numpy(shown.observations)
        executed = torch.from_numpy(self.network.scale_action(shown.executed)).clamp(-1, 1)
        with torch.no_grad():
            targets = torch.where(torch.from_numpy(shown.actor == AGENT)[:, None], self._best(observations), executed)
        optimiser = torch.optim.Adam(self.network.actor.parameters(), lr=rate, fused=True)
        for rows in np.random.default_rng(seed).integers(len(shown), size=(updates, min(BATCH, len(shown)))):
            loss = torch.nn.functional.mse_loss(self._best(observations[rows]), targets[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    def _best(self, observations: torch.Tensor) -> torch.Tensor:
        """From -1 to 1, as SB3 keeps actions."""
        actor = self.network.actor
        return actor.mu(actor.latent_pi(observations)).tanh()
