"""A run that is not whole protects as well as it should, or says why it cannot. Training goes on all the same."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import pytest

import hitl

PEOPLE = Path(__file__).parent / "stored_runs" / "format-1-people"  # three rounds
WAITING = {"demonstration": {"steps": 40}, "labels": {"labeller": "file", "budget": 4, "avoid": ["speed over 27 m/s"]}}


@pytest.fixture(params=["format 1", "format 2"])
def run(request, tmp_path):
    path = shutil.copytree(PEOPLE, tmp_path / "run")
    if request.param == "format 2":
        hitl.load(path).upgrade()
        (path / "summary.json").unlink()
    return path


def remove(path):
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def test_rules_in_words_hold_while_a_run_waits_for_labels(tmp_path):
    run = hitl.train(tmp_path / "run", config=WAITING)
    env = run.guard(gym.make("highway-fast-v0"))
    env.reset(seed=0)
    infos = [env.step(3)[4] for _ in range(5)]
    assert max(info["speed"] for info in infos) < 27
    assert any("speed over 27 m/s" in info["hitl"]["reason"] for info in infos)
    run.labels.add("file", [hitl.Annotation(run.tasks()[0].sample_id, "bad")])
    with pytest.raises(hitl.HitlError, match=r"has not learned yet.*hitl fit"):
        run.evaluate(episodes=1, policy="faster")


@pytest.mark.parametrize(
    "name", ["rounds", "rounds/001", "rounds/002", "rounds/003", "rounds/003/predictor.json", "rounds/003/fit.json"]
)
def test_a_run_that_has_lost_part_of_its_gate_refuses(run, name):
    remove(run / name)
    opened = hitl.load(run)
    uses = [opened.predictor, lambda: opened.guard(gym.make("highway-fast-v0")), opened.calibrate]
    for use in (*uses, lambda: opened.evaluate(episodes=1, policy="faster")):
        with pytest.raises(hitl.HitlError, match=f"{name}.* is missing.*hitl run"):
            use()


def test_a_report_does_not_make_the_run_forget_what_it_lost(run):
    remove(run / "rounds/003")
    assert hitl.report_runs(run)["status"] == "unfinished"
    with pytest.raises(hitl.HitlError, match=r"rounds/003.* is missing"):
        hitl.load(run).shield("self")


def test_an_earlier_agent_never_stands_in_for_a_lost_one(run):
    remove(run / "rounds/003/agent.safetensors")
    with pytest.raises(hitl.HitlError, match=r"003/agent\.safetensors is missing"):
        hitl.load(run).evaluate(episodes=1)


def test_a_lost_calibration_stops_the_mode_that_needs_it(run):
    opened = hitl.load(run)
    (run / "rounds/003/calibration.json").write_text('{"ask_above": 0.01}')
    opened.inventory.update()
    assert opened.shield("intervention").gate.ask_above == 0.01
    remove(run / "rounds/003/calibration.json")
    opened.shield("self")
    with pytest.raises(hitl.HitlError, match=r"calibration\.json is missing.*hitl calibrate"):
        opened.shield("intervention")


def test_a_rule_about_an_unknown_fact_is_refused(run):
    path = run / "rounds/003/predictor.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"avoided": {"fog": [["fog", 1, 2, False]]}}))
    with pytest.raises(hitl.HitlError, match=r'^A rule is about "fog", which neither this version.*facts=\.\.\.\)$'):
        hitl.load(run).predictor()


def test_training_sets_a_broken_round_aside_and_makes_it_again(run):
    remove(run / "rounds/003/predictor.json")
    left, labels = (run / "rounds/003/agent.safetensors").read_bytes(), hitl.load(run).labels.labels()
    resumed = hitl.train(run, until="explore")
    assert (len(resumed.folder.rounds()), resumed.labels.labels()) == (3, labels)
    assert list(resumed.predictor().avoided) == ["speed over 27 m/s"]
    assert (run / "set-aside/1/003/agent.safetensors").read_bytes() == left


def test_a_predictor_given_in_python_must_be_given_again(tmp_path):
    class Calm:
        def score(self, futures):
            return hitl.Risk(futures.collision, lambda *_: ("none", ""))

    settings = {"demonstration": {"steps": 40}, "labels": {"budget": 0}}
    path = hitl.train(tmp_path / "run", config=settings, until="fit", predictor=Calm()).path
    hitl.load(path, predictor=Calm()).shield("self")
    with pytest.raises(hitl.HitlError, match="Give it again"):
        hitl.load(path).shield("self")
    with pytest.raises(hitl.HitlError, match=r"labels\.avoid"):
        hitl.train(tmp_path / "other", config=WAITING, predictor=Calm())
