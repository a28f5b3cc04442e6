import json
from urllib.parse import urlsplit

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

import hitl
from hitl.cockpit.loop import Cockpit
from hitl.cockpit.server import serving
from hitl.core.errors import HitlError
from hitl.storage.journal import Journal
from hitl.storage.trust_survey import trust_by_participant

EMPTY_ROAD = {"config": {"vehicles_count": 0, "duration": 300}}


def test_only_the_printed_url_and_our_own_page_are_answered(new_run, serve, open_tab):
    url = serve(run := new_run())
    bare, web = url.split("/?")[0], httpx.Client(trust_env=False, timeout=60)
    assert urlsplit(url).hostname == "127.0.0.1" and web.get(url).status_code == 200
    for path in ("/", "/?token=wrong", "/?token=%C3%A9", "/groups", "/docs"):
        assert web.get(bare + path).status_code == 403
    assert web.get(url.replace("/?", "/replay?") + "&file=../run.json&row=0").status_code == 404
    for address, origin in ((f"{bare}/?token=wrong", bare), (url, "http://elsewhere.example"), (url, "null")):
        with pytest.raises(InvalidStatus, match="403"):
            open_tab(address, origin=origin)
    assert open_tab(url, origin=bare).until(lambda state: state["seat"] == "driver")
    with pytest.raises(HitlError, match="open already"), serving(Cockpit(run)):
        pass


def test_malformed_and_oversized_messages_harm_nothing(new_run, serve, open_tab):
    url = serve(new_run())
    tab = open_tab(url)
    wrong = ["", "{", "[" * 4000, b"\xff", '{"type": "press", "action": 7}', '{"type": "speed", "speed": NaN}']
    for text in [*wrong, '{"type": "mark", "file": "\\ud800", "row": 0}', '{"type": "answers", "scores": [[9]]}']:
        tab.socket.send(text)
        assert "not understood" in tab.until(lambda state: state["refused"])["refused"]
    tab.say("mode", mode="joint")
    assert tab.until(lambda state: "no agent" in state["notice"]["text"])["mode"] == "demonstrate"
    watcher = open_tab(url)
    tab.socket.send("x" * 100_000)
    with pytest.raises(ConnectionClosed, match="1009"):
        tab.until(lambda state: False)
    watcher.until(lambda state: state["seat"] == "vacant")
    watcher.say("claim")
    assert watcher.drive(1)["seat"] == "driver"


def test_one_tab_drives_and_its_leaving_pauses_until_it_returns(new_run, serve, open_tab):
    url = serve(new_run(scenario=EMPTY_ROAD))
    driver = open_tab(url, "first")
    driver.drive(1)
    watcher = open_tab(url, "second")
    watcher.say("pause")
    assert watcher.until(lambda state: state["refused"])["seat"] == "watcher"
    driver.socket.close()
    left = watcher.until(lambda state: not state["clock"]["running"])
    for _ in range(3):
        assert watcher.until(lambda state: True)["clock"]["time"] == left["clock"]["time"]
    back = open_tab(url, "first").until(lambda state: state["episode"]["count"] > left["episode"]["count"])
    assert (back["seat"], back["episode"]["id"]) == ("driver", left["episode"]["id"])


def test_a_killed_server_loses_at_most_the_step_in_flight(new_run, launch, open_tab):
    run = new_run(scenario=EMPTY_ROAD)
    process, url = launch("drive", run.path, "--no-browser")
    tab = open_tab(url)
    tab.drive(2)
    seen = tab.until(lambda state: state["episode"]["count"] > state["tally"]["decisions"])["episode"]["count"]
    process.kill()
    process.wait()
    assert len(run.demonstrations().decisions) >= seen - 1
    assert len(Journal(run.path).read("SELECT * FROM decisions")) >= seen - 1


def test_the_command_that_made_a_run_opens_it_again(tmp_path, launch):
    for _ in range(2):
        process, _ = launch("drive", tmp_path / "mine", "--preset", "quick", "--no-browser")
        process.terminate()
        assert process.wait() == 0
    config = hitl.load(tmp_path / "mine").config
    assert (config.demonstration.steps, config.exploration.rounds) == (0, 2)


def test_a_run_waits_for_a_person_who_is_its_oracle(tmp_path, tiny_settings, launch, open_tab):
    tiny_settings.write_text(tiny_settings.read_text() + "demonstration.steps = 40\n")
    path = tmp_path / "run"
    process, url = launch("explore", path, "--config", tiny_settings, "--oracle", "person", "--mode", "intervention")
    tab = open_tab(url)
    assert tab.until(lambda state: state["call"] and state["episode"])["mode"] == "intervention"
    tab.say("resume")
    tab.say("press", action="SLOWER")
    tab.drive(3)
    tab.say("next")  # in case that was a crash
    tab.until(lambda state: state["surveying"])
    assert not hitl.load(path).folder.rounds()
    tab.say("answers", scores=[4, 4, 4, 4, 4])
    said = process.communicate()[0]
    assert process.returncode == 0, said
    summary = json.loads((path / "summary.json").read_text())
    assert summary["exploration"]["oracle_queries"] == summary["supervision"]["steps"] == 3
    assert (path / "rounds" / "001" / "supervised.safetensors").exists()
    assert trust_by_participant(path)[0]["sessions"] == 1


def test_train_waits_for_a_first_demonstration(serve, new_run, open_tab):
    run = new_run()
    tab = open_tab(serve(run))
    tab.say("train")
    tab.until(lambda state: "Demonstrate for a while first" in str(state))
    assert not (run.path / "training.log").exists()
