import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from hitl.agents.agent import Agent
from hitl.agents.drivers import ConstantDriver, LapsingDriver, SimulatedExpert
from hitl.agents.learners.muon import orthogonalised
from hitl.agents.learners.protocol import Schedule
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.envs.steps import AGENT, ORACLE
from hitl.gating.driving import UNGATED, Drive
from hitl.training.episodes import LearningEpisodes
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.model import PhysicsModel

HIGHWAY, EMPTY = Scenario("highway-fast-v0"), Scenario("highway-fast-v0", {"vehicles_count": 0})


def play(scenario, policy, episodes):
    return Drive(make_simulator(scenario, episodes), UNGATED, iter(range(episodes))).follow(policy).finish()


def test_the_simulated_expert_is_quick_and_safe_until_it_lapses():
    expert = SimulatedExpert(PhysicsModel(margins=NO_MARGINS))
    good, lapsing = play(HIGHWAY, expert, 12), play(HIGHWAY, LapsingDriver(expert, rate=0.3, seed=0), 12)
    assert good.table["crashed"].sum() == 0 < lapsing.table["crashed"].sum()
    assert good.scene.ego["speed"].mean() > 26


def test_a_correction_changes_what_it_names_and_leaves_the_rest():
    steps, agent = play(HIGHWAY, ConstantDriver("SLOWER"), 12), Agent(HIGHWAY.road)
    scene, shown = steps.scene[steps.decisions], agent.experience(steps)
    everywhere = np.ones(len(scene), int)
    agent.imitate(replace(shown, executed=3 * everywhere, actor=ORACLE * everywhere), 40, 1e-3, seed=0)
    assert (agent.act(scene) == 3).all()
    leftmost = scene.ego["lane"] == 0
    executed, actor = np.where(leftmost, 2, 3), np.where(leftmost, ORACLE, AGENT)
    agent.imitate(replace(shown, proposed=3 * everywhere, executed=executed, actor=actor), 150, 1e-3, seed=0)
    assert (agent.act(scene) == np.where(leftmost, 2, 3)).mean() > 0.95


@pytest.mark.parametrize(("algorithm", "overlapped"), [("ppo", False), ("ppo", True), ("dqn", False)])
def test_learning_improves_the_return(algorithm, overlapped):
    agent = Agent(EMPTY.road, algorithm, width=32)
    drive = Drive(make_simulator(EMPTY, 32), UNGATED, itertools.count(1000), record=False)
    episodes = LearningEpisodes(drive, agent, lambda turn: (turn.outcome.reward, 0.8))
    agent.learn(episodes, Schedule(8192, (5e-3, 1e-3), batch=256, overlapped=overlapped))
    assert play(EMPTY, agent, 4).table["reward"].sum() / 4 > 27.5  # holding the starting speed earns about 25


def test_orthogonalising_evens_out_singular_values():
    matrix = torch.randn(20, 50, generator=torch.Generator().manual_seed(0)) * torch.linspace(0.3, 3, 20)[:, None]
    values = torch.linalg.svdvals(orthogonalised(matrix))
    assert 0.5 < values.min() < values.max() < 1.4
