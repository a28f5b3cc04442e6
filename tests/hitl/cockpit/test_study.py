"""Studies from sign-in to the report. Every participant here is scripted."""

import csv
import json
import re

import httpx
import pytest
from playwright.sync_api import expect

import hitl
from hitl.agents.drivers import ConstantDriver
from hitl.cockpit.episode import Episode, Staging
from hitl.cockpit.study_loop import StudyCockpit
from hitl.envs.steps import GATE
from hitl.storage.config import parse_as
from hitl.storage.study.design import Study, read_study
from hitl.takeover.study_setup import prepare_study

STUDY = """
instructions = "Keep <b>safe</b>."
speed = 4
conditions = [{ name = "told" }, { name = "untold", reasons = false }]
practice = [{ seconds = 1 }]
trials = [{ name = "=short", seconds = 2 }]
questions = [
    { name = "trust", text = "I trusted it.", scale = [0, 1, 2, 3], required = true },
    { name = "remarks", text = "Anything else?", kind = "text", after = "study" },
]
"""
RULE = """
class Standing:
    def score(self, moment):
        return (moment.scene.visible & (abs(moment.scene.objects["speed"]) < 1)).any(axis=1)

    def reason(self, moment):
        return "Something stands there."
"""


def rows_of(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_scripted_participants_go_through_a_study_and_see_nothing_of_each_other(
    page, launch, serve, open_tab, own_run, tmp_path
):
    (file := tmp_path / "pilot study.toml").write_text(STUDY)
    process, url = launch("drive", own_run, "--study", file, "--no-browser")
    curtain, key = page.locator("#curtain"), page.keyboard.press

    def sign_in(code):
        page.locator("#code:visible").fill(code)
        key("Enter")

    def drive(place):
        expect(curtain).to_contain_text(re.compile(f"{place}Keep <b>safe</b>.*Press P to start", re.S))
        risks_shown = page.locator(".action .risk:visible").count() > 0
        key("p")
        expect(curtain).to_contain_text("Press Enter to go on")
        key("Enter")
        return risks_shown

    def answer(point):
        page.locator("#survey[open]").get_by_label(point, exact=True).check()
        page.get_by_role("button", name="Go on").click()

    page.goto(url)
    sign_in("S1")
    assert drive("Practice 1 of 1") and drive("Block 1 of 2, trial 1 of 1")
    expect(page.locator("#survey")).to_contain_text("I trusted it.")
    watched = open_tab(url, "another").until(lambda state: state["seat"] == "watcher")
    assert (watched["episode"], watched["surveying"]) == (None, None) and "S1" not in json.dumps(watched)
    for path in ("/groups", "/episodes", "/replay", "/marks", "/report"):
        assert httpx.get(url.replace("/?", f"{path}?"), trust_env=False, timeout=60).status_code == 404
    process.kill()
    process.wait()

    run = hitl.load(own_run)
    cockpit = StudyCockpit(run, prepare_study(run, read_study(file)))
    cockpit.report.request = lambda: None  # it is written once, below
    page.goto(serve(cockpit))
    sign_in("s1")
    answer("3")
    assert not drive("Block 2 of 2, trial 1 of 1")
    answer("0")
    page.get_by_label("Anything else?").fill("=1+1")
    page.get_by_role("button", name="Go on").click()
    expect(page.locator("#sign-in")).to_contain_text("That was the whole study")
    assert "S1" not in page.inner_text("body") and not page.locator("textarea").count()
    sign_in("S1")
    expect(page.locator("#sign-in")).to_contain_text("has finished")

    sign_in("S2")
    assert not drive("Practice 1 of 1") and not drive("Block 1 of 2, trial 1 of 1")
    answer("1")
    assert drive("Block 2 of 2, trial 1 of 1")
    answer("2")
    expect(page.locator("#survey")).to_contain_text("Anything else?")

    rows = rows_of(own_run / "studies/pilot-study/trials.csv")
    assert [[row[name] for name in ("participant", "block", "condition", "trust", "remarks")] for row in rows] == [
        ["S1", "1", "told", "3", "'=1+1"],
        ["S1", "2", "untold", "0", "'=1+1"],
        ["S2", "1", "untold", "1", ""],
        ["S2", "2", "told", "2", ""],
    ]
    same = ("scripted", "trial", "seconds", "attempts", "seed", "return")  # hands off, so the driving is too
    assert {tuple(row[name] for name in same) for row in rows} == {
        ("1", "'=short", "2.0", "1", "1000", rows[0]["return"])
    }
    assert not run.folder.supervision_files()
    page.goto(f"file://{hitl.report_runs(own_run)['page']}")
    text = page.inner_text("body")
    assert "Scripted participants: 1 finished of 2 who began" in text
    assert re.search(r"I trusted it\.\t2\t2\.50\t0\.50\t\+2\.00\n-10\.71 to \+14\.71\s+0\.500", text)


def test_a_trial_that_a_break_cuts_short_is_begun_again_and_says_so(new_run, serve, open_tab):
    run = new_run(scenario={"config": {"vehicles_count": 0}})
    design = {
        "name": "s",
        "speed": 4,
        "conditions": [{"name": "a", "mode": "manual"}],
        "trials": [{"seconds": 9}],
    }
    cockpit = StudyCockpit(run, setup := prepare_study(run, parse_as(Study, design)))
    cockpit.report.request = lambda: None
    url = serve(cockpit)
    first = open_tab(url, "first")
    first.say("participant", name="S1", scripted=True)
    first.drive(1)
    first.socket.close()

    second = open_tab(url, "second")  # maybe someone else's
    assert second.until(lambda state: state["seat"] != "watcher")["episode"] is None
    second.say("claim")
    second.say("participant", name="S1", scripted=True)
    assert second.until(lambda state: state["episode"])["episode"]["count"] == 0
    second.say("press", action="SLOWER")
    second.say("resume")
    second.until(lambda state: state["tally"]["decisions"] == 9)
    (row,) = setup.records.rows()
    assert (row["attempts"], row["result"], row["person_share"], row["seconds"]) == (2, "success", 1, 9)
    assert 20 <= row["mean_speed"] < 21 and len(list(setup.records.path.glob("demonstrations/*"))) == 2


def test_hazards_fall_due_policies_ask_and_hidden_reasons_are_not_sent(own_run, tmp_path):
    (tmp_path / "rule.py").write_text(RULE)
    ruled = {"policy": f"{tmp_path / 'rule.py'}:Standing"}
    conditions = [{"name": "told"} | ruled, {"name": "untold", "reasons": False} | ruled]
    trials = [{"hazards": "debris", "seconds": 14}, {"hazards": ["sensor dropout"], "seconds": 14}]
    study = parse_as(Study, {"name": "s", "tuning_episodes": 8, "conditions": conditions, "trials": trials})
    run = hitl.load(own_run)
    setup, again = prepare_study(run, study), prepare_study(run, study)
    threshold = setup.policies["told"].threshold
    assert setup.policies["untold"].threshold == again.policies["told"].threshold == threshold and not setup.familiar

    def begin(trial, reasons):
        staging = Staging(tmp_path, trial.scenario, trial.seed, "intervention", setup.policies["told"], False, reasons)
        episode = Episode(run, "intervention", setup.agent, 1, staging)
        while episode.count < trial.hazard_at:
            assert not episode.needs_help
            episode.step()
            episode.look_ahead()
        return episode, episode.recent[episode.count - 1]["vehicles"]

    episode, drawn = begin(setup.trials[0], reasons=True)
    assert [2.0, 2.0] in [vehicle["size"] for vehicle in drawn]  # as early as the car sees it
    assert episode.needs_help and episode.outlook["actor"] == "gate"
    assert episode.outlook["reason"] == "Something stands there."

    episode, drawn = begin(setup.trials[1], reasons=False)
    assert episode.steps.scene.ego["sight"][-1] == 8 and len(drawn) > 1 + episode.steps.scene.ego["objects"][-1]
    assert not re.search("risk|paths|stands", json.dumps(episode.view()))


@pytest.mark.parametrize(
    ("gate", "expected"),
    [("intervention", (True, True, "success")), ("self", (False, True, "success")), ("off", (False, False, "crashed"))],
)
def test_a_conditions_gate_asks_or_corrects_or_does_neither(new_run, gate, expected):
    run, asked = new_run(scenario={"config": {"lanes_count": 1, "vehicles_count": 1, "duration": 8}}), False
    episode = Episode(run, "intervention", ConstantDriver("FASTER"), 1, Staging(run.path, run.scenario, 0, gate))
    while not episode.result:
        asked |= episode.needs_help
        episode.step()
        episode.look_ahead()
    assert (asked, GATE in episode.steps.table["actor"], episode.result) == expected
    assert "nan" not in episode.last["why"]


def test_a_study_is_refused_before_anyone_sits_down(new_run):
    run, design = new_run(scenario={"name": "merge"}), {"name": "s", "conditions": [{"name": "a"}], "trials": [{}]}
    for change, cause in (
        ({"trials": [{"hazards": ["fog"]}]}, "staged on the compiled straight highway"),
        ({"trials": [{"seconds": 5}]}, "length of an episode of merge is fixed"),
        ({"conditions": [{"name": "a", "policy": "predicter"}]}, "Did you mean 'predictor'"),
        ({}, "no agent yet"),
    ):
        with pytest.raises(hitl.HitlError, match=cause):
            prepare_study(run, parse_as(Study, design | change))
    assert not (run.path / "studies").exists()
