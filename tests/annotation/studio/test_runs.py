"""Runs that wait for Label Studio, and the commands around them."""

import json
import os
import threading
from datetime import UTC, datetime, timedelta

import pytest

import hitl
from hitl import HitlError
from hitl.annotation.labels.records import Label
from hitl.annotation.labels.store import LabelStore
from hitl.annotation.studio import session
from hitl.annotation.studio.labeller import StudioLabeller
from hitl.cli import app

from .parts import (
    eventually,
    result,
    task_ids,
    tasks,
)


def command(capfd, *words):
    capfd.readouterr()
    app(["label", *map(str, words), "--json"])
    return json.loads(capfd.readouterr().out)


def test_enter_ends_the_wait_unless_it_was_pressed_beforehand(labeller, monkeypatch, caplog):
    caplog.set_level("INFO", "hitl")
    labeller.submit(tasks(1))
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "w", buffering=1) as keys, os.fdopen(terminal) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        keys.write("\n")
        waiting = threading.Thread(target=session.wait_for, args=(labeller, ["s0"]), daemon=True)
        waiting.start()
        eventually(lambda: "press Enter" in caplog.text)
        waiting.join(1)
        assert waiting.is_alive()
        keys.write("\n")
        waiting.join(60)
    assert not waiting.is_alive() and labeller.waiting_for() == {"s0"}


def test_a_run_waits_once_and_can_be_told_to_carry_on_with_no_terminal(sdk, tmp_path, capfd):
    folder = tmp_path / "run"
    config = {
        "demonstration": {"steps": 200},
        "labels": {"labeller": "studio", "budget": 4},
        "exploration": {"rounds": 2, "steps": 64, "imagined_steps": 0, "environments": 2, "width": 16},
        "world_model": {"updates": 0},
        "evaluation": {"episodes": 1, "stock_episodes": 0},
    }
    run = hitl.train(folder, preset="quick", config=config, until="flag")
    assert command(capfd, "studio", folder, "--once")["labels"] == 0
    with pytest.raises(HitlError, match="no label"):
        command(capfd, "done", folder)
    running = threading.Thread(target=run.advance, daemon=True)
    running.start()
    ids = task_ids(sdk, folder)
    for number, verdict in zip(ids[:2], ["good", "bad"], strict=True):
        sdk.annotations.create(number, result=result(verdict))
    eventually(lambda: len(run.labels.labels()) == 2)
    running.join(0.5)
    assert running.is_alive()
    command(capfd, "done", folder)
    running.join(300)
    assert not running.is_alive()
    assert len(run.folder.rounds()) == 2 and (folder / "report.html").exists()


def test_a_finished_run_takes_in_answers_that_no_command_of_its_own_saw(own_run, server, sdk, capfd):
    samples = [task.sample_id for task in hitl.load(own_run).tasks()]
    store = LabelStore(own_run / "labels.sqlite")
    with StudioLabeller(own_run, store) as labeller:
        labeller.submit(hitl.load(own_run).tasks()[:3])
    ids = task_ids(sdk, own_run)
    sdk.annotations.create(ids[0], result=result("bad"))
    hitl.load(own_run).advance("flag")
    assert store.deciding_labels() == [Label(samples[0], "bad")]

    sdk.annotations.create(ids[1], result=result("bad"))
    sdk.annotations.create(ids[1], result=result("good"))
    status = command(capfd, "status", own_run)
    assert (status["agreement"], status["conflicts"]) == (None, [])
    assert datetime.now(UTC) - datetime.fromisoformat(status["last_synced"]) < timedelta(minutes=1)
    assert Label(samples[1], "good") in store.labels()

    colleague = sdk.users.create(email="third@example.com", username="third")
    sdk.annotations.create(ids[1], result=result("bad", "other"), completed_by=colleague.id)
    app(["label", "status", str(own_run)])
    printed = capfd.readouterr().out
    for words in (
        "Last synced",
        f"data?task={ids[1]}",
        "third@example.com: bad (other)",
        f"{server.login.username}: good",
    ):
        assert words in printed
    settled = command(capfd, "settle", own_run, samples[1], "good")
    assert (settled["conflicts"], settled["agreement"]["observed"]) == ([], 0)
    assert Label(samples[1], "good") in store.labels()

    command(capfd, "withdraw", own_run, "--source", "settled")
    assert command(capfd, "status", own_run)["conflicts"] == [samples[1]]
    command(capfd, "withdraw", own_run, "--annotator", "third@example.com")
    assert command(capfd, "status", own_run)["conflicts"] == []
