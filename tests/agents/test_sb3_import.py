"""An SB3 file is evaluated as SB3 would run it, or refused."""

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import hitl
from hitl.agents.sb3_import import ImportedPolicy
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.gating.driving import UNGATED
from hitl.training.evaluation import measure

FEW = {"vehicles_count": 4}
NO_PRESENCE = {"type": "Kinematics", "features": ["x", "y", "vx"], "normalize": False}


def trained(algorithm, envs, path, **options):
    brief = {"n_steps": 4, "batch_size": 4, "n_epochs": 1} if algorithm is PPO else {"buffer_size": 10}
    model = algorithm("MlpPolicy", envs, seed=2, **brief, **options).learn(4)
    model.save(path)
    return model


@pytest.mark.parametrize("algorithm", [DQN, PPO])
@pytest.mark.parametrize("observation", [{"type": "Kinematics"}, {"type": "TimeToCollision"}, NO_PRESENCE])
def test_only_a_model_of_normalised_observations_is_refused(tmp_path, algorithm, observation):
    scenario, path = Scenario("highway-fast-v0", FEW | {"observation": observation}), tmp_path / "model.zip"
    envs = DummyVecEnv([scenario.make_stock])
    trained(algorithm, envs, path)
    assert ImportedPolicy(path, scenario).wants_observations
    trained(algorithm, VecNormalize(envs), path)
    with pytest.raises(hitl.HitlError, match="VecNormalize"):
        ImportedPolicy(path, scenario)


def test_normalised_rewards_do_not_matter(tmp_path):
    scenario = Scenario("highway-fast-v0", FEW)
    trained(PPO, VecNormalize(DummyVecEnv([scenario.make_stock]), norm_obs=False), tmp_path / "model.zip")
    assert ImportedPolicy(tmp_path / "model.zip", scenario).wants_observations


def test_a_features_extractor_without_weights_is_refused(tmp_path):
    class Doubling(FlattenExtractor):
        def forward(self, observations):
            return 2 * super().forward(observations)

    scenario = Scenario("highway-fast-v0", FEW)
    trained(DQN, scenario.make_stock(), tmp_path / "model.zip", policy_kwargs={"features_extractor_class": Doubling})
    with pytest.raises(hitl.HitlError, match="features extractor of its own"):
        ImportedPolicy(tmp_path / "model.zip", scenario)


@pytest.mark.parametrize(
    ("env_id", "config", "backend"),
    [
        ("intersection-v2", {"duration": 6}, "compiled"),
        ("intersection-v2", {"duration": 6}, "stock"),
        ("highway-fast-v0", FEW | {"duration": 6, "observation": {"type": "OccupancyGrid"}}, "compiled"),
    ],
)
def test_a_model_is_fed_highway_envs_own_observations(tmp_path, env_id, config, backend):
    scenario = Scenario(env_id, config)
    env: gym.Env = scenario.make_stock()
    model = DQN("MlpPolicy", env, seed=2, buffer_size=10)
    model.save(tmp_path / "model.zip")
    expected = []
    for seed in range(2):
        observation, over = env.reset(seed=seed)[0], False
        while not over:
            expected.append(observation)
            observation, _, *flags, _ = env.step(int(model.predict(observation, deterministic=True)[0]))
            over = any(flags)
    policy, fed = ImportedPolicy(tmp_path / "model.zip", scenario), []
    choose = policy.choose
    policy.choose = lambda observations: fed.extend(observations) or choose(observations)
    measure(make_simulator(scenario, 1, backend, observing=True), UNGATED, policy, 2, 0, lambda _: None)
    np.testing.assert_allclose(fed, expected, atol=1e-4)
