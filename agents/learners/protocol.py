"""What a learner is, and what it is given. It sees arrays only: never a scene, the gate or the run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

if TYPE_CHECKING:
    import torch
    from gymnasium.spaces import Box, Space

DISCOUNT = 0.95


@dataclass(frozen=True)
class Experience:
    """Decisions, batched along the first axis. Actions are in the learner's action space: numbers, or vectors."""

    observations: np.ndarray
    proposed: np.ndarray
    executed: np.ndarray
    actor: np.ndarray  # who chose `executed`: 0 the agent, 1 the gate, 2 and above an oracle or a demonstrator
    next_observations: np.ndarray  # before any episode restarted
    terminated: np.ndarray
    truncated: np.ndarray
    crashed: np.ndarray
    reward: np.ndarray  # for the driving itself; NaN in recorded driving, as is `cost`
    cost: np.ndarray  # charged for crashes, blocked proposals and what people object to, in the units of `reward`

    def __len__(self) -> int:
        return len(self.actor)

    def __getitem__(self, rows: Any) -> "Experience":
        return Experience(**{name: values[rows] for name, values in vars(self).items()})

    @staticmethod
    def concatenate(parts: Sequence["Experience"]) -> "Experience":
        return Experience(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in vars(parts[0])})


class Episodes(Protocol):
    """A batch of episodes, real or imagined, that restart by themselves."""

    observations: np.ndarray  # of the present moment
    log: Callable[[str, float], None]  # adds a value to the named curve in TensorBoard

    def step(self, proposed: np.ndarray, ask: np.ndarray | None = None) -> Experience:
        """Propose an action in each. Where the mask `ask` is set, the oracle is asked to drive, if its budget lasts."""

    def demonstrations(self) -> Experience:
        """The demonstrated decisions that the predictor passes."""

    def earlier(self) -> Experience:
        """The run's real exploration before this call of `learn`."""


@dataclass(frozen=True)
class Schedule:
    """How to learn from one stretch of driving."""

    steps: int  # decisions of all episodes together; rounded up to whole rollouts
    rates: tuple[float, float]  # the learning rate at its start and its end
    entropy: float = 0.01
    rollout: int = 16  # decisions in each episode between updates
    batch: int = 1024
    epochs: int = 2
    overlapped: bool = False  # PPO with Muon, updating on a second core while it drives
    seed: int = 0
    queries: float = 0  # this stretch's share of the oracle's budget
    cost_limit: float = 0.02  # on the mean cost of a decision, for learners that keep to one

    def rate(self, left: float) -> float:
        """With the share `left` of the steps still to go."""
        first, last = self.rates
        return last + (first - last) * max(left, 0.0)


class Learner(Protocol):
    """An algorithm with its network. It may also have these class attributes.

    `continuous = True` gives it a Box of pedal and wheel. `practises = False` leaves out imagined practice.
    `cloning_updates`, `practice_rates` and `real_rate` are its defaults for those settings. In intervention mode,
    `supervision = "always"` has the oracle watch every decision, and `"on request"` only those that it asks about.
    """

    network: "torch.nn.Module"  # its `state_dict` is all that is kept from one stage to the next

    def __init__(self, observation_space: "Box", action_space: "Space[Any]", width: int) -> None: ...

    def act(self, observations: np.ndarray) -> np.ndarray:
        """Its best action for each observation."""

    def imitate(self, shown: Experience, updates: int, rate: float, seed: int) -> None:
        """Learn from recorded decisions: demonstrations, or its own driving with what others did instead."""

    def learn(self, episodes: Episodes, schedule: Schedule) -> None:
        """Drive `episodes` for `schedule.steps` decisions, and learn from them."""
