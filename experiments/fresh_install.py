"""Install the committed project into fresh environments outside the checkout, and use it as a new user would.

python experiments/fresh_install.py [wheel] [git]

Each environment takes some minutes and, with CUDA's libraries, up to 8 GB of the temporary folder until it is done.
"""

import argparse
import json
import os
import re
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
COMPILING = "Compiling kernels"
GUARD = """\
import gymnasium as gym
import highway_env  # type: ignore
import hitl

env = hitl.load("runs/first").guard(gym.make("highway-fast-v0"))
env.reset(seed=0)
print([env.step(3)[4]["hitl"]["executed"] for _ in range(20)])
"""
NEEDS_EXTRA = [
    ("studio", ("label", "studio", "runs/first", "--once")),
    ("video", ("export", "runs/first")),
    ("vision", ("novelty", "pictures")),
    ("vision", ("diff", "pictures/a", "pictures/b")),
    ("cluster", ("sweep", "sweep.toml")),
]


def call(*command, cwd, fails=False):
    """Run a command with a cache of its own, report its time, and stop if it does not end as expected."""
    start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    variables = os.environ | {"HITL_CACHE": str(cwd / "cache"), "PYTHONPATH": ""}
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=variables, capture_output=True, text=True)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used
    words = " ".join(Path(word).name if isinstance(word, Path) else str(word) for word in command)
    print(f"{time.perf_counter() - start:6.1f} s {cpu:6.1f} CPU-s  {words}", flush=True)
    expect(bool(result.returncode) == fails and "Traceback" not in result.stderr, result.stdout + result.stderr)
    return result


def expect(condition, complaint):
    if not condition:
        sys.exit(f"Failed: {complaint}")


def install(source, scratch):
    """The folder of commands of a new environment that has the project and no extra."""
    call(sys.executable, "-m", "venv", scratch / "venv", cwd=scratch)
    commands, requirement = scratch / "venv" / "bin", f"git+{ROOT.as_uri()}"
    if source == "wheel":
        call("git", "clone", ROOT, "clone", cwd=scratch)
        call(sys.executable, "-m", "build", "--outdir", ".", "clone", cwd=scratch)
        requirement = next(scratch.glob("*.whl"))
    call(commands / "pip", "install", "--no-compile", requirement, cwd=scratch)
    return commands


def make_project(folder):
    """A researcher's folder, whose own packages have the names of ours and must never be imported."""
    for name in ("agents", "annotation", "envs", "world_model"):
        (folder / name).mkdir(parents=True)
        (folder / name / "__init__.py").write_text("raise RuntimeError('imported the wrong package')")
    for half in "ab":
        (folder / "pictures" / half).mkdir(parents=True)
        for k in range(12):
            Image.effect_noise((64, 64), 20 + k).save(folder / "pictures" / half / f"{k}.png")
    (folder / "guard.py").write_text(GUARD)
    (folder / "sweep.toml").write_text('preset = "quick"\n[grid]\nseed = [1, 2]\n')


def check_main_job(commands, project):
    hitl = commands / "hitl"
    first = call(hitl, "run", "runs/first", "--preset", "quick", "--json", cwd=project)
    expect(json.loads(first.stdout)["status"] == "finished", "the run did not finish")
    expect(first.stderr.count(COMPILING) == 1, f"the first run did not say once that it compiles:\n{first.stderr}")
    for later in (
        (hitl, "run", "runs/second", "--preset", "quick", "--seed", 1),
        (hitl, "evaluate", "runs/first", "--episodes", 20),
        (commands / "python", "guard.py"),
    ):
        expect(COMPILING not in call(*later, cwd=project).stderr, "it compiled again")
    call(hitl, "export", "runs/first", "--clip-format", "webp", cwd=project)
    call(hitl, "report", "runs/first", "runs/second", cwd=project)


def check_extras(commands, project):
    for extra, arguments in NEEDS_EXTRA:
        said = call(commands / "hitl", *arguments, cwd=project, fails=True).stderr
        expect(advice := re.search(rf"Install it with: (.*\[{extra}\].*)", said), f"no install command in: {said}")
    call(*shlex.split(advice[1]), cwd=project)  # the last, and the lighter
    call(commands / "python", "-c", "import distributed", cwd=project)


def check_types(commands, project):
    """A user's mypy knows the type of every public name, and finds a wrong call."""
    names = call(commands / "python", "-c", "import hitl; print(*hitl.__all__)", cwd=project).stdout.split()
    (project / "typed.py").write_text(f"{GUARD}hitl.load(3)\n" + "".join(f"reveal_type(hitl.{n})\n" for n in names))
    mypy = sys.executable, "-m", "mypy", "--python-executable", commands / "python"
    said = call(*mypy, "typed.py", cwd=project, fails=True).stdout
    expect(said.count("Revealed type") == len(names) and 'type is "Any"' not in said, said)
    expect(said.count("error:") == 1 and 'incompatible type "int"' in said, said)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", default=["wheel", "git"], help="wheel, git, or by default both")
    for source in parser.parse_args().sources:
        with tempfile.TemporaryDirectory() as name:
            commands, project = install(source, Path(name)), Path(name) / "project"
            make_project(project)
            for check in (check_main_job, check_extras, check_types):
                check(commands, project)
        print(f"The {source} install works.")


if __name__ == "__main__":
    main()
