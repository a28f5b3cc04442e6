"""HG-DAgger (Kelly et al. 2019): the expert takes over when they see fit, and an ensemble imitates all that they did.

Departures: whoever intervenes is the expert, the gate included. Training goes on from the last weights after each
rollout, and samples interventions and demonstrations equally. The threshold of doubt, which the paper uses
only to judge the finished policy, is not learned.
"""

import math
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from numpy.random import Generator
from stable_baselines3 import DQN
from torch.optim import AdamW, Optimizer

from hitl.agents.learners.ensemble import Ensemble
from hitl.agents.learners.imitation import balanced, intervened
from hitl.agents.learners.protocol import Episodes, Experience, Schedule

MEMBERS, BATCH = 5, 64  # each member draws its own batch
DECISIONS_AN_UPDATE, WEIGHT_DECAY = 8, 0.3


class HgDagger:
    practises, supervision = False, "always"
    cloning_updates, real_rate = 1000, 4e-3

    def __init__(self, observation_space: Box, action_space: Discrete, width: int) -> None:
        self.ensemble = Ensemble(MEMBERS, observation_space.shape[0], width, int(action_space.n))
        self.network = torch.nn.ModuleDict({"ensemble": self.ensemble})

    def act(self, observations: np.ndarray) -> np.ndarray:
        return self.ensemble(torch.from_numpy(observations)).mean(dim=0).argmax(dim=1).numpy()

    def imitate(self, shown: Experience, updates: int, rate: float, seed: int) -> None:
        self._fit(self._optimiser(), [intervened(shown)], updates, rate, np.random.default_rng(seed))

    def learn(self, episodes: Episodes, schedule: Schedule) -> None:
        optimiser, random = self._optimiser(), np.random.default_rng(schedule.seed)
        shown, interventions, done = episodes.demonstrations(), intervened(episodes.earlier()), 0
        while (left := 1 - done / schedule.steps) > 0:
            driven = self.drive(episodes, schedule.rollout)
            interventions, done = Experience.concatenate([interventions, intervened(driven)]), done + len(driven)
            updates, rate = math.ceil(len(driven) / DECISIONS_AN_UPDATE), schedule.rate(left) * left
            episodes.log("imitation_loss", self._fit(optimiser, [shown, interventions], updates, rate, random))

    @torch.no_grad()
    def drive(self, episodes: Episodes, decisions: int) -> Experience:
        return Experience.concatenate([episodes.step(self.act(episodes.observations)) for _ in range(decisions)])

    def for_sb3(self) -> tuple[Any, dict[str, Any], dict[str, torch.Tensor]]:
        layers = self.ensemble.as_one()
        weights: dict[str, torch.Tensor] = {}
        for network in ("q_net", "q_net_target"):
            for place, (weight, bias) in enumerate(layers):
                weights |= {f"{network}.q_net.{2 * place}.weight": weight, f"{network}.q_net.{2 * place}.bias": bias}
        return DQN, {"net_arch": [len(bias) for _, bias in layers[:-1]]}, weights

    def _optimiser(self) -> Optimizer:
        return AdamW(self.ensemble.parameters(), weight_decay=WEIGHT_DECAY, fused=True)

    def _fit(
        self, optimiser: Optimizer, parts: list[Experience], updates: int, rate: float, random: Generator
    ) -> float:
        """Returns the last loss."""
        if not len(known := Experience.concatenate(parts)):
            return np.nan
        optimiser.param_groups[0]["lr"] = rate
        observations, actions = torch.from_numpy(known.observations), torch.from_numpy(known.executed)
        for rows in torch.from_numpy(balanced(parts, (updates, MEMBERS, BATCH), random)):
            loss = torch.nn.functional.cross_entropy(self.ensemble(observations[rows]).mT, actions[rows])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return loss.item()
