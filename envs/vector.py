"""`make_vec`: highway-env's episodes as a Gymnasium VectorEnv."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space

from hitl.core.errors import HitlError, unknown
from hitl.envs.backends import say_stock
from hitl.envs.compiled.coverage import why_not_batched, why_not_compiled
from hitl.envs.compiled.dynamics import with_compiled_dynamics
from hitl.envs.compiled.observations import make_observer
from hitl.envs.compiled.simulator import Worlds, make_task, why_not_observed
from hitl.envs.compiled.snapshot import READABLE, snapshot
from hitl.envs.kernel.jit import spread
from hitl.envs.kernel.random import seed_world
from hitl.envs.scenario import Scenario, registered
from hitl.envs.scene import Scene
from hitl.envs.sensor import Sensor
from hitl.envs.simulator import WAIT
from hitl.envs.words import code_of

RENDER_MODES = ("rgb_array", "human")


def make_vec(
    env_id: str, num_envs: int = 1, config: Mapping[str, Any] | None = None, render_mode: str | None = None
) -> VectorEnv:
    """Batch a highway-env task. `reset(seed=s)` plays the episodes that highway-env plays for seeds s, s + 1, ...

    `env_id` is a Gymnasium id, or a subclass as `file.py:Class`.
    An episode that ended restarts on the next step, as is Gymnasium's default. Settings that the compiled kernel does
    not reproduce run on stock highway-env, with a message.
    """
    if not isinstance(num_envs, int | np.integer) or num_envs < 1:
        raise HitlError(f"The number of environments must be a whole number from 1, not {num_envs!r}.")
    if render_mode not in (None, *RENDER_MODES):
        raise unknown("render mode", str(render_mode), RENDER_MODES)
    scenario = Scenario(registered(env_id), config or {})
    reason = why_not_compiled(scenario)
    if not reason and why_not_batched(scenario):
        make = partial(with_compiled_dynamics, scenario)
    elif reason := reason or _why_not_vectorised(scenario, render_mode):
        say_stock(reason)
        make = partial(scenario.make_stock)
    else:
        return CompiledVectorEnv(scenario, num_envs, render_mode)
    return SyncVectorEnv([partial(_rendering, make, render_mode)] * num_envs)


def _rendering(make: Callable[[], gym.Env], mode: str | None) -> gym.Env:
    """The mode is set afterwards, as some subclasses take no arguments."""
    env = make()
    if mode is not None:
        stock: Any = env.unwrapped
        stock.render_mode, stock.config["offscreen_rendering"] = mode, mode != "human"
    return env


def _why_not_vectorised(scenario: Scenario, render_mode: str | None) -> str | None:
    if render_mode == "human":
        return "drawing in a window"
    if scenario.road.controls is not None and not scenario.road.controls.clips:
        return "ContinuousAction without clipping"
    return why_not_observed(scenario)


def reset_mask(options: Mapping[str, Any] | None, count: int) -> np.ndarray:
    """(count,): the environments that a reset with these options restarts."""
    mask = np.array((options or {}).get("reset_mask", np.ones(count, bool)))
    if mask.shape != (count,) or mask.dtype != bool:
        raise HitlError(f"reset_mask must be {count} booleans, one for each environment, not {mask!r}.")
    return mask


def require_next_step_resets(envs: VectorEnv) -> None:
    if envs.metadata.get("autoreset_mode") == AutoresetMode.SAME_STEP:
        raise HitlError(
            "These environments restart within the step that ends an episode. Make them with hitl.make_vec, or with "
            "Gymnasium's default autoreset_mode. hitl.to_sb3 then gives Stable-Baselines3's way of restarting."
        )


class CompiledVectorEnv(VectorEnv):
    def __init__(self, scenario: Scenario, num_envs: int, render_mode: str | None = None) -> None:
        stock, task = scenario.template, make_task(scenario)
        self.scenario, self._state = scenario, Worlds(task, num_envs, task.capacity)
        self._observe: Any = make_observer(stock, task.road)
        self._observations = np.zeros((num_envs, *stock.observation_space.shape), stock.observation_space.dtype)
        self._ended: np.ndarray | None = None
        self._sensor: Sensor | None = None
        self._attributes: dict[str, Sequence[Any]] = {}  # from `set_attr`
        self._conditions: np.ndarray | None = None  # their codes, once they have been set that way
        self.episode_seeds: list[int | None] = [None] * num_envs  # None where the reset was given none
        self.num_envs, self.render_mode = num_envs, render_mode
        self.metadata = {**stock.metadata, "autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space, self.single_action_space = stock.observation_space, stock.action_space
        self.observation_space = batch_space(stock.observation_space, num_envs)
        self.action_space = batch_space(stock.action_space, num_envs)

    @property
    def ended(self) -> np.ndarray:
        """(num_envs,): those that the next step restarts."""
        if self._ended is None:
            raise gym.error.ResetNeeded("Call reset(), with no reset_mask, first.")
        return self._ended

    def sensor(self) -> Sensor:
        """Its `scene` follows the episodes from the first call on. Until then, sensing costs nothing."""
        if self._sensor is None:
            self._sensor = Sensor(Scene.empty(self.scenario.road, self.num_envs), self.scenario.noise)
            self._sense(self._state.worlds["count"] > 0)
        return self._sensor

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        if (options or {}).keys() - {"reset_mask"}:
            raise HitlError("reset() takes no option but reset_mask here. Pass settings to make_vec(config=...).")
        state, chosen, seeds = self._state, reset_mask(options, self.num_envs), self._seeds(seed)
        ended = ~chosen if chosen.all() else self.ended & ~chosen
        if chosen.all():
            if reason := why_not_batched(self.scenario):
                raise HitlError(
                    f"Since make_vec was called, {reason} was made. Make it first, to run on stock highway-env."
                )
            state.task = make_task(self.scenario)  # with the drivers' constants as they are now
        for row in np.flatnonzero(chosen).tolist():
            own = self.episode_seeds[row] = seeds[row]
            if own is not None or self._ended is None:
                seed_world(state.worlds, row, secrets.randbits(64) if own is None else own)
        self._ended = ended
        state.task.spawn(state.worlds, state.cars, chosen)
        self._observations[chosen] = state.observe(self._observe, chosen)
        self._sense(chosen)
        return self._observations.copy(), self._info(chosen)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        state, playing, everyone = self._state, ~self.ended, np.ones(self.num_envs, bool)
        given, road = np.asarray(actions), state.task.road
        if road.controls is not None and given.shape != self.action_space.shape:
            raise HitlError(f"Expected actions of shape {self.action_space.shape}, got {actions!r}.")
        actions = np.where(playing, road.checked(actions, self.num_envs), WAIT)
        self._play(actions, self.ended)
        self._sense(everyone)
        for row in np.flatnonzero(self.ended).tolist():
            self.episode_seeds[row] = None
        outcome = state.task.judge(state.worlds, state.cars, actions if road.controls is None else given)
        terminated, truncated = outcome.terminated & playing, outcome.truncated & playing
        self._ended = terminated | truncated
        return self._observations.copy(), outcome.reward * playing, terminated, truncated, self._info(everyone)

    def render(self) -> tuple[Any, ...]:
        """highway-env's own picture of each episode, if `make_vec` was given a `render_mode`."""
        return self.call("render")

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Each environment's attribute, or the result of its method. Vehicles are copies, as they are now."""
        if name in self._attributes:
            values = self._attributes[name]
        elif name in READABLE or name.isupper():
            rows = zip(self._state.worlds, self._state.cars, strict=True)
            values = [getattr(snapshot(self.scenario, *row, self.render_mode), name) for row in rows]
        else:
            raise AttributeError(f"Compiled environments have no '{name}'. They have {', '.join(READABLE)}.")
        return tuple(value(*args, **kwargs) if callable(value) else value for value in values)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self.call(name)

    def set_attr(self, name: str, values: Any) -> None:
        """Keep an attribute of your own: one value for all environments, or a list with one for each."""
        if hasattr(self.scenario.template, name):
            raise HitlError(f"Compiled episodes would not follow a new '{name}'. Pass settings to make_vec.")
        values = list(values) if isinstance(values, list | tuple) else [values] * self.num_envs
        if len(values) != self.num_envs:
            raise HitlError(f"Give one value, or one for each of the {self.num_envs} environments, not {len(values)}.")
        if name == "conditions":
            self._conditions = np.array([code_of(text) for text in values])
            if self._sensor is not None:
                self._sensor.scene.ego["conditions"] = self._conditions
        self._attributes[name] = values

    def _seeds(self, seed: Any) -> list[int | None]:
        if isinstance(seed, int | np.integer):
            seed = range(int(seed), int(seed) + self.num_envs)
        seeds = [None] * self.num_envs if seed is None else seed
        if len(seeds) != self.num_envs:
            raise HitlError(f"Give one seed, or one for each of the {self.num_envs} environments, not {len(seeds)}.")
        if any(own is not None and own < 0 for own in seeds):
            raise HitlError("Seeds must be whole numbers from 0.")
        return [None if own is None else int(own) for own in seeds]

    def _play(self, actions: np.ndarray, restarting: np.ndarray) -> None:
        state = self._state

        def work(rows: slice) -> None:
            state.task.spawn(state.worlds[rows], state.cars[rows], restarting[rows])
            state.play(actions, rows)
            state.task.stage(state.worlds[rows], state.cars[rows], actions[rows] != WAIT)
            sights = state.task.sights(state.worlds[rows])[0]
            self._observations[rows] = self._observe(state.worlds[rows], state.cars[rows], sights)
            state.task.turn_over(state.worlds[rows], state.cars[rows], actions[rows] != WAIT)

        spread(work, self.num_envs, state.grain)

    def _sense(self, moved: np.ndarray) -> None:
        if self._sensor is not None and moved.any():
            if self._conditions is not None:
                self._state.worlds["conditions"] = self._conditions
            self._state.sense(self._sensor, moved)

    def _info(self, told: np.ndarray) -> dict[str, Any]:
        ego = self._state.task.status(self._state.worlds, self._state.cars)
        return {"speed": ego["speed"], "_speed": told, "crashed": ego["crashed"], "_crashed": told}
