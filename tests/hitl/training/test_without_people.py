"""Runs with less help than usual, down to none, and the simulated person's part in a run on the blind spots."""

import pytest

import hitl
from hitl.annotation.labels.knowing import KnowingLabeller
from hitl.annotation.labels.records import Task
from hitl.envs.blind_spots.person import KnowingPerson
from hitl.storage.config import merged

ALONE = {"demonstration": {"steps": 0}, "exploration": {"rounds": 1}}


def test_a_run_with_no_human_reaches_its_report_and_counts_its_first_driving(tmp_path, tiny):
    settings = merged(tiny, ALONE, {"labels": {"budget": 0}, "scenario": {"name": "blind-spots"}})
    run = hitl.train(tmp_path, config=settings)
    summary, first = run.advance(), run.first_driving()
    assert summary["status"] == "finished" and (tmp_path / "report.html").exists()
    assert summary["demonstration"]["steps"] == summary["labels"] == summary["exploration"]["oracle_queries"] == 0
    assert summary["exploration"]["steps"] == len(run.exploration().decisions) == 256 + len(first.decisions) > 256
    assert summary["exploration"]["crashes"] == run.exploration().table["crashed"].sum()
    with pytest.raises(hitl.HitlError, match="without demonstrations"):
        run.evaluate(episodes=1, policy="cloned")


def test_labels_and_interventions_need_no_demonstrations(tmp_path, tiny):
    gate = {"mode": "joint", "oracle_budget": 50}
    run = hitl.train(
        tmp_path, config=merged(tiny, ALONE, {"gate": gate, "scenario": {"name": "blind-spots"}}), until="explore"
    )
    summary = run.advance("explore")
    assert (summary["labels"], summary["exploration"]["oracle_queries"]) == (24, 50)
    assert isinstance(run.oracle().policy, KnowingPerson)


def judged(ego, words="", poses=(None, None), conditions=""):
    others = [{"description": words, "length": 5.0, "width": 2.0, "heading": 0.0, "solid": True, "poses": list(poses)}]
    car = {"length": 5.0, "width": 2.0, "heading": 0.0, "lane_heading": 0.0, "crashed": False, "off_road": False}
    track = {"period": 1.0, "conditions": conditions, "ego": ego, "others": others, "car": car}
    facts = dict.fromkeys(("time_to_collision", "gap_ahead", "clearance"), 99.0) | {"crashed": 0, "off_road": 0}
    return KnowingLabeller(noise=0).answer(Task("one", "", "IDLE", "", False, facts, lambda: None, track))


STEADY, BRAKING = [[0, 8, 30], [30, 8, 30]], [[0, 8, 30], [27, 8, 25.6]]
MOVING_OVER = [[0, 8, 30], [30, 4.3, 30]]


@pytest.mark.parametrize(
    ("danger", "harmless", "poses", "precaution"),
    [
        ("a pickup with a loose load", "a milk tanker", ([48, 8, 22], [70, 8, 22]), MOVING_OVER),
        ("an escaped pony", "a lamp post", ([70, -4, 0], [70, -4, 0]), BRAKING),
        ("a driver who seems drunk", "a yellow taxi", ([20, 4, 22], [42, 4, 22]), BRAKING),
        ("a bus letting passengers off", "a low brick wall", ([20, 12, 0], [20, 12, 0]), MOVING_OVER),
        ("a fire engine on a call", "a rental car", ([-25, 8, 30], [5, 8, 30]), MOVING_OVER),
    ],
)
def test_the_labeller_objects_only_where_a_danger_gets_no_precaution(danger, harmless, poses, precaution):
    answer = judged(STEADY, danger, poses)
    assert answer.verdict == "bad" and answer.explanation
    assert judged(STEADY, harmless, poses).verdict == judged(precaution, danger, poses).verdict == "good"
    assert judged(STEADY, danger, (None, poses[1])).verdict == "good"  # it was not there to be seen


def test_the_labeller_reads_the_conditions():
    assert judged(STEADY, conditions="freezing rain").verdict == "bad"
    assert (
        judged(BRAKING, conditions="freezing rain").verdict == judged(STEADY, conditions="a dry road").verdict == "good"
    )
