"""The compiled episodes are held to stock highway-env's."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hitl
from hitl.envs.backends import make_simulator, say_stock
from hitl.envs.compiled.kinematics_observation import FEATURES
from hitl.envs.road import Driver
from hitl.envs.scenario import Scenario
from hitl.envs.sensor import Noise


def assert_same_episodes(env_id, config, seed=0, num_envs=2, steps=25, mirrors=0):
    ours = hitl.make_vec(env_id, num_envs=num_envs, config=config)
    assert type(ours).__name__ == "CompiledVectorEnv"
    stock = gym.vector.SyncVectorEnv([Scenario(env_id, config).make_stock] * num_envs)
    np.testing.assert_allclose(ours.reset(seed=seed)[0], stock.reset(seed=seed)[0], atol=1e-5)
    rng, crashes = np.random.default_rng(seed), 0
    for _ in range(steps):
        if isinstance(ours.action_space, gym.spaces.Box):  # mostly gentle, and now and then beyond the limits
            actions = (0.5 * rng.normal(size=ours.action_space.shape) ** 3).astype(np.float32)
        else:
            actions = rng.integers(ours.single_action_space.n, size=num_envs)
        got, expected = ours.step(actions), stock.step(actions)
        # Rounding decides to which side two cars that collide exactly in line are pushed.
        mirrored = got[4]["crashed"] & ~np.isclose(got[0], expected[0], atol=1e-5).reshape(num_envs, -1).all(axis=1)
        mirrors -= mirrored.sum()
        assert mirrors >= 0
        got[0][mirrored] = expected[0][mirrored]
        assert got[0].dtype == expected[0].dtype
        for mine, theirs in zip(got[:4], expected[:4], strict=True):
            np.testing.assert_allclose(mine, theirs, atol=1e-5, rtol=1e-6)
        np.testing.assert_array_equal(got[4]["crashed"], expected[4]["crashed"])
        crashes += got[4]["crashed"].sum()
    return crashes


def test_fast_highway_matches_through_crashes_and_resets():
    assert assert_same_episodes("highway-fast-v0", {}, num_envs=4, steps=50, mirrors=1) >= 5


def test_highway_matches_when_traffic_collides_too():
    assert assert_same_episodes("highway-v0", {"vehicles_count": 20, "vehicles_density": 3}, steps=10) >= 1


@pytest.mark.parametrize("traffic", ["Aggressive", "Defensive"])
def test_linear_traffic_matches(traffic):
    assert_same_episodes("highway-fast-v0", {"other_vehicles_type": f"highway_env.vehicle.behavior.{traffic}Vehicle"})


kinematics = st.fixed_dictionaries(
    {
        "type": st.just("Kinematics"),
        "vehicles_count": st.integers(1, 9),
        "features": st.lists(st.sampled_from(FEATURES), min_size=1, unique=True),
        "order": st.sampled_from(["sorted", "shuffled"]),
        **dict.fromkeys(["absolute", "normalize", "clip", "see_behind", "observe_intentions"], st.booleans()),
    }
)
controls = st.fixed_dictionaries(
    {
        "type": st.just("DiscreteMetaAction"),
        "target_speeds": st.sampled_from([[20, 25, 30], list(range(0, 45, 5)), [10, 12, 35]]),
        "lateral": st.booleans(),
    }
)
highways = st.fixed_dictionaries(
    {
        "lanes_count": st.integers(1, 6),
        "vehicles_count": st.integers(0, 12),
        "vehicles_density": st.floats(0.5, 3),
        "duration": st.integers(2, 12),
        "simulation_frequency": st.sampled_from([4, 5, 10, 15]),
        "policy_frequency": st.sampled_from([1, 2, 2.5]),
        "on_road_reward": st.floats(0, 1),
        "right_lane_reward": st.floats(0, 1),
        "collision_reward": st.floats(-5, -0.5),
        "normalize_reward": st.booleans(),
        "offroad_terminal": st.booleans(),
        "observation": kinematics,
        "action": controls,
    }
)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.sampled_from(["highway-v0", "highway-fast-v0"]), highways, st.integers(0, 2**40))
def test_any_highway_settings_match(env_id, config, seed):
    assert_same_episodes(env_id, config, seed, num_envs=1, steps=15)


def test_the_racetrack_matches_with_free_steering():
    assert_same_episodes("racetrack-v1", {}, num_envs=1, steps=25)


grids = st.fixed_dictionaries(
    {
        "type": st.just("OccupancyGrid"),
        "features": st.lists(st.sampled_from([*FEATURES, "on_road"]), min_size=1, max_size=3, unique=True),
        "features_range": st.sampled_from([None, {"x": [-100, 100], "y": [-30, 70], "vx": [-2, 20]}]),
        "grid_size": st.sampled_from([None, [[-21, 80], [-9, 9]]]),
        "grid_step": st.sampled_from([None, [7, 2.5]]),
        **dict.fromkeys(["align_to_vehicle_axes", "clip", "as_image"], st.booleans()),
    }
)
pedals = st.sampled_from([{}, {"lateral": False}, {"acceleration_range": [-6, 2], "steering_range": [-0.1, 0.1]}])


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # highway-env's, of an image's empty cells
@settings(max_examples=10, deadline=None, derandomize=True)
@given(grids | kinematics, pedals, st.integers(0, 2**40))
def test_any_grid_and_free_actions_match(observation, action, seed):
    config = {"observation": observation, "action": {"type": "ContinuousAction", **action}, "vehicles_count": 5}
    assert_same_episodes("highway-fast-v0", config | {"duration": 4}, seed, num_envs=1, steps=7)


def test_both_back_ends_give_the_same_scenes():
    scenario = Scenario("highway-fast-v0", driver=Driver(time_gap=0.8), noise=Noise(0.2, 0.01, 0.3))
    both = [make_simulator(scenario, 2, backend) for backend in ("compiled", "stock")]
    for simulator in both:
        simulator.reset({0: 5, 1: 6})
        for action in (4, 0, 1, 2):
            simulator.step(np.array([action, -1]))
    ours, stock = (simulator.scene for simulator in both)
    assert ours.ego["time"].tolist() == [4, 0]
    for records in ("ego", "objects"):
        for name in getattr(ours, records).dtype.names:
            np.testing.assert_allclose(getattr(ours, records)[name], getattr(stock, records)[name], atol=1e-4)


def test_an_uncompiled_setting_runs_on_stock_and_says_so(caplog):
    say_stock.cache_clear()
    envs = hitl.make_vec("highway-fast-v0", config={"observation": {"type": "LidarObservation"}})
    assert isinstance(envs, gym.vector.SyncVectorEnv)
    assert "LidarObservation is not compiled" in caplog.text


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"lane_count": 3}, "Did you mean 'lanes_count'"),
        ({"lanes_count": 0}, "from 1 to 100"),
        ({"duration": "long"}, "must be a number"),
        ({"policy_frequency": 10}, "must be at least policy_frequency"),
        ({"off_road_reward": 1}, "Did you mean 'on_road_reward'"),
        ({"action": {"type": "DiscreteMetaAction", "target_speeds": [20, np.nan, 30]}}, "must be finite"),
        ({"collision_reward": -np.inf}, "must be finite"),
        (dict.fromkeys(["collision_reward", "right_lane_reward", "high_speed_reward"], 0), "the two are equal"),
        ({"observation": {"type": "Kinematics", "see_behnd": True}}, "Did you mean 'see_behind'"),
        ({"action": {"target_speeds": [1, 2]}}, "needs a type"),
    ],
)
def test_bad_settings_are_named(config, message):
    with pytest.raises(hitl.HitlError, match=message):
        hitl.make_vec("highway-fast-v0", config=config)


@pytest.mark.parametrize("env_id", ["roundabout-v1", "u-turn-v1", "intersection-v2"])
def test_the_example_settings_match_on_other_roads(env_id):
    assert_same_episodes(env_id, {"policy_frequency": 2, "on_road_reward": 0.3}, num_envs=1, steps=6)


@pytest.mark.parametrize(("duration", "message"), [(3000, "at most 323"), (np.inf, "may never end")])
def test_only_make_vec_plays_episodes_that_outlast_the_road(duration, message):
    assert_same_episodes("highway-fast-v0", {"duration": duration}, num_envs=1, steps=2)
    assert_same_episodes("hitl/fog-v0", {"duration": duration, "hazards": {"fog": 30}}, num_envs=1, steps=6)
    with pytest.raises(hitl.HitlError, match=message):
        make_simulator(Scenario("highway-fast-v0", {"duration": duration}), 1)


@pytest.mark.parametrize(
    ("env_id", "config"), [("parking-v0", {"collision_reward": -1}), ("parking-parked-v0", {}), ("lane-keeping-v0", {})]
)
def test_roads_with_no_traffic_rules_still_run_on_stock(env_id, config):
    envs = hitl.make_vec(env_id, config=config)
    envs.reset(seed=0)
    assert np.isfinite(envs.step(envs.action_space.sample())[1]).all()


def test_actions_out_of_range_are_refused():
    envs = hitl.make_vec("highway-fast-v0", num_envs=2)
    envs.reset(seed=0)
    with pytest.raises(hitl.HitlError, match="from 0 to 4"):
        envs.step(np.array([0, 5]))
