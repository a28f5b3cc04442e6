"""The wheel holds the whole package. `make fresh` goes on to install and use it."""

import inspect
import runpy
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import hitl

ROOT = Path(__file__).parent.parent
FOLDERS = ("hitl", "agents", "annotation", "envs", "world_model")


def test_the_wheel_holds_every_file_and_nothing_else(tmp_path):
    for name in FOLDERS:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    sources = [path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()]
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    build = "import setuptools.build_meta as backend; backend.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert shipped == {"hitl/" + source.removeprefix("hitl/") for source in sources}
    assert {"hitl/py.typed", "hitl/__init__.pyi"} <= shipped


def test_the_command_knows_its_version(cli):
    assert cli("--version").stdout.strip() == version("hitl-drive")


def test_every_public_function_and_command_is_in_the_benchmark():
    from hitl.cli import app

    cases = runpy.run_path(str(ROOT / "experiments" / "speed.py"))["CASES"]
    timed = {name for case in cases for name in case.names.split(", ")}
    commands = {name for name in app if not name.startswith("-")} - {"label"}
    commands |= {f"label {name}" for name in app["label"] if not name.startswith("-")}
    functions = {f"hitl.{name}" for name in hitl.__all__ if inspect.isfunction(getattr(hitl, name))}
    assert (commands | functions) - timed == set()
