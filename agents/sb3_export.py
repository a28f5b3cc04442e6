"""Our agent as a model file that stock Stable-Baselines3 loads, with no class of ours inside."""

from pathlib import Path

import gymnasium as gym

from hitl.agents.agent import Agent
from hitl.agents.algorithms import ALGORITHMS
from hitl.core.files import replacing


def save_for_sb3(agent: Agent, path: Path) -> None:
    """Write a zip for `PPO.load` or `DQN.load`. It holds the weights; the learning settings are SB3's defaults."""
    spaces: gym.Env = gym.Env()
    spaces.observation_space, spaces.action_space = agent.network.observation_space, agent.network.action_space
    kind = ALGORITHMS[agent.algorithm].model_class
    model = kind("MlpPolicy", spaces, policy_kwargs=dict(agent.options), device="cpu")
    model.policy.load_state_dict(agent.network.state_dict())
    with replacing(path) as partial:
        model.save(partial)
