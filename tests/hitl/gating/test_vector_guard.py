"""`guard`, `observe` and `to_sb3` on `make_vec`'s environments."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import vector as wrappers
from stable_baselines3.common.vec_env import DummyVecEnv

import hitl

ROAD, SHORT = "highway-fast-v0", {"duration": 6}
ON_STOCK = {**SHORT, "observation": {"type": "LidarObservation"}}
CONTINUOUS = {"action": {"type": "ContinuousAction"}, "vehicles_count": 2, "duration": 4}
SUBCLASS = """
from highway_env.envs.highway_env import HighwayEnvFast

class Calm(HighwayEnvFast):
    def _reward(self, action):
        return float(action == 1)
"""


@pytest.fixture(scope="module")
def run(quick_run):
    return hitl.load(quick_run)


def assert_as_single_guards(run, envs, config, steps, mode="self", road=ROAD):
    """Returns every `info["hitl"]` of the single guards."""
    batch, told = run.guard(envs, mode, reasons=True), []
    singles = [run.guard(gym.make(road, config=config), mode) for _ in range(envs.num_envs)]
    if config != CONTINUOUS and road != "roundabout-v1":  # which the run's agent cannot drive
        batch, singles = run.observe(batch), [run.observe(env) for env in singles]
    expected = [env.reset(seed=3 + row)[0] for row, env in enumerate(singles)]
    np.testing.assert_allclose(batch.reset(seed=3)[0], expected, atol=1e-3)
    batch.action_space.seed(0)
    ended = np.zeros(envs.num_envs, bool)
    for _ in range(steps):
        actions = batch.action_space.sample()
        observations, _, terminated, truncated, info = batch.step(actions)
        assert (info["_hitl"] == ~ended).all()
        for row, env in enumerate(singles):
            if ended[row]:
                observation, own = env.reset()[0], {"cost": 0}
            else:
                observation, *_, own = env.step(actions[row])
                assert {key: values[row] for key, values in info["hitl"].items()} == {
                    key: value if isinstance(value, str | bool) else pytest.approx(value, abs=1e-4)
                    for key, value in own["hitl"].items()
                }
                told.append(own["hitl"])
            assert info["cost"][row] == own["cost"]
            np.testing.assert_allclose(observations[row], observation, atol=1e-3)
        ended = terminated | truncated
    return told


def overrides(told):
    return sum(not np.array_equal(each["proposed"], each["executed"]) for each in told)


@pytest.mark.parametrize(
    ("config", "mode", "margins"),
    [
        ({"duration": 12}, "self", "earned"),
        ({**SHORT, "vehicles_density": 2}, "intervention", "cautious"),
        (ON_STOCK, "joint", "earned"),
        (CONTINUOUS, "self", "cautious"),
    ],
)
def test_the_same_seed_gives_the_single_guards_decisions(run, config, mode, margins):
    told = assert_as_single_guards(run, hitl.make_vec(ROAD, 3, config), config, config["duration"] + 4, mode)
    assert overrides(told)
    assert {each["margins"] for each in told} == {margins}


def test_so_it_does_for_a_subclass_and_at_a_roundabout(run, tmp_path):
    (tmp_path / "calm.py").write_text(SUBCLASS)
    assert_as_single_guards(run, hitl.make_vec(f"{tmp_path}/calm.py:Calm", 2, SHORT), SHORT, 8, road=_calm())
    assert_as_single_guards(run, hitl.make_vec("roundabout-v1", 2, SHORT), SHORT, 8, road="roundabout-v1")


def test_so_it_does_in_fog(run):
    config = {**SHORT, "hazards": {"fog": 30}}
    assert_as_single_guards(run, hitl.make_vec("hitl/fog-v0", 2, config), config, 8, road="hitl/fog-v0")


def _calm():
    return [name for name in gym.registry if name.endswith("/Calm-v0")][-1]


def test_trust_is_withdrawn_from_one_episode_only(run):
    envs = run.guard(hitl.make_vec(ROAD, 2))
    envs.reset(seed=[0, 0])
    envs.step([4, 4])
    envs.unwrapped._state.cars["speed"][1, 1] -= 12
    told = [envs.step([4, 4])[4]["hitl"]["margins"].tolist() for _ in range(3)]
    assert told[1:] == [["earned", "cautious"]] * 2
    envs.reset(seed=0, options={"reset_mask": np.array([False, True])})
    assert envs.step([4, 4])[4]["hitl"]["margins"].tolist() == ["earned"] * 2


def test_the_cost_counts_overrides_and_crashes_and_words_come_only_on_request(run):
    for mode in ("self", "off"):
        envs, costs = run.guard(hitl.make_vec(ROAD, 8), mode), 0
        envs.reset(seed=0)
        for _ in range(15):
            info = envs.step(np.full(8, 3))[4]
            assert (info["cost"] == ((info["hitl"]["executed"] != 3) | info["crashed"])).all()
            costs += info["cost"].sum()
        assert costs >= 4
        assert set(info["hitl"]["reason"]) == {""}


class Mirror(gym.vector.VectorWrapper):
    def step(self, actions):
        actions[:] = 4 - actions
        return self.env.step(actions)


class Twice(gym.vector.VectorWrapper):
    def step(self, actions):
        self.env.step(actions)
        return self.env.step(actions)


@pytest.mark.parametrize("config", [SHORT, ON_STOCK])
@pytest.mark.parametrize(
    ("wrap", "cause"),
    [
        (lambda envs: wrappers.TransformAction(envs, lambda actions: actions), "TransformAction"),
        (Mirror, "changed the action"),
        (Twice, "repeats"),
    ],
)
def test_wrappers_beneath_that_change_actions_are_refused(run, config, wrap, cause):
    def drive():
        envs = run.guard(wrap(hitl.make_vec(ROAD, 2, config)), "off")
        envs.reset(seed=0)
        envs.step(np.array([4, 4]))

    with pytest.raises(hitl.HitlError, match=cause):
        drive()


def test_other_bad_input_is_refused(run):
    envs = run.guard(hitl.make_vec(ROAD, 2))
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([1, 1])
    envs.reset(seed=0)
    for actions in ([1], [1, 5], [1.0, 0.5], ["IDLE", "IDLE"]):
        with pytest.raises(hitl.HitlError, match="Expected"):
            envs.step(actions)
    with pytest.raises(hitl.HitlError, match="2 booleans"):
        envs.reset(options={"reset_mask": [0, 1]})
    with pytest.raises(hitl.HitlError, match="highway-env environment"):
        run.guard(gym.make_vec("CartPole-v1", vectorization_mode="sync"))
    with pytest.raises(hitl.HitlError, match="cannot drive"):
        run.observe(hitl.make_vec(ROAD, 1, {"action": {"type": "DiscreteMetaAction", "lateral": False}}))
    with pytest.raises(hitl.HitlError, match="restart within"):
        run.guard(gym.make_vec(ROAD, vectorization_mode="sync", vector_kwargs={"autoreset_mode": "SameStep"}))


@pytest.mark.parametrize(
    ("config", "wrap"),
    [
        ({"duration": 4, "vehicles_density": 3, "observation": {"type": "Kinematics", "order": "shuffled"}}, None),
        (SHORT, lambda run, env: run.observe(run.guard(env))),
        (ON_STOCK, lambda run, env: run.guard(run.observe(env))),
    ],
)
def test_to_sb3_steps_as_sb3s_own_vector_environment(run, config, wrap):
    wrap = wrap or (lambda run, env: env)
    ours = hitl.to_sb3(wrap(run, hitl.make_vec(ROAD, 2, config)))
    theirs = DummyVecEnv([lambda: wrap(run, gym.make(ROAD, config=config))] * 2)
    ours.seed(1), theirs.seed(1)
    np.testing.assert_allclose(ours.reset(), theirs.reset(), atol=1e-3)
    endings = set()
    for actions in np.random.default_rng(0).choice([0, 3, 4], (9, 2)):
        got, expected = ours.step(actions), theirs.step(actions)
        for mine, other in zip(got[:3], expected[:3], strict=True):
            np.testing.assert_allclose(mine, other, atol=1e-3)
        for mine, other, done in zip(got[3], expected[3], got[2], strict=True):
            assert mine.get("hitl", {}).get("executed") == other.get("hitl", {}).get("executed")
            assert mine["TimeLimit.truncated"] == other["TimeLimit.truncated"]
            assert ("terminal_observation" in mine) == ("episode" in mine) == done
            if done:
                np.testing.assert_allclose(mine["terminal_observation"], other["terminal_observation"], atol=1e-3)
                endings.add(mine["TimeLimit.truncated"])
    assert endings == ({True, False} if "vehicles_density" in config else {True})
    ours.set_attr("pupil", "b", indices=1)
    assert ours.get_attr("pupil", indices=[1]) == ["b"]
    assert ours.env_method("get_available_actions") == theirs.env_method("get_available_actions")
    assert not ours.has_attr("action_masks")


@pytest.mark.parametrize("config", [SHORT, ON_STOCK])
def test_attributes_and_pictures_are_highway_envs_own(run, config):
    envs = run.guard(hitl.make_vec(ROAD, 2, config, render_mode="rgb_array"))
    stock = gym.make(ROAD, config=config, render_mode="rgb_array")
    envs.reset(seed=0), stock.reset(seed=1)
    stock.step(envs.step([4, 4])[4]["hitl"]["executed"][1])
    np.testing.assert_allclose(envs.get_attr("vehicle")[1].position, stock.unwrapped.vehicle.position)
    assert (envs.get_attr("time"), envs.get_attr("config")[0]["duration"]) == ((1, 1), 6)
    first, second = envs.render()
    assert (second != stock.render()).mean() < 1e-3 < (second != first).mean()
    assert hitl.to_sb3(envs).render().shape == (300, 600, 3)
