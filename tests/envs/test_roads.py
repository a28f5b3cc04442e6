"""Every compiled road is held to stock highway-env, and success means that its task was done."""

import gymnasium as gym
import numpy as np
import pytest
from highway_env.envs.merge_env import MergeEnv
from highway_env.vehicle.behavior import AggressiveVehicle, IDMVehicle

import hitl
from hitl.envs.backends import make_simulator
from hitl.envs.compiled.kinematics_observation import FEATURES
from hitl.envs.kernel.jit import kernel
from hitl.envs.kernel.random import normal, seed_world
from hitl.envs.kernel.state import WORLD
from hitl.envs.scenario import TIME_LIMIT, Scenario

ROADS = ["merge-v1", "roundabout-v1", "intersection-v2", "two-way-v0", "u-turn-v1", "exit-v1"]
AGGRESSIVE = {"other_vehicles_type": "highway_env.vehicle.behavior.AggressiveVehicle"}
EVERYTHING = {"type": "Kinematics", "features": list(FEATURES), "observe_intentions": True, "order": "shuffled"}


def assert_same_episodes(env_id, config, steps, seed=7):
    ours = hitl.make_vec(env_id, config=config)
    assert type(ours).__name__ == "CompiledVectorEnv"
    stock = gym.vector.SyncVectorEnv([Scenario(env_id, config).make_stock])
    np.testing.assert_allclose(ours.reset(seed=seed)[0], stock.reset(seed=seed)[0], atol=1e-5)
    ended = 0
    for actions in np.random.default_rng(seed).integers(ours.single_action_space.n, size=(steps, 1)):
        got, expected = ours.step(actions), stock.step(actions)
        for mine, theirs in zip(got[:4], expected[:4], strict=True):
            np.testing.assert_allclose(mine, theirs, atol=1e-4)
        ended += (got[2] | got[3]).sum()
    return ended


def play(env_id, action, backend="compiled", config=None, episodes=1):
    """The scene and outcome at the end of each episode in which one action is repeated."""
    simulator = make_simulator(Scenario(env_id, config or {}), episodes, backend)
    simulator.reset({row: row for row in range(episodes)})
    actions = np.full(episodes, simulator.scene.road.actions.index(action))
    success, crashed = np.zeros((2, episodes), bool)
    while (playing := actions >= 0).any():
        outcome = simulator.step(actions)
        success[playing], crashed[playing] = outcome.success[playing], outcome.crashed[playing]
        actions[outcome.ended] = -1
    return simulator.scene, success, crashed


@pytest.mark.parametrize("env_id", ROADS)
def test_default_episodes_match_through_resets(env_id):
    assert assert_same_episodes(env_id, {}, steps=60) >= 3


@pytest.mark.parametrize(
    ("env_id", "config"),
    [
        ("merge-v0", {**AGGRESSIVE, "observation": EVERYTHING}),
        ("merge-v1", {"observation": {"type": "TimeToCollision"}, "policy_frequency": 3}),
        ("roundabout-v0", {"incoming_vehicle_destination": 1, "observation": {"type": "TimeToCollision"}}),
        ("roundabout-v1", {"normalize_reward": False, "observation": EVERYTHING, **AGGRESSIVE}),
        ("intersection-v0", {"destination": None, "normalize_reward": True, "duration": 4, "spawn_probability": 1}),
        ("intersection-v2", {"destination": "o3", "initial_vehicle_count": 3, "simulation_frequency": 10}),
        ("u-turn-v0", {"observation": EVERYTHING}),
        ("exit-v0", {"lanes_count": 2, "vehicles_count": 6, "right_lane_reward": 0.1, **AGGRESSIVE}),
    ],
)
def test_other_settings_match(env_id, config):
    assert_same_episodes(env_id, config, steps=20)


@kernel
def draw_normals(worlds, out):
    for k in range(len(out)):
        out[k] = normal(worlds[0])


def test_normal_draws_are_numpys_into_the_tails():
    worlds, drawn = np.zeros(1, WORLD), np.empty(200_000)
    seed_world(worlds, 0, 11)
    draw_normals(worlds, drawn)
    np.testing.assert_allclose(drawn, np.random.default_rng(11).normal(size=len(drawn)), rtol=1e-14)
    assert abs(drawn).max() > 3.7


@pytest.mark.parametrize("env_id", ROADS)
def test_both_back_ends_end_on_the_same_scene_and_verdict(env_id):
    (ours, *verdict), (stock, *expected) = (play(env_id, "IDLE", backend) for backend in ("compiled", "stock"))
    np.testing.assert_array_equal(verdict, expected)
    for records in ("ego", "objects"):
        for name in getattr(ours, records).dtype.names:
            np.testing.assert_allclose(getattr(ours, records)[name], getattr(stock, records)[name], atol=1e-3)


@pytest.mark.parametrize("env_id", ["roundabout-v1", "intersection-v2", "u-turn-v1", "exit-v1"])
def test_holding_back_is_not_success(env_id):
    _, success, crashed = play(env_id, "SLOWER", episodes=50)
    assert not success.any()
    assert crashed.mean() < 0.5


@pytest.mark.parametrize(
    ("env_id", "action"), [("merge-v1", "SLOWER"), ("roundabout-v1", "IDLE"), ("intersection-v2", "IDLE")]
)
def test_getting_there_whole_is_success(env_id, action):
    _, success, crashed = play(env_id, action, episodes=50)
    assert success.mean() > 0.4
    assert not (success & crashed).any()


def test_the_exit_is_on_the_map_and_taking_it_is_success():
    scene, success, _ = play("exit-v1", "LANE_RIGHT", config={"vehicles_count": 0, "duration": 25})
    assert success.all()
    assert scene.road.names[scene.ego["lane"][0]] == ("2", "exit", 0)


def test_time_limits_come_from_the_registry_or_the_simulator():
    crawl = {"action": {"type": "DiscreteMetaAction", "target_speeds": [0, 30]}}
    scene, success, crashed = play("merge-v1", "SLOWER", config=crawl, episodes=5)
    assert not success.any()
    assert set(scene.ego["time"][~crashed]) == {TIME_LIMIT}
    scene, _, crashed = play("two-way-v0", "SLOWER", config=crawl, episodes=5)
    assert set(scene.ego["time"][~crashed]) == {15}


def test_an_intersection_keeps_its_drivers_to_itself():
    for config in ({}, AGGRESSIVE):
        scene, _, _ = play("intersection-v2", "IDLE", "stock", {**config, "duration": 1})
        assert scene.road.rules["jam_distance"] == 7
    assert IDMVehicle.DISTANCE_WANTED == AggressiveVehicle.DISTANCE_WANTED == 10


class ShortMerge(MergeEnv):
    @property
    def goal_lanes(self):
        return {("a", "b"): 80.0}

    def _is_truncated(self):
        return self.time >= 2


def test_a_subclass_has_its_own_goal():
    gym.register("short-merge-v0", ShortMerge)
    _, success, _ = play("short-merge-v0", "IDLE")
    assert success.all()
