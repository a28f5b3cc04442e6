"""How long Label Studio takes to install, start and sync, and whether its quickly built database is the usual one.

python experiments/studio.py [--fresh-install] [--schema] [--pictures]
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
from label_studio_sdk import LabelStudio

from hitl.annotation.labels.records import Task
from hitl.annotation.labels.store import LabelStore
from hitl.annotation.labels.studio_form import task_data
from hitl.annotation.studio.labeller import StudioLabeller
from hitl.annotation.studio.server import PRIVATE_SETTINGS, PrivateServer, install
from hitl.envs.render import raster
from hitl.envs.render.clips import Clip, Marking
from hitl.envs.render.svg import svg

GOOD = [{"from_name": "verdict", "to_name": "clip", "type": "choices", "value": {"choices": ["good"]}}]


def cpu_seconds() -> float:
    """Of this process, the server and the installer. Unlike wall time, it hardly depends on what else is running."""
    this = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (this, *this.children()))


@contextmanager
def timed(name: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), cpu_seconds()
    yield
    wall, cpu = time.perf_counter() - wall, cpu_seconds() - cpu
    print(f"{name}: {wall:.2f} s ({cpu:.2f} CPU-seconds)", flush=True)


def task(number: int) -> Task:
    """Four seconds of made-up traffic: 20 cars on four lanes that are 10 km long."""

    def clip() -> Clip:
        random = np.random.default_rng(number)
        poses = np.tile([0.0, 0, 0, 0, 5, 2], (5, 20, 1))
        poses[..., 3] = random.uniform(20, 30, 20)
        poses[..., 0] = np.append(0, random.uniform(-100, 200, 19)) + 500 + np.arange(5)[:, None] * poses[..., 3]
        poses[..., 1] = 4 * random.integers(4, size=20)
        lines = tuple(Marking(np.array([[0, y], [10_000.0, y]]), 0 < y < 12) for y in range(-2, 15, 4))
        return Clip(lines, poses, 1.0, "IDLE", 1)

    return Task(f"s{number}", "The ego keeps its lane.", "IDLE", "a random sample", False, {}, clip)


def schema(database: Path) -> set[tuple]:
    """Every column, index and foreign key, whatever its name or position, and the migrations on record."""
    queries = [
        'SELECT t.name, c.name, c.type, c."notnull", c.dflt_value, c.pk'
        " FROM sqlite_master t, pragma_table_info(t.name) c",
        'SELECT t.name, i."unique", i.partial, (SELECT group_concat(name) FROM pragma_index_info(i.name))'
        " FROM sqlite_master t, pragma_index_list(t.name) i",
        'SELECT t.name, k."table", k."from" FROM sqlite_master t, pragma_foreign_key_list(t.name) k',
        "SELECT app, name FROM django_migrations",
    ]
    with closing(sqlite3.connect(database)) as connection:
        return {row for query in queries for row in connection.execute(query)}


def compare_with_migrations(server: PrivateServer, folder: Path) -> None:
    settings = {f"LABEL_STUDIO_{k}": v for k, v in (PRIVATE_SETTINGS | {"BASE_DATA_DIR": str(folder)}).items()}
    with timed("building the database by migrations instead"):
        command = [str(install().with_name("label-studio")), "version"]
        subprocess.run(command, env=os.environ | settings, capture_output=True, check=True)
    quick, usual = (schema(place / "label_studio.sqlite3") for place in (server.folder, folder))
    print(f"differences among {len(usual)} schema items: {sorted(quick ^ usual, key=str)}")


def measure_syncs(server: PrivateServer, folder: Path) -> None:
    for count in (300, 5000):
        store = LabelStore(folder / str(count) / "labels.sqlite")
        with StudioLabeller(store.path.parent, store) as labeller, timed(f"draw and send {count} tasks"):
            labeller.submit([task(number) for number in range(count)])
    project = json.loads((store.path.parent / "studio.json").read_text())["project"]
    sdk = LabelStudio(base_url=server.start(), api_key=server.login.token, timeout=300)
    sdk.actions.create(id="delete_tasks", project=project, selected_items={"all": True, "excluded": []})
    scripted = [
        {"data": task_data(each, svg(each.clip()), (1, 1)), "annotations": [{"result": GOOD}]}
        for each in map(task, range(5000))
    ]
    sdk.projects.import_tasks(project, request=scripted)
    with StudioLabeller(store.path.parent, store) as labeller:
        with timed("pull 5000 answers"):
            assert len(labeller.collect()) == 5000
        with timed("sync again with nothing new"):
            labeller.sync()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HITL_DATA"] = scratch
        os.environ.pop("LABEL_STUDIO_URL", None)
        if "--fresh-install" in sys.argv:
            os.environ["HITL_CACHE"] = scratch
            with timed("install"):
                install()
        server = PrivateServer()
        for name in ("first start", "later start"):
            server.stop()
            with timed(name):
                server.start()
        measure_syncs(server, Path(scratch))
        server.stop()
        if "--schema" in sys.argv:
            compare_with_migrations(server, Path(scratch, "migrated"))
    for format in ("webp", "gif") if "--pictures" in sys.argv else ():
        with timed(f"300 clips as {format} on one core"):
            for number in range(300):
                raster.encode(task(number).clip(), format)
    print(f"load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
