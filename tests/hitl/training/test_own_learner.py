"""The loop closes around any learner: recording behind the guard, flagging more, and raising the budget and rounds."""

import json
import shutil
import subprocess
import sys
from itertools import islice
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.wrappers import vector as wrappers

import hitl
from hitl.envs import seeds
from hitl.gating import driving_log
from hitl.gating.metrics import counts
from hitl.storage import guarded_driving
from hitl.storage.config import merged
from hitl.storage.summary import summarise

ROAD = "highway-fast-v0"


def drive(envs, steps, seed=0):
    """Drive at random, close, and return the counts and the sum of rewards that the learner saw."""
    envs.reset(seed=seed)
    envs.action_space.seed(0)
    seen = np.zeros(4)
    for _ in range(steps):
        _, rewards, _, _, info = envs.step(envs.action_space.sample())
        changed = (info["hitl"]["proposed"] != info["hitl"]["executed"]).reshape(envs.num_envs, -1).any(axis=1)
        seen += info["_hitl"].sum(), info["crashed"].sum(), changed.sum(), rewards.sum()
    envs.close()
    return dict(zip(("steps", "crashes", "overrides"), seen[:3], strict=True)), seen[3]


def recorded(run):
    return run.steps(run.folder.guarded_files())


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_recorded_driving_is_exploration_with_its_crashes_and_replaces_nothing(own_run, monkeypatch):
    monkeypatch.setattr(driving_log, "SAVE_DECISIONS", 50)
    run = hitl.load(own_run)
    before, files = summarise(run), contents(own_run)
    halved = wrappers.TransformReward(hitl.make_vec(ROAD, 6), lambda rewards: rewards / 2)
    told, reward = drive(run.guard(halved, "off", record=True), 30, seed=[0, 0, 1, 2, 3, 5])
    assert told["crashes"] > 5
    assert len(run.folder.guarded_files()) > 2
    assert files.items() <= contents(own_run).items()
    steps, after = recorded(run), summarise(run)
    assert told.items() <= after["guarded"].items() == counts(steps).items()
    assert after["exploration"]["crashes"] == before["exploration"]["crashes"] + told["crashes"]
    assert len(run.exploration().decisions) == after["exploration"]["steps"]
    assert after["demonstration"] == before["demonstration"]
    assert steps.table["reward"].sum() == pytest.approx(2 * reward, 1e-5)
    for first, closing in steps.bounds:
        assert steps.scene.ego["time"][first : closing + 1].tolist() == list(range(closing + 1 - first))
    assert list(seeds.evaluation_episodes(0, 2, run.seen_seeds())) == [4, 6]
    assert run.evaluate(episodes=1, policy="faster") == run.evaluate(episodes=1, policy="faster", seed=4)


def test_every_kind_of_guard_records_the_same_episodes(own_run):
    run, parts = hitl.load(own_run), []
    for config in ({"duration": 4}, {"duration": 4, "observation": {"type": "LidarObservation"}}, None):
        known = set(run.folder.guarded_files())
        single = config is None
        env = gym.make(ROAD, config={"duration": 4}) if single else hitl.make_vec(ROAD, 1, config)
        env = run.guard(env, record=True)
        for seed, steps in ((7, 4), (None, 2), (7, 1)):
            env.reset(seed=seed)
            for _ in range(steps):
                env.step(3 if single else [3])
        env.close()
        parts.append(run.steps(set(run.folder.guarded_files()) - known))
    for steps in parts:
        assert [seeds.seed_of(int(each)) for each in steps.table["episode"][steps.bounds[:, 0]]] == [7, None, 7]
        for name in ("executed", "risk", "reward", "ended", "success"):
            np.testing.assert_allclose(steps.table[name], parts[0].table[name], atol=1e-5)
        np.testing.assert_allclose(steps.scene.objects["x"], parts[0].scene.objects["x"], atol=1e-3)


def test_a_long_drive_keeps_fewer_scenes_and_still_counts_everything(own_run, monkeypatch):
    monkeypatch.setattr(driving_log, "SAVE_DECISIONS", 100)
    monkeypatch.setattr(guarded_driving, "KEPT_WHOLE", 100)
    run = hitl.load(own_run)
    told, _ = drive(run.guard(hitl.make_vec(ROAD, 16), "off", record=True), 40)
    assert told.items() <= summarise(run)["guarded"].items()
    assert 100 < len(recorded(run).decisions) < 0.7 * told["steps"]
    assert set(range(16)) <= run.seen_seeds()


def test_driving_is_saved_when_a_script_forgets_to_close(own_run):
    script = "import hitl, sys; e = hitl.load(sys.argv[1]).guard(hitl.make_vec('highway-fast-v0', 2), record=True)"
    subprocess.run([sys.executable, "-c", f"{script}; e.reset(); e.step([1, 1])", own_run], check=True)
    assert len(recorded(hitl.load(own_run)).decisions) == 2


