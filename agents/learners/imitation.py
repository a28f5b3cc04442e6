"""Teaching an agent by example: cloning demonstrations, and learning the gate's and the oracle's corrections."""

import numpy as np
import torch

from hitl.agents.agent import Agent
from hitl.agents.algorithms import ALGORITHMS
from hitl.agents.observation import observe
from hitl.core.threads import one_thread
from hitl.envs.scene import Scene

BATCH = 256


@one_thread()
def imitate(agent: Agent, scene: Scene, wanted: np.ndarray, updates: int, seed: int, rate: float = 1e-3) -> None:
    """Teach the agent to choose among the `wanted` actions, a (moments, actions) mask, as it now ranks them.

    A moment in which every action is wanted holds the agent to what it does now, so that corrections elsewhere do not
    make it timid everywhere.
    """
    if len(scene) == 0:
        return
    observations, unwanted = torch.from_numpy(observe(scene)), torch.from_numpy(~wanted)
    with torch.no_grad():
        targets = agent.preferences(observations).masked_fill(unwanted, -torch.inf).softmax(dim=1)
    optimiser = torch.optim.Adam(agent.network.parameters(), lr=rate, fused=True)
    for rows in np.random.default_rng(seed).integers(len(scene), size=(updates, min(BATCH, len(scene)))):
        loss = torch.nn.functional.cross_entropy(agent.preferences(observations[rows]), targets[rows])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    ALGORITHMS[agent.algorithm].after_imitation(agent.network)


def only(actions: np.ndarray, scene: Scene) -> np.ndarray:
    """The mask that wants just `actions`."""
    return np.arange(len(scene.road.actions)) == actions[:, None]
