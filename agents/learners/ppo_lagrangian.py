"""PPO-Lagrangian (Ray et al. 2019): PPO on the reward, held to a limit on the cost by a multiplier that it learns.

Departures: the limit is on the mean cost of a decision, not of an episode. The multiplier moves by the relative excess,
clipped, where the paper's code has Adam.
"""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from stable_baselines3.common.callbacks import BaseCallback

from hitl.agents.learners.ensemble import Ensemble
from hitl.agents.learners.ppo import GAE_LAMBDA, Ppo
from hitl.agents.learners.protocol import DISCOUNT, Episodes, Experience, Schedule

MULTIPLIER_STEP, CRITIC_RATE = 0.05, 1e-3


class _PpoOnReward(Ppo):
    """It keeps the steps of the rollout, for their costs."""

    steps: list[Experience]

    def pay(self, step: Experience) -> np.ndarray:
        self.steps.append(step)
        return step.reward


class PpoLagrangian:
    def __init__(self, observation_space: Box, action_space: Discrete, width: int) -> None:
        self._ppo = _PpoOnReward(observation_space, action_space, width)
        self.network = torch.nn.ModuleDict({"policy": self._ppo.network})
        self.network["cost_critic"] = Ensemble(1, observation_space.shape[0], width // 2, 1)
        self.network.register_buffer("multiplier", torch.ones(()))

    def act(self, observations: np.ndarray) -> np.ndarray:
        return self._ppo.act(observations)

    def imitate(self, shown: Experience, updates: int, rate: float, seed: int) -> None:
        self._ppo.imitate(shown, updates, rate, seed)

    def learn(self, episodes: Episodes, schedule: Schedule) -> None:
        self._ppo.steps = []
        self._ppo.learn_with(episodes, schedule, _Constraint(self.network, self._ppo.steps, episodes, schedule))
        self.network["policy"] = self._ppo.network

    def for_sb3(self) -> tuple[Any, dict[str, Any], dict[str, torch.Tensor]]:
        return self._ppo.for_sb3()


class _Constraint(BaseCallback):
    """Between a rollout and PPO's update: weighs the advantage in cost against that in reward."""

    def __init__(self, network: Any, steps: list[Experience], episodes: Episodes, schedule: Schedule) -> None:
        super().__init__()
        self._critic, self._multiplier = network["cost_critic"], network.multiplier
        self._steps, self._episodes, self._schedule = steps, episodes, schedule
        self._optimiser = torch.optim.Adam(self._critic.parameters(), CRITIC_RATE, fused=True)

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        excess = np.mean([step.cost for step in self._steps]) / self._schedule.cost_limit - 1
        multiplier = self._multiplier.add_(MULTIPLIER_STEP * min(excess, 1.0)).clamp_(min=0).item()
        advantages, returns = self._cost_advantages()
        buffer = self.model.rollout_buffer  # type: ignore[attr-defined]
        buffer.advantages = (buffer.advantages - multiplier * advantages) / (1 + multiplier)
        self._episodes.log("cost_value_loss", self._fit_critic(returns))
        self._episodes.log("multiplier", multiplier)
        self._steps.clear()

    @torch.no_grad()
    def _cost_advantages(self) -> tuple[np.ndarray, np.ndarray]:
        """(decisions, episodes): generalised advantage estimates of the cost, and the critic's targets."""
        advantages, values = np.zeros((2, len(self._steps), len(self._steps[0])), np.float32)
        running = advantages[0].copy()
        for at, step in reversed(list(enumerate(self._steps))):
            values[at], later = (self._expected(seen).numpy() for seen in (step.observations, step.next_observations))
            error = step.cost + DISCOUNT * later * ~step.terminated - values[at]
            advantages[at] = running = error + DISCOUNT * GAE_LAMBDA * running * ~(step.terminated | step.truncated)
        return advantages, advantages + values

    def _fit_critic(self, returns: np.ndarray) -> float:
        observations, targets = np.concatenate([step.observations for step in self._steps]), torch.from_numpy(returns)
        for _ in range(self._schedule.epochs):
            for rows in torch.randperm(len(observations)).split(self._schedule.batch):
                loss = torch.nn.functional.mse_loss(self._expected(observations[rows.numpy()]), targets.flatten()[rows])
                self._optimiser.zero_grad()
                loss.backward()
                self._optimiser.step()
        return loss.item()

    def _expected(self, observations: np.ndarray) -> torch.Tensor:
        return self._critic(torch.from_numpy(observations))[0, :, 0]
