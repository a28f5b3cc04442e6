import numpy as np
import pytest

from hitl.agents.drivers import ConstantDriver, RandomDriver
from hitl.envs.backends import make_simulator
from hitl.envs.compiled.simulator import make_task
from hitl.envs.road import Driver
from hitl.envs.scenario import Scenario
from hitl.envs.steps import Steps
from hitl.gating.driving import UNGATED, Drive, Shield
from hitl.gating.gates import SafeSelfExploration
from hitl.training.evaluation import measure
from hitl.world_model.facts.measures import observed_facts
from hitl.world_model.futures import every_action
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.imagination import Imagination
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.risk import CollisionsOnly

TRUSTING = PhysicsModel(margins=NO_MARGINS)
HIGHWAY = Scenario("highway-fast-v0")


def gated(model):
    return Shield(model, CollisionsOnly(), SafeSelfExploration(0.25))


@pytest.fixture(scope="module")
def steps():
    return Drive(make_simulator(HIGHWAY, 8), UNGATED, iter(range(40))).follow(RandomDriver(0)).finish()


def test_a_random_driver_behind_the_gate_hardly_crashes():
    on, off = (
        measure(make_simulator(HIGHWAY, 200), each, RandomDriver(0), 200, 0, lambda _: None)
        for each in (gated(TRUSTING), UNGATED)
    )
    assert on["crash_rate"] <= 0.01 < 0.9 < off["crash_rate"]
    assert on["override_rate"] < 0.2
    assert on["mean_speed"] > 23


def test_an_answer_does_not_depend_on_the_batch(steps):
    scene, model = steps.scene[steps.decisions[:30]], TRUSTING
    together = model.predict(scene, every_action(scene)).collision
    for row in range(len(scene)):
        assert model.predict(scene[row], np.array([[row % 5]])).collision[0, 0] == together[row, row % 5]


def test_traffic_that_goes_beyond_earned_margins_is_counted():
    own, other = (
        measure(make_simulator(where, 10), gated(TRUSTING), ConstantDriver("SLOWER"), 20, 0, lambda _: None)
        for where in (HIGHWAY, Scenario("highway-fast-v0", driver=Driver(time_gap=3.0)))
    )
    assert own["episodes_beyond_margins"] <= 1 < 15 < other["episodes_beyond_margins"] <= 20


def test_predicted_facts_are_close_to_what_followed(steps):
    rows = steps.decisions[~steps.table["crashed"][steps.decisions]]
    predicted = TRUSTING.predict(steps.scene[rows], steps.table["executed"][rows, None]).facts[:, 0]
    real = observed_facts(steps.scene[rows], steps.scene[rows + 1])
    np.testing.assert_allclose(predicted["speed"], real["speed"], atol=1e-3)
    near = real["gap_ahead"] < 100
    assert np.median(np.abs(predicted["gap_ahead"][near] - real["gap_ahead"][near])) < 0.2


def test_imagined_episodes_start_from_recorded_scenes(steps):
    starts = steps.scene[steps.decisions]
    imagination = Imagination(TRUSTING, make_task(HIGHWAY), starts, 6)
    imagination.reset(dict(enumerate(range(6))))
    assert np.isin(imagination.scene.ego["x"], starts.ego["x"]).all()


def test_recorded_steps_hold_whole_episodes_and_survive_a_round_trip(steps, tmp_path):
    assert len(steps.bounds) == 40
    assert steps.table["ended"][steps.bounds[:, 1] - 1].all()
    np.testing.assert_allclose(np.diff(steps.scene.ego["time"])[steps.decisions], 1.0)
    steps.save(tmp_path / "steps.parquet")
    loaded = Steps.load(tmp_path / "steps.parquet", HIGHWAY.road)
    for name in steps.table.dtype.names:
        np.testing.assert_array_equal(loaded.table[name], steps.table[name])
    for name in steps.scene.objects.dtype.names:
        np.testing.assert_array_equal(loaded.scene.objects[name], steps.scene.objects[name])
