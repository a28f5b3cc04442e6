"""The interface that both back ends, and a researcher's own simulator, present to the rest of the project."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from hitl.envs.goals import has_arrived, is_on_road
from hitl.envs.road import Road
from hitl.envs.scene import Scene

WAIT = -1  # the action that leaves an episode as it is


@dataclass(frozen=True)
class Outcome:
    """What one decision brought, each (batch,). Rows that waited mean nothing."""

    reward: np.ndarray  # highway-env's own
    terminated: np.ndarray
    truncated: np.ndarray
    crashed: np.ndarray
    success: np.ndarray  # the task is done and the car is whole; read it when the episode ends

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    def cut_off(self, out_of_time: np.ndarray) -> "Outcome":
        return replace(self, truncated=self.truncated | out_of_time)


class Simulator(Protocol):
    """A batch of episodes. Nothing resets by itself."""

    @property
    def scene(self) -> Scene:
        """The present moment of every episode. A scene is never changed once it has been handed out."""

    def reset(self, seeds: Mapping[int, int]) -> None:
        """Start, in each given row, the episode that its seed names."""

    def step(self, actions: np.ndarray) -> Outcome:
        """Play one decision in every row whose action is not WAIT."""


def has_succeeded(road: Road, egos: np.ndarray, terminated: np.ndarray) -> np.ndarray:
    """At the goal with the car whole. On a road with no goal, the task is to last, and to stay on it."""
    done = has_arrived(road.lanes, egos) & ~egos["crashed"] if road.has_goal else ~terminated
    if road.rules["parallel"][0] and not road.has_goal:  # highway-env lets a car drive on past the end
        done &= egos["x"] <= (road.lanes["x"] + road.lanes["length"]).max()
    return done if road.controls is None else done & is_on_road(road.lanes, egos)
