"""`guard` and `observe` on stock highway-env."""

import gymnasium as gym
import numpy as np
import pytest
from highway_env.vehicle.kinematics import Vehicle
from highway_env.vehicle.objects import Obstacle
from stable_baselines3 import DQN, PPO

import hitl
from hitl.agents.sb3_import import ImportedPolicy
from hitl.envs.highway.simulator import StockSimulator

CAN_STOP = {"type": "DiscreteMetaAction", "target_speeds": list(range(0, 45, 5))}


@pytest.fixture(scope="module")
def run(quick_run):
    return hitl.load(quick_run)


def test_corrupting_hidden_state_changes_no_decision(run):
    """One guard finds garbage in every hidden field, which is put back just before highway-env steps."""
    hidden = {"target_speed": 1e6, "timer": np.nan, "DELTA": -3.0, "target_lane_index": None, "route": "garbage"}

    class Scrambled(gym.Wrapper):
        def scramble(self):
            self.saved = [(vehicle, dict(vars(vehicle))) for vehicle in self.unwrapped.road.vehicles[1:]]
            for vehicle, _ in self.saved:
                vars(vehicle).update(hidden, action=None)

        def step(self, action):
            for vehicle, state in self.saved:
                vars(vehicle).update(state)
            return self.env.step(action)

    scrambled = Scrambled(gym.make("highway-fast-v0"))
    honest, blinded, blocked = run.guard(gym.make("highway-fast-v0")), run.guard(scrambled), 0
    honest.reset(seed=3), blinded.reset(seed=3)
    for action in np.random.default_rng(0).choice([0, 2, 3, 3], 30):
        expected = honest.step(action)[4]["hitl"]
        scrambled.scramble()
        assert blinded.step(action)[4]["hitl"] == expected
        blocked += expected["executed"] != action
    assert blocked >= 2


def test_the_same_seed_gives_the_same_decisions_and_reasons(run):
    env = run.guard(gym.make("highway-fast-v0"))
    episodes = []
    for _ in range(2):
        env.reset(seed=5)
        episodes.append([env.step(3)[4]["hitl"] for _ in range(12)])
    assert episodes[0] == episodes[1]
    blocked = next(told for told in episodes[0] if told["executed"] != told["proposed"])
    assert blocked["risk"] >= 0.25
    assert blocked["category"] == "collision_risk"
    assert "m/s" in blocked["reason"]


@pytest.mark.parametrize("kind", [Obstacle, Vehicle])
def test_it_stops_for_what_stands_in_the_only_lane(run, kind):
    config = {"lanes_count": 1, "vehicles_count": 0, "action": CAN_STOP, "policy_frequency": 2}
    env = run.guard(gym.make("highway-fast-v0", config=config | {"simulation_frequency": 10}))
    env.reset(seed=0)
    road, ego = env.unwrapped.road, env.unwrapped.vehicle
    standing = kind(road, ego.position + np.array([180, 0]), 0, 0)
    (road.objects if kind is Obstacle else road.vehicles).append(standing)
    assert not any(env.step(3)[4]["crashed"] for _ in range(50))
    assert 0 < standing.position[0] - ego.position[0] < 40


def test_it_gets_away_from_a_car_closing_from_behind(run):
    env = run.guard(gym.make("highway-fast-v0", config={"vehicles_count": 0}))
    env.reset(seed=0)
    road, ego = env.unwrapped.road, env.unwrapped.vehicle
    road.vehicles.append(Vehicle(road, ego.position - np.array([70, 0]), 0, 35))
    assert not any(env.step(4)[4]["crashed"] for _ in range(12))


def test_the_agent_drives_on_its_own_observation_with_or_without_the_guard(run):
    for env in (run.observe(gym.make("highway-fast-v0")), run.observe(run.guard(gym.make("highway-fast-v0")))):
        simulator = run.simulator(1)
        simulator.reset({0: 1})
        observation, _ = env.reset(seed=1)
        for _ in range(4):
            assert env.observation_space.contains(observation)
            action, _ = run.agent.predict(observation, deterministic=True)
            assert action == run.agent.act(simulator.scene)[0]
            observation, *_, info = env.step(action)
            simulator.step(np.array([info.get("hitl", {"executed": action})["executed"]]))


def test_sb3_learns_behind_the_guard_on_another_observation_and_action_set(run):
    config = {"observation": {"type": "TimeToCollision"}, "action": {**CAN_STOP, "lateral": False}}
    stock = gym.make("highway-fast-v0", config=config)
    env = gym.wrappers.RecordEpisodeStatistics(run.guard(stock))
    assert (env.observation_space, env.action_space) == (stock.observation_space, stock.action_space)
    DQN("MlpPolicy", env, learning_starts=20, seed=0).learn(60)
    assert list(env.length_queue) == [30, 30]


@pytest.mark.parametrize("algorithm", [DQN, PPO])
def test_an_sb3_file_drives_as_sb3_would_without_running_its_pickles(run, tmp_path, algorithm):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    env = gym.make("highway-fast-v0")
    model = algorithm("MlpPolicy", env, seed=2)
    model.trap = Trap()
    model.save(tmp_path / "model.zip")
    policy, simulator = ImportedPolicy(tmp_path / "model.zip", run.scenario), StockSimulator(run.scenario, 4)
    simulator.reset(dict(enumerate(range(4))))
    expected = [model.predict(env.reset(seed=seed)[0], deterministic=True)[0] for seed in range(4)]
    assert policy.act(simulator.scene).tolist() == expected
    assert run.evaluate(policy=tmp_path / "model.zip", episodes=3)["episodes"] == 3
    assert not (tmp_path / "sprung").exists()


def test_only_highway_env_can_be_guarded(run):
    with pytest.raises(hitl.HitlError, match="highway-env environment"):
        run.guard(gym.make("CartPole-v1"))
