"""PPO-Lagrangian (Ray et al. 2019): PPO on the reward, held to a limit on the cost by a multiplier that it learns.

Departures: the limit is on the mean cost of a decision, not of an episode. The multiplier moves by the relative excess,
clipped, where the paper's code has Adam.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete

from hitl.agents.learners.ensemble import Ensemble
from hitl.agents.learners.ppo import Losses, Ppo, Rollout, advantages_of, minibatches
from hitl.agents.learners.protocol import Schedule

MULTIPLIER_STEP, CRITIC_RATE = 0.05, 1e-3


class PpoLagrangian(Ppo):
    def __init__(self, observation_space: Box, action_space: Discrete, width: int) -> None:
        super().__init__(observation_space, action_space, width)
        cost_critic = Ensemble(1, observation_space.shape[0], width // 2, 1)
        self.network = torch.nn.ModuleDict({"policy": self.network, "cost_critic": cost_critic})
        self.network.register_buffer("multiplier", torch.ones(()))

    @property
    def policy(self) -> Any:
        return self.network["policy"]

    def for_sb3(self) -> tuple[Any, dict[str, Any], dict[str, torch.Tensor]]:
        return self.model_class, dict(self.options), self.policy.state_dict()

    def update(
        self, rollout: Rollout, schedule: Schedule, optimiser: torch.optim.Optimizer, random: np.random.Generator
    ) -> Losses:
        excess = np.mean([step.cost for step in rollout.steps]) / schedule.cost_limit - 1
        multiplier = self.network.multiplier.add_(MULTIPLIER_STEP * min(excess, 1.0)).clamp_(min=0).item()
        in_reward, returns = advantages_of(lambda step: step.reward, self.values, rollout)
        in_cost, costs = advantages_of(lambda step: step.cost, self._expected_cost, rollout)
        for rows in minibatches(rollout, schedule, random):
            loss = torch.nn.functional.mse_loss(self._expected_cost(rollout.observations[rows].float()), costs[rows])
            self._cost_optimiser.zero_grad()
            loss.backward()
            self._cost_optimiser.step()
        losses = self.improve(rollout, (in_reward - multiplier * in_cost, returns), schedule, optimiser, random)
        return losses | {"cost_value_loss": loss.item(), "multiplier": multiplier}

    @cached_property
    def _cost_optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.network["cost_critic"].parameters(), CRITIC_RATE, fused=True)

    def _expected_cost(self, observations: torch.Tensor) -> torch.Tensor:
        return self.network["cost_critic"](observations)[0, :, 0]
