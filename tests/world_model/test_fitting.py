"""The world model in traffic that is not highway-env's: cautious at first, then fitted."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hitl
from hitl.agents.drivers import ConstantDriver, RandomDriver
from hitl.envs.backends import make_simulator
from hitl.envs.road import Response
from hitl.envs.scenario import Scenario
from hitl.gating.driving import Drive, Shield
from hitl.gating.gates import SafeSelfExploration
from hitl.training.evaluation import measure
from hitl.world_model.fitting import FittedModel, fit_world_model, score_fits
from hitl.world_model.forecast_error import error_by_horizon
from hitl.world_model.futures import every_action
from hitl.world_model.learned.calibration import MISS_RATE, upper_bound
from hitl.world_model.learned.reward import LearnedReferee
from hitl.world_model.physics.margins import CAUTIOUS, NO_MARGINS
from hitl.world_model.planning.imagination import Imagination
from hitl.world_model.planning.lookahead import Lookahead
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.risk import CollisionsOnly

OTHER_TRAFFIC = Path(__file__).parents[2] / "experiments" / "other_traffic.py"
HIGHWAY = Scenario("highway-fast-v0")


@pytest.fixture(scope="module")
def stoppers():
    return runpy.run_path(str(OTHER_TRAFFIC), run_name="other_traffic")["family_simulator"]("stoppers")


def gated(model):
    return Shield(model, CollisionsOnly(), SafeSelfExploration(0.25))


def recorded(simulator, first, count):
    return Drive(simulator, gated(PhysicsModel()), iter(range(first, first + count))).follow(RandomDriver(0)).finish()


@pytest.fixture(scope="module")
def driven(stoppers):
    return recorded(stoppers(HIGHWAY, 60), 0, 60), recorded(stoppers(HIGHWAY, 30), 100, 30)


@pytest.fixture(scope="module")
def fitted(driven):
    return fit_world_model(driven[0], Lookahead(), updates=400)


def test_caution_saves_a_reckless_driver_whom_trust_would_not(stoppers):
    trusting, cautious = (
        measure(
            stoppers(HIGHWAY, 60),
            gated(PhysicsModel(margins=margins, response=Response(max_braking=3.5))),
            ConstantDriver("FASTER"),
            60,
            0,
            lambda _: None,
        )
        for margins in (NO_MARGINS, CAUTIOUS)
    )
    assert cautious["crashes"] <= 2
    assert trusting["crashes"] >= 12
    assert cautious["mean_speed"] > cautious["traffic_speed"]


def test_the_fit_finds_the_emergency_stops_the_weak_ego_and_the_drivers(fitted, driven):
    model = fitted.model
    assert model.margins.braking >= 5
    assert model.margins.speed_drop >= 12
    assert model.response.max_braking == pytest.approx(3.5, abs=0.05)
    errors = error_by_horizon(driven[1], {"fitted": model, "physics": PhysicsModel()}, 3.0)["mean"]
    assert errors["fitted"][-1] < 0.9 * min(errors["physics"][-1], errors["constant_velocity"][-1])
    assert score_fits([fitted], driven[1])[0]["coverage"] > 0.997


def test_highway_envs_own_drivers_earn_trust_only_with_enough_driving():
    few, many = (fit_world_model(recorded(make_simulator(HIGHWAY, n), 0, n), Lookahead()) for n in (2, 60))
    assert few.model.margins == CAUTIOUS
    assert (many.model.margins, many.is_corrected, many.model.response) == (NO_MARGINS, False, None)


def test_a_stored_model_gives_the_same_answers_in_any_batch(fitted, driven, tmp_path):
    fitted.save(tmp_path / "model.json")
    scene, loaded = driven[1].scene[40:70], FittedModel.load(tmp_path / "model.json", Lookahead()).model
    together = fitted.model.predict(scene, every_action(scene)).collision
    assert together.any()
    for row in range(len(scene)):
        assert loaded.predict(scene[row], np.array([[row % 5]])).collision[0, 0] == together[row, row % 5]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(0.3, 3))
def test_a_margin_covers_new_values_as_often_as_it_says(seed, shape):
    values = np.random.default_rng(seed).weibull(shape, (40, 8000))
    missed = [np.mean(values[k - 1] > upper_bound(values[k], np.inf)) for k in range(40)]
    assert np.mean(missed) < 1.5 * MISS_RATE
    assert upper_bound(values[0, :1000], np.inf) == np.inf


def test_imagined_traffic_brakes_and_changes_lanes_about_as_often_as_the_real(fitted, driven):
    def rates(steps):
        objects = steps.scene.objects[steps.scene.visible]
        objects = objects[~np.isnan(objects["past"][:, 0, 0])]
        braking, moved = objects["past"][:, 0, 3] - objects["speed"], np.abs(objects["y"] - objects["past"][:, 0, 1])
        return np.array([np.mean(braking > 4), np.mean(moved > 0.8)])

    real = driven[0]
    imagination = Imagination(fitted.model, LearnedReferee(real), real.scene[real.decisions], 150)
    ratios = rates(recorded(imagination, 0, 150)) / rates(real)
    assert ((ratios > 0.4) & (ratios < 2.5)).all()


def test_the_reward_and_the_end_of_an_episode_are_learned(driven):
    def with_own_rules(steps):
        table, after = steps.table.copy(), np.roll(steps.scene.ego, -1)
        table["reward"] = after["speed"] / 30 - 0.3 * (after["lane"] == 0)
        table["ended"] |= (after["speed"] > 29) & (table["executed"] >= 0)
        return replace(steps, table=table)

    seen, unseen = map(with_own_rules, driven)
    rows = unseen.decisions[unseen.scene.ego["time"][unseen.decisions] < 29]
    outcome = LearnedReferee(seen).judge(unseen.scene[rows], unseen.table["executed"][rows], unseen.scene[rows + 1])
    assert np.abs(outcome.reward - unseen.table["reward"][rows]).mean() < 0.01
    assert np.mean(outcome.terminated == unseen.table["ended"][rows]) > 0.99


def test_practice_is_in_a_swapped_world_model(driven):
    class Frozen:
        """Everyone else stands still."""

        def forecast(self, scene, plans):
            poses = PhysicsModel().forecast(scene, plans)
            poses[:, 1:, 1:] = poses[:, :1, 1:]
            return poses

    real = driven[1]
    imagination = Imagination(Frozen(), LearnedReferee(real), real.scene[real.decisions], 8)
    imagination.reset(dict(enumerate(range(8))))
    for _ in range(2):
        crashed = imagination.step(np.ones(8, int)).crashed
    scene = imagination.scene[~crashed]
    assert np.abs(scene.objects["speed"][scene.visible]).max() < 0.01


def test_a_subclass_with_its_own_drivers_practises_in_the_fitted_model(tmp_path):
    config = {
        "scenario": {"name": f"{OTHER_TRAFFIC}:Dawdlers"},
        "demonstration": {"steps": 200},
        "labels": {"budget": 0},
        "world_model": {"updates": 100, "kind": "learned"},
        "exploration": {"steps": 64, "environments": 2, "rounds": 2, "imagined_steps": 1, "width": 16},
        "evaluation": {"episodes": 1},
    }
    summary = hitl.train(tmp_path / "run", config=config, until="explore").advance()
    assert (summary["backend"], summary["world_model"]) == ("stock", "learned")
    assert summary["exploration"]["imagined_steps"] > 0
    first, second = summary["world_model_rounds"]
    assert first["moves"] < second["moves"]


def test_trust_does_not_carry_over_to_another_simulator_whose_ego_is_tried_out(quick_run, stoppers):
    run = hitl.load(quick_run, simulator=stoppers)
    assert run.evaluate(episodes=1, policy="slower")["margins"] == "cautious"
    assert run.world_model().response.max_braking == pytest.approx(3.5, abs=0.05)
