"""The whole of a person's part, in real Chromium with scripted keys."""

import re
from datetime import datetime, timedelta

from playwright.sync_api import expect

import hitl
from hitl.envs.steps import PERSON
from hitl.storage.trust_survey import QUESTIONS, trust_by_participant


def test_from_demonstration_through_training_to_takeover(page, launch, tmp_path, tiny_settings):
    path, key = tmp_path / "mine", page.keyboard.press
    url = launch("drive", path, "--no-browser", "--config", tiny_settings, "--participant", "P07")[1]
    page.goto(url)
    ready, decisions = page.get_by_text("Press P to start."), page.locator("[data-count=decisions]")

    ready.wait_for()
    page.evaluate("pad.buttons[12].pressed = true")
    expect(page.locator(".action.pressed")).to_contain_text("Faster")
    key("ArrowDown")
    expect(page.locator(".action.pressed")).to_contain_text("Slower")
    for name in "++p":
        key(name)
    expect(decisions).to_have_text(re.compile(r"[6-9]|\d\d"))
    page.click("#train")
    expect(page.locator("#training h2")).to_have_text(re.compile("finished|failed"))
    run = hitl.load(path)
    assert run.folder.rounds(), (path / "training.log").read_text()
    shown = run.demonstrations().table[run.demonstrations().decisions]
    assert (shown["actor"] == PERSON).all() and run.scenario.road.actions[shown["executed"][0]] == "SLOWER"

    key("2")
    expect(page.locator(".action .agent:visible")).to_have_count(1)
    key("p")
    expect(page.locator("#request")).to_contain_text(re.compile(r"Take over.*\d\.\d s"))
    key("ArrowDown")
    expect(page.locator("#reaction")).to_contain_text(" s")
    expect(page.locator("#last")).to_contain_text("You have the wheel")
    assert page.evaluate("window.sounded")
    key("h")
    expect(page.locator("#who")).not_to_contain_text("You have the wheel")

    key("e")
    page.keyboard.type("<b>too close</b>\n")
    expect(page.locator("#notice")).to_contain_text("Marked as bad")
    key("u")
    expect(page.locator("#notice")).to_contain_text("mark is withdrawn")
    key("4")
    page.locator("#episodes button").last.click()
    page.locator("#events .takeover").first.click()
    expect(page.locator("#replay-title")).to_have_text("Person: Slower")

    page.click("#end-session")
    page.check("[name=q0][value='4']")
    page.get_by_role("button", name="Finish").click()
    expect(page.locator("#notice")).to_contain_text("session is saved")
    expect(page.locator("#report")).to_have_text("Report")
    with page.expect_popup() as opened:
        page.click("#report")
    expect(opened.value.locator("#trust + .card")).to_contain_text(re.compile(r"P07\s*1\s*4\.0"))
    assert "nobody has supervised" not in (path / "report.html").read_text(encoding="utf-8")
    page.close()
    (person,) = trust_by_participant(path)
    assert (person["participant"], person["scores"], person["unasked_takeovers"]) == ("P07", {QUESTIONS[0]: 4}, 0)
    assert person["mean_reaction_time"] > 0 and "P07" in (path / "reaction_times.csv").read_text()
    assert not run.labels.annotations("cockpit") and run.labels.restore()
    assert [mark.explanation for mark in run.labels.annotations("cockpit")] == ["<b>too close</b>"]

    assert len(run.advance("explore")["rounds"]) == len(run.advance("explore")["rounds"]) == 2


def test_a_continuous_road_is_steered_by_held_keys_and_by_the_stick(page, serve, new_run):
    run = new_run(scenario={"name": "racetrack-v1", "config": {"other_vehicles": 0}})
    page.clock.install()
    page.goto(serve(run))
    page.get_by_text("Stay on the road without a crash for 300 s. Press P to start.").wait_for()
    page.clock.pause_at(datetime.now() + timedelta(hours=1))
    lit, names = page.locator(".action.pressed"), run.scenario.road.actions
    page.keyboard.down("ArrowLeft")
    # Its bends need 9 to 19 degrees for several seconds. A held key stays there, and a lifted one eases off.
    for milliseconds, action in ((350, "LEFT_8.6"), (450, "LEFT_17.2"), (2000, "LEFT_17.2")):
        page.clock.run_for(milliseconds)
        expect(lit).to_have_attribute("data-action", action)
    page.keyboard.up("ArrowLeft")
    page.clock.run_for(310)
    expect(lit).to_have_attribute("data-action", "LEFT_8.6")
    page.clock.resume()
    page.evaluate("pad.axes[0] = 0.45")
    expect(lit).to_have_attribute("data-action", "RIGHT_8.6")
    page.keyboard.press("p")
    expect(page.locator("#curtain")).to_contain_text("Left the road")
    page.close()
    steps = run.steps(run.folder.demonstration_files()[:1])
    assert len(steps.decisions) > 2 and {names[k] for k in steps.table["executed"][steps.decisions]} == {"RIGHT_8.6"}
