"""Kills, full disks, damaged files, rival commands and other people's runs."""

import json
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tomli_w

import hitl
from hitl.storage.config import merged, parse
from hitl.storage.folder import Folder, Round
from hitl.storage.scalars import live_log
from hitl.training.curves import live_curves

# Each command is a process of its own, forked from one that has done the imports and nothing else.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    ["hitl.cli", "hitl.training.pipeline", "hitl.training.stages.learn", "hitl.report.page", "torch._dynamo"]
)
COMMAND = """
import os, signal, sys, hitl.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.argv, sys.stdout, sys.stderr = ["hitl", *arguments], open(os.devnull, "w"), open(log, "w", buffering=1)
hitl.cli.main()
"""
# In a mount namespace of its own: a real disk that is full at every write, and then has room for just that file.
CRAMPED = """
import json, re, shutil, subprocess, sys, hitl.cli
from pathlib import Path

unbroken, messages = Path(sys.argv[1]), []
subprocess.run("mkdir disk && mount -t tmpfs -o size=4k tmpfs disk", shell=True, check=True)
for verb in ("explore", "run"):
    sys.argv[1:], room = (verb, "disk/run", "--config", str(unbroken / "config.toml")), 4096
    while len(messages) < 60:
        subprocess.run(["mount", "-o", f"remount,size={shutil.disk_usage('disk').used + room}", "disk"], check=True)
        try:
            hitl.cli.main()
            break
        except SystemExit as stop:
            messages.append(stop.code)
        named = unbroken / re.search(r"disk/run/([\\w./-]*\\w)", messages[-1])[1]
        room = named.stat().st_size * messages.count(messages[-1])
shutil.copytree("disk/run", "run")
Path("messages.json").write_text(json.dumps(messages))
"""


def start(log, *arguments):
    process = FORKS.Process(target=exec, args=(COMMAND, {"log": str(log), "arguments": list(map(str, arguments))}))
    process.start()
    return process


def wait_for(path, process):
    while not path.exists() and process.is_alive():
        time.sleep(0.005)


def files_in(run):
    """Every file by name, hidden ones too: those that are being written are hidden."""
    return {os.path.relpath(Path(folder, name), run) for folder, _, names in os.walk(run) for name in names}


def contents(run):
    """All that is kept but the labels, whose history has times."""
    names = [name for name in files_in(run) - {"labels.sqlite"} if not Path(name).name.startswith(".")]
    return {name: (run / name).read_bytes() for name in names}


def assert_same_run(one, other):
    ours, theirs = contents(one), contents(other)
    assert [name for name in sorted({*ours, *theirs}) if ours.get(name) != theirs.get(name)] == []
    assert hitl.load(one).labels.labels() == hitl.load(other).labels.labels()


def edit_manifest(run, changes):
    (run / "config.toml").unlink(missing_ok=True)
    (run / "run.json").write_text(json.dumps(merged(json.loads((run / "run.json").read_text()), changes)))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, tiny):
    return hitl.train(tmp_path_factory.mktemp("unbroken") / "run", config=tiny).path


@pytest.fixture
def copy(unbroken, tmp_path):
    return shutil.copytree(unbroken, tmp_path / "run")


def test_a_run_killed_at_random_moments_ends_as_an_unbroken_one(unbroken, tmp_path):
    run, dice, kills = tmp_path / "run", random.Random(0), 0
    while True:
        before, wanted = len(files_in(run)), dice.randint(1, 2)
        process = start(tmp_path / "log", "run", run, "--config", unbroken / "config.toml")
        while len(files_in(run)) < before + wanted and process.is_alive():  # so that each try gets somewhere
            time.sleep(0.001)
        process.join(dice.choice([0, dice.uniform(0, 0.15)]))  # at once is often in the middle of a write
        process.kill()
        process.join()
        if process.exitcode != -signal.SIGKILL:
            break
        kills += 1
    assert process.exitcode == 0, (tmp_path / "log").read_text()
    assert kills >= 5
    assert_same_run(run, unbroken)


