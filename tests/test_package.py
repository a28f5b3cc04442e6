"""The wheel holds the whole package, however the clone was made. `make fresh` goes on to install and use it."""

import inspect
import runpy
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import pytest

import hitl

ROOT = Path(__file__).parent.parent
LINKED = ("agents", "annotation", "envs", "world_model")


def build(kind, folder):
    program = f"import setuptools.build_meta as backend; backend.build_{kind}('dist')"
    subprocess.run([sys.executable, "-c", program], cwd=folder, check=True, capture_output=True)
    return max(folder.glob("dist/*.whl" if kind == "wheel" else "dist/*.tar.gz"))


def files_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return sorted(name for name in archive.namelist() if ".dist-info/" not in name)


@pytest.mark.parametrize("links", ["links", "text files, as on Windows"])
def test_the_wheel_and_the_sdist_hold_every_file_once_and_nothing_else(tmp_path, links):
    clone = tmp_path / "clone"
    for name in ("hitl", *LINKED):
        shutil.copytree(ROOT / name, clone / name, ignore=shutil.ignore_patterns("__pycache__", ".*", *LINKED))
    sources = [path.relative_to(clone).as_posix() for path in clone.rglob("*") if path.is_file()]
    wanted = sorted("hitl/" + source.removeprefix("hitl/") for source in sources)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, clone)
    for name in LINKED:
        if links == "links":
            (clone / "hitl" / name).symlink_to(f"../{name}")
        else:
            (clone / "hitl" / name).write_text(f"../{name}")
    assert {"hitl/py.typed", "hitl/__init__.pyi"} <= set(wanted)
    assert files_in(build("wheel", clone)) == wanted
    with tarfile.open(build("sdist", clone)) as sdist:
        assert not [member.name for member in sdist if member.issym() or member.islnk()]
        assert not [name for name in sdist.getnames() if any(f"/hitl/{linked}" in name for linked in LINKED)]
        sdist.extractall(tmp_path / "unpacked", filter="data")
    assert files_in(build("wheel", next(tmp_path.glob("unpacked/*")))) == wanted


def test_the_command_knows_its_version(cli):
    assert cli("--version").stdout.strip() == version("hitl-drive")


@pytest.mark.parametrize("imports", ["import hitl, gymnasium", "import gymnasium, hitl"])
def test_our_environments_are_registered_whichever_is_imported_first(imports):
    program = f"{imports}; print(*gymnasium.registry)"
    known = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout.split()
    assert {"hitl/hazards-v0", "hitl/blind-spots-v0", "hitl/recorded-v0"} <= set(known)


def test_the_command_line_loads_no_heavy_library():
    program = "import sys, hitl.cli; assert not {'gymnasium', 'numpy', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    ("extra", "module", "use"),
    [
        ("studio", "label_studio_sdk", lambda: runpy.run_path(str(ROOT / "annotation" / "studio" / "api.py"))),
        ("video", "imageio_ffmpeg", lambda: import_module("hitl.envs.render.raster").encode([], "mp4")),
        ("vision", "openai", lambda: import_module("hitl.annotation.images.models.endpoint").Endpoint("", "")),
    ],
)
def test_a_missing_extra_is_named(extra, module, use, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(hitl.HitlError, match=rf"pip install .hitl-drive\[{extra}\]"):
        use()


def test_a_child_ends_with_its_parent_and_leaves_standard_input_free():
    program = (
        "import os, time; from hitl.core.parent import when_parent_ends; when_parent_ends(lambda: os._exit(7));"
        "print(os.read(0, 1), flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline().strip() == b"b''"
        assert child.poll() is None
        child.stdin.close()
        assert child.wait(30) == 7


def test_every_public_function_and_command_is_in_the_benchmark():
    from hitl.cli import app

    cases = runpy.run_path(str(ROOT / "experiments" / "speed.py"))["CASES"]
    timed = {name for case in cases for name in case.names.split(", ")}
    commands = {name for name in app if not name.startswith("-")} - {"label"}
    commands |= {f"label {name}" for name in app["label"] if not name.startswith("-")}
    functions = {f"hitl.{name}" for name in hitl.__all__ if inspect.isfunction(getattr(hitl, name))}
    assert (commands | functions) - timed == set()
