"""Starting a run from another run's agent, or from a Stable-Baselines3 file."""

from dataclasses import replace

import numpy as np

from hitl.agents.agent import Agent
from hitl.agents.learners.protocol import Experience
from hitl.envs import seeds
from hitl.envs.seeds import Purpose
from hitl.envs.steps import ORACLE
from hitl.gating.driving import UNGATED, Drive
from hitl.storage.earlier_agent import earlier_agent, weights_for
from hitl.storage.run import StoredRun
from hitl.training.episodes import LearningEpisodes

WORLDS, DECISIONS, PASSES, UPDATES = 512, 24, 3, 600


def starting_agent(run: StoredRun) -> tuple[Agent, int]:
    """With the weights of `learning.start_from` if they fit, and otherwise taught by it in imagined traffic.

    Also returns the number of imagined decisions.
    """
    agent = run.load_agent(None)
    teacher = earlier_agent(run.config, run.scenario, agent)
    candidates = [agent]
    if agent.extras.reader is None:  # with no words to see, it may as well observe as the agents of 0.2.0 do
        candidates.append(Agent(run.scenario.road, agent.algorithm, run.config.exploration.width))
    for candidate in candidates:
        if weights := weights_for(candidate, teacher):
            candidate.network.load_state_dict(weights)
            return candidate, 0
    drive = Drive(run.imagination(WORLDS), UNGATED, seeds.episodes(run.config.seed, Purpose.PRACTICE), record=False)
    episodes, shown = LearningEpisodes(drive, agent, lambda turn: (turn.outcome.reward, np.zeros(len(turn.rows)))), []
    for number in range(PASSES):  # as in DAgger: first the teacher drives, and then the pupil
        for _ in range(DECISIONS):
            wanted = teacher.act(drive.scene)
            step = episodes.step(agent.act(drive.scene) if number else wanted)
            shown.append(replace(step, proposed=wanted, executed=wanted, actor=np.full(len(step), ORACLE)))
        seed = seeds.derived(run.config.seed, Purpose.FITTING) + number
        agent.imitate(Experience.concatenate(shown), UPDATES, run.config.learning.cloning_rate, seed)
    return agent, episodes.decisions
