import itertools

import numpy as np
import pytest

import hitl
from hitl.agents.agent import Agent
from hitl.agents.drivers import ConstantDriver
from hitl.agents.learners import sac
from hitl.agents.learners.protocol import Experience, Schedule
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.envs.steps import AGENT, GATE, ORACLE
from hitl.gating.driving import UNGATED, Drive, Shield
from hitl.gating.gates import Intervention, JointExecution, Oracle, SafeSelfExploration
from hitl.training.episodes import LearningEpisodes
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.risk import CollisionsOnly

TRACK = Scenario("racetrack-v1", {"other_vehicles": 0, "duration": 20, "observation": {"type": "Kinematics"}})
STRAIGHT_ON = Oracle(ConstantDriver("IDLE"))


def play(policy, shield=UNGATED, episodes=4):
    return Drive(make_simulator(TRACK, episodes), shield, iter(range(episodes))).follow(policy).finish()


def gated(gate):
    return Shield(PhysicsModel(), CollisionsOnly(), gate)


def pay(turn):
    return turn.outcome.reward - 1, 10.0 * turn.outcome.terminated


def test_it_learns_to_steer_round_the_track_with_no_grid(monkeypatch):
    for name, value in {"BATCH": 128, "WAIT": 20, "RAMP": 20, "REPLAYS": 2}.items():
        monkeypatch.setattr(sac, name, value)
    agent = Agent(TRACK.road, "sac", width=64)
    before = play(agent)
    drive = Drive(make_simulator(TRACK, 64), UNGATED, itertools.count(1000), record=False)
    agent.learn(LearningEpisodes(drive, agent, pay), Schedule(64 * 250, (5e-3, 1e-3)))
    after = play(agent)
    assert after.table["reward"].sum() > 2 * before.table["reward"].sum()
    assert len(set(after.table["executed"])) > len(after.decisions) / 2


def test_imitation_takes_it_towards_the_gates_corrections():
    agent = Agent(TRACK.road, "sac", width=64)
    steps = play(agent, gated(SafeSelfExploration(0.25)), episodes=1)
    rows = np.flatnonzero(steps.table["actor"] == GATE)
    corrected, distance = steps.table[rows], TRACK.road.controls.distance
    agent.imitate(agent.experience(steps), 100, 3e-3, seed=0)
    now = distance(agent.act(steps.scene[rows]), corrected["executed"])
    assert now.mean() < 0.6 * distance(corrected["proposed"], corrected["executed"]).mean()


@pytest.mark.parametrize(
    ("gate", "actor"),
    [
        (SafeSelfExploration(0.25), GATE),
        (Intervention(0.25, STRAIGHT_ON), ORACLE),
        (JointExecution(0.25, STRAIGHT_ON), ORACLE),
    ],
)
def test_a_learner_is_told_exactly_what_was_executed_in_every_mode(gate, actor):
    agent, drive = Agent(TRACK.road, "sac", width=16), Drive(make_simulator(TRACK, 4), gated(gate), itertools.count())
    episodes, proposed = LearningEpisodes(drive, agent, pay), np.full((4, 1), -0.321, np.float32)
    steps = [episodes.step(proposed) for _ in range(8)]
    told, recorded = Experience.concatenate(steps), drive.finish()
    assert {AGENT, actor} <= set(told.actor)
    assert ((told.executed == told.proposed)[:, 0] == (told.actor == AGENT)).all()
    assert sorted(agent.experience(recorded).executed.ravel()) == sorted(told.executed.ravel())


def test_a_learner_on_the_grid_sees_even_a_small_override_as_one():
    controls, agent = TRACK.road.controls, Agent(TRACK.road, "ppo", width=16)
    nudged = controls.actions_for(controls.settings[[3, 3]] + [[0, 0], [0, 1e-3]])
    proposed, executed = agent.in_own_space(np.array([3, 3]), nudged, TRACK.road)
    assert (proposed.tolist(), executed.tolist()) == ([3, 3], [3, 1])


def test_it_is_refused_without_a_wheel_before_any_work(tmp_path):
    with pytest.raises(hitl.HitlError, match="needs a scenario with ContinuousAction"):
        hitl.train(tmp_path / "run", config={"exploration": {"algorithm": "sac"}})
    assert not (tmp_path / "run").exists()
