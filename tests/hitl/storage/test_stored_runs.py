"""Runs that released versions wrote must open, whole, in every later one. Never regenerate these folders.

Version 0.2.0 wrote both. In `format-1-people` a script worked the cockpit after two rounds, and a third round followed.
`format-1-people.json` is what that version then read from it.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import hitl
from hitl.storage.journal import Journal
from hitl.storage.trust_survey import trust_by_participant
from hitl.world_model.facts.measures import observed_facts

STORED = Path(__file__).parent / "stored_runs"
SOURCE = Path(__file__).parents[3]
THEN = json.loads((STORED / "format-1-people.json").read_text())


@pytest.fixture
def format_1(tmp_path):
    return hitl.load(shutil.copytree(STORED / "format-1", tmp_path / "run"))


@pytest.fixture
def people(tmp_path):
    return shutil.copytree(STORED / "format-1-people", tmp_path / "people")


def contents(run):
    return {path.relative_to(run).as_posix(): path.read_bytes() for path in run.rglob("[!.]*") if path.is_file()}


def assert_as_it_was(path):
    run = hitl.load(path)
    for task, then in zip(run.tasks(), THEN["tasks"], strict=True):
        # A summary is worded afresh from the facts, so only its figures must be the same.
        assert task.summary.rpartition("(")[2] == then["summary"].rpartition("(")[2]
        now = {name: getattr(task, name) for name in then} | {"summary": then["summary"]}
        assert now | {"facts": {name: task.facts[name] for name in then["facts"]}} == then
    labels = [[each.sample_id, each.verdict, list(each.categories), each.explanation] for each in run.labels.labels()]
    assert labels == THEN["labels"]
    assert run.agent.act(run.exploration().scene).tolist() == THEN["actions"]
    predictor, moments = run.predictor(), run.samples().moments
    enforced = predictor.disapproval(moments)
    assert (enforced == (np.array(THEN["disapproval"]) >= 0.5)).all()
    assert np.maximum(enforced, predictor.committee.vote(moments)) == pytest.approx(THEN["disapproval"])
    assert len(run.demonstrations().decisions) == 99
    assert len(run.steps(run.folder.supervision_files()).decisions) == 9
    assert [answer["score"] for answer in Journal(path).read("SELECT score FROM answers")][:2] == [5, 5]
    assert len(trust_by_participant(path)) == 1


def derived_facts(samples):
    after = samples.steps.bounds[:, 1]
    return observed_facts(samples.steps.scene[after - 1], samples.steps.scene[after], samples.actions)


def test_format_1_opens_whole(format_1):
    assert len(format_1.demonstrations().decisions) == 60
    assert len(format_1.exploration().decisions) == 64
    assert [task.sample_id for task in format_1.tasks() if task.clip()] == list(format_1.samples().ids)
    assert len(format_1.labels.labels()) == 24
    assert format_1.evaluate(episodes=3)["crashes"] == 0


def test_format_1_trains_on(people):
    run = hitl.load(people)
    run.labels.add("file", [hitl.Annotation(run.tasks()[1].sample_id, "bad", ("other",), "Too bold.")])
    assert len(hitl.train(people, until="explore").folder.rounds()) == 4
    assert json.loads((people / "run.json").read_text())["format"] == 2


def test_a_read_only_run_opens_and_reading_changes_nothing(people):
    before = contents(people)
    for path in (people, *people.rglob("*")):
        path.chmod(path.stat().st_mode & ~0o222)
    try:
        assert_as_it_was(people)
    finally:
        subprocess.run(["chmod", "-R", "u+w", people], check=True)
    assert contents(people) == before


def test_an_upgrade_that_is_stopped_at_any_write_loses_nothing(people, tmp_path, monkeypatch):
    unbroken = shutil.copytree(people, tmp_path / "unbroken")
    before, replace = contents(people), os.replace
    hitl.load(unbroken).upgrade()
    changed = {name for name, content in contents(unbroken).items() if before.get(name) != content}
    assert changed == {"run.json", "inventory.json", *(name for name in before if name.startswith("samples/"))}
    for stop_at in sorted(changed, key=lambda name: (not name.startswith("samples"), name)):

        def stopped(partial, path, stop_at=stop_at):
            if Path(path) == people / stop_at:
                raise KeyboardInterrupt
            replace(partial, path)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(os, "replace", stopped)
            hitl.load(people).upgrade()
        assert json.loads((people / "run.json").read_text())["format"] == 1
        assert_as_it_was(people)
    hitl.load(people).upgrade()
    assert contents(people) == contents(unbroken)
    assert_as_it_was(people)


def test_the_scenes_of_format_1_samples_are_found_again(people):
    samples = hitl.load(people).samples()
    assert (samples.imagined_from < samples.judged_at).any() and not samples.predicted.all()
    for name in THEN["tasks"][0]["facts"]:
        assert derived_facts(samples)[name] == pytest.approx(samples.facts[name], rel=0.01, abs=0.02), name
    first, closing = samples.steps.bounds.T
    judged_at = np.rint(samples.steps.scene.ego["time"][closing - 1])
    assert (closing - 1 - first == np.minimum(judged_at, 6)).all()


def test_samples_whose_driving_was_deleted_are_rebuilt_from_their_clips(people):
    whole = hitl.load(people).samples()
    for name in ("rounds", "demonstrations", "supervision"):
        shutil.rmtree(people / name)
    hitl.load(people).upgrade()
    samples = hitl.load(people).samples()
    assert samples.tasks() == whole.tasks()
    for name in ("lane", "speed", "gap_ahead", "clearance"):
        assert derived_facts(samples)[name] == pytest.approx(whole.facts[name], rel=0.01, abs=0.02), name


# A later version of the package: a new fact, new fields in every stored record, and a longer history.
GROWTH = {
    "world_model/facts/measures.py": {
        "\nFACTS = record(\n": '\nFACTS = record(\n    speed_twice="f4",\n',
        "    out.vehicles_nearby = 0\n": "    out.vehicles_nearby = 0\n    out.speed_twice = 2 * me.speed\n",
    },
    "envs/scene.py": {
        "\nEGO = record(": '\nEGO = record(pedal_and_wheel="2f4",',
        "\nOBJECT = record(": '\nOBJECT = record(mass="f4", ',
        "\nHISTORY = ": "\nHISTORY = 3 + ",
    },
    "envs/steps.py": {"\nSTEP = record(": '\nSTEP = record(remark="U8",'},
    "envs/columns.py": {'{"ego_past": ': '{"object_mass": 1500.0, "ego_past": '},
}
IN_THE_LATER_VERSION = """
import json, sys, numpy as np, hitl
for path in sys.argv[1:]:
    run = hitl.load(path)
    samples, steps, predictor = run.samples(), run.demonstrations(), run.predictor()
    assert np.allclose(samples.facts["speed_twice"], 2 * samples.facts["speed"], atol=0.01)
    assert (steps.scene.objects["mass"][steps.scene.visible] == 1500).all()
    assert not steps.scene.ego["pedal_and_wheel"].any() and set(steps.table["remark"]) == {""}
    ego = steps.scene.ego
    assert (ego["past"][8, :5, 0] == ego["x"][7:2:-1].astype("f4")).all()
    chances = predictor.disapproval(samples.moments)
    reasons = [predictor._precedents.cite(0, facts, "") for facts in samples.facts[chances >= 0.5]]
    print(json.dumps([[task.summary for task in run.tasks()], chances.tolist(), reasons]))
