"""A study's design, orders and table, with scripted participants' outcomes written straight into its records."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hitl.core.errors import HitlError
from hitl.report.study import study_results
from hitl.storage.config import described, parse, parse_as
from hitl.storage.folder import Folder
from hitl.storage.questionnaire import Question, checked_answers
from hitl.storage.study.columns import COLUMNS
from hitl.storage.study.design import MAX_CONDITIONS, Study, StudyCondition, read_study
from hitl.storage.study.records import StudyRecords
from hitl.storage.study.schedule import balanced_orders, schedule

DESIGN = {"name": "s", "conditions": [{"name": "a"}, {"name": "b"}], "trials": [{}, {}]}


@pytest.mark.parametrize("count", range(1, MAX_CONDITIONS + 1))
def test_each_condition_is_equally_often_in_each_place_and_after_each_other(count):
    orders = balanced_orders(count)
    places = Counter(pair for order in orders for pair in enumerate(order))
    neighbours = Counter(pair for order in orders for pair in pairwise(order))
    assert len(places) == count**2 and len(neighbours) == count * (count - 1)
    assert len(set(places.values())) == 1 and len(set(neighbours.values())) <= 1


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(1, 4), st.integers(1, 5), st.integers(0, 50))
def test_everyone_meets_each_trial_once_in_each_condition(conditions, trials, number):
    design = {"conditions": [{"name": str(k)} for k in range(conditions)], "trials": [{}] * trials}
    study = parse_as(Study, DESIGN | design | {"shuffle_trials": True})
    met = [(step.condition.name, step.trial) for step in schedule(study, number)]
    assert sorted(met) == [(str(k), trial) for k in range(conditions) for trial in range(trials)]
    assert schedule(study, number) == schedule(study, number)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"trials": []}, r"from 1 to 100 \[\[trials\]\]"),
        ({"name": "../elsewhere"}, "A study's name"),
        ({"conditions": [{"name": "a"}, {"name": "A "}]}, "Two conditions"),
        ({"conditions": [{"mode": "joint"}]}, "conditions.0.name is missing"),
        ({"conditions": [{"name": "a", "mode": "joint", "policy": "rss"}]}, "only mode = 'intervention'"),
        ({"trials": [{"hazards": ["debri"]}]}, "Did you mean 'debris'"),
        ({"trials": [{"second": 3}]}, "Did you mean 'trials.seconds'"),
        ({"practice": [{"condition": "c"}]}, "Unknown condition 'c'"),
        ({"questions": [{"name": "crashed", "text": "Did you?"}]}, "Two columns"),
    ],
)
def test_a_wrong_design_is_refused_with_its_cause(change, cause):
    with pytest.raises(HitlError, match=cause):
        parse_as(Study, DESIGN | change)


def test_a_policy_is_named_in_any_case_but_a_class_is_not():
    named = [
        StudyCondition(name="a", policy=policy).policy for policy in ("Time-to collision", "Gate", "My-rules.py:Close")
    ]
    assert named == ["time_to_collision", "gate", "My-rules.py:Close"]


def test_answers_are_scored_by_their_scale():
    questions = [Question(name="n", text="?", scale=[-1, 0, 1], required=True), Question(name="w", text="?")]
    assert checked_answers(questions, [1, 1]) == {"n": -1, "w": 1}
    for wrong in ([None, 1], [4, 1], [1, "words"], [1]):
        with pytest.raises(HitlError):
            checked_answers(questions, wrong)


def test_the_documented_study_is_valid_and_every_setting_and_column_is_documented(tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "studies.md").read_text(encoding="utf-8")
    (file := tmp_path / "reasons.toml").write_text(re.findall(r"```toml\n(.*?)```", page, re.S)[0], encoding="utf-8")
    assert read_study(file).name == "reasons"
    names = [*COLUMNS, *(name.rpartition(".")[2] for name in described(Study))]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_a_begun_study_keeps_its_design_and_its_agent(tmp_path):
    run, study = Folder.create(tmp_path, parse({})), parse_as(Study, DESIGN)
    StudyRecords.open(run, parse_as(Study, DESIGN | {"speed": 2}))
    StudyRecords.open(run, study).enrol("S1", scripted=True)
    assert len(StudyRecords.open(run, study).participants()) == 1
    with pytest.raises(HitlError, match="its trials changed"):
        StudyRecords.open(run, parse_as(Study, DESIGN | {"trials": [{}]}))
    (tmp_path / "rounds/001").mkdir(parents=True)
    (tmp_path / "rounds/001/predictor.json").write_text("{}")
    with pytest.raises(HitlError, match="trained further"):
        StudyRecords.open(run, study)


def test_comparisons_pair_whole_blocks_and_never_mix_people_with_scripts(tmp_path):
    records = StudyRecords.open(Folder.create(tmp_path, parse({})), parse_as(Study, DESIGN))

    def take_part(name, scripted, speeds, trials=4):
        participant = records.enrol(name, scripted)
        for place, step in enumerate(participant.steps[:trials]):
            outcome = {"mean_speed": speeds[step.condition.name] + step.trial, "crashed": False, "attempts": 1}
            records.complete(participant, place, outcome)
        return participant

    for number, gain in enumerate((1, 2, 3, 4, 5)):
        take_part(f"S{number}", True, {"a": 10 * number + gain, "b": 10 * number})
    take_part("Left early", True, {"a": 99, "b": 0}, trials=3)
    crashes, speed = study_results(tmp_path)[0]["comparisons"]
    assert (speed["participants"], speed["difference"], speed["means"]) == (5, 3, [23.5, 20.5])
    assert speed["difference_interval"] == pytest.approx([1.0368, 4.9632], abs=1e-4)  # 3 ± 2.776 x 0.7071
    assert (speed["p_value"], speed["adjusted_p_value"]) == (2 / 2**5, 4 / 2**5)
    assert (crashes["difference"], crashes["difference_interval"], crashes["p_value"]) == (0, None, 1)

    records.enrol("S6", True)
    assert take_part("Entered as a person", False, {"a": 1, "b": 8}).steps[0].condition.name == "a"
    (results,) = study_results(tmp_path)
    assert (results["scripted"], results["left_out"], results["comparisons"][1]["difference"]) == (False, 7, -7)
    records.write_table()
    assert len(records.table.read_text(encoding="utf-8-sig").splitlines()) == 1 + 27
