import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

import hitl
from hitl.core.cluster import dask_client
from hitl.sweep.grid import read_grid

pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

TINY = """
demonstration.steps = 60
labels.budget = 0
exploration = { steps = 32, imagined_steps = 0, rounds = 1, environments = 2, width = 16 }
world_model.updates = 0
evaluation = { episodes = 1, stock_episodes = 0 }
plugins.encoder = "my/parts.py:Letters"
"""
PARTS = """
import os, time
import numpy as np
from places import TRAP

class Letters:
    def embed(self, texts):
        counts = np.array([[text.count(letter) + 0.1 for letter in "aeioustr"] for text in texts], np.float32)
        return counts / np.linalg.norm(counts, axis=1, keepdims=True)

class Steady:
    def act(self, scene):
        try:
            with open(TRAP, "x") as file:  # the first run to get here waits for its worker to be killed
                file.write(f"{os.getpid()} {os.getppid()}")
            time.sleep(600)
        except FileExistsError:
            return np.ones(len(scene), int)

class Broken:
    def act(self, scene):
        raise RuntimeError("the wheel came off")
"""


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def wait_for(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_sweep_outlives_a_worker_and_a_failed_run_and_resumes_with_the_same_results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trap, out = tmp_path / "trap", Path("runs/grid")
    write(Path("my/parts.py"), PARTS)
    write(Path("my/places.py"), f"TRAP = {str(trap)!r}")
    grid = TINY + '[grid]\nplugins.demonstrator = ["my/parts.py:Steady"MORE]'
    file = write(Path("grid.toml"), grid.replace("MORE", ', "my/parts.py:Broken"'))
    with dask_client(None, 2) as client, ThreadPoolExecutor(1) as pool:
        workers = set(client.run(os.getpid).values())
        processes = [psutil.Process(pid) for pid in (os.getpid(), *workers)]
        listening = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
        assert len(workers) == 2 and {each.laddr.ip for each in listening} == {"127.0.0.1"}
        sweeping = pool.submit(hitl.run_sweep, file, scheduler=client.scheduler.address)
        wait_for(lambda: sweeping.done() or (trap.exists() and trap.read_text()))
        run, worker = (psutil.Process(int(pid)) for pid in trap.read_text().split())
        assert worker.pid in workers
        worker.kill()
        wait_for(lambda: has_ended(run), 60)
        result = sweeping.result()

    finished, failed = result["runs"]
    assert (finished["status"], failed["status"]) == ("finished", "failed") and "the wheel came off" in failed["error"]
    assert 'parts.py", line' in (out / "failures" / f"{failed['name']}.log").read_text()
    assert [group["runs"] for group in result["comparison"]["groups"]] == [[finished["path"]]]
    assert json.loads((out / "sweep.json").read_text())["failed"] == 1

    assert hitl.run_sweep(write(file, grid.replace("MORE", "")))["made"] == 0
    folder = Path(finished["path"])
    before = contents(folder)
    shutil.rmtree(folder)
    again = hitl.run_sweep(file, workers=1)
    assert again["made"] == 1 and contents(folder) == before and again["comparison"] == result["comparison"]

    with pytest.raises(hitl.HitlError, match=r"demonstration\.steps is 60, not 70"):
        hitl.run_sweep(write(file, grid.replace("MORE", "").replace("60", "70")))


def test_a_grid_lays_its_values_over_the_file_and_the_preset(tmp_path):
    text = 'preset = "quick"\nlabels = {budget = 7, noise = 0.1}\n[grid]\nSeeds = [3, 4]\nmode = "Joint"\nbudget = [20]'
    cells = read_grid(write(tmp_path / "grid.toml", text))
    assert [cell.name for cell in cells] == ["mode=joint,budget=20,seed=3", "mode=joint,budget=20,seed=4"]
    config = cells[1].config
    assert (config.seed, config.labels.budget, config.labels.noise, config.exploration.rounds) == (4, 20, 0.1, 2)


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[3] / "experiments" / "sweeps").glob("*.toml")))
def test_the_sweeps_that_come_with_the_project_are_valid(path):
    assert len(read_grid(path)) > 1


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=200), min_size=2, max_size=4, unique=True))
def test_any_values_give_distinct_plain_folder_names(tmp_path_factory, names):
    file = tmp_path_factory.getbasetemp() / "names.toml"
    file.write_text(tomli_w.dumps({"grid": {"scenario": names}}), encoding="utf-8")
    folders = [cell.name for cell in read_grid(file)]
    assert len({name.casefold() for name in folders}) == len(names)
    assert all(Path(name).name == name and len(name) < 140 and name.isascii() for name in folders)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("seed = 1", {}, r"needs a \[grid\]"),
        ("grid.seed = []", {}, "empty list"),
        ("grid.seed = [1, 1]", {}, "lists a value twice"),
        ("grid = {mode = ['off'], gate.mode = ['self']}", {}, "varies gate.mode twice"),
        ("grid.mode = ['self', 'jiont']", {}, "gate.mode cannot be 'jiont'"),
        ("grid.exploration.stepz = [1]", {}, "exploration.steps"),
        ("grid.scenario = ['highway-fast-v0', 'hihgway-v0']", {}, "Did you mean 'highway-v0'"),
        ("grid.seed = [0]\nlabels.labeller = 'file'", {}, "cannot wait for people"),
        ("grid.seed = [0]\ngate = { mode = 'intervention', oracle = 'person' }", {}, "people to take over"),
        ("grid.seed = [0]\nplugins.gate = '../gate.py:Gate'", {}, "There is no file"),
        (f"grid.seed = {list(range(200))}\ngrid.budget = {list(range(200))}", {}, "40,000 runs"),
        ("grid" + ".a" * 30 + " = [1]", {}, "nests tables"),
        ("grid.seed = [0]", {"workers": 0}, "number of workers"),
        ("grid.seed = [0]", {"scheduler": "nonsense://"}, "No Dask scheduler answers"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_sweep_is_refused_before_any_run(tmp_path, text, options, message):
    with pytest.raises(hitl.HitlError, match=message):
        hitl.run_sweep(write(tmp_path / "grid.toml", text), out=tmp_path / "out", **options)
    assert not list(tmp_path.glob("out/[!.]*"))
