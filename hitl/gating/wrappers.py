"""Gymnasium wrappers for stock highway-env environments."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from hitl.agents.observation import Interface
from hitl.agents.observer import Observer, PlainObserver
from hitl.envs.road import read_road
from hitl.gating.driving_log import DrivingLog, Keeper
from hitl.gating.escorts import EpisodeReader, StockEscort
from hitl.gating.shields import Shields


class Guard(gym.Wrapper):
    """Passes each action through a shield, and tells what happened in `info["hitl"]` and `info["cost"]`.

    Nothing is carried from one episode to the next, so the same seed gives the same decisions.
    """

    def __init__(self, env: gym.Env, shields: Shields, reasons: bool = True, keeper: Keeper | None = None) -> None:
        self._reasons, self._log = reasons, DrivingLog(keeper, 1, self) if keeper else None
        self._escort = StockEscort(env, shields, self._log)
        super().__init__(env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options)
        self._escort.follow_resets()
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        ruling = self._escort.rule(action)
        if ruling.scene.road.controls is None:
            proposed, executed = ruling.proposed.item(), ruling.decision.executed.item()
        else:
            proposed, executed = action, ruling.replacements()[0] if ruling.overridden[0] else action
        told = {"proposed": proposed, "executed": executed, "category": "", "reason": ""}
        told |= {name: values.item() for name, values in ruling.told(self._reasons).items()}
        with self._escort.delivering(executed):
            observation, reward, terminated, truncated, info = self.env.step(executed)
        cost = self._escort.finish(ruling, np.array([terminated], bool), np.array([truncated], bool)).item()
        return observation, reward, terminated, truncated, {"cost": cost, **info, "hitl": told}

    def close(self) -> None:
        if self._log is not None:
            self._log.close()
        super().close()


class Observe(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Replaces the observation with our agent's. With the agent's `interface`, it refuses a road that lacks it.

    Without an `observer` it gives the features that need no run, and with `past` those of the recent past too.
    """

    def __init__(
        self, env: gym.Env, interface: Interface | None = None, observer: Observer | None = None, past: bool = False
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, interface=interface, past=past)
        self._episodes, self._interface = EpisodeReader(env, read_road), interface
        gym.ObservationWrapper.__init__(self, env)
        self._observer = observer or PlainObserver(self._episodes.road, past)
        self.observation_space = self._observer.observation_space
        self._require_interface()

    def observation(self, observation: Any) -> np.ndarray:
        if self._episodes.begins_episode():
            self._require_interface()
        return self._observer.observe(self._episodes.scene())[0]

    def _require_interface(self) -> None:
        if self._interface is not None:
            Interface(*self._interface).require(self._episodes.road, type(self.unwrapped).__name__)
