"""Gymnasium wrappers for stock highway-env environments."""

from dataclasses import replace
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from hitl.agents.observation import observation_space, observe
from hitl.core.errors import HitlError
from hitl.envs.highway.simulator import StockReader
from hitl.envs.road import Road, read_road
from hitl.envs.scene import Scene
from hitl.envs.sensor import Noise
from hitl.envs.steps import ACTORS
from hitl.gating.driving import Shield


class _Eyes:
    """Follows a stock environment through its episodes, reading its road and controls anew for each."""

    def __init__(self, env: gym.Env) -> None:
        self._stock: Any = getattr(env, "unwrapped", None)
        if not hasattr(self._stock, "action_type"):
            raise HitlError(f'Wrap one highway-env environment, such as gym.make("highway-fast-v0"), not {env}.')
        self._episode = None
        self.road: Road = read_road(self._stock)

    def scene(self) -> Scene:
        """Call once for each moment."""
        if self._stock.road is not self._episode:
            self._episode, self.road = self._stock.road, read_road(self._stock)
            self._reader = StockReader(self.road, Noise(), 0)
        return self._reader.read(self._stock)


class Guard(gym.Wrapper):
    """Passes each action through a shield, and tells what happened in `info["hitl"]`."""

    def __init__(self, env: gym.Env, shield: Shield) -> None:
        self._eyes, self._shield = _Eyes(env), shield
        super().__init__(env)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        scene, proposed = self._eyes.scene(), np.ravel(action)
        if (controls := scene.road.controls) is not None:
            scene = replace(scene, road=scene.road.with_controls(controls.around(proposed)))
            proposed = np.zeros(1, int)
        decision, risks = self._shield.decide(scene, proposed)
        category, reason = risks.explain(0, proposed[0])
        told = {"proposed": proposed[0].item(), "executed": decision.executed[0].item()}
        if controls is not None:
            chosen = scene.road.to_stock(told["executed"]).astype(np.float32)
            told = {"proposed": action, "executed": chosen if told["executed"] else action}
        told |= {"risk": risks.known[0, proposed[0]].item(), "category": category, "reason": reason}
        observation, reward, terminated, truncated, info = self.env.step(told["executed"])
        return observation, reward, terminated, truncated, {**info, "hitl": told | {"actor": ACTORS[decision.actor[0]]}}


class Observe(gym.ObservationWrapper):
    """Replaces the observation with our agent's."""

    def __init__(self, env: gym.Env) -> None:
        self._eyes = _Eyes(env)
        super().__init__(env)
        self.observation_space = observation_space(self._eyes.road)

    def observation(self, observation: Any) -> np.ndarray:
        return observe(self._eyes.scene())[0]
