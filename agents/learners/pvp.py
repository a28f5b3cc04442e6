"""Proxy Value Propagation (Peng et al. 2023), for discrete actions. It is paid no reward.

Where someone intervened, their action's value is regressed towards +1 and the agent's towards -1. Temporal differences
spread those values, and batches hold as many interventions as decisions of the agent's own.

Departures: whoever intervenes counts, the gate included. Demonstrations are a third, equal part of each batch,
and count as interventions. Where the agent proposed nothing else, the -1 goes to the other action that it likes best.
"""

import math

import numpy as np
import torch
from numpy.random import Generator
from stable_baselines3.common.utils import polyak_update
from torch.optim import AdamW, Optimizer

from hitl.agents.learners.dqn import Dqn
from hitl.agents.learners.imitation import balanced
from hitl.agents.learners.protocol import DISCOUNT, Episodes, Experience, Schedule
from hitl.envs.steps import AGENT

BOUND = 1.0
BATCH, DECISIONS_AN_UPDATE, WEIGHT_DECAY, TARGET_STEP = 256, 8, 0.3, 0.05


class Pvp(Dqn):
    practises, supervision = False, "always"
    cloning_updates, real_rate = 1000, 2e-3

    def imitate(self, shown: Experience, updates: int, rate: float, seed: int) -> None:
        self._fit(self._optimiser(), _by_actor(shown), updates, rate, np.random.default_rng(seed))

    def learn(self, episodes: Episodes, schedule: Schedule) -> None:
        optimiser, random = self._optimiser(), np.random.default_rng(schedule.seed)
        shown, driven, done = episodes.demonstrations(), episodes.earlier(), 0
        while (left := 1 - done / schedule.steps) > 0:
            with torch.no_grad():
                steps = [episodes.step(self.act(episodes.observations)) for _ in range(schedule.rollout)]
            driven, new = Experience.concatenate([driven, *steps]), sum(map(len, steps))
            updates, rate, done = math.ceil(new / DECISIONS_AN_UPDATE), schedule.rate(left) * left, done + new
            for name, loss in self._fit(optimiser, [shown, *_by_actor(driven)], updates, rate, random).items():
                episodes.log(name, loss)

    def _optimiser(self) -> Optimizer:
        return AdamW(self.network.q_net.parameters(), weight_decay=WEIGHT_DECAY, fused=True)

    def _fit(
        self, optimiser: Optimizer, parts: list[Experience], updates: int, rate: float, random: Generator
    ) -> dict[str, float]:
        """Returns the last losses."""
        optimiser.param_groups[0]["lr"], known = rate, Experience.concatenate(parts)
        for rows in balanced(parts, (updates, BATCH), random):
            losses = self._losses(known[rows])
            optimiser.zero_grad()
            torch.stack(list(losses.values())).sum().backward()
            optimiser.step()
            polyak_update(self.network.q_net.parameters(), self.network.q_net_target.parameters(), TARGET_STEP)
        return {name: loss.item() for name, loss in losses.items()}

    def _losses(self, batch: Experience) -> dict[str, torch.Tensor]:
        values = self.preferences(torch.from_numpy(batch.observations))
        executed, proposed = (torch.from_numpy(actions)[:, None] for actions in (batch.executed, batch.proposed))
        with torch.no_grad():
            later = self.values(torch.from_numpy(batch.next_observations)) * torch.from_numpy(~batch.terminated)
            runner_up = values.scatter(1, executed, -torch.inf).argmax(dim=1, keepdim=True)
        taken = values.gather(1, executed)[:, 0]
        refused = values.gather(1, torch.where(proposed == executed, runner_up, proposed))[:, 0]
        proxy = (taken - BOUND) ** 2 + (refused + BOUND) ** 2
        return {
            "proxy_value_loss": (proxy * torch.from_numpy(batch.actor != AGENT)).mean(),
            "td_loss": ((taken - DISCOUNT * later) ** 2).mean(),
        }


def _by_actor(driven: Experience) -> list[Experience]:
    return [driven[driven.actor == AGENT], driven[driven.actor != AGENT]]
