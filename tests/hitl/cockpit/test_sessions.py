"""That marks, episodes and names end up where a person meant them, in real Chromium with scripted keys."""

import re
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import numpy as np
from playwright.sync_api import expect

import hitl
from hitl.cockpit.loop import Cockpit
from hitl.storage.journal import Journal
from hitl.storage.trust_survey import trust_by_participant
from hitl.world_model.risk import Risk

SHORT = {"config": {"vehicles_count": 0, "duration": 3}}


class ForwardedPort:
    """What `ssh -L` does, from another port of this machine to the cockpit's, with a cable to pull."""

    def __init__(self, url):
        self._target, self._listener = ("127.0.0.1", urlsplit(url).port), socket.create_server(("127.0.0.1", 0))
        self.url = f"http://localhost:{self._listener.getsockname()[1]}/?{urlsplit(url).query}"
        self.silent, self.refusing, self._ends = False, False, []
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.refusing = True
        while self._ends:
            with suppress(OSError), self._ends.pop() as end:
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._ends.append(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                if self.refusing:
                    near.close()
                    continue
                self._ends += [near, far := socket.create_connection(self._target)]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if not self.silent:
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)


class LeftIsRisky:
    def score(self, futures):
        scores = np.where(futures.actions == 0, 0.99, 0.0)
        return Risk(scores, lambda row, place: ("other", "A plug-in says so."))


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def drive_to_the_end(page, url, *keys):
    page.goto(url)
    page.get_by_text("Press P to start.").wait_for()
    press(page, *keys, "+", "+", "p")
    page.get_by_text("Press Enter for the next one").wait_for()


def marks(run):
    """The words on each marked row."""
    return {int(mark.sample_id.split("-")[-2]): mark.explanation for mark in run.labels.annotations("cockpit")}


def test_marks_and_words_land_on_the_moment_that_is_shown(page, serve, new_run):
    run = new_run(scenario={"config": {"lanes_count": 1, "vehicles_count": 3, "vehicles_density": 0.6}})
    drive_to_the_end(page, serve(run), "ArrowUp")
    expect(page.locator("#curtain")).to_contain_text("Crashed")
    (crash,) = np.flatnonzero(run.demonstrations().table["crashed"])
    assert crash > 2
    flags, dialog, notice = page.locator("#marks .mark"), page.locator("#explanation"), page.locator("#notice")

    press(page, "b")
    expect(notice).to_contain_text("Marked as bad")
    assert marks(run) == {crash: None}
    press(page, "e")
    expect(dialog).to_contain_text(re.compile(rf"Episode 1 at {crash} s · Person: Hold\s+You marked this"))
    expect(page.locator("#moment")).to_be_visible()
    page.keyboard.type("hit it\n")
    expect(flags).to_have_attribute("title", f"Your mark at {crash} s: hit it")

    press(page, "4")
    expect(page.locator("#replay-title")).to_have_text("Person: Faster")
    press(page, "b")
    expect(flags).to_have_count(2)
    page.locator("#scrub").fill("1")
    press(page, "e")  # just after a mark elsewhere
    expect(page.locator("#moment-name")).to_have_text("Episode 1 at 1 s")
    press(page, "Escape", "e")
    page.keyboard.type("too close")
    press(page, "PageDown", "Enter")
    expect(flags).to_have_count(3)

    flags.first.click()
    page.click("#remove-mark")
    expect(notice).to_contain_text("withdrawn")
    assert marks(run) == {2: "too close", crash: "hit it"}
    expect(flags).to_have_count(2)


def test_episodes_wait_for_a_key_keep_their_numbers_and_can_be_discarded(page, serve, new_run):
    run, curtain = new_run(scenario=SHORT), page.locator("#curtain")
    drive_to_the_end(page, serve(run))
    expect(curtain).to_contain_text("Episode 1 is saved, but you pressed no key in it")
    press(page, "ArrowUp", "x")
    expect(curtain).to_contain_text("Episode 1 is discarded")
    assert run.demonstrations() is None and len(Journal(run.path).read("SELECT * FROM episodes")) == 1
    for number in (2, 3):
        press(page, "Enter")
        expect(curtain).to_contain_text(f"Episode {number} is saved")
    expect(page.locator("[data-count=episodes]")).to_have_text("2")

    press(page, "4")
    listed = page.locator("#episodes button")
    expect(listed).to_have_text([re.compile(rf"Episode {number} · 3 sP01 · .*\d:\d\d") for number in (3, 2)])
    listed.last.click()
    expect(page.locator("#progress")).to_contain_text("Episode 2")
    press(page, "x")
    expect(listed).to_have_text([re.compile("Episode 3")])
    page.select_option("#group", "Discarded")
    expect(listed).to_have_count(2)
    listed.filter(has_text="Episode 1").click()
    expect(page.locator("#progress")).to_contain_text("Episode 1")
    press(page, "x")
    expect(listed).to_have_text([re.compile("Episode 2")])
    assert (len(run.demonstrations().bounds), len(run.folder.discarded_files())) == (2, 1)


