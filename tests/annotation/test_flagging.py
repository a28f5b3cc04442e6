import json
from itertools import count

import numpy as np
import pyarrow.parquet as pq
import pytest

from hitl.agents.drivers import ConstantDriver
from hitl.annotation.flagging.candidates import measure_surprise
from hitl.annotation.flagging.samples import Samples
from hitl.annotation.flagging.selection import SPOT_CHECK, choose_samples
from hitl.annotation.labels.simulated import SimulatedLabeller
from hitl.envs.backends import make_simulator
from hitl.envs.render.svg import svg
from hitl.envs.scenario import Scenario
from hitl.envs.steps import Steps
from hitl.envs.track import track_of
from hitl.gating.driving import UNGATED, Drive
from hitl.world_model.language.encoders import SentenceEncoder
from hitl.world_model.language.rules import Condition
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.predictor.judgements import Judgements
from hitl.world_model.predictor.learning import fit_predictor
from hitl.world_model.predictor.rulebook import Senses, broken

ENCODER, MODEL = SentenceEncoder(), PhysicsModel(margins=NO_MARGINS)


def record(decisions, scenario="highway-fast-v0"):
    """A driver with one habit: it brakes and stays in its lane."""
    drive = Drive(make_simulator(Scenario(scenario), min(10, decisions)), UNGATED, count())
    return drive.follow(ConstantDriver("SLOWER"), decisions).finish()


@pytest.fixture(scope="module")
def steps():
    return record(400)


@pytest.fixture(scope="module")
def samples(steps):
    return choose_samples(steps, MODEL, ENCODER, 300, prefix="demo", seed=0)


def test_samples_cover_what_the_driver_never_does(samples):
    facts = samples.facts
    cells = np.column_stack([samples.actions, facts["lane"], facts["speed"] > 25, facts["gap_ahead"] > 30])
    assert len(np.unique(cells, axis=0)) >= 45  # of 60
    assert len(set(samples.ids)) == 300
    assert facts["crashed"].mean() < 0.05
    assert not samples.predicted[samples.why == SPOT_CHECK].any()
    assert len(set(samples.why)) >= 4


def test_a_clip_shows_the_outcome_that_is_described(samples):
    for task in samples.tasks():
        clip = task.clip()
        assert clip.poses[clip.judged_at + 1, 0, 3] == pytest.approx(task.facts["speed"], abs=0.01)
        assert (np.diff(clip.poses[:, 0, 0]) > 0).all()
        assert clip.judged_at == len(task.track["ego"]) - 2
        assert (clip.action, clip.predicted) == (task.action, task.predicted)


def test_a_track_runs_from_six_decisions_before_the_action_to_just_after_it(steps, samples):
    times = samples.steps.scene.ego["time"][samples.steps.bounds[:, 1] - 1]
    for task, row, time in zip(samples.tasks(), samples.rows, times, strict=True):
        track, clip = json.loads(json.dumps(task.track, allow_nan=False)), task.clip()
        assert len(track["ego"]) == min(round(time), 6) + 2
        assert {len(other["poses"]) for other in track["others"]} == {len(track["ego"])}
        for frame in (-2, -1):
            shown = clip.poses[clip.judged_at + 2 + frame][:, [0, 1, 3]]
            assert track["ego"][frame] == pytest.approx(shown[0], abs=0.01)
            assert np.nanmin(np.abs(shown - track["others"][0]["poses"][frame]).max(axis=1)) < 0.01
        assert task.predicted or track == track_of(steps, row)


def test_samples_repeat_and_survive_saving(steps, samples, tmp_path):
    choose_samples(steps, MODEL, ENCODER, 300, prefix="demo", seed=0).save(tmp_path / "samples.parquet")
    again = Samples.load(tmp_path / "samples.parquet", samples.road)
    assert again.tasks() == samples.tasks()
    assert svg(again.clip(7)) == svg(samples.clip(7))


