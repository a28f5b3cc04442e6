import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hitl
from hitl.agents.drivers import ConstantDriver
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.envs.steps import ACTORS
from hitl.gating.driving import Shield
from hitl.gating.gates import Intervention, JointExecution, Oracle, SafeSelfExploration

LEFT, IDLE, RIGHT, FASTER, SLOWER = range(5)


class Scores:
    """Gives each action the same score everywhere."""

    def __init__(self, *scores):
        self.scores = np.array(scores, float)

    def score(self, futures):
        return hitl.Risk(self.scores[futures.actions], lambda row, k: ("other", f"action {futures.actions[row, k]}"))


class Silent:
    def act(self, scene):
        return np.full(len(scene), -1)


@pytest.fixture(scope="module")
def scene():
    simulator = make_simulator(Scenario("highway-fast-v0", {"vehicles_count": 0, "initial_lane_id": 1}), 3)
    simulator.reset({0: 0, 1: 1, 2: 2})
    return simulator.scene


def decide(scene, gate, scores, proposed):
    decision, _ = Shield(hitl.PhysicsModel(), Scores(*scores), gate).decide(scene, np.full(len(scene), proposed))
    return decision.executed.tolist(), [ACTORS[actor] for actor in decision.actor], decision.asked.tolist()


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.floats(0, 1) | st.just(np.nan), min_size=5, max_size=5), st.integers(0, 4), st.floats(0, 0.5))
def test_self_exploration_keeps_what_is_safe_and_otherwise_takes_a_safe_or_the_safest(scene, scores, proposed, limit):
    executed = decide(scene, SafeSelfExploration(limit), scores, proposed)[0][0]
    risks = np.nan_to_num(scores, nan=1.0)
    if risks[proposed] < limit:
        assert executed == proposed
    assert risks[executed] < limit or risks[executed] == risks.min()


def test_threshold_zero_is_the_papers_algorithm(scene):
    assert decide(scene, SafeSelfExploration(0), (0.02, 0.03, 0.01, 0.04, 0.05), IDLE)[0] == [RIGHT] * 3


def test_intervention_asks_only_about_risky_actions_and_only_within_budget(scene):
    gate, scores = Intervention(0.25, Oracle(ConstantDriver("LANE_LEFT"), budget=2)), (0.1, 0.9, 0.8, 0.7, 0.0)
    assert decide(scene, gate, scores, SLOWER) == ([SLOWER] * 3, ["agent"] * 3, [False] * 3)
    executed, actors, asked = decide(scene, gate, scores, IDLE)
    assert (actors, asked) == (["oracle", "oracle", "gate"], [True, True, False])
    assert executed[:2] == [LEFT, LEFT]
    assert gate.oracle.budget == 0


def test_joint_execution_takes_the_lower_score(scene):
    gate = JointExecution(0.25, Oracle(ConstantDriver("SLOWER")))
    assert decide(scene, gate, (0.9, 0.2, 0.9, 0.05, 0.1), IDLE)[:2] == ([SLOWER] * 3, ["oracle"] * 3)
    assert decide(scene, gate, (0.9, 0.2, 0.9, 0.05, 0.1), FASTER)[:2] == ([FASTER] * 3, ["agent"] * 3)
    assert decide(scene, gate, (0.0, 0.9, 0.9, 0.9, 0.8), IDLE)[:2] == ([LEFT] * 3, ["gate"] * 3)


@pytest.mark.parametrize("mode", [Intervention, JointExecution])
def test_a_silent_oracle_leaves_the_least_risky_action(scene, mode):
    assert decide(scene, mode(0.25, Oracle(Silent())), (0.6, 0.9, 0.7, 0.8, 0.9), IDLE)[0] == [LEFT] * 3


def test_when_every_score_fails_the_car_slows(scene):
    assert decide(scene, SafeSelfExploration(0.25), [np.nan] * 5, FASTER)[0] == [SLOWER] * 3


def test_a_gate_that_answers_nonsense_is_stopped(scene):
    class Broken:
        def decide(self, risks, proposed):
            return hitl.Decision.keeping(proposed + 9)

    with pytest.raises(hitl.HitlError, match="from 0 to 4"):
        decide(scene, Broken(), [0] * 5, IDLE)


def test_a_reason_belongs_to_its_own_action(scene):
    shield = Shield(hitl.PhysicsModel(), Scores(0, 0.9, 0, 0, 0), SafeSelfExploration(0.25))
    _, risks = shield.decide(scene, np.array([LEFT, IDLE, FASTER]))
    assert [risks.explain(row, RIGHT)[1] for row in range(3)] == ["action 2"] * 3
    assert risks.explain(2, FASTER) == ("other", "action 3")
