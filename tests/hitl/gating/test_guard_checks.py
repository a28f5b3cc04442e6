"""The guard protects the car that it is really driving, or refuses."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from highway_env.envs.highway_env import HighwayEnvFast
from highway_env.vehicle.controller import MDPVehicle

import hitl

CONTINUOUS = {"action": {"type": "ContinuousAction"}, "vehicles_count": 0, "offroad_terminal": True}
FEW_CARS = {"vehicles_count": 8, "duration": 15}


@pytest.fixture(scope="module")
def run(quick_run):
    return hitl.load(quick_run)


def episode(env, seed, policy=lambda: 3):
    """The info of each step."""
    env.reset(seed=seed)
    infos, over = [], False
    while not over:
        *_, ended, cut, info = env.step(policy())
        infos, over = [*infos, info], ended or cut
    return infos


class Mirror(gym.Wrapper):
    def step(self, action):
        return self.env.step(4 - action)


class Drop(gym.Wrapper):
    def step(self, action):
        return None, 0.0, False, False, {}


class Deaf(HighwayEnvFast):
    def step(self, action):
        return super().step(1)


class Twice(HighwayEnvFast):
    def step(self, action):
        super().step(action)
        return super().step(1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gym.wrappers.MaxAndSkipObservation(gym.make("highway-fast-v0")), "repeats"),
        (lambda: gym.wrappers.RescaleAction(gym.make("highway-fast-v0", config=CONTINUOUS), 0, 1), "RescaleAction"),
        (lambda: Mirror(gym.make("highway-fast-v0")), "changed the action"),
        (lambda: Drop(gym.make("highway-fast-v0")), "dropped"),
        (Deaf, "ignores"),
        (Twice, "moved by something"),
        (lambda: gym.make("highway-fast-v0", config={"manual_control": True}), "manual_control"),
        (lambda: gym.make("parking-v0"), "reach a pose"),
        (lambda: gym.make("lane-keeping-v0"), "loop of its own"),
    ],
)
def test_what_it_cannot_protect_is_refused_with_its_cause(run, make, cause):
    with pytest.raises(hitl.HitlError, match=cause):
        episode(run.guard(make()), 0)


def test_a_changed_action_never_reaches_the_car(run):
    env = run.guard(Mirror(gym.make("highway-fast-v0", config={"vehicles_count": 0})))
    env.reset(seed=0)
    with pytest.raises(hitl.HitlError):
        env.step(3)
    assert env.unwrapped.time == 0
    assert "step" not in vars(env.unwrapped)


@pytest.mark.parametrize("change", ["gain", "limit"])
def test_a_gentler_ego_is_allowed_for(run, monkeypatch, change):
    unlimited = MDPVehicle.speed_control
    if change == "gain":
        monkeypatch.setattr(MDPVehicle, "KP_A", 0.4)
    else:
        monkeypatch.setattr(MDPVehicle, "speed_control", lambda car, wanted: np.clip(unlimited(car, wanted), -3, 3))
    env = run.guard(gym.make("highway-fast-v0", config=FEW_CARS))
    assert not any(episode(env, seed)[-1]["crashed"] for seed in range(8))
    response = env._escort.ego.road.response
    assert (response.speed_gain, response.max_braking) == pytest.approx((0.4 if change == "gain" else 1 / 0.6, 3), 0.05)


def test_a_weakness_that_only_shows_on_the_road_is_learned_within_the_episode(run):
    class Slippery(HighwayEnvFast):
        def _simulate(self, action=None):
            before = self.vehicle.speed
            super()._simulate(action)
            self.vehicle.speed = max(self.vehicle.speed, before - 2.5)

    env = run.guard(Slippery({"vehicles_count": 0}))
    env.reset(seed=0)
    env.step(4)
    assert env._escort.ego.road.response.max_braking < 3.5


def test_a_random_continuous_driver_stays_on_an_empty_road(run):
    env = run.guard(gym.make("highway-fast-v0", config=CONTINUOUS))
    for seed in range(12):
        env.action_space.seed(seed)
        assert len(episode(env, seed, env.action_space.sample)) == 30
        assert env.unwrapped.vehicle.on_road


def test_it_says_when_no_action_is_safe_and_such_crashes_are_counted_apart(run, tmp_path):
    settings = {"lanes_count": 1, "action": {"type": "DiscreteMetaAction", "target_speeds": [28, 30]}}
    infos = episode(run.guard(gym.make("highway-fast-v0", config=settings)), 0)
    assert infos[-1]["crashed"]
    assert infos[-1]["hitl"]["no_safe_action"]
    assert not episode(run.guard(gym.make("highway-fast-v0", config={"vehicles_count": 0})), 0)[0]["hitl"][
        "no_safe_action"
    ]
    config = {"scenario": {"config": settings}, "demonstration": {"steps": 20}}
    cornered = hitl.train(tmp_path / "run", config=config, until="demonstrate")
    on, off = (cornered.evaluate(episodes=10, policy="faster", gate=gate) for gate in ("self", "off"))
    assert on["crashes"] == on["crashes_with_no_safe_action"] == off["crashes"] == 10
    assert off["crashes_with_no_safe_action"] == 0


def test_margins_are_earned_only_in_the_runs_own_traffic(run):
    def margins(**settings):
        return {info["hitl"]["margins"] for info in episode(run.guard(gym.make("highway-fast-v0", config=settings)), 0)}

    assert margins(duration=10, observation={"type": "TimeToCollision"}) == {"earned"}
    assert margins(duration=3, vehicles_density=2) == {"cautious"}
    assert run.evaluate(episodes=1, policy="slower")["margins"] == "earned"
    assert run.evaluate(episodes=1, policy="slower", scenario="noisy")["margins"] == "cautious"


def test_trust_is_withdrawn_for_the_episode_when_the_traffic_is_not_what_earned_it(run):
    env = run.guard(gym.make("highway-fast-v0"))
    env.reset(seed=0)
    told = [env.step(4)[4]["hitl"]["margins"]]
    env.unwrapped.road.vehicles[1].speed -= 7
    told += [env.step(4)[4]["hitl"]["margins"] for _ in range(4)]
    assert told == ["earned", *["cautious"] * 4]
    env.reset(seed=0)
    assert env.step(4)[4]["hitl"]["margins"] == "earned"


def test_a_road_that_is_drawn_anew_is_read_anew(run):
    env, maps = run.guard(gym.make("racetrack-oval-v0", config={"length": 0, "duration": 1})), set()
    for seed in range(3):
        env.reset(seed=seed)
        env.step(np.zeros(env.action_space.shape, np.float32))
        lengths = [lane.length for lane in env.unwrapped.road.network.lanes_list()]
        assert env._escort.ego.road.lanes["length"].tolist() == lengths
        maps.add(tuple(lengths))
    assert len(maps) > 1


def test_the_agent_is_not_served_to_other_actions(run):
    env = run.observe(gym.make("highway-fast-v0"))
    env.unwrapped.config.update({"action": {"type": "DiscreteMetaAction", "lateral": False}})
    with pytest.raises(hitl.HitlError, match="actions are of another kind"):
        env.reset(seed=0)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("wrapper", ["guard", "observe"])
def test_gymnasium_can_check_and_remake_both_wrappers(run, wrapper):
    env = getattr(run, wrapper)(gym.make("highway-fast-v0", config=FEW_CARS))
    check_env(env, skip_render_check=True)
    again = gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json()))
    np.testing.assert_array_equal(again.reset(seed=1)[0], env.reset(seed=1)[0])
    assert again.step(3)[4].get("hitl") == env.step(3)[4].get("hitl")