def test_a_full_disk_is_named_at_every_write_and_the_run_goes_on_afterwards(unbroken, tmp_path):
    if subprocess.run(f"unshare -rm mount -t tmpfs tmpfs {tmp_path}", shell=True, capture_output=True).returncode:
        pytest.skip("this system gives no mount namespace to make a small disk in")
    command = ["unshare", "-rm", sys.executable, "-c", CRAMPED, unbroken]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    messages = json.loads((tmp_path / "messages.json").read_text())
    assert all("full" in message and "Free some space" in message for message in messages), messages
    for kind in (".parquet", ".sqlite", ".safetensors", ".json", ".html"):
        assert any(kind in message for message in messages), kind
    assert_same_run(tmp_path / "run", unbroken)
    assert [name for name in files_in(tmp_path / "run") if Path(name).name.startswith(".")] in ([], [".lock"])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no device that is always full")
def test_a_full_disk_names_the_curves_that_are_being_written(tmp_path):
    first = Round(tmp_path, 1)
    (path := live_log(first, "practice")).parent.mkdir()
    path.symlink_to("/dev/full")
    with pytest.raises(OSError, match=r"No space.*tfevents"), live_curves(first, "practice"):
        pass


def test_while_one_command_trains_a_second_is_kept_out_labels_arrive_and_ctrl_c_says_what_to_do(unbroken, tmp_path):
    run, log = tmp_path / "run", tmp_path / "log"
    training = start(log, "run", run, "--config", unbroken / "config.toml")
    wait_for(run / "rounds/001/fit.json", training)
    os.kill(training.pid, signal.SIGSTOP)  # holds it in mid-round, however slow this side is
    try:
        with pytest.raises(hitl.HitlError, match="Another command is working on"):
            hitl.train(run)
        sample = hitl.load(run).tasks()[0].sample_id
        (tmp_path / "mine.csv").write_text(f"sample_id,verdict,explanation\n{sample},bad,")
        labelling = start(tmp_path / "other", "label", "import", run, tmp_path / "mine.csv")
        labelling.join()
    finally:
        os.kill(training.pid, signal.SIGINT)
        os.kill(training.pid, signal.SIGCONT)
        training.join()
    assert (labelling.exitcode, training.exitcode) == (0, 130)
    assert "run the same command again to continue" in log.read_text()
    assert "Traceback" not in log.read_text()
    hitl.train(run, until="explore")
    assert json.loads((run / "summary.json").read_text())["label_sources"] == {"file:mine.csv": 1, "simulated": 23}


def test_two_commands_that_start_one_run_never_mix_their_settings(tmp_path):
    Folder.create(tmp_path, parse({"seed": 1}))
    assert Folder.create(tmp_path, parse({"seed": 1})).config.seed == 1
    with pytest.raises(hitl.HitlError, match="just started"):
        Folder.create(tmp_path, parse({"seed": 2}))
    assert Folder(tmp_path).config.seed == 1


@pytest.mark.parametrize(
    ("name", "kept", "remedy"),
    [
        ("run.json", 0.5, "Restore it"),
        ("config.toml", 0.004, "Delete it"),  # within its first key: whole lines would be valid settings
        ("labels.sqlite", 0.5, "Restore it"),
        ("labels.sqlite", 0, "Restore it"),
        ("demonstrations/simulated.parquet", 0.5, "Delete it"),
        ("samples/001.parquet", 0.5, "Restore it"),
        *(
            (f"rounds/002/{name}", 0.99, "Delete the folder")
            for name in ("agent.safetensors", "world_model.json", "predictor.json", "steps.parquet")
        ),
        ("rounds/002/round.json", 0.5, "Delete the folder"),
        ("rounds/002/evaluation.json", 0, "Delete the folder"),
    ],
)
def test_a_truncated_file_is_named_and_nothing_else_changes(copy, name, kept, remedy):
    os.truncate(copy / name, int(kept * (copy / name).stat().st_size))
    before = contents(copy)
    with pytest.raises(hitl.HitlError, match=f"{name}.*{remedy}"):
        hitl.train(copy)
    assert contents(copy) == before