def test_other_traffic_is_not_recorded(own_run):
    run, dense = hitl.load(own_run), {"vehicles_density": 2}
    for env in (gym.make(ROAD, config=dense), hitl.make_vec(ROAD, 2, dense)):
        with pytest.raises(hitl.HitlError, match="only in its own traffic"):
            run.guard(env, record=True)
    assert not run.folder.guarded_files()


def test_continuous_driving_keeps_its_overrides(tmp_path):
    config = {"action": {"type": "ContinuousAction"}, "vehicles_count": 1, "duration": 5}
    settings = {"scenario": {"config": config}, "demonstration": {"steps": 5}}
    run = hitl.train(tmp_path / "run", config=settings, until="demonstrate")
    told, _ = drive(run.guard(hitl.make_vec(ROAD, 2, config), record=True), 8)
    assert told["overrides"]
    assert told.items() <= counts(recorded(run)).items()


def test_more_samples_come_from_that_driving_and_the_run_learns_from_their_labels(tmp_path, tiny):
    settings = merged(tiny, {"exploration": {"rounds": 1}})
    run = hitl.train(tmp_path / "run", config=settings, until="explore")
    labels, samples = run.labels.labels(), contents(run.path / "samples")
    drive(run.guard(hitl.make_vec(ROAD, 4), record=True), 20)
    summary = run.flag(10)
    assert (summary["flagged"], summary["labels"], run.config.labels.budget) == (34, 24, 34)
    more = run.samples(run.folder.extra_batches())
    assert set(more.steps.table["episode"]) <= set(recorded(run).table["episode"])
    again = hitl.train(run.path, config=settings)  # the first command still continues it
    assert [each["labels"] for each in summarise(again)["rounds"]] == [24, 34]
    assert set(labels) < set(run.labels.labels())
    assert samples.items() < contents(run.path / "samples").items()
    assert "Guarded, your own learner" in (run.path / "report.html").read_text()
    copy = run.path / "config.toml"
    copy.write_text(copy.read_text().replace("rounds = 1", "rounds = 3"))
    raised = summarise(hitl.train(run.path, config={"labels": {"budget": 40}}, until="explore"))
    assert [each["labels"] for each in raised["rounds"]] == [24, 34, 40]
    assert summarise(hitl.train(run.path, until="explore")) == raised
    for lower in ({"labels": {"budget": 30}}, {"exploration": {"rounds": 2}}):
        with pytest.raises(hitl.HitlError, match="can be raised"):
            hitl.train(run.path, config=lower)


def test_a_run_waits_for_people_to_label_the_added_samples(own_run, cli, tmp_path):
    for name in ("run.json", "config.toml"):
        (own_run / name).write_text((own_run / name).read_text().replace('"simulated"', '"file"', 1))
    assert json.loads(cli("flag", own_run, "--more", 5, "--json").stdout)["flagged"] == 305
    run = hitl.load(own_run)
    assert len(run.advance("fit")["rounds"]) == 2
    tasks = json.loads((own_run / "tasks.json").read_text())
    added = list(islice((task.sample_id for task in run.tasks() if task.sample_id.startswith("m1-")), 2))
    assert set(added) <= {task["data"]["sample_id"] for task in tasks}
    assert not (own_run / "rounds" / "003").exists()
    run.labels.add("file:mine.csv", [hitl.Annotation(added[0], "bad"), hitl.Annotation(added[1], "good")])
    run.advance("fit")
    assert (own_run / "rounds" / "003" / "fit.json").exists()


@pytest.mark.parametrize(("more", "message"), [(0, "from 1"), (2.5, "whole number"), (10**6, "20000")])
def test_a_bad_number_of_samples_changes_nothing(own_run, more, message):
    before = (own_run / "run.json").read_text()
    with pytest.raises(hitl.HitlError, match=message):
        hitl.load(own_run).flag(more)
    assert (own_run / "run.json").read_text() == before


def test_a_run_of_format_1_flags_more_once_even_if_stopped_and_exports_what_a_guard_drove(tmp_path):
    stored = Path(__file__).parents[1] / "storage" / "stored_runs" / "format-1"
    run = hitl.load(shutil.copytree(stored, tmp_path / "run"))
    labels, flagged = run.labels.labels(), len(run.tasks())
    run.folder.add_to_budget(3)  # and then stopped
    assert run.flag(3)["flagged"] == flagged + 3
    assert run.labels.labels() == labels
    envs = hitl.make_vec(run.scenario.env_id, 1, run.scenario.config)
    drive(run.guard(envs, "off", record=True), 40, seed=4)
    hitl.export_run(run, only=["tables", "minari"])
    episodes = pd.read_csv(run.path / "export" / "tables" / "episodes.csv").query("phase == 'guarded'")
    assert episodes["seed"].notna().tolist() == [True] + [False] * (len(episodes) - 1) != [True]
    dataset = run.path / "export" / "minari" / "guarded-v0"
    assert hitl.import_demonstrations(tmp_path / "other", dataset)["episodes"] == 1
