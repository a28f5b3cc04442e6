"""`make_vec`: highway-env's episodes as a Gymnasium VectorEnv."""

import secrets
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from hitl.core.errors import HitlError
from hitl.envs.backends import say_stock
from hitl.envs.compiled.coverage import why_not_batched, why_not_compiled
from hitl.envs.compiled.dynamics import with_compiled_dynamics
from hitl.envs.compiled.observations import make_observer
from hitl.envs.compiled.simulator import Worlds, make_task, why_not_observed
from hitl.envs.kernel.jit import spread
from hitl.envs.kernel.random import seed_world
from hitl.envs.scenario import Scenario, registered
from hitl.envs.simulator import WAIT


def make_vec(env_id: str, num_envs: int = 1, config: Mapping[str, Any] | None = None) -> VectorEnv:
    """Batch a highway-env task. `reset(seed=s)` plays the episodes that highway-env plays for seeds s, s + 1, ...

    `env_id` is a Gymnasium id, or a subclass as `file.py:Class`.
    An episode that ended restarts on the next step, as is Gymnasium's default. Settings that the compiled kernel does
    not reproduce run on stock highway-env, with a message.
    """
    if not isinstance(num_envs, int | np.integer) or num_envs < 1:
        raise HitlError(f"The number of environments must be a whole number from 1, not {num_envs!r}.")
    scenario = Scenario(registered(env_id), config or {})
    reason = why_not_compiled(scenario)
    if not reason and why_not_batched(scenario):
        return SyncVectorEnv([partial(with_compiled_dynamics, scenario)] * num_envs)
    if reason := reason or _why_not_vectorised(scenario):
        say_stock(reason)
        return SyncVectorEnv([scenario.make_stock] * num_envs)
    return CompiledVectorEnv(scenario, num_envs)


def _why_not_vectorised(scenario: Scenario) -> str | None:
    if scenario.road.controls is not None:
        return f"the action type {scenario.template.config['action']['type']}"
    return why_not_observed(scenario)


class CompiledVectorEnv(VectorEnv):
    def __init__(self, scenario: Scenario, num_envs: int) -> None:
        stock, task = scenario.template, make_task(scenario)
        self.scenario, self._state = scenario, Worlds(task, num_envs, task.capacity)
        self._observe: Any = make_observer(stock, task.road)
        self._shape = (num_envs, *stock.observation_space.shape)
        self._ended: np.ndarray | None = None
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = stock.observation_space, stock.action_space
        self.observation_space = batch_space(stock.observation_space, num_envs)
        self.action_space = batch_space(stock.action_space, num_envs)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if options:
            raise HitlError("reset() takes no options here. Pass settings to make_vec(config=...).")
        if reason := why_not_batched(self.scenario):
            raise HitlError(
                f"Since make_vec was called, {reason} was made. Make it first, to run on stock highway-env."
            )
        self._state.task = make_task(self.scenario)  # with the drivers' constants as they are now
        seeds: Any = [seed] * self.num_envs if seed is None else seed
        seeds = range(seeds, seeds + self.num_envs) if isinstance(seeds, int | np.integer) else seeds
        if len(seeds) != self.num_envs:
            raise HitlError(f"Give one seed, or one for each of the {self.num_envs} environments, not {len(seeds)}.")
        for row, own in enumerate(seeds):
            if own is not None or self._ended is None:
                seed_world(self._state.worlds, row, secrets.randbits(64) if own is None else int(own))
        self._ended = np.zeros(self.num_envs, bool)
        return self._play(np.full(self.num_envs, WAIT), ~self._ended), self._info()

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._ended is None:
            raise gym.error.ResetNeeded("Call reset() before step().")
        state, playing = self._state, ~self._ended
        actions = np.where(playing, state.task.road.checked(actions, self.num_envs), WAIT)
        observations = self._play(actions, self._ended)
        outcome = state.task.judge(state.worlds, state.cars, actions)
        terminated, truncated = outcome.terminated & playing, outcome.truncated & playing
        self._ended = terminated | truncated
        return observations, outcome.reward * playing, terminated, truncated, self._info()

    def _play(self, actions: np.ndarray, restarting: np.ndarray) -> np.ndarray:
        state, observations = self._state, np.empty(self._shape, np.float32)

        def work(rows: slice) -> None:
            state.task.spawn(state.worlds[rows], state.cars[rows], restarting[rows])
            state.play(actions, rows)
            state.task.stage(state.worlds[rows], state.cars[rows], actions[rows] != WAIT)
            sights = state.task.sights(state.worlds[rows])[0]
            observations[rows] = self._observe(state.worlds[rows], state.cars[rows], sights)
            state.task.turn_over(state.worlds[rows], state.cars[rows], actions[rows] != WAIT)

        spread(work, self.num_envs, state.grain)
        return observations

    def _info(self) -> dict[str, Any]:
        ego, everyone = self._state.task.status(self._state.worlds, self._state.cars), np.ones(self.num_envs, bool)
        return {"speed": ego["speed"], "_speed": everyone, "crashed": ego["crashed"], "_crashed": everyone}
