"""The learning agent: a learner behind our observation, stored without pickles."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, Space
from safetensors import safe_open
from safetensors.torch import load_file, save
from stable_baselines3.common.policies import BasePolicy

from hitl.agents.extra_features import Extras
from hitl.agents.learners.catalogue import learner_class
from hitl.agents.learners.protocol import Episodes, Experience, Learner, Schedule
from hitl.agents.observation import observation_space, observe
from hitl.core.errors import HitlError
from hitl.core.files import replacing
from hitl.core.threads import one_thread
from hitl.core.user_code import construct
from hitl.envs.road import Road
from hitl.envs.scene import Scene
from hitl.envs.steps import Steps


class Agent:
    """A `Policy`. `predict` works as in Stable-Baselines3, on the observations of `run.observe(env)`."""

    def __init__(
        self, road: Road, algorithm: str = "ppo", width: int = 128, seed: int = 0, extras: Extras | None = None
    ) -> None:
        self.extras = (extras or Extras()).on(road)
        kind = learner_class(algorithm)
        self.algorithm, self._controls = algorithm, road.controls
        self.continuous: bool = getattr(kind, "continuous", False)
        self.observation_space, self.action_space = observation_space(road, self.extras.size), self._action_space(road)
        with _seeded(seed):
            self.learner: Learner = construct(kind, self.observation_space, self.action_space, width)
        if not isinstance(getattr(self.learner, "network", None), torch.nn.Module):
            raise HitlError(f"{algorithm} cannot be the learner: its `network` must be a torch.nn.Module.")

    @property
    def network(self) -> Any:
        return self.learner.network

    def observe(self, scene: Scene) -> np.ndarray:
        """(batch, features): all that its learner sees."""
        return np.hstack([observe(scene), self.extras.of(scene)])

    @torch.no_grad()
    def act(self, scene: Scene) -> np.ndarray:
        actions = self.learner.act(self.observe(scene))
        return scene.road.checked(actions, len(scene)) if self.continuous else actions

    @torch.no_grad()
    def predict(
        self, observation: np.ndarray, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]:
        if isinstance(self.network, BasePolicy):
            actions, state = self.network.predict(observation, state, episode_start, deterministic)
        else:
            actions = self.learner.act(np.atleast_2d(observation).astype(np.float32))
            actions = actions if np.ndim(observation) == 2 else actions[0]
        if self._controls is None or self.continuous:
            return actions, state
        return self._controls.to_vectors(actions), state

    def imitate(self, shown: Experience, updates: int, rate: float, seed: int) -> None:
        if len(shown):
            with _seeded(seed):
                self.learner.imitate(shown, updates, rate, seed)

    def learn(self, episodes: Episodes, schedule: Schedule) -> None:
        with _seeded(schedule.seed):
            self.learner.learn(episodes, schedule)

    def experience(self, steps: Steps, rows: np.ndarray | None = None) -> Experience:
        """Recorded decisions, by default all, as its learner takes them."""
        rows = steps.decisions if rows is None else rows
        table, seen, unpaid = steps.table[rows], self.observe(steps.scene), np.full(len(rows), np.nan)
        proposed, executed = self.in_own_space(table["proposed"], table["executed"], steps.scene.road)
        terminated = table["crashed"]
        return Experience(
            seen[rows],
            proposed,
            executed,
            table["actor"],
            seen[rows + 1],
            terminated,
            table["ended"] & ~terminated,
            table["crashed"],
            unpaid,
            unpaid,
        )

    def in_own_space(self, proposed: np.ndarray, executed: np.ndarray, road: Road) -> tuple[np.ndarray, np.ndarray]:
        """Actions that `road` has numbered, as the learner numbers them. An override stays one, even on a grid."""
        if road.controls is None:
            return proposed.astype(np.int64), executed.astype(np.int64)
        if self.continuous:
            return road.controls.to_vectors(proposed), road.controls.to_vectors(executed)
        listed, overridden = road.nearest_listed(proposed), np.flatnonzero(proposed != executed)
        distance = road.controls.distance(executed[overridden, None], np.arange(len(road.actions)))
        distance[np.arange(len(overridden)), listed[overridden]] = np.inf
        instead = listed.copy()
        instead[overridden] = distance.argmin(axis=1)
        return listed, instead

    def save(self, path: Path, imagined: int = 0) -> None:
        """`imagined` is the number of imagined decisions since it was last saved."""
        weights = {name: values.contiguous().clone() for name, values in self.network.state_dict().items()}  # untied
        with replacing(path) as partial:
            partial.write_bytes(
                save(weights, {"told": json.dumps({"imagined_steps": imagined, "extras": self.extras.name})})
            )

    def load(self, path: Path) -> "Agent":
        self.network.load_state_dict(load_file(path))
        return self

    def _action_space(self, road: Road) -> Space[Any]:
        if not self.continuous:
            return Discrete(len(road.actions))
        if road.controls is None:
            raise HitlError(f"{self.algorithm} needs a scenario with ContinuousAction, such as racetrack-v1.")
        useful = road.controls.scale[road.controls.present].astype(np.float32)  # full lock would spin a fast car
        return Box(-useful, useful)


def saved_with(path: Path) -> dict[str, Any]:
    """`imagined_steps` and `extras`, which format 1 lacks. They share one entry, as several have no fixed order."""
    with safe_open(path, "numpy") as file:
        return dict(json.loads((file.metadata() or {}).get("told", "{}")))


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """A learner's result must not depend on what ran before it, or a resumed run would differ."""
    with torch.random.fork_rng(devices=[]), one_thread():
        torch.manual_seed(seed)
        yield