def test_a_fit_that_stopped_before_its_last_file_ends_as_an_unbroken_one(unbroken, tmp_path, tiny, monkeypatch):
    def stop(path, document):
        raise KeyboardInterrupt

    run = hitl.train(tmp_path / "run", config=tiny, until="fit").path
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("hitl.training.stages.label.write_json", stop)
        hitl.train(run)
    assert (run / "rounds/002/world_model.json").exists()
    assert_same_run(hitl.train(run).path, unbroken)


def test_the_remedies_bring_back_the_same_run_in_another_place(copy, unbroken):
    shutil.rmtree(copy / "rounds" / "002")
    for name in ("config.toml", "demonstrations/simulated.parquet"):
        (copy / name).unlink()
    (copy.parent / "café [1] & co").mkdir()
    moved = hitl.train(copy.rename(copy.parent / "café [1] & co" / "run")).path
    assert_same_run(moved, unbroken)
    assert not [name for name, content in contents(moved).items() if bytes(moved.parent.parent) in content]


@pytest.mark.parametrize("change", [{"format": 99}, {"settings": {"gate": {"added_later": 1}}}])
def test_a_run_from_a_newer_version_is_refused_untouched(copy, change):
    edit_manifest(copy, change)
    before = contents(copy)
    with pytest.raises(hitl.HitlError, match=r"(?i)upgrade hitl-drive"):
        hitl.train(copy)
    assert contents(copy) == before


@pytest.mark.parametrize(
    "settings",
    [
        {"plugins": {"gate": "trap.py:Trap"}},
        {"scenario": {"name": "trap.py:Trap"}},
        {"scenario": {"config": {"other_vehicles_type": "trap.Trap"}}},
    ],
)
def test_no_command_runs_a_strangers_code(copy, monkeypatch, settings):
    from hitl.cli import app

    monkeypatch.chdir(copy)
    monkeypatch.syspath_prepend(copy)
    Path("trap.py").write_text("open('sprung', 'w')")
    edit_manifest(copy, {"settings": settings})
    verbs = "run", "demonstrate", "flag", "fit", "clone", "explore", "evaluate", "report", "export", "takeover"
    lines = [f"{verb} ." for verb in (*verbs, "calibrate", "drive --no-browser", "novelty", "diff .", "label studio")]
    for line in (*lines, "label import . trap.py", "rule speeding --run ."):
        with pytest.raises(hitl.HitlError, match="--trust"):
            app(line, exit_on_error=False)
    app("label status .")
    assert not Path("sprung").exists()


def test_a_strangers_model_is_not_loaded_but_their_gate_works(copy):
    edit_manifest(copy, {"settings": {"labels": {"encoder": str(copy)}}})
    assert hitl.load(copy).evaluate(episodes=1)["episodes"] == 1
    for use in (hitl.train, lambda run: hitl.preview_rule("speeding", run)):
        with pytest.raises(hitl.HitlError, match=r"would load a model.*--trust"):
            use(copy)


def test_a_failure_in_a_plug_in_shows_its_own_line(copy, tmp_path):
    (tmp_path / "mine.py").write_text("class Driver:\n    def act(self, scene):\n        return 1 / 0\n")
    process = start(tmp_path / "log", "evaluate", copy, "--policy", f"{tmp_path}/mine.py:Driver")
    process.join()
    said = (tmp_path / "log").read_text()
    assert process.exitcode == 1
    assert all(part in said for part in ("Your own code failed", 'mine.py", line 3', "ZeroDivisionError"))
    assert "driving.py" not in said


def test_settings_given_again_count_as_trust(tmp_path, tiny):
    (tmp_path / "slow.py").write_text("class Slow:\n    def act(self, scene):\n        return [4] * len(scene)\n")
    (tmp_path / "slow.toml").write_text(tomli_w.dumps(tiny | {"plugins": {"demonstrator": f"{tmp_path}/slow.py:Slow"}}))
    for _ in range(2):
        run = hitl.train(tmp_path / "run", config=tmp_path / "slow.toml", until="demonstrate")
    assert set(run.demonstrations().table["executed"]) == {4, -1}