def test_through_a_forwarded_port_words_outlast_a_lost_connection(page, serve, new_run, request):
    run = new_run(scenario=SHORT)
    tunnel, unsaved = ForwardedPort(serve(run)), page.locator("#unsaved")
    request.addfinalizer(tunnel.close)
    page.on("dialog", lambda leaving: leaving.accept())
    drive_to_the_end(page, tunnel.url, "ArrowDown")
    assert run.scenario.road.actions[run.demonstrations().table["executed"][0]] == "SLOWER"

    tunnel.silent = True  # the page still takes its connection for open
    press(page, "e")
    page.keyboard.type("into the void\n")
    expect(unsaved).to_contain_text(re.compile("Not saved yet.*Episode 1 at 2 s: “into the void”", re.S))
    tunnel.cut()
    expect(page.locator("#curtain")).to_contain_text("Not connected")
    press(page, "e", "PageUp")
    page.fill("[name=explanation]", "while cut off")
    press(page, "Enter")
    expect(unsaved).to_contain_text("while cut off")
    assert marks(run) == {}

    page.goto("about:blank")
    tunnel.silent = tunnel.refusing = False
    page.goto(tunnel.url)
    expect(page.locator("#marks .mark")).to_have_count(2)
    page.wait_for_function("() => Object.values(sessionStorage).includes('[]')")
    assert marks(run) == {1: "while cut off", 2: "into the void"}
    expect(unsaved).to_be_hidden()
    press(page, "4")
    expect(page.locator("#replay-title")).to_have_text("Person: Slower")


def test_a_late_name_keeps_a_person_whole_and_ending_can_be_cancelled(page, serve, new_run):
    run, notice, curtain = new_run(scenario=SHORT), page.locator("#notice"), page.locator("#curtain")
    drive_to_the_end(page, serve(Cockpit(run)))
    press(page, "b")

    def rename(name):
        page.fill("#participant", name)
        expect(curtain).to_contain_text("Type the name, then press Enter.")
        press(page, "Enter")

    rename("Pta")
    expect(notice).to_contain_text("now Pta's")
    rename("Pat")
    page.get_by_text("It was Pat all along").click()
    expect(notice).to_contain_text("now Pat's")
    assert [mark.annotator for mark in run.labels.annotations("cockpit")] == ["Pat"]

    page.click("#end-session")
    expect(page.locator("#survey")).to_be_visible()
    press(page, "Escape")
    expect(curtain).to_contain_text("Episode 1 is saved")
    rename("Pat")  # unchanged, and still the next key is no letter of it
    press(page, "p")
    expect(curtain).to_contain_text("Episode 2 is saved")
    rename("Sam")
    page.get_by_text("Sam is someone else").click()
    page.get_by_text("Press P to start.").wait_for()
    press(page, "p")
    expect(curtain).to_contain_text("Episode 3 is saved")
    assert [(each["participant"], each["sessions"]) for each in trust_by_participant(run.path)] == [
        ("Pat", 1),
        ("Sam", 1),
    ]


def test_paused_keys_take_nothing_over_and_joint_mode_says_why_a_key_lost(page, serve, own_run, open_tab):
    url = serve(hitl.load(own_run, predictor=LeftIsRisky()))
    page.goto(url)
    page.get_by_text("Press P to start.").wait_for()
    press(page, "3")
    agent = page.locator(".action:has(.agent:visible)").get_attribute("data-action")
    press(page, "ArrowLeft")
    expect(page.locator("#why")).to_contain_text(re.compile(r"0\.99\) is riskier than .*0\.00\)\. The agent's stands"))
    press(page, "ArrowDown" if agent != "SLOWER" else "ArrowUp")
    expect(page.locator("#why")).to_contain_text(re.compile(r"0\.00\) is as risky as .*Ties go to the agent"))

    press(page, "2")
    expect(page.locator("#who")).to_contain_text("The agent is driving")
    page.get_by_text("Press P to start.").wait_for()
    press(page, "ArrowDown")
    expect(page.locator("#notice")).to_contain_text("nothing to take over")
    tab = open_tab(url, page.evaluate("sessionStorage.tab"))  # a script is refused too
    tab.say("press", action="SLOWER")
    assert tab.drive(1)["episode"]["last"]["actor"] != "person"
    assert trust_by_participant(own_run)[0]["unasked_takeovers"] == 0
    tab.say("press", action="SLOWER")
    tab.until(lambda state: state["tally"]["unasked"] == 1)


def test_the_goal_and_the_time_limit_are_on_screen(page, serve, new_run):
    page.goto(serve(new_run(scenario={"name": "two-way"})))
    expect(page.locator("#curtain")).to_contain_text("to the pale stretch of road, within 15 s.")
    expect(page.locator("#progress")).to_have_text("0 of 15 s goal 270 m away")
