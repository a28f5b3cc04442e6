"""Our agent as a model file that stock Stable-Baselines3 loads, with no class of ours inside."""

from pathlib import Path
from typing import Any

import gymnasium as gym

from hitl.agents.agent import Agent
from hitl.core.files import replacing


def save_for_sb3(agent: Agent, folder: Path) -> Path | None:
    """Write ppo.zip for `PPO.load`, and so on, if the learner has a `for_sb3`. The learning settings are SB3's own."""
    learner: Any = agent.learner
    if not hasattr(learner, "for_sb3"):
        return None
    kind, options, weights = learner.for_sb3()
    spaces: gym.Env = gym.Env()
    spaces.observation_space, spaces.action_space = agent.observation_space, agent.action_space
    model = kind("MlpPolicy", spaces, policy_kwargs=options, device="cpu")
    model.policy.load_state_dict(weights)
    path = folder / f"{kind.__name__.lower()}.zip"
    with replacing(path) as partial:
        model.save(partial)
    return path
