"""Subclasses, and changes to highway-env's classes, play as stock highway-env plays them."""

import copy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from highway_env.envs.common.abstract import AbstractEnv
from highway_env.envs.common.action import DiscreteMetaAction
from highway_env.envs.highway_env import HighwayEnvFast
from highway_env.envs.intersection_env import ConnectedLaneIntersectionEnv
from highway_env.envs.merge_env import MergeEnv
from highway_env.envs.racetrack_env import RacetrackEnv
from highway_env.envs.roundabout_env import RoundaboutEnv
from highway_env.road.road import Road
from highway_env.vehicle.behavior import IDMVehicle, LinearVehicle
from highway_env.vehicle.controller import ControlledVehicle
from highway_env.vehicle.kinematics import Vehicle
from highway_env.vehicle.objects import Obstacle

import hitl
from hitl.envs.backends import make_simulator
from hitl.envs.compiled.coverage import why_not_batched, why_not_compiled, why_reward_not_compiled
from hitl.envs.road import read_road
from hitl.envs.scenario import Scenario, registered

FEW = {"vehicles_count": 8}


class Comfort:
    """Pays for the traffic's state too, remembers between steps, and draws from the episode's generator."""

    def _reset(self):
        super()._reset()
        self.last_speed = self.vehicle.speed

    def _reward(self, action):
        change, self.last_speed = self.vehicle.speed - self.last_speed, self.vehicle.speed
        braking = sum(min(vehicle.action["acceleration"], 0) for vehicle in self.road.vehicles)
        return super()._reward(action) - abs(change) + 0.01 * braking + self.np_random.uniform()

    def _is_truncated(self):
        return self.time >= 9


class ComfortHighway(Comfort, HighwayEnvFast):
    pass


class ComfortMerge(Comfort, MergeEnv):
    pass


class ComfortRoundabout(Comfort, RoundaboutEnv):
    pass


class ComfortIntersection(Comfort, ConnectedLaneIntersectionEnv):
    pass


class ComfortRacetrack(Comfort, RacetrackEnv):
    pass


class Blocked(HighwayEnvFast):
    def _create_vehicles(self):
        super()._create_vehicles()
        x = self.vehicle.position[0]
        self.road.objects.append(Obstacle(self.road, [x + 120, 0]))
        self.road.vehicles += [Vehicle(self.road, [x + 150, 4], speed=5), LinearVehicle(self.road, [x - 30, 8], 0, 28)]
        self.road.vehicles[1].TIME_WANTED = self.np_random.uniform(0.5, 1)


class Wide(HighwayEnvFast):
    @classmethod
    def default_config(cls):
        return super().default_config() | {"lanes_count": 5}


class Dawdler(IDMVehicle):
    def acceleration(self, *vehicles, **named):
        return super().acceleration(*vehicles, **named) - self.road.np_random.uniform(0, 2)


class Dawdling(HighwayEnvFast):
    def _create_vehicles(self):
        super()._create_vehicles()
        self.road.vehicles[1] = Dawdler.create_from(self.road.vehicles[1])


class RarelyDawdling(Dawdling):
    def _create_vehicles(self):
        (Dawdling if self.np_random_seed == 41 else HighwayEnvFast)._create_vehicles(self)


class SteersInStep(HighwayEnvFast):
    def step(self, action):
        self.road.vehicles[1].target_speed = 5 if self.time > 20 else 22
        observation, reward, *rest = super().step(action)
        return observation, reward + observation[1, 1], *rest


class SteersInReward(HighwayEnvFast):
    def _reward(self, action):
        self.road.vehicles[1].target_speed -= 1
        return super()._reward(action)


class Polite(HighwayEnvFast):
    def _create_vehicles(self):
        super()._create_vehicles()
        self.road.vehicles[2].POLITENESS = 1.0


class Growing(HighwayEnvFast):
    def _create_road(self):
        self.config["lanes_count"] = 4 if self.np_random_seed == 3 else 3
        super()._create_road()


def named(kind):
    return f"{Path(__file__)}:{kind.__name__}"


def assert_plays_as(stock, envs, seed=0, steps=14):
    stock = gym.vector.SyncVectorEnv([lambda: stock])
    stock.action_space.seed(seed)
    np.testing.assert_allclose(envs.reset(seed=seed)[0], stock.reset(seed=seed)[0], atol=1e-5)
    for _ in range(steps):
        actions = stock.action_space.sample()
        for ours, theirs in zip(envs.step(actions)[:4], stock.step(actions)[:4], strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)


def stock_env(kind, config=None):
    return Scenario(registered(named(kind)), config or {}).make_stock()


@pytest.mark.parametrize(
    "kind", [ComfortHighway, ComfortMerge, ComfortRoundabout, ComfortIntersection, ComfortRacetrack, Blocked]
)
def test_a_plain_subclass_moves_in_the_kernel_and_keeps_its_own_episodes(kind, monkeypatch):
    scenario = Scenario(registered(named(kind)))
    assert why_not_compiled(scenario) is None and why_not_batched(scenario)
    assert (why_reward_not_compiled(scenario) is None) == (kind is Blocked)
    envs = hitl.make_vec(named(kind))
    assert_plays_as(stock_env(kind), envs, seed=11)
    envs.reset(seed=0)
    stock_ticks = []
    monkeypatch.setattr(AbstractEnv, "_automatic_rendering", lambda _: stock_ticks.append(1))
    envs.step(envs.action_space.sample())
    assert not stock_ticks


