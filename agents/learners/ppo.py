"""PPO (Schulman et al. 2017), paid the reward less the cost.

The network is Stable-Baselines3's, whose own update takes twice as long. In practice, a twin learns from each
rollout on a second core while the next is driven. Driving draws from torch's generator and learning from NumPy's, so
the result does not depend on their timing.
"""

import copy
import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3 import PPO

from hitl.agents.learners.muon import Muon
from hitl.agents.learners.protocol import DISCOUNT, Episodes, Experience, Schedule
from hitl.agents.learners.sb3 import Chooser
from hitl.core.threads import cpu_has_bf16, one_thread

GAE_LAMBDA, CLIP, VALUE_WEIGHT, LONGEST_GRADIENT = 0.8, 0.2, 0.25, 0.5

Losses = dict[str, float]


class Rollout(NamedTuple):
    steps: list[Experience]
    observations: torch.Tensor  # (decisions * episodes, features)
    actions: torch.Tensor  # the proposed ones, so that a blocked one is learned to be bad
    log_chances: torch.Tensor


@torch.no_grad()
def advantages_of(
    pay: Callable[[Experience], np.ndarray], critic: Callable[[torch.Tensor], torch.Tensor], rollout: Rollout
) -> tuple[torch.Tensor, torch.Tensor]:
    """Generalised advantage estimates, and the critic's targets."""
    advantages, values = np.zeros((2, len(rollout.steps), len(rollout.steps[0])), np.float32)
    running, later = advantages[0].copy(), critic(torch.from_numpy(rollout.steps[-1].next_observations)).numpy()
    for at, step in reversed(list(enumerate(rollout.steps))):
        later[step.truncated] = critic(torch.from_numpy(step.next_observations[step.truncated])).numpy()
        values[at] = critic(torch.from_numpy(step.observations)).numpy()
        error, later = pay(step) + DISCOUNT * later * ~step.terminated - values[at], values[at].copy()
        advantages[at] = running = error + DISCOUNT * GAE_LAMBDA * running * ~(step.terminated | step.truncated)
    return torch.from_numpy(advantages).flatten(), torch.from_numpy(advantages + values).flatten()


def _in_half_precision(layers: Callable[[torch.Tensor], torch.Tensor], observations: torch.Tensor) -> torch.Tensor:
    """For hidden layers only: an output in bf16 would lose the small differences between actions."""
    with torch.autocast("cpu", torch.bfloat16, enabled=cpu_has_bf16(), cache_enabled=False):
        return layers(observations).float()


class Ppo(Chooser):
    model_class = PPO
    practice_rates = (6e-3, 1e-4)  # Muon stands larger steps than Adam

    @property
    def policy(self) -> Any:
        return self.network

    def layers(self, width: int) -> Any:
        return {"pi": [width, width], "vf": [width // 2, width // 2]}

    def preferences(self, observations: torch.Tensor) -> torch.Tensor:
        return self.policy.action_net(self.policy.mlp_extractor.forward_actor(observations))

    def learn(self, episodes: Episodes, schedule: Schedule) -> None:
        twin, random = copy.deepcopy(self), np.random.default_rng(schedule.seed)
        optimiser = (Muon if schedule.overlapped else torch.optim.Adam)(twin.policy.parameters(), lr=0.0)
        rollouts = math.ceil(schedule.steps / schedule.rollout / len(episodes.observations))
        pending: list[Future[Losses]] = []

        def catch_up() -> None:
            while pending:
                for name, value in pending.pop().result().items():
                    episodes.log(name, value)
                self.network.load_state_dict(twin.network.state_dict())

        with ThreadPoolExecutor(1) as worker:
            for done in range(1, rollouts + 1):
                rollout = self._drive(episodes, schedule.rollout)
                catch_up()
                optimiser.param_groups[0]["lr"] = schedule.rate(1 - done / rollouts)
                pending.append(worker.submit(one_thread()(twin.update), rollout, schedule, optimiser, random))
                if not schedule.overlapped or done == rollouts:
                    catch_up()

    def update(
        self, rollout: Rollout, schedule: Schedule, optimiser: torch.optim.Optimizer, random: np.random.Generator
    ) -> Losses:
        advantages, returns = advantages_of(lambda step: step.reward - step.cost, self.values, rollout)
        return self.improve(rollout, (advantages, returns), schedule, optimiser, random)

    def improve(
        self,
        rollout: Rollout,
        targets: tuple[torch.Tensor, torch.Tensor],
        schedule: Schedule,
        optimiser: torch.optim.Optimizer,
        random: np.random.Generator,
    ) -> Losses:
        """The clipped update. `targets` are the advantages and the returns."""
        columns = rollout.observations, rollout.actions, rollout.log_chances, *targets
        for rows in minibatches(rollout, schedule, random):
            seen, actions, before, advantage, returns = (column.index_select(0, rows) for column in columns)
            log_chances = self._log_chances(seen)
            ratio = (log_chances.gather(0, actions[None])[0] - before).exp()
            advantage = (advantage - advantage.mean()) / (advantage.std(correction=0) + 1e-8)
            gain = torch.minimum(ratio * advantage, ratio.clamp(1 - CLIP, 1 + CLIP) * advantage).mean()
            entropy = -(log_chances.exp() * log_chances).sum(dim=0).mean()
            value_loss = torch.nn.functional.mse_loss(self.values(seen), returns)
            loss = VALUE_WEIGHT * value_loss - gain - schedule.entropy * entropy
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self.policy.parameters(), LONGEST_GRADIENT, foreach=True)
            optimiser.step()
        losses = {"loss": loss, "policy_gradient_loss": -gain, "value_loss": value_loss, "entropy_loss": -entropy}
        return {name: value.item() for name, value in losses.items()}

    def values(self, observations: torch.Tensor) -> torch.Tensor:
        return self.policy.value_net(_in_half_precision(self.policy.mlp_extractor.value_net, observations))[:, 0]

    def _log_chances(self, observations: torch.Tensor) -> torch.Tensor:
        """(actions, batch): a softmax along so short a last axis is slow."""
        hidden = _in_half_precision(self.policy.mlp_extractor.policy_net, observations)
        return self.policy.action_net(hidden).T.contiguous().log_softmax(dim=0)

    def _drive(self, episodes: Episodes, decisions: int) -> Rollout:
        steps, drawn = [], []
        for _ in range(decisions):
            with torch.no_grad():
                seen = torch.from_numpy(episodes.observations).to(torch.bfloat16 if cpu_has_bf16() else torch.float32)
                log_chances = self._log_chances(seen)
                actions = (log_chances.exp().cumsum(dim=0)[:-1] < torch.rand(len(seen))).sum(dim=0)
            drawn.append((seen, actions, log_chances.gather(0, actions[None])[0]))
            steps.append(episodes.step(actions.numpy()))
        return Rollout(steps, *map(torch.cat, zip(*drawn, strict=True)))


def minibatches(rollout: Rollout, schedule: Schedule, random: np.random.Generator) -> list[torch.Tensor]:
    orders = (torch.from_numpy(random.permutation(len(rollout.actions))) for _ in range(schedule.epochs))
    return [rows for order in orders for rows in order.split(schedule.batch)]
