"""ThriftyDAgger (Hoque et al. 2021): HG-DAgger's learning, but the agent asks for help, where it is novel or risky.

Departures: the road has no goal to reach, so risk is the discounted chance of a crash or of being overruled.
Novelty is the variance of the members' chances of each action, and the wheel comes back when the agent would have
done as the oracle did. The share of decisions to ask in is not given, but follows from what is left of the budget.
"""

import copy

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete

from hitl.agents.learners.ensemble import Ensemble
from hitl.agents.learners.hg_dagger import HgDagger
from hitl.agents.learners.protocol import DISCOUNT, Episodes, Experience, Schedule
from hitl.envs.steps import AGENT, GATE

RECENT = 4096  # decisions, whose novelty and risk set the thresholds
RISK_UPDATES, RISK_BATCH, RISK_RATE = 16, 256, 1e-3  # after each rollout


class ThriftyDagger(HgDagger):
    supervision = "on request"

    def __init__(self, observation_space: Box, action_space: Discrete, width: int) -> None:
        super().__init__(observation_space, action_space, width)
        risk = Ensemble(1, observation_space.shape[0], width // 2, int(action_space.n))
        torch.nn.init.constant_(risk.biases[-1], -3.0)  # most decisions are safe
        self.network["risk"] = risk

    def learn(self, episodes: Episodes, schedule: Schedule) -> None:
        self._driven = Experience.concatenate([episodes.demonstrations(), episodes.earlier()])
        self._handed_over = np.zeros(len(episodes.observations), bool)
        self._steps_left, self._queries_left = schedule.steps, schedule.queries
        self._requests, self._answers = 1, 1  # so far; their ratio is how long the oracle keeps the wheel
        self._random = np.random.default_rng([schedule.seed, 1])
        self._risk_optimiser = torch.optim.Adam(self.network["risk"].parameters(), RISK_RATE, fused=True)
        super().learn(episodes, schedule)

    def drive(self, episodes: Episodes, decisions: int) -> Experience:
        episodes.log("risk_loss", self._fit_risk())
        novelty, risk = self._scores(np.concatenate([self._driven.observations[-RECENT:], episodes.observations]))[1:]
        share = min(self._queries_left / self._steps_left * self._requests / self._answers, 1.0)
        too_novel, too_risky = (np.quantile(scores, 1 - share / 2) for scores in (novelty, risk))
        calm, steps = np.median(risk), []
        for _ in range(decisions):
            actions, novelty, risk = self._scores(episodes.observations)
            ask = self._handed_over | (novelty > too_novel) | (risk > too_risky)
            ask &= np.cumsum(ask) <= self._queries_left
            steps.append(step := episodes.step(actions, ask))
            self._count(step, ask)
            agreed = (step.executed == actions) & (risk < calm)
            self._handed_over = ask & (step.actor > GATE) & ~agreed & ~step.terminated & ~step.truncated
        self._driven = Experience.concatenate([self._driven, *steps])
        return Experience.concatenate(steps)

    def _count(self, step: Experience, ask: np.ndarray) -> None:
        self._requests += int((ask & ~self._handed_over).sum())
        self._answers += int(ask.sum())
        self._steps_left -= len(step)
        self._queries_left = max(self._queries_left - int((ask | (step.actor > GATE)).sum()), 0)

    @torch.no_grad()
    def _scores(self, observations: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each: the agent's action, its novelty and its risk."""
        seen = torch.from_numpy(observations)
        liked = self.ensemble(seen)
        actions, novelty = liked.mean(dim=0).argmax(dim=1), liked.softmax(dim=2).var(dim=0).sum(dim=1)
        return actions.numpy(), novelty.numpy(), _risk(self.network["risk"], seen, actions).sigmoid().numpy()

    def _fit_risk(self) -> float:
        """Temporal differences under the agent's own policy. Returns the last loss."""
        if not len(self._driven):
            return np.nan
        critic, target = self.network["risk"], copy.deepcopy(self.network["risk"])
        for rows in self._random.integers(len(self._driven), size=(RISK_UPDATES, RISK_BATCH)):
            batch = self._driven[rows]
            blocked = (batch.actor != AGENT) & (batch.executed != batch.proposed)
            with torch.no_grad():
                then = torch.from_numpy(self.act(batch.next_observations))
                later = _risk(target, torch.from_numpy(batch.next_observations), then).sigmoid().numpy()
            wanted = np.where(blocked | batch.crashed, np.float32(1), DISCOUNT * later * ~batch.terminated)
            judged = torch.from_numpy(np.where(blocked, batch.proposed, batch.executed))
            scores = _risk(critic, torch.from_numpy(batch.observations), judged)
            loss = torch.nn.functional.binary_cross_entropy_with_logits(scores, torch.from_numpy(wanted))
            self._risk_optimiser.zero_grad()
            loss.backward()
            self._risk_optimiser.step()
        return loss.item()


def _risk(critic: torch.nn.Module, observations: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    """(batch,) logits."""
    return critic(observations)[0].gather(1, actions[:, None])[:, 0]
