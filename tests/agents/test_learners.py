"""Each learner on a task of one step, where the right answer is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete

from hitl.agents.learners.catalogue import learner_class
from hitl.agents.learners.imitation import balanced
from hitl.agents.learners.protocol import Experience, Schedule
from hitl.envs.steps import AGENT, ORACLE

BRAKE, GO = range(2)
DANGER, CLEAR = np.float32([[1, 0]]), np.float32([[-1, 0]])


class Crossing:
    """Going pays, and costs where the first feature is high. An oracle brakes there, unasked if it `watches`."""

    def __init__(self, watches=False):
        self.watches, self.random, self.asked, self.curves = watches, np.random.default_rng(0), [], {}
        self.observations = self._draw()

    def _draw(self):
        return self.random.uniform(-1, 1, (16, 2)).astype(np.float32)

    def step(self, proposed, ask=None):
        seen, self.observations, ask = self.observations, self._draw(), np.zeros(16, bool) if ask is None else ask
        danger, ended = seen[:, 0] > 0.3, np.ones(16, bool)
        driven = ask | (self.watches & danger & (proposed == GO))
        executed = np.where(driven, np.where(danger, BRAKE, GO), proposed)
        crashed, actor = danger & (executed == GO), np.where(driven, ORACLE, AGENT)
        self.asked += list(seen[ask, 0])
        paid = 1.0 * (executed == GO), 0.9 * crashed
        return Experience(seen, proposed, executed, actor, self.observations, ended, ~ended, crashed, *paid)

    def demonstrations(self):
        """Only ever of a clear road."""
        steps = Experience.concatenate([Crossing().step(np.full(16, GO))] * 2)
        return replace(steps, actor=np.full(32, ORACLE))[steps.observations[:, 0] < 0]

    def earlier(self):
        return self.demonstrations()[:0]

    def log(self, name, value):
        self.curves.setdefault(name, []).append(value)


def taught(name, episodes, **schedule):
    torch.manual_seed(0)
    learner = learner_class(name)(Box(-1, 1, (2,)), Discrete(2), 16)
    learner.imitate(episodes.demonstrations(), 5, 1e-2, 0)
    assert learner.act(DANGER) == GO
    learner.learn(episodes, Schedule(**{"steps": 1024, "rates": (1e-2, 1e-2), "rollout": 4} | schedule))
    return learner


@pytest.mark.parametrize("name", ["pvp", "hg-dagger"])
def test_interventions_teach_what_demonstrations_never_showed(name):
    learner = taught(name, Crossing(watches=True))
    assert (learner.act(DANGER), learner.act(CLEAR)) == (BRAKE, GO)


def test_thrifty_dagger_asks_within_its_budget_and_mostly_where_it_is_needed():
    learner = taught("thrifty-dagger", episodes := Crossing(), queries=150)
    assert (learner.act(DANGER), learner.act(CLEAR)) == (BRAKE, GO)
    assert 100 < len(episodes.asked) <= 150
    assert np.mean(np.array(episodes.asked) > 0) > 0.65


@pytest.mark.parametrize(("limit", "in_danger"), [(0.01, BRAKE), (1.0, GO)])
def test_ppo_lagrangian_gives_up_reward_only_to_meet_its_limit(limit, in_danger):
    learner = taught("ppo-lagrangian", episodes := Crossing(), steps=3072, cost_limit=limit, overlapped=limit == 1)
    assert (learner.act(DANGER), learner.act(CLEAR)) == (in_danger, GO)
    assert (episodes.curves["multiplier"][-1] > 1) == (in_danger == BRAKE)


def test_a_short_part_gets_an_equal_share_and_an_empty_one_none():
    rows = balanced([range(90), [], range(10)], (4000,), np.random.default_rng(0))
    assert set(rows) == set(range(100))
    assert np.mean(rows >= 90) == pytest.approx(0.5, abs=0.03)
