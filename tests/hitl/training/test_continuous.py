"""Pedal and wheel: the compiled episodes, and the gate on any agent's continuous actions."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hitl
from hitl.agents.agent import Agent
from hitl.agents.observation import observe
from hitl.annotation.flagging.candidates import gather_candidates
from hitl.envs.backends import make_simulator
from hitl.envs.compiled.simulator import CompiledSimulator
from hitl.envs.scenario import Scenario
from hitl.envs.steps import GATE, Steps
from hitl.gating.driving import Drive, Shield
from hitl.gating.gates import Assessment, SafeSelfExploration
from hitl.gating.shields import Shields
from hitl.gating.wrappers import Guard, Observe
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.risk import DEFAULT_THRESHOLD, CollisionsOnly

SHIELD = Shield(PhysicsModel(), CollisionsOnly(), SafeSelfExploration(DEFAULT_THRESHOLD))
GATED = Shields(SHIELD, SHIELD, lambda _: True)
CHEAP = {"observation": {"type": "Kinematics"}}
TASKS = [
    ("racetrack-v1", {"other_vehicles": 4, **CHEAP}),
    ("highway-fast-v0", {"action": {"type": "ContinuousAction"}, "vehicles_count": 10}),
]
HIGHWAY = Scenario(*TASKS[1])


@pytest.mark.parametrize(("env_id", "config"), TASKS)
def test_both_back_ends_agree(env_id, config):
    scenario, rng = Scenario(env_id, config), np.random.default_rng(0)
    ours, stock = (make_simulator(scenario, 3, backend) for backend in ("compiled", "stock"))
    assert isinstance(ours, CompiledSimulator)
    for simulator in (ours, stock):
        simulator.reset({0: 0, 1: 1, 2: 2})
    controls = scenario.road.controls
    free = controls.actions_for(rng.uniform(-1, 1, (6, 3, 2)) * controls.scale)
    for actions in np.r_[rng.integers(len(scenario.road.actions), size=(6, 3)), free]:
        got, expected = ours.step(actions), stock.step(actions)
        np.testing.assert_allclose(list(vars(got).values()), list(vars(expected).values()), atol=1e-6)
        np.testing.assert_allclose(observe(ours.scene), observe(stock.scene), atol=1e-4)


@pytest.mark.parametrize(("env_id", "config"), TASKS)
def test_the_guard_keeps_a_wild_driver_on_the_road(env_id, config):
    def drive(env):
        env.reset(seed=1)
        env.action_space.seed(0)
        for _ in range(30):
            *_, info = env.step(env.action_space.sample())
            yield info, env.unwrapped.vehicle.on_road and not info["crashed"]

    assert not all(well for _, well in drive(gym.make(env_id, config=config)))
    guarded = Guard(gym.make(env_id, config=config), GATED)
    told, well = zip(*((info["hitl"], well) for info, well in drive(guarded)), strict=True)
    assert all(well)
    assert all(each["executed"] in guarded.action_space for each in told)
    assert "out_of_lane" in {each["category"] for each in told}


def test_a_safe_proposal_passes_unchanged_and_a_risky_one_is_changed_little():
    env = Guard(gym.make("racetrack-v1", config={"other_vehicles": 0, **CHEAP}), GATED)
    env.reset(seed=0)
    gentle, changes = np.array([0.0123], np.float32), []
    assert env.step(gentle)[4]["hitl"]["executed"] is gentle
    for _ in range(40):  # straight on, into the first bend
        changes.append(abs(env.step(np.zeros(1, np.float32))[4]["hitl"]["executed"][0]))
    assert 0 < np.median([change for change in changes if change]) < 0.6
    assert env.unwrapped.vehicle.on_road


@pytest.mark.parametrize("action", [[np.nan], [0.1, 0.2], "left"])
def test_a_malformed_action_is_refused(action):
    env = Guard(gym.make("racetrack-v1", config=CHEAP), GATED)
    env.reset(seed=0)
    with pytest.raises(hitl.HitlError, match="1 finite number"):
        env.step(action)


def test_our_agent_answers_in_the_environments_own_space():
    env = Observe(gym.make("racetrack-v1", config=CHEAP))
    action, _ = Agent(Scenario("racetrack-v1").road).predict(env.reset(seed=0)[0])
    assert action in env.action_space


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.tuples(*[st.floats(-1, 1, width=32)] * 2))
def test_an_action_holds_any_setting_exactly(vector):
    action = HIGHWAY.road.checked(np.array([vector]), 1)
    assert HIGHWAY.road.to_stock(action[0]).tolist() == list(vector)
    assert HIGHWAY.road.checked(action, 1) == action


def test_an_unlisted_action_has_a_name_and_is_no_action_on_other_roads():
    action = HIGHWAY.road.checked(np.array([[-0.25, 0.01]]), 1)
    assert HIGHWAY.road.actions[action[0]] == "RIGHT_0.450_BRAKE_1.250"
    with pytest.raises(hitl.HitlError, match="from 0 to 4"):
        Scenario("highway-fast-v0").road.checked(action, 1)


def test_each_scene_gets_a_safe_action_of_its_own_that_is_nearer_than_any_listed_one(tmp_path):
    road, rng = HIGHWAY.road, np.random.default_rng(0)
    controls, drive = road.controls, Drive(make_simulator(HIGHWAY, 6), SHIELD, itertools.count())
    proposals = (rng.uniform(-1, 1, (5, 6, 2)) * controls.scale).astype(np.float32)
    for vectors in proposals:
        drive.step(vectors)
    drive.finish().save(tmp_path / "steps.parquet")
    steps = Steps.load(tmp_path / "steps.parquet", road)
    table = steps.table[steps.decisions]
    np.testing.assert_array_equal(
        controls.to_vectors(table["proposed"][table["order"].argsort()]), np.vstack(proposals)
    )
    rows = np.flatnonzero(steps.table["actor"] == GATE)
    proposed, executed = steps.table["proposed"][rows], steps.table["executed"][rows]
    assert len(set(executed[executed >= len(road.actions)])) > 0.7 * len(rows) > 5
    risks = Assessment(steps.scene[rows], SHIELD.model, SHIELD.predictor)
    assert (risks.of(proposed) >= DEFAULT_THRESHOLD).all()
    listed = controls.distance(proposed[:, None], np.arange(len(road.actions)))
    nearest = np.where(risks.of_all(np.arange(len(rows))) < DEFAULT_THRESHOLD, listed, np.inf).min(axis=1)
    assert (controls.distance(proposed, executed) <= nearest).all()
    assert (risks.of(executed)[np.isfinite(nearest)] < DEFAULT_THRESHOLD).all()
    pool = gather_candidates(steps.episodes([0]), SHIELD.model, rng, 1).table
    first = steps.episodes([0]).table
    assert set(pool["action"][pool["taken"]]) == set(first["executed"][:-1])
    assert set(pool["action"][pool["blocked"]]) == set(first["proposed"][first["actor"] == GATE])
