"""A rule that only the labels know, from tasks.json to stock highway-env."""

import json
import shutil

import gymnasium as gym
import highway_env  # noqa: F401
import numpy as np
import pytest

import hitl
from hitl.cli import app


def breaks_the_rule(lane, speed):
    return lane == 2 and speed > 23


def drive(env, episodes=5):
    random, broken, reasons = np.random.default_rng(0), [], []
    for seed in range(episodes):
        env.reset(seed=seed)
        done = False
        while not done:
            _, _, crashed, truncated, info = env.step(int(random.integers(5)))
            assert not crashed
            car, done = env.unwrapped.vehicle, truncated
            broken.append(breaks_the_rule(car.lane_index[2], car.speed))
            reasons.append(info["hitl"]["reason"])
    return np.mean(broken), reasons


def test_imported_labels_change_how_any_agent_drives(cli, tmp_path):
    config = {"demonstration": {"steps": 500}, "labels": {"labeller": "file"}, "world_model": {"updates": 0}}
    run = hitl.train(tmp_path / "run", config=config)
    before, _ = drive(run.guard(gym.make("highway-fast-v0")))
    rows = ["sample_id,verdict,category,explanation"]
    for data in (task["data"] for task in json.loads((run.path / "tasks.json").read_text())):
        bad = breaks_the_rule(data["lane"], data["speed"])
        rows.append(data["sample_id"] + (",bad,other,Too quick for the slow lane" if bad else ",good,,"))
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    assert cli("label", "import", run.path, tmp_path / "labels.csv").returncode == 0
    hitl.train(run.path, until="fit")
    after, reasons = drive(hitl.load(run.path).guard(gym.make("highway-fast-v0")))
    assert after < before / 4
    assert any("Too quick for the slow lane" in reason for reason in reasons)


@pytest.mark.parametrize("verdicts", [("good", "bad"), ("bad",)])
def test_fifty_labels_overrule_the_simulated_labeller(quick_run, tmp_path, verdicts):
    run = hitl.load(shutil.copytree(quick_run, tmp_path / "run"))
    given = {task.sample_id: "bad" if task.facts["lane"] == 0 else "good" for task in run.tasks()[:50]}
    rows = [f"{sample},{verdict},Not in the left lane" for sample, verdict in given.items() if verdict in verdicts]
    (tmp_path / "mine.csv").write_text("\n".join(["sample_id,verdict,explanation", *rows]))
    app(["label", "import", str(run.path), str(tmp_path / "mine.csv")])
    predictor, facts = hitl.train(run.path, until="fit").predictor(), run.samples().facts
    objects = predictor.disapproval(run.samples().moments) >= 0.5
    assert objects[facts["lane"] == 0].mean() > 0.95
    assert objects[facts["lane"] > 0].mean() < 0.1
    crashes = sum(steps.table["crashed"].sum() for steps in (run.demonstrations(), run.exploration()))
    assert sum(example.facts["crashed"] for example in predictor.examples) == crashes
    assert {example.explanation for example in predictor.examples} - {None} == {"Not in the left lane"}

    app(["label", "withdraw", str(run.path), "--source", "mine.csv"])
    assert run.labels.labelled_by_people() == set()
    app(["label", "restore", str(run.path)])
    assert len(run.labels.labelled_by_people()) == len(rows)


def test_a_rule_in_words_is_shown_and_then_kept(cli, tmp_path):
    config = {"demonstration": {"steps": 300}, "labels": {"avoid": ["the left lane"]}, "world_model": {"updates": 0}}
    run = hitl.train(tmp_path / "run", config=config, until="fit")
    result = cli("rule", "the left lane", "--run", run.path, "--clips", tmp_path / "clips", "--show", 3, "--json")
    shown = json.loads(result.stdout)
    assert shown["reading"] == "lane 0"
    assert ["leftmost" in scene["summary"] for scene in shown["matched"] + shown["spared"]] == [True] * 3 + [False] * 3
    assert len(list((tmp_path / "clips").glob("*.svg"))) == 6
    env = run.guard(gym.make("highway-fast-v0", config={"initial_lane_id": 1, "vehicles_count": 0}))
    env.reset(seed=0)
    decision = env.step(0)[-1]["hitl"]
    assert env.unwrapped.vehicle.lane_index[2] != 0
    assert 'avoid "the left lane"' in decision["reason"]


def test_a_run_says_how_it_reads_each_rule_before_it_drives(tmp_path, caplog):
    config = {"demonstration": {"steps": 10}, "labels": {"avoid": ["no undertaking"]}}
    with caplog.at_level("INFO", logger="hitl"):
        hitl.train(tmp_path / "run", config=config, until="demonstrate")
    assert any('"no undertaking" as: something passed by the car, to the left' in line for line in caplog.messages)


def test_a_rule_in_words_keeps_its_first_reading_unless_that_was_backwards(tmp_path):
    config = {
        "demonstration": {"steps": 60},
        "labels": {"budget": 0, "avoid": ["tailgating"]},
        "world_model": {"updates": 0},
        "exploration": {"steps": 32, "imagined_steps": 0, "environments": 1, "rounds": 2},
    }
    first = hitl.train(tmp_path, config=config, until="fit").folder.latest("predictor.json")
    stored = json.loads(first.read_text())
    stored["avoided"]["tailgating"] = [["speed", 99.0, 100.0, False]]  # as if another version had read it
    first.write_text(json.dumps(stored))
    run = hitl.train(tmp_path, until="explore")
    assert run.folder.latest("predictor.json") != first
    assert run.predictor().avoided["tailgating"][0].fact == "speed"

    last = run.folder.latest("predictor.json")
    stored = json.loads(last.read_text())
    stored["avoided"]["tailgating"] = [["time_gap", 1.0, float("inf"), False]]
    last.write_text(json.dumps(stored))
    assert str(hitl.train(tmp_path, until="fit").predictor().avoided["tailgating"][0]) == "time gap under 1 s"
