"""Reinforcement learning with Stable-Baselines3, in anything that takes proposals: gated, real or imagined."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from hitl.agents.agent import Agent
from hitl.agents.algorithms import ALGORITHMS, DISCOUNT, Schedule
from hitl.agents.observation import observe
from hitl.core.threads import one_thread
from hitl.envs.scene import Scene
from hitl.envs.simulator import Outcome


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


def reinforce(
    agent: Agent, episodes: EpisodeBatch, reward: Callable[[Any], np.ndarray], schedule: Schedule, seed: int
) -> None:
    """Drive `episodes` and learn from `reward(step)`. The result depends only on the arguments."""
    env = _AsVecEnv(episodes, agent, reward)
    first, last = schedule.rates
    common: dict[str, Any] = {"gamma": DISCOUNT, "seed": seed, "device": "cpu", "policy_kwargs": dict(agent.options)}
    common["learning_rate"] = lambda left: last + (first - last) * max(left, 0.0)
    model = ALGORITHMS[agent.algorithm].learner(env, schedule, common)
    model.policy.load_state_dict(agent.network.state_dict())
    model.set_logger(Logger(None, []))
    agent.network = model.policy
    with one_thread():
        model.learn(schedule.steps)
