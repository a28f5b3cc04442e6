"""Following guarded episodes: sensing them, choosing the margins, and seeing each decision through."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.highway.simulator import StockReader
from hitl.envs.road import Road
from hitl.envs.scene import Scene
from hitl.envs.sensor import Noise
from hitl.envs.simulator import Outcome, has_succeeded
from hitl.envs.stock_ego import read_drivable_road
from hitl.envs.vector import CompiledVectorEnv
from hitl.gating.delivery import EgoCheck, delivering, require_plain_actions
from hitl.gating.driving_log import DrivingLog
from hitl.gating.shields import Ruling, Shields
from hitl.world_model.physics.driver_state import estimated


class EpisodeReader:
    """Follows a stock environment through its episodes, reading its road and controls anew for each."""

    def __init__(self, env: gym.Env, read: Callable[[Any], Road]) -> None:
        self.stock: Any = getattr(env, "unwrapped", None)
        if not hasattr(self.stock, "action_type"):
            raise HitlError(
                f'Wrap a highway-env environment, such as gym.make("highway-fast-v0"), or those of hitl.make_vec, '
                f"not {env}."
            )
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

    def peek(self) -> Scene:
        """The present moment, which `scene` will still read as new."""
        last, now = self._reader.sensor.scene, self.scene()
        self._reader.sensor.scene = last
        return now


class StockEscort:
    """Of one stock environment, at the place `row` among its guard's. Nothing is carried between episodes."""

    def __init__(self, env: gym.Env, shields: Shields, log: DrivingLog | None, row: int = 0) -> None:
        self._episodes = EpisodeReader(env, read_drivable_road)
        require_plain_actions(env)
        self._env, self._shields, self._log, self._row = env, shields, log, row
        self._generator = None
        self.follow_resets()

    def follow_resets(self) -> None:
        """A wrapper beneath, or the user, may reset the environment too."""
        stock = self._episodes.stock
        if self._log is not None:
            self._log.keeper.require_suitable(stock)
        if not self._episodes.begins_episode():
            return
        self._trusted, self.ego = self._shields.trusts(stock), EgoCheck(self._episodes.road)
        if self._log is not None:
            seeded, self._generator = stock.np_random is not self._generator, stock.np_random
            self._log.begin(self._row, stock.np_random_seed if seeded else None)

    def rule(self, action: Any) -> Ruling:
        self.follow_resets()
        scene, proposed = estimated(replace(self._episodes.scene(), road=self.ego.road)), np.ravel(action)
        self._trusted = self._trusted and not self._shields.earned.loses_trust(scene)[0]
        if scene.road.controls is not None:
            proposed = scene.road.controls.from_vectors(proposed[None])
        return self._shields.rule(np.array([self._row]), scene, proposed, self._trusted)

    def delivering(self, action: Any) -> AbstractContextManager[None]:
        return delivering(self._env, action, self._arrive)

    def finish(self, ruling: Ruling, terminated: np.ndarray, truncated: np.ndarray) -> np.ndarray:
        """After the step: check the car, record, and return the cost. Arrays are (1,)."""
        self.ego.after_step(ruling.scene, ruling.decision.executed[0].item(), self._vehicle)
        if self._log is not None and not ruling.scene.ego["crashed"][0]:  # a wreck may be stepped on
            self._log.add(ruling.followed_by(_outcome(self._after, self._reward, terminated, truncated), self._after))
        return ruling.cost(self._vehicle.crashed)

    def _arrive(self, observation: Any, reward: float, *_: Any) -> None:
        self._vehicle, self._reward = self._episodes.stock.vehicle, np.array([reward], float)
        if self._log is not None:
            self._after = self._episodes.peek()


class CompiledEscort:
    """Of a whole batch of compiled episodes, whose car is known to do as it is told."""

    def __init__(self, envs: CompiledVectorEnv, shields: Shields, log: DrivingLog | None) -> None:
        self._envs, self._shields, self._log, self._sensor = envs, shields, log, envs.sensor()
        if log is not None:
            log.keeper.require_suitable(envs.scenario.template)
            for row, seed in enumerate(envs.episode_seeds):
                log.begin(row, seed)
        self._familiar = shields.trusts(envs.scenario.template)
        self._trusted = np.full(envs.num_envs, self._familiar)

    def rule(self, actions: np.ndarray) -> list[Ruling]:
        """One ruling for the episodes with earned margins, and one for the others."""
        playing, scene = ~self._envs.ended, estimated(self._sensor.scene)
        proposed, begun = scene.road.checked(actions, len(scene)), scene.ego["time"] == 0
        if self._familiar:
            self._trusted = (self._trusted | begun) & ~self._shields.earned.loses_trust(scene)
        if self._log is not None:
            for row in np.flatnonzero(begun).tolist():
                self._log.begin(row, self._envs.episode_seeds[row])
        groups = {trusted: np.flatnonzero(playing & (self._trusted == trusted)) for trusted in (True, False)}
        return [
            self._shields.rule(rows, scene[rows], proposed[rows], trusted)
            for trusted, rows in groups.items()
            if len(rows)
        ]

    def delivering(self, actions: np.ndarray) -> AbstractContextManager[None]:
        return delivering(self._envs, actions, self._arrive)

    def finish(self, ruling: Ruling, terminated: np.ndarray, truncated: np.ndarray) -> np.ndarray:
        """After the step: record, and return the cost. Arrays are of the ruling's rows."""
        if self._log is not None:
            after = self._after[ruling.rows]
            self._log.add(ruling.followed_by(_outcome(after, self._rewards[ruling.rows], terminated, truncated), after))
        return ruling.cost(self._after.ego["crashed"][ruling.rows])

    def _arrive(self, observations: Any, rewards: np.ndarray, *_: Any) -> None:
        self._rewards, self._after = rewards.copy(), self._sensor.scene


def _outcome(after: Scene, reward: np.ndarray, terminated: np.ndarray, truncated: np.ndarray) -> Outcome:
    return Outcome(
        reward, terminated, truncated, after.ego["crashed"], has_succeeded(after.road, after.ego, terminated)
    )
