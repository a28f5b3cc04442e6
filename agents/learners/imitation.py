"""Teaching by example: cloning demonstrations, and learning the gate's and the oracle's corrections."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch

from hitl.agents.learners.protocol import Experience
from hitl.envs.steps import AGENT, GATE

BATCH = 256


def wanted_actions(shown: Experience, count: int) -> np.ndarray:
    """(decisions, count): the oracle's action where it drove, and any but the blocked one where the gate stepped in."""
    executed, proposed = (np.arange(count) == actions[:, None] for actions in (shown.executed, shown.proposed))
    return np.where((shown.actor > GATE)[:, None], executed, True) & (executed | ~proposed)


def imitate(
    preferences: Callable[[torch.Tensor], torch.Tensor],
    parameters: Iterable[torch.Tensor],
    shown: Experience,
    updates: int,
    rate: float,
    seed: int,
) -> None:
    """Teach a network to choose among the wanted actions, as it now ranks them.

    A decision in which every action is wanted holds it to what it does now, so that corrections elsewhere do not make
    it timid everywhere.
    """
    observations = torch.from_numpy(shown.observations)
    with torch.no_grad():
        liked = preferences(observations)
        targets = liked.masked_fill(torch.from_numpy(~wanted_actions(shown, liked.shape[1])), -torch.inf).softmax(dim=1)
    optimiser = torch.optim.Adam(parameters, lr=rate, fused=True)
    for rows in np.random.default_rng(seed).integers(len(shown), size=(updates, min(BATCH, len(shown)))):
        loss = torch.nn.functional.cross_entropy(preferences(observations[rows]), targets[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


def intervened(driven: Experience) -> Experience:
    """The decisions that someone other than the agent made."""
    return driven[driven.actor != AGENT]


def balanced(parts: Sequence[Experience], shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Random rows of `parts`, joined. Each part that is not empty gets an equal share, however short it is."""
    sizes = np.array([len(part) for part in parts])
    picked = random.choice(np.flatnonzero(sizes), shape)
    return np.cumsum(sizes)[picked] - 1 - random.integers(sizes[picked])
