"""`to_sb3`: a Gymnasium vector environment as Stable-Baselines3 expects one."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import iterate
from gymnasium.wrappers.vector import DictInfoToList
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.vec_env import VecEnv, VecMonitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from hitl.core.errors import HitlError
from hitl.envs.vector import require_next_step_resets


def to_sb3(envs: VectorEnv) -> VecEnv:
    """`make_vec`'s environments, guarded or not, as an SB3 `VecEnv` that also reports each episode's return.

    An episode restarts in the step that ends it. That step's info has `terminal_observation`.
    """
    if not isinstance(envs, VectorEnv):
        raise HitlError(f"to_sb3 takes the environments of hitl.make_vec, not {envs}. SB3 takes a single one as it is.")
    require_next_step_resets(envs)
    return VecMonitor(_SameStepEnvs(envs))


class _SameStepEnvs(VecEnv):
    def __init__(self, envs: VectorEnv) -> None:
        self._envs: Any = DictInfoToList(envs)
        self._base: Any = envs.unwrapped
        self._holds_envs = hasattr(self._base, "envs")  # a SyncVectorEnv does, and a compiled one does not
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)

    def reset(self) -> Any:
        if any(options != self._options[0] for options in self._options):
            raise HitlError("A batch of environments is reset with one set of options. Give set_options one dict.")
        observations, self.reset_infos = self._envs.reset(seed=self._seeds, options=self._options[0] or None)
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, infos = self._envs.step(self._actions)
        for info, cut_off in zip(infos, (truncated & ~terminated).tolist(), strict=True):
            info["TimeLimit.truncated"] = cut_off
        ended = terminated | truncated
        if ended.any():
            last = list(iterate(self._envs.observation_space, deepcopy(observations)))
            observations, reset_infos = self._envs.reset(options={"reset_mask": ended.copy()})
            for row in np.flatnonzero(ended):
                infos[row]["terminal_observation"], self.reset_infos[row] = last[row], reset_infos[row]
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self._envs.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return list(self._envs.render())

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        rows = self._get_indices(indices)
        if self._holds_envs:  # Gymnasium's `get_attr` would call a method, where SB3's returns it
            return [self._base.envs[row].get_wrapper_attr(attr_name) for row in rows]
        values = self._base.get_attr(attr_name)
        return [values[row] for row in rows]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        rows = self._get_indices(indices)
        if self._holds_envs:
            for row in rows:
                self._base.envs[row].set_wrapper_attr(attr_name, value)
            return
        values = self.get_attr(attr_name) if self.has_attr(attr_name) else [None] * self.num_envs
        for row in rows:
            values[row] = value
        self._base.set_attr(attr_name, values)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if self._holds_envs:
            return [method(*args, **kwargs) for method in self.get_attr(method_name, indices)]
        results = self._base.call(method_name, *args, **kwargs)
        return [results[row] for row in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        rows = self._get_indices(indices)
        return [self._holds_envs and is_wrapped(self._base.envs[row], wrapper_class) for row in rows]
