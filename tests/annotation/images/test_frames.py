"""Rendered frames in flagging and in the anomaly predictor."""

import json
from dataclasses import replace

import gymnasium as gym
import highway_env  # noqa: F401
import numpy as np
import pytest

import hitl
from hitl.annotation.flagging.candidates import samples_of_decision
from hitl.annotation.flagging.samples import CLIP_OBJECTS
from hitl.annotation.images.models import encoder as encoders
from hitl.annotation.images.models.embedding import unit
from hitl.world_model.futures import every_action
from hitl.world_model.planning.next_scene import moments_after
from hitl.world_model.predictor.frames import UNDECIDED, Camera
from hitl.world_model.predictor.judgements import Judgements
from hitl.world_model.predictor.learning import fit_predictor
from hitl.world_model.risk import DEFAULT_THRESHOLD, TOLERATED


class Rows:
    """A frame encoder that sees how yellow each band of the picture is, and so which lane the ego is in."""

    seen = 0

    def __call__(self, frames):
        self.seen += len(frames)
        return unit(np.array([np.asarray(frame.resize((1, 12)), float)[:, 0] @ [1, 0, -1] + 17 for frame in frames]))


@pytest.fixture(scope="module")
def run(quick_run):
    return hitl.load(quick_run)


def fit(run, bad, **options):
    samples, camera = run.samples()[: len(bad)], Camera(Rows(), run.physics)
    frames = camera.see(samples.road, samples.judged_poses(), samples.intangible())
    fitted = fit_predictor(Judgements.of_labels(samples.moments, bad), run.senses, frames=frames, **options)
    return replace(fitted, camera=Camera(Rows(), run.physics))


def futures_of(run):
    steps = run.demonstrations()
    scene = steps.scene[steps.decisions[::40]]
    return run.physics.predict(scene, every_action(scene))


def test_the_frame_that_is_scored_is_the_one_that_was_labelled(run):
    samples, steps = run.samples(), run.demonstrations()
    first_round = np.array([name.startswith("r1-") and "detour" not in name for name in samples.ids])
    samples = samples[samples.predicted & first_round][:5]
    camera = Camera(lambda drawn: np.array([np.asarray(one, float) for one in drawn]), run.physics)
    frames = (
        camera.see(samples.road, samples.judged_poses(), samples.intangible()),
        camera.foresee(steps.scene[samples.rows], samples.actions),
    )
    assert np.abs(frames[0] - frames[1]).mean() < 0.1 < np.abs(frames[0][0] - frames[0][1]).mean()


def test_a_marker_is_not_drawn_as_a_car_in_a_labelled_frame_or_a_scored_one(run):
    steps, camera = run.demonstrations(), Camera(lambda drawn: np.array(drawn, float), run.physics)
    ahead = steps.scene.objects["x"] - steps.scene.ego["x"][:, None]
    row = next(row for row in steps.decisions if (steps.scene.visible[row] & (np.abs(ahead[row] - 15) < 5)).any())
    action, frames = (int(steps.table["executed"][row]) + 1) % 5, []
    for intangible in (False, True):
        steps.scene.objects["intangible"] = intangible
        samples = samples_of_decision(steps, row, [action], run.physics)
        frames.append(camera.see(samples.road, samples.judged_poses(), samples.intangible()))
        assert np.abs(frames[-1] - camera.foresee(steps.scene[[row]], np.array([action]))).mean() < 0.1
        assert samples.intangible().sum() == intangible * min(steps.scene.visible[row].sum(), CLIP_OBJECTS)
    assert np.abs(frames[0] - frames[1]).mean() > 0.1


def test_frames_alone_learn_a_rule_and_say_so(run):
    predictor, futures = fit(run, run.samples().facts["lane"][:60] == 0, frames_alone=True), futures_of(run)
    risk, safe = predictor.score(futures), futures.collision == 0
    left = futures.facts["lane"] == 0
    assert ((risk.score > DEFAULT_THRESHOLD) == left)[safe].mean() > 0.9
    assert "frame looks like" in risk.explain(*np.argwhere(safe & left & (risk.score > DEFAULT_THRESHOLD))[0])[1]
    assert predictor.camera.encode.seen == (futures.collision <= TOLERATED).sum()
    assert predictor.quality["brier"] == predictor.quality["brier_by"]["frames"]


def test_with_both_only_undecided_actions_cost_a_frame(run):
    predictor, futures = fit(run, run.samples().facts["gap_ahead"][:12] < 20), futures_of(run)
    moments, chance = moments_after(futures), predictor.judge(futures)[0]
    by_text, votes = (each(moments).reshape(chance.shape) for each in (predictor.disapproval, predictor.committee.vote))
    undecided = (np.abs(votes - 0.5) <= 0.5 - UNDECIDED) & (futures.collision <= TOLERATED)
    assert 0 < predictor.camera.encode.seen == undecided.sum() < undecided.size
    assert np.array_equal(chance != by_text, undecided)


def test_a_run_flags_fits_and_guards_with_a_real_encoder(tmp_path, small_clip):
    settings = {
        "demonstration": {"steps": 60},
        "labels": {"budget": 24, "noise": 0.3},
        "embeddings": {"flagging": "Frames", "predictor": "frames", "image_encoder": small_clip},
        "world_model": {"updates": 0},
    }
    run = hitl.load(hitl.train(tmp_path / "run", config=settings, until="fit").path, trust=True)
    reasons = " ".join(run.samples().why)
    assert "Its frame is unlike" in reasons
    assert "Its description" not in reasons
    assert not any("--" in name for name in run.samples().ids)
    assert any(json.loads(run.folder.latest("predictor.json").read_text())["frame_probe"][1])
    env = run.guard(gym.make("highway-fast-v0"))
    env.reset(seed=1)
    steps = run.demonstrations()
    futures = run.physics.predict(steps.scene[:4], every_action(steps.scene[:4]))
    assert (run.predictor().judge(futures)[0].ravel() != run.predictor().disapproval(moments_after(futures))).any()
    assert 0 < env.step(1)[4]["hitl"]["risk"] <= 1


def test_frames_name_the_extra_that_they_need(tmp_path, monkeypatch):
    monkeypatch.setattr(encoders, "find_spec", lambda _: None)
    settings = {"demonstration": {"steps": 10}, "embeddings": {"predictor": "both"}}
    with pytest.raises(hitl.HitlError, match=r"pip install.*vision"):
        hitl.train(tmp_path / "run", config=settings, until="flag")
