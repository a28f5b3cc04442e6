import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import hitl
from hitl.envs.backends import make_simulator
from hitl.envs.hazards.catalogue import HELD_OUT, KINDS, MIXES
from hitl.envs.scenario import Scenario
from hitl.envs.sensor import Noise

IDLE, SLOWER = 1, 4


def play(mix, actions, episodes=32, **config):
    """The scenes of a compiled batch, one for each decision."""
    simulator = make_simulator(Scenario(f"hitl/{mix}-v0", config), episodes)
    simulator.reset({row: row for row in range(episodes)})
    scenes = [simulator.scene]
    for action in actions:
        simulator.step(np.full(episodes, action))
        scenes.append(simulator.scene)
    return scenes


def seen(scenes):
    return np.concatenate([scene.objects[scene.visible] for scene in scenes if not scene.ego["crashed"].all()])


@pytest.mark.parametrize("rates", [dict.fromkeys(KINDS, 5), {"cut_in": 10, "hard_braking": 10}])
def test_both_back_ends_play_the_same_hazards(rates):
    scenario = Scenario("hitl/hazards-v0", {"hazards": rates, "vehicles_count": 8}, noise=Noise(0.1, 0, 0.1))
    both = [make_simulator(scenario, 4, backend) for backend in ("compiled", "stock")]
    for simulator in both:
        simulator.reset({row: 10 + row for row in range(4)})
    running, compared = np.ones(4, bool), 0
    for action in [SLOWER, IDLE, IDLE, 0, IDLE, SLOWER, 2, IDLE, 3, IDLE] * 2:
        compiled, stock = (simulator.step(np.where(running, action, -1)) for simulator in both)
        assert (compiled.crashed == stock.crashed)[running].all()
        running &= ~stock.ended
        ours, theirs = (simulator.scene[running] for simulator in both)
        for name in ("sight", "objects", "x", "speed"):
            np.testing.assert_allclose(ours.ego[name], theirs.ego[name], atol=1e-6)
        for name in ("id", "x", "y", "speed", "length"):
            np.testing.assert_allclose(ours.objects[name], theirs.objects[name], atol=1e-3)
        compared += running.sum()
    assert compared > 25


def test_make_vec_gives_the_gymnasium_environments_observations():
    config = {"hazards": {"debris": 20, "stalled_car": 20}, "vehicles_count": 3}
    batch, single = hitl.make_vec("hitl/debris-v0", 1, config), gym.make("hitl/debris-v0", config=config)
    batch.reset(seed=3), single.reset(seed=3)
    for _ in range(12):
        np.testing.assert_allclose(batch.step(np.array([SLOWER]))[0][0], single.step(SLOWER)[0], atol=1e-5)
    assert single.unwrapped.road.objects


def test_each_kind_shows_its_own_sign_and_an_empty_mix_shows_none():
    signs = {
        "stalled-car": lambda things: (things["speed"] == 0) & (things["length"] == 5),
        "debris": lambda things: things["length"] == 2,
        "lane-closure": lambda things: (things["length"] == 2) & (things["y"] != 4),
        "wrong-way": lambda things: things["heading"] > 3,
        "hard-braking": lambda things: (things["speed"] < 8) & (things["past"][:, 0, 3] > 10),
    }
    actions = [SLOWER] + [IDLE] * 12
    plain = [scene[~scene.ego["crashed"]] for scene in play("hazards", actions, hazards={})]
    for mix, sign in signs.items():
        assert sign(seen(play(mix, actions))).any(), mix
        assert not sign(seen(plain)).any(), mix


def test_a_cut_in_comes_into_the_egos_lane():
    def entries(**config):
        return sum(
            (
                (np.abs(scene.objects["y"] - scene.ego["y"][:, None]) < 2)
                & (np.abs(scene.objects["past"][..., 0, 1] - scene.ego["y"][:, None]) > 3)
                & (np.abs(scene.objects["x"] - scene.ego["x"][:, None]) < 40)
            )[scene.visible & ~scene.ego["crashed"][:, None]].sum()
            for scene in play("cut-in", [IDLE] * 10, 64, **config)
        )

    assert entries() > entries(hazards={}) + 10


@pytest.mark.parametrize("mix", ["fog", "sensor-dropout"])
def test_the_car_loses_more_sight_than_the_person(mix):
    simulator = make_simulator(Scenario(f"hitl/{mix}-v0"), 32)
    simulator.reset({row: row for row in range(32)})
    for _ in range(8):
        simulator.step(np.full(32, SLOWER))
    scene, (car, person) = simulator.scene, simulator.state.task.sights(simulator.state.worlds)
    assert (car < 41).any() and (person >= 80).all() and np.allclose(scene.ego["sight"], car)
    assert ((scene.objects["x"] - scene.ego["x"][:, None] <= car[:, None] + 0.01) | ~scene.visible).all()
    assert np.abs(scene.ego["speed"][~scene.ego["crashed"]]).max() < 0.1  # and the ego can stop


def test_held_out_kinds_are_in_the_default_mix_only():
    assert set(MIXES["hazards"]) - set(MIXES["hazards-training"]) == set(HELD_OUT)


@pytest.mark.parametrize(
    ("rates", "message"), [({"debri": 1}, "Did you mean 'debris'"), ({"fog": -1}, "from 0 to"), ({"fog": "a"}, "'a'")]
)
def test_bad_rates_are_refused(rates, message):
    with pytest.raises(hitl.HitlError, match=message):
        gym.make("hitl/hazards-v0", config={"hazards": rates})


@pytest.mark.parametrize("first", ["import gymnasium, hitl", "import hitl; assert 'numba' not in sys.modules"])
def test_environments_register_in_either_order_of_import(first):
    code = f"import sys; {first}; import gymnasium; gymnasium.spec('hitl/wrong-way-v0')"
    subprocess.run([sys.executable, "-c", code], check=True)