def test_a_subclass_with_only_other_defaults_is_batched():
    assert why_not_batched(Scenario(registered(named(Wide)))) is None
    assert_plays_as(Wide(FEW), hitl.make_vec(named(Wide), config=FEW))


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (Dawdling, "the class Dawdler"),
        (SteersInStep, "own step"),
        (SteersInReward, "own steering of the traffic"),
        (Polite, "own POLITENESS"),
        (Growing, "own road"),
    ],
)
def test_a_subclass_that_changes_the_driving_runs_on_stock(kind, reason):
    assert reason in why_not_compiled(Scenario(registered(named(kind)), FEW))


def test_a_strange_vehicle_that_the_trial_missed_is_still_played_by_stock():
    assert why_not_compiled(Scenario(registered(named(RarelyDawdling)), FEW)) is None
    assert_plays_as(RarelyDawdling(FEW), hitl.make_vec(named(RarelyDawdling), config=FEW), seed=41)


@pytest.mark.parametrize("backend", ["compiled", "stock"])
@pytest.mark.parametrize("kind", [ComfortHighway, Blocked, Dawdling, SteersInStep])
def test_simulators_play_a_subclass_as_gymnasium_does(kind, backend):
    simulator, env = make_simulator(Scenario(registered(named(kind)), FEW), 1, backend), kind(FEW)
    simulator.reset({0: 7})
    env.reset(seed=7)
    for action in (3, 0, 3, 2, 2, 3, 1, 1, 1):
        outcome, expected = simulator.step(np.array([action])), env.step(action)
        got = [outcome.reward[0], outcome.terminated[0], outcome.truncated[0], simulator.scene.ego["x"][0]]
        exactly = backend == "stock"
        np.testing.assert_allclose(got, [*expected[1:4], env.vehicle.position[0]], rtol=0, atol=0 if exactly else 1e-6)


def test_a_copy_of_a_compiled_subclass_moves_alone():
    envs = hitl.make_vec(named(ComfortHighway), config=FEW)
    envs.reset(seed=0)
    envs.step([1])
    env = envs.envs[0].unwrapped
    twin, start = copy.deepcopy(env), env.vehicle.position[0]
    twin.step(1)
    assert env.vehicle.position[0] == start < twin.vehicle.position[0]


def test_a_road_that_changes_between_episodes_is_refused():
    with pytest.raises(hitl.HitlError, match="another road for the seed 3"):
        make_simulator(Scenario(registered(named(Growing)), FEW), 1).reset({0: 3})


@pytest.mark.parametrize(
    ("owner", "name", "value", "compiled"),
    [
        (IDMVehicle, "TIME_WANTED", 0.6, True),
        (IDMVehicle, "COMFORT_ACC_MAX", 6, True),
        (IDMVehicle, "POLITENESS", 1.0, False),
        (Vehicle, "MAX_SPEED", 20, False),
        (ControlledVehicle, "speed_control", lambda self, target: 0.5, False),
        (Road, "act", lambda self: None, False),
        (HighwayEnvFast, "_reward", lambda self, action: self.vehicle.speed, True),
    ],
)
def test_changes_to_highway_envs_classes_are_followed(monkeypatch, owner, name, value, compiled):
    monkeypatch.setattr(owner, name, value, raising=False)
    assert (why_not_compiled(Scenario("highway-fast-v0", FEW)) is None) == compiled
    assert_plays_as(HighwayEnvFast(FEW), hitl.make_vec("highway-fast-v0", config=FEW), steps=5)


def test_a_change_after_make_vec_is_followed_or_refused_at_the_next_reset(monkeypatch):
    envs = hitl.make_vec("highway-fast-v0", config=FEW)
    monkeypatch.setattr(IDMVehicle, "DISTANCE_WANTED", 25.0)
    assert_plays_as(HighwayEnvFast(FEW), envs, steps=5)
    monkeypatch.setattr(IDMVehicle, "POLITENESS", 1.0)
    with pytest.raises(hitl.HitlError, match="POLITENESS"):
        envs.reset(seed=0)


@pytest.mark.parametrize("observation", ["Kinematics", "OccupancyGrid"])
def test_an_earlier_intersection_does_not_leak_but_a_later_constant_counts(monkeypatch, observation):
    config = FEW | {"observation": {"type": observation}, "vehicles_density": 2}
    for name in ("COMFORT_ACC_MAX", "COMFORT_ACC_MIN"):
        monkeypatch.setattr(IDMVehicle, name, getattr(IDMVehicle, name))  # to be put back
    monkeypatch.setattr(IDMVehicle, "DISTANCE_WANTED", 14.0)
    stock = HighwayEnvFast(config)
    stock.reset(seed=0)
    expected = [stock.step(4)[0] for _ in range(4)]
    ConnectedLaneIntersectionEnv({"initial_vehicle_count": 1})
    IDMVehicle.DISTANCE_WANTED = 14.0
    envs = hitl.make_vec("highway-fast-v0", config=config)
    envs.reset(seed=0)
    np.testing.assert_allclose([envs.step(np.array([4]))[0][0] for _ in range(4)], expected, atol=1e-5)


def test_a_subclass_of_an_action_type_is_read_and_discrete_pedals_are_not():
    env = HighwayEnvFast(FEW)
    env.action_type = type("Same", (DiscreteMetaAction,), {})(env)
    assert len(read_road(env).actions) == 5
    with pytest.raises(hitl.HitlError, match="not DiscreteAction"):
        read_road(HighwayEnvFast(FEW | {"action": {"type": "DiscreteAction"}}))
