"""Reinforcement learning with Stable-Baselines3, in anything that takes proposals: gated, real or imagined."""

import copy
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from hitl.agents.agent import Agent
from hitl.agents.learners.muon import Muon
from hitl.agents.observation import observe
from hitl.core.threads import one_thread
from hitl.envs.scene import Scene
from hitl.envs.simulator import Outcome

DISCOUNT = 0.95


class StepResult(Protocol):
    """One decision of a batch."""

    @property
    def after(self) -> Scene:
        """The scene that followed, before any episode restarted."""

    @property
    def outcome(self) -> Outcome: ...


class EpisodeBatch(Protocol):
    """A batch of episodes that restart by themselves."""

    @property
    def scene(self) -> Scene: ...

    def step(self, proposed: np.ndarray) -> StepResult: ...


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


class _AsVecEnv(VecEnv):
    """An `EpisodeBatch` as SB3 sees it. Its buffers hold the proposed action, so a blocked one is learned to be bad."""

    def __init__(self, episodes: EpisodeBatch, agent: Agent, reward: Callable[[Any], np.ndarray]) -> None:
        self._episodes, self._agent, self._reward = episodes, agent, reward
        super().__init__(len(episodes.scene), agent.network.observation_space, agent.network.action_space)

    def reset(self) -> np.ndarray:
        return observe(self._episodes.scene)

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        step = self._episodes.step(self._actions)
        outcome, reward = step.outcome, self._reward(step).astype(np.float32)
        cut_short = np.flatnonzero(outcome.truncated & ~outcome.terminated)
        # SB3 would value each cut-short episode's last scene in a call of its own, which takes most of the time.
        reward[cut_short] += DISCOUNT * self._agent.value(observe(step.after[cut_short]))
        return observe(self._episodes.scene), reward, outcome.ended, [{}] * self.num_envs

    def close(self) -> None:
        pass

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [None] * self.num_envs

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise AttributeError(attr_name)

    def env_method(self, method_name: str, *method_args: Any, indices: Any = None, **method_kwargs: Any) -> list[Any]:
        raise AttributeError(method_name)

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False] * self.num_envs


class _OverlappedPPO(PPO):
    """A twin learns from each rollout while the next is driven, with weights one update old.

    Driving draws from torch's generator and learning from NumPy's, so the result does not depend on their timing.
    """

    def learn(self, *arguments: Any, **options: Any) -> Any:
        self._twin = copy.copy(self)
        self._twin.policy, self._twin.rollout_buffer = copy.deepcopy((self.policy, self.rollout_buffer))
        self._twin.policy.optimizer = Muon(self._twin.policy.parameters(), lr=0.0)
        self._update: Future[None] | None = None
        with ThreadPoolExecutor(1) as self._worker:
            super().learn(*arguments, **options)
            self._catch_up()
        return self

    def train(self) -> None:
        self._catch_up()
        self._twin.rollout_buffer, self.rollout_buffer = self.rollout_buffer, self._twin.rollout_buffer
        self._twin._current_progress_remaining = self._current_progress_remaining
        self._update = self._worker.submit(one_thread()(PPO.train), self._twin)

    def _catch_up(self) -> None:
        if self._update is not None:
            self._update.result()
        self.policy.load_state_dict(self._twin.policy.state_dict())


def make_model(agent: Agent, env: Any, schedule: Schedule, seed: int) -> PPO | DQN:
    """An SB3 model that trains the agent's own network."""
    first, last = schedule.rates
    common: dict[str, Any] = {"gamma": DISCOUNT, "seed": seed, "device": "cpu", "policy_kwargs": dict(agent.options)}
    common["learning_rate"] = lambda left: last + (first - last) * max(left, 0.0)
    batch = min(schedule.batch, schedule.rollout * getattr(env, "num_envs", 1))
    model: PPO | DQN
    if agent.algorithm == "ppo":
        rollouts: dict[str, Any] = {"n_steps": schedule.rollout, "batch_size": batch, "n_epochs": schedule.epochs}
        kind = _OverlappedPPO if schedule.overlapped else PPO
        model = kind("MlpPolicy", env, gae_lambda=0.8, ent_coef=schedule.entropy, vf_coef=0.25, **rollouts, **common)
    else:
        replay = {"buffer_size": min(schedule.steps, 200_000), "learning_starts": 0, "batch_size": batch // 4}
        pace = {"train_freq": 1, "gradient_steps": 2, "target_update_interval": 50 * getattr(env, "num_envs", 1)}
        exploration = {"exploration_initial_eps": 0.1, "exploration_final_eps": 0.05}
        model = DQN("MlpPolicy", env, **replay, **pace, **exploration, **common)  # type: ignore[arg-type]
    model.policy.load_state_dict(agent.network.state_dict())
    model.set_logger(Logger(None, []))
    return model


def reinforce(
    agent: Agent, episodes: EpisodeBatch, reward: Callable[[Any], np.ndarray], schedule: Schedule, seed: int
) -> None:
    """Drive `episodes` and learn from `reward(step)`. The result depends only on the arguments."""
    env = _AsVecEnv(episodes, agent, reward)
    model = make_model(agent, env, schedule, seed)
    agent.network = model.policy
    with one_thread():
        model.learn(schedule.steps)
