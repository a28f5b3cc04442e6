import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from hitl.agents.drivers import ConstantDriver, RandomDriver
from hitl.core.errors import HitlError
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.envs.scene import MAX_OBJECTS, Scene
from hitl.envs.steps import Steps
from hitl.gating.driving import UNGATED, Drive, Shield
from hitl.gating.gates import SafeSelfExploration
from hitl.world_model.forecast_error import BASELINE, error_by_horizon
from hitl.world_model.futures import every_action
from hitl.world_model.learned.model import LearnedModel
from hitl.world_model.planning.lookahead import Lookahead
from hitl.world_model.risk import DEFAULT_THRESHOLD, CollisionsOnly

HIGHWAY = Scenario("highway-fast-v0")
AGGRESSIVE = Scenario("highway-fast-v0", {"other_vehicles_type": "highway_env.vehicle.behavior.AggressiveVehicle"})


def record(scenario, seeds, driver=None, shield=UNGATED):
    drive = Drive(make_simulator(scenario, len(seeds)), shield, iter(seeds))
    return drive.follow(driver or ConstantDriver("SLOWER")).finish()


@pytest.fixture(scope="module")
def recorded():
    return record(HIGHWAY, range(100))


@pytest.fixture(scope="module")
def held_out():
    return record(HIGHWAY, range(1000, 1020))


@pytest.fixture(scope="module")
def model(recorded):
    model = LearnedModel(Lookahead(), 0)
    model.fit(recorded, 400, 0)
    return model


def test_training_beats_constant_velocity(model, held_out):
    errors = error_by_horizon(held_out, {"trained": model, "untrained": LearnedModel()})
    mean = {name: np.array(values) for name, values in json.loads(json.dumps(errors, allow_nan=False))["mean"].items()}
    assert errors["seconds"] == [1, 2, 3, 4, 5]
    assert (mean["trained"] < 0.75 * np.minimum(mean[BASELINE], mean["untrained"])).all()


def test_it_follows_the_bends_of_a_roundabout():
    scenario, model = Scenario("roundabout-v1"), LearnedModel()
    model.fit(record(scenario, range(100)), 150, 0)
    mean = error_by_horizon(record(scenario, range(1000, 1020)), {"learned": model})["mean"]
    assert mean["learned"][2] < 0.85 * mean[BASELINE][2]  # which exit a car takes is hidden


def test_it_guards_a_random_driver(model):
    shield = Shield(model, CollisionsOnly(), SafeSelfExploration(DEFAULT_THRESHOLD))
    assert record(HIGHWAY, range(2000, 2040), RandomDriver(0)).table["crashed"].sum() >= 30
    assert record(HIGHWAY, range(2000, 2040), RandomDriver(0), shield).table["crashed"].sum() <= 4


def test_members_disagree_more_about_unfamiliar_drivers(model, held_out):
    strange = record(AGGRESSIVE, range(1000, 1020)).scene
    assert model.disagreement(strange).mean() > 1.3 * model.disagreement(held_out.scene).mean()
    futures = model.predict(strange[:5], every_action(strange[:5]))
    assert (futures.uncertainty == model.disagreement(strange[:5])[:, None]).all()


@settings(max_examples=10, deadline=None, derandomize=True)
@given(rows=st.lists(st.integers(0, 199), min_size=1, max_size=6), action=st.integers(0, 4))
def test_answers_do_not_depend_on_the_batch(model, held_out, rows, action):
    some, crowd = held_out.scene[rows], held_out.scene[[*range(300, 362), *rows]]
    alone, together = model.predict(some, np.full((len(rows), 1), action)), model.predict(crowd, every_action(crowd))
    np.testing.assert_array_equal(alone.tracks, together.tracks[62:])
    np.testing.assert_array_equal(alone.collision[:, 0], together.collision[62:, action])
    np.testing.assert_array_equal(alone.uncertainty[:, 0], together.uncertainty[62:, action])


def test_a_forecast_starts_from_the_scene(model, held_out):
    scene = held_out.scene[:8]
    poses = model.forecast(scene, np.full((8, 3), 4))
    assert poses.shape == (8, 4, 1 + MAX_OBJECTS, 4)
    assert (np.isfinite(poses[:, :, 1:]).all(axis=(1, 3)) == scene.visible).all()
    np.testing.assert_array_equal(poses[:, 0, 1:, 0][scene.visible], scene.objects["x"][scene.visible])
    np.testing.assert_allclose(poses[:, 3, 0, 0], held_out.scene.ego["x"][3:11], atol=0.01)


def test_fitting_repeats_exactly_across_a_save(recorded, tmp_path):
    generator, threads = torch.get_rng_state(), torch.get_num_threads()
    first, second = LearnedModel(seed=3), LearnedModel(seed=3)
    for each in (first, second):
        each.fit(recorded, 5, 1)
    second.save(tmp_path / "half.safetensors")
    second = LearnedModel.load(tmp_path / "half.safetensors", Lookahead())
    for name, each in (("a", first), ("b", second)):
        each.fit(recorded, 5, 2)
        each.save(tmp_path / name)
    assert (
        (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes() != (tmp_path / "half.safetensors").read_bytes()
    )
    assert torch.equal(generator, torch.get_rng_state())
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("damage", ["missing", "cut", "other", "nan"])
def test_a_damaged_file_is_refused(model, tmp_path, damage):
    path = tmp_path / "model.safetensors"
    model.save(path)
    if damage == "missing":
        path.unlink()
    elif damage == "cut":
        path.write_bytes(path.read_bytes()[:1000])
    elif damage == "other":
        save_file({"weight": torch.zeros(2)}, path)
    else:
        save_file({name: weights * torch.nan for name, weights in load_file(path).items()}, path)
    with pytest.raises(HitlError, match="does not hold a learned world model"):
        LearnedModel.load(path)


def test_an_empty_road_and_an_empty_batch():
    steps, model = record(Scenario("highway-fast-v0", {"vehicles_count": 0}), range(2)), LearnedModel()
    model.fit(steps, 5, 0)
    futures = model.predict(steps.scene, every_action(steps.scene))
    assert not futures.collision.any()
    assert not futures.uncertainty.any()
    assert error_by_horizon(steps, {"learned": model})["seconds"] == []
    nothing = Steps(Scene.empty(HIGHWAY.road, 0), steps.table[:0])
    assert model.predict(nothing.scene, every_action(nothing.scene)).collision.shape == (0, 5)
    assert error_by_horizon(nothing, {"learned": model})["mean"] == {"learned": [], BASELINE: []}
