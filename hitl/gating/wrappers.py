"""Gymnasium wrappers for stock highway-env environments."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from hitl.agents.observation import Interface, observation_space, observe
from hitl.core.errors import HitlError
from hitl.envs.highway.simulator import StockReader
from hitl.envs.road import Road, read_road
from hitl.envs.scene import Scene
from hitl.envs.sensor import Noise
from hitl.envs.steps import ACTORS
from hitl.envs.stock_ego import read_drivable_road
from hitl.gating.delivery import EgoCheck, delivering, require_plain_actions
from hitl.gating.driving import Shield
from hitl.world_model.learned.calibration import exceeds_margins
from hitl.world_model.planning.model import PhysicsModel, margins_of

log = logging.getLogger(__name__)


@cache
def _say_cautious(name: str) -> None:
    log.warning("The run has not driven in %s with these settings, so the gate keeps cautious margins there.", name)


class _EpisodeReader:
    """Follows a stock environment through its episodes, reading its road and controls anew for each."""

    def __init__(self, env: gym.Env, read: Callable[[Any], Road]) -> None:
        self.stock: Any = getattr(env, "unwrapped", None)
        if not hasattr(self.stock, "action_type"):
            raise HitlError(f'Wrap one highway-env environment, such as gym.make("highway-fast-v0"), not {env}.')
        self._read, self._episode = read, None
        self.road = read(self.stock)

    def begins_episode(self) -> bool:
        """Whether the environment has been reset since the last call."""
        if self.stock.road is self._episode:
            return False
        self.road = self._read(self.stock)
        self._episode, self._reader = self.stock.road, StockReader(self.road, Noise(), 0)
        return True

    def scene(self) -> Scene:
        """Call once for each moment."""
        return self._reader.read(self.stock)


@dataclass(frozen=True)
class Shields:
    """A run's gate in the traffic that it has driven in, and in any other."""

    earned: Shield
    cautious: Shield
    is_familiar: Callable[[Any], bool]  # of an unwrapped environment


class Guard(gym.Wrapper):
    """Passes each action through a shield, and tells what happened in `info["hitl"]`.

    Nothing is carried from one episode to the next, so the same seed gives the same decisions.
    """

    def __init__(self, env: gym.Env, shields: Shields) -> None:
        self._episodes, self._shields = _EpisodeReader(env, read_drivable_road), shields
        require_plain_actions(env)
        super().__init__(env)
        self._shield, self._ego = shields.cautious, EgoCheck(self._episodes.road)
        if not shields.is_familiar(self._episodes.stock):
            _say_cautious(type(self._episodes.stock).__name__)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options)
        self._follow_resets()
        return result

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self._follow_resets()
        stock, scene, proposed = (
            self._episodes.stock,
            replace(self._episodes.scene(), road=self._ego.road),
            np.ravel(action),
        )
        model = self._shield.model
        if (
            isinstance(model, PhysicsModel)
            and margins_of(model) == "earned"
            and exceeds_margins(scene, model.margins)[0]
        ):
            self._shield = self._shields.cautious
        if (controls := scene.road.controls) is not None:
            scene = replace(
                scene,
                road=scene.road.with_controls(controls.around(proposed, -scene.ego["speed"][0] / scene.road.period)),
            )
            proposed = np.zeros(1, int)
        decision, risks = self._shield.decide(scene, proposed)
        executed, (category, reason) = decision.executed[0].item(), risks.explain(0, proposed[0])
        told = {"proposed": proposed[0].item(), "executed": executed}
        if controls is not None:
            told = {
                "proposed": action,
                "executed": scene.road.to_stock(executed).astype(np.float32) if executed else action,
            }
        told |= {"risk": risks.known[0, proposed[0]].item(), "category": category, "reason": reason}
        told |= {"actor": ACTORS[decision.actor[0]], "margins": margins_of(self._shield.model)}
        told["no_safe_action"] = bool(risks.no_safe_action(decision.executed)[0])
        episode = stock.road
        with delivering(self.env, told["executed"]):
            observation, reward, terminated, truncated, info = self.env.step(told["executed"])
        if stock.road is episode:
            self._ego.after_step(scene, executed, stock.vehicle)
        return observation, reward, terminated, truncated, {**info, "hitl": told}

    def _follow_resets(self) -> None:
        """A wrapper beneath, or the user, may reset the environment too."""
        if self._episodes.begins_episode():
            familiar = self._shields.is_familiar(self._episodes.stock)
            self._shield = self._shields.earned if familiar else self._shields.cautious
            self._ego = EgoCheck(self._episodes.road)


class Observe(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Replaces the observation with our agent's. With the agent's `interface`, it refuses a road that lacks it."""

    def __init__(self, env: gym.Env, interface: Interface | None = None) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, interface=interface)
        self._episodes, self._interface = _EpisodeReader(env, read_road), interface
        gym.ObservationWrapper.__init__(self, env)
        self.observation_space = observation_space(self._episodes.road)
        self._require_interface()

    def observation(self, observation: Any) -> np.ndarray:
        if self._episodes.begins_episode():
            self._require_interface()
        return observe(self._episodes.scene())[0]

    def _require_interface(self) -> None:
        if self._interface is not None:
            Interface(*self._interface).require(self._episodes.road, type(self.unwrapped).__name__)
