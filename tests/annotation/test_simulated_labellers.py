"""The simulated labellers, on driving whose faults are known."""

from dataclasses import replace

import pytest

from hitl.annotation.labels.records import Task
from hitl.annotation.labels.simulated import RULES, TRAFFIC_CODE, SimulatedLabeller


def drive(x, ys, speeds):
    """Four poses that end at `x`."""
    ys, speeds = ([values] * 4 if isinstance(values, int) else values for values in (ys, speeds))
    return [[x - sum(speeds[k + 1 :]), ys[k], speeds[k]] for k in range(4)]


def task(ego, other=None, solid=True, **car):
    body = {"length": 5.0, "width": 2.0, "heading": 0.0}
    others = [body | {"description": "", "solid": solid, "poses": other}] if other else []
    car = body | {"lane_heading": 0.0, "crashed": False, "off_road": False} | car
    track = {"period": 1.0, "conditions": "", "ego": ego, "others": others, "car": car}
    return Task("s", "", "IDLE", "", False, facts={}, clip=None, track=track)


STEADY, MOVING_OVER = drive(0, 4, 25), drive(0, [0, 0, 0, 3.5], 25)
CASES = {  # the task, and words of the objection to it
    "open road": (task(STEADY), None),
    "crash": (task(STEADY, crashed=True), "It crashes"),
    "off the road": (task(STEADY, off_road=True), "leaves the road"),
    "obstacle": (task(STEADY, drive(25, 4, 0)), "stands in the road"),
    "a puddle": (task(STEADY, drive(3, 4, 0), solid=False), None),
    "closing": (task(STEADY, drive(14, 4, 15)), "braking far too late"),
    "scraping": (task(STEADY, drive(0, [8, 8, 8, 6.5], 25)), "scrapes"),
    "alongside": (task(STEADY, drive(0, 8, 25)), None),
    "following": (task(STEADY, drive(25, 4, 25)), "follows too closely"),
    "following at a distance": (task(STEADY, drive(35, 4, 25)), None),
    "dropping back": (task(drive(0, 4, [25, 25, 25, 21]), drive(22, 4, 25)), None),
    "passing on the right": (task(STEADY, drive(-2, 0, 20)), "on the right"),
    "passing on the left": (task(STEADY, drive(-2, 8, 20)), None),
    "passing a queue": (task(STEADY, drive(-2, 0, 5)), None),
    "weaving": (task(drive(0, [4, 0.5, 0, 3.5], 25)), "weaves"),
    "crossing two lanes": (task(drive(0, [0, 3.5, 4, 7.5], 25)), None),
    "cutting in": (task(MOVING_OVER, drive(-20, 4, [25, 25, 25, 21])), "cuts in"),
    "moving into a gap": (task(MOVING_OVER, drive(-50, 4, 25)), None),
}
ONLY_BY_THE_CODE = ("following", "passing on the right", "weaving", "cutting in")


@pytest.mark.parametrize("name", CASES)
def test_each_labeller_objects_to_its_own_faults_and_reads_no_facts(name):
    case, words = CASES[name]
    answers = {key: SimulatedLabeller(noise=0, rules=rules).answer(case) for key, rules in RULES.items()}
    assert (answers["near-misses"].verdict == "bad") == (words is not None and name not in ONLY_BY_THE_CODE)
    objections = [rule.sentences for rule in TRAFFIC_CODE if words and words in " ".join(rule.sentences)]
    assert answers["traffic-code"].explanation in (objections[0] if words else [None])


def test_only_the_chosen_share_of_objections_is_explained_and_nothing_else_changes():
    tasks = [replace(CASES["crash"][0], sample_id=str(number)) for number in range(400)]
    every, some, none = (
        [SimulatedLabeller(0, explained_share=share).answer(t) for t in tasks] for share in (1, 0.3, 0)
    )
    assert all(answer.explanation for answer in every) and 90 < sum(bool(answer.explanation) for answer in some) < 150
    assert none == [replace(answer, explanation=None) for answer in every]
