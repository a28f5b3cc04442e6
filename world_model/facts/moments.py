"""What a judgement is of: the scene just after an action, with its history."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from hitl.envs.scene import Scene
from hitl.envs.steps import Steps
from hitl.envs.words import NO_WORDS
from hitl.world_model.facts.measures import FACTS, observed_facts


class OwnFacts(Protocol):
    """A researcher's own numbers, which rules may then be about."""

    def measure(self, scene: Scene) -> Mapping[str, np.ndarray]:
        """One number a scene under each wording, such as "speed over the local limit (m/s)"."""


@dataclass(frozen=True, eq=False)
class Moments:
    scene: Scene
    facts: np.ndarray  # (batch,) FACTS

    def __len__(self) -> int:
        return len(self.facts)

    def __getitem__(self, rows: Any) -> "Moments":
        return Moments(self.scene[rows], np.atleast_1d(self.facts[rows]))

    @staticmethod
    def after(before: Scene, after: Scene, actions: np.ndarray) -> "Moments":
        return Moments(after, observed_facts(before, after, actions))

    @staticmethod
    def of_steps(steps: Steps, rows: np.ndarray | None = None) -> "Moments":
        """What followed the decisions in `rows`; by default all."""
        rows = steps.decisions if rows is None else rows
        before, after = steps.scene[rows], steps.scene[rows + 1]
        # An action is judged by the words that were there to be heeded.
        after.ego["conditions"] = before.ego["conditions"]
        after.objects["description"][np.isnan(after.objects["past"][..., 0, 0])] = NO_WORDS
        return Moments.after(before, after, steps.table["executed"][rows])

    @staticmethod
    def concatenate(parts: Sequence["Moments"]) -> "Moments":
        facts = np.concatenate([part.facts for part in parts], dtype=FACTS)
        return Moments(Scene.concatenate([part.scene for part in parts]), facts)