"""


def test_runs_survive_a_version_with_more_facts_and_fields(people, tmp_path):
    package = tmp_path / "later" / "hitl"
    folders = ("agents", "annotation", "envs", "world_model")
    shutil.copytree(SOURCE / "hitl", package, ignore=shutil.ignore_patterns("__pycache__", *folders))
    for name in folders:
        shutil.copytree(SOURCE / name, package / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name, edits in GROWTH.items():
        text = (package / name).read_text()
        for old, new in edits.items():
            assert text.count(old) == 1, old
            text = text.replace(old, new)
        (package / name).write_text(text)
    run = hitl.load(people)
    run.upgrade()
    fresh = hitl.train(
        tmp_path / "fresh", config={"demonstration": {"steps": 100}, "labels": {"budget": 20}}, until="fit"
    )
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    command = [sys.executable, "-P", "-c", IN_THE_LATER_VERSION, people, fresh.path]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for each, line in zip((run, fresh), result.stdout.splitlines(), strict=True):
        moments, predictor = each.samples().moments, each.predictor()
        chances = predictor.disapproval(moments)
        reasons = [list(predictor._precedents.cite(0, row, "")) for row in moments.facts[chances >= 0.5]]
        assert json.loads(line) == [[task.summary for task in each.tasks()], chances.tolist(), reasons]