def test_a_jump_is_the_greatest_surprise(steps):
    scene, row = steps.scene[np.arange(len(steps.scene))], steps.bounds[0, 1] - 1
    scene.objects["x"][row + 1, 0] += 30
    surprise = measure_surprise(Steps(scene, steps.table), steps.decisions, MODEL)
    assert steps.decisions[surprise.argmax()] == row


def test_a_later_round_asks_near_the_boundary(steps, samples):
    first = samples[:40]
    predictor = fit_predictor(Judgements.of_labels(first.moments, first.facts["gap_ahead"] < 33), Senses(ENCODER))
    later = choose_samples(steps, MODEL, ENCODER, 40, prefix="demo", seed=0, predictor=predictor, earlier=first)
    assert len(set(Samples.concatenate([first, later]).ids)) == 80
    near = [np.mean(np.abs(part.facts["gap_ahead"] - 33) < 8) for part in (later, samples)]
    assert near[0] > 1.5 * near[1]


@pytest.mark.parametrize("scenario", ["highway-fast-v0", "intersection-v2"])
def test_a_budget_larger_than_the_recording(scenario):
    few = choose_samples(record(1, scenario), MODEL, ENCODER, 50, prefix="x", seed=0)
    assert 0 < len(few) == len(set(few.ids)) <= 50


def test_the_simulated_labeller_answers_by_task_and_seed(samples):
    def verdicts(tasks, **options):
        labeller = SimulatedLabeller(**options)
        labeller.submit(tasks)
        return {answer.sample_id: answer.verdict for answer in labeller.collect()}

    tasks = samples.tasks()
    true, noisy = verdicts(tasks, noise=0), verdicts(tasks, noise=0.2)
    assert noisy == verdicts(tasks[::-1], noise=0.2) != verdicts(tasks, noise=0.2, seed=1)
    assert 0.13 < np.mean([true[name] != noisy[name] for name in true]) < 0.27
    assert any(true[task.sample_id] == "bad" and not task.facts["crashed"] for task in tasks)
    assert all(true[task.sample_id] == "good" for task in tasks if task.facts["clearance"] > 15)


def test_a_sample_keeps_the_six_decisions_before_it_and_no_facts(steps, samples, tmp_path):
    samples.save(tmp_path / "samples.parquet")
    assert "gap_ahead" not in pq.read_schema(tmp_path / "samples.parquet").names
    kept = Samples.load(tmp_path / "samples.parquet", samples.road).steps
    for index, (first, closing) in enumerate(kept.bounds):
        times, frame = kept.scene.ego["time"][first : closing + 1], samples.poses[index][samples.judged_at[index]]
        assert times == pytest.approx(np.arange(max(round(times[-2]) - 6, 0), round(times[-2]) + 2))
        assert kept.scene.ego["x"][closing - 1] == pytest.approx(frame[0, 0])
        assert kept.table["executed"][closing - 1] == samples.actions[index]
    assert np.array_equal(kept.scene.ego["past"], samples.steps.scene.ego["past"], equal_nan=True)
    samples[:0].save(tmp_path / "none.parquet")
    assert Samples.load(tmp_path / "none.parquet", samples.road).tasks() == []


def test_steps_come_back_with_the_history_that_the_sensor_gave(steps, tmp_path):
    steps.save(tmp_path / "steps.parquet")
    again = Steps.load(tmp_path / "steps.parquet", steps.scene.road).scene
    assert np.array_equal(again.ego["past"], steps.scene.ego["past"], equal_nan=True)
    assert np.array_equal(again.objects["past"], steps.scene.objects["past"], equal_nan=True)


def test_samples_show_what_the_demonstrator_seldom_does_such_as_speeding_up_after_a_lane_change(samples):
    lately = {"when": "earlier", "seconds": 3.0}
    for side in (Condition("lane_change", low=1, **lately), Condition("lane_change", high=0, **lately)):
        assert broken((Condition("acceleration", low=2), side), samples.moments).sum() >= 10
