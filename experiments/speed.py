"""Time every command and public function at its usual size and at ten times that, with peak memory.

python experiments/speed.py [--only NAME...] [--skip NAME...] [--skip-large] [--dqn-steps N]

Each figure is a process of its own, start-up included, after one quick run has compiled the kernels. Peak memory is
that of the largest process. A function that is its command's whole body shares the command's row. The simulator,
image, Label Studio, cockpit and sweep scripts beside this one go into more detail on their own parts.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

PROGRAMS = {
    "hitl": [str(Path(sys.executable).with_name("hitl"))],
    "python": [sys.executable],
    "call": [sys.executable, str(Path(__file__).resolve().with_name("speed_calls.py"))],
}


@dataclass(frozen=True)
class Case:
    names: str
    size: str  # the usual one; "" where there is none to scale
    command: str  # {s} is the scale, and {n} that many times `count`
    needs: tuple[str, ...] = ()  # the first names of cases whose files it reads
    count: int = 0
    shown: bool = True

    @property
    def name(self):
        return self.names.partition(",")[0]


SUBCLASS = f"{Path(__file__).resolve().with_name('other_traffic.py')}:Dawdlers"
RUN, DEFAULT, IMAGES = ("run",), ("default run",), ("novelty",)
CASES = [
    Case("import hitl", "", "python -c 'import hitl'"),
    Case("--help", "", "hitl --help"),
    Case("default run", "", "hitl run default --seed 777"),
    Case("default run in a subclass", "", f"hitl run subclass --seed 777 --scenario {shlex.quote(SUBCLASS)}"),
    Case("DQN recipe", "", "call dqn_recipe {dqn_steps}"),
    Case("run, hitl.train", "the quick preset", "hitl run run{s} --config run{s}.toml"),
    Case("demonstrate", "3,000 decisions", "hitl demonstrate staged{s} --config staged{s}.toml"),
    Case("flag", "300 samples", "hitl flag staged{s}", ("demonstrate",)),
    Case("fit", "300 labels", "hitl fit staged{s}", ("flag",)),
    Case("clone", "3,000 decisions", "hitl clone staged{s}", ("fit",)),
    Case("explore", "1,024 real, 50,000 imagined", "hitl explore staged{s}", ("clone",)),
    Case("evaluate", "500 episodes", "hitl evaluate default --seed 777000 --episodes {n}", DEFAULT, 500),
    Case("calibrate", "200 episodes", "hitl calibrate run1 --miss-rate 0.001 --episodes {n}", RUN, 200),
    Case("score", "20 drivers for 30 s", "hitl score run1 tracks{s}.csv", RUN),
    Case("takeover", "50 episodes a point", "hitl takeover default --episodes {n}", DEFAULT, 50),
    Case("Run.guard", "20 vehicles", "call guard {s}", DEFAULT),
    Case("Run.guard at junctions", "", "call guard_junctions 1", DEFAULT),
    Case("Run.observe, Run.agent", "20 vehicles", "call observe {s}", RUN),
    Case("hitl.make_vec", "256 environments", "call make_vec {s}"),
    Case("Run.guard on a batch", "256 environments", "call guard_batch {s}", DEFAULT),
    Case("hitl.to_sb3", "256 environments", "call to_sb3 {s}"),
    Case("hitl.load", "a quick run", "call load {s}", RUN),
    Case("hitl.PhysicsModel", "1,000 scenes", "call physics {s}", RUN),
    Case("rule, hitl.preview_rule", "a quick run", "hitl rule tailgating --run run{s}", RUN),
    Case("report, hitl.report_runs", "a quick run", "hitl report run{s}", RUN),
    Case("export, hitl.export_run", "a quick run", "hitl export run{s}", RUN),
    Case(
        "import, hitl.import_demonstrations",
        "1,000 decisions",
        "hitl import imported{s} run{s}/export/minari/demonstration-v0",
        ("export",),
    ),
    Case("sweep, hitl.run_sweep", "1 very small run", "hitl sweep sweep{s}.toml"),
    Case(
        "sweep-help, hitl.sweep_help",
        "1 very small run",
        "hitl sweep-help --out help{s} --config help.toml --arms demonstrations --seeds 0 --demonstrations {n}",
        count=200,
    ),
    Case("drive", "a quick run", "call drive {s}", RUN),
    Case("label studio", "300 tasks", "hitl label studio run{s} --once", RUN),
    Case("label check", "3,000 rows", "hitl label check labels{s}.csv --json"),
    Case("answers", "300 rows", "call write_answers {s}", RUN, shown=False),
    Case("label import", "300 rows", "hitl label import run{s} answers{s}.csv", ("answers",)),
    Case("label status", "300 labels", "hitl label status run{s} --history --json", RUN),
    Case("label withdraw", "300 labels", "hitl label withdraw run{s} --source file:answers{s}.csv", ("label import",)),
    Case("label restore", "300 labels", "hitl label restore run{s} --source file:answers{s}.csv", ("label withdraw",)),
    Case("label settle", "300 labels", "call settle {s}", ("label restore",)),
    Case("label done", "300 labels", "hitl label done run{s}", RUN),
    Case("label sheet", "300 clips", "hitl label sheet run{s}", RUN),
    Case("hitl.run_scenes", "300 scenes", "call run_scenes {s}", RUN),
    Case("Run.flag", "100 more samples", "hitl flag run{s} --more {n}", RUN, 100),
    Case("hitl.embed_images", "3 new images", "call embed_images {s}"),
    Case("novelty, hitl.find_novel", "20 new images", "hitl novelty images{s}/set"),
    Case("diff, hitl.describe_differences", "those, cached", "hitl diff images{s}/set/a images{s}/set/b", IMAGES),
    Case("hitl.benchmark_differences", "those, cached", "call benchmark_differences {s}", IMAGES),
    Case("hitl.select_images", "20 images", "call select_images {s}"),
]


def write_inputs(folder, scale):
    import numpy as np
    from PIL import Image

    def settings(shown, real, imagined, rounds, labels=300 * scale, episodes=30 * scale):
        return (
            f"seed = 777\ndemonstration.steps = {shown}\nlabels.budget = {labels}\n"
            f"exploration = {{ steps = {real}, imagined_steps = {imagined}, rounds = {rounds} }}\n"
            f"evaluation = {{ episodes = {episodes}, stock_episodes = 1 }}\n"
        )

    rows = "".join(f"s{k},{'bad' if k % 4 else 'good'},,Too close to car {k}\n" for k in range(3000 * scale))
    small = settings(200, 256, 0, 1, labels=24, episodes=2).partition("\n")[2]
    poses = "".join(
        f"{tick / 5},{car},{40 * car + (24 + car % 2 * 6) * tick / 5},{car % 2 * 4},4.5,1.8\n"
        for car in range(20 * scale)
        for tick in range(151)
    )
    texts = {
        f"tracks{scale}.csv": "time,id,x,y,length,width\n" + poses,
        f"labels{scale}.csv": "sample_id,verdict,category,explanation\n" + rows,
        f"run{scale}.toml": settings(1000 * scale, 2048 * scale, 100_000 * scale, 2) + "world_model.updates = 40",
        f"staged{scale}.toml": settings(3000 * scale, 1024 * scale, 50_000 * scale, 1),
        "help.toml": f"{small}world_model.updates = 0",
        f"sweep{scale}.toml": f"{small}world_model.updates = 0\n[grid]\nseed = {list(range(scale))}",
    }
    noise, table = np.random.default_rng(), ["path,speed"]  # unseeded, so that no embedding is cached already
    for part, count, brightest in (("set/a", 10, 80), ("set/b", 10, 256), ("new", 3, 256)):
        (folder / f"images{scale}" / part).mkdir(parents=True)
        for k in range(count * scale):
            pixels = noise.integers(brightest, size=(240, 320, 3), dtype=np.uint8)
            Image.fromarray(pixels).save(folder / f"images{scale}" / part / f"{k}.jpg")
            table += [f"{part.removeprefix('set/')}/{k}.jpg,{k % 10}"] * (part != "new")
    for name, text in (texts | {f"images{scale}/table.csv": "\n".join(table)}).items():
        (folder / name).write_text(text)


@dataclass
class Bench:
    folder: Path
    dqn_steps: int
    done: dict = field(default_factory=dict)  # by name and scale: the cells of the table, and a note
    failures: int = 0

    def measure(self, case, scale):
        """Run a case once, after those that it needs."""
        scale = scale if case.size else 1
        if (case.name, scale) not in self.done:
            for need in (other for other in CASES if other.name in case.needs):
                self.measure(need, scale if "{s}" in case.command else 1)
            self.done[case.name, scale] = self.run(case.command.format(s=scale, n=case.count * scale, **vars(self)))
        return self.done[case.name, scale]

    def run(self, line):
        program, *arguments = shlex.split(line)
        variables = os.environ | {"HITL_DATA": str(self.folder / "data"), "LABEL_STUDIO_URL": ""}
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            start = time.perf_counter()
            command = PROGRAMS[program] + arguments
            process = subprocess.Popen(command, cwd=self.folder, env=variables, stdout=out, stderr=err)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            out.seek(0), err.seek(0)
            if status:
                self.failures += 1
                print(f"{line} failed:\n{err.read()[-2000:]}", file=sys.stderr)
                return ["failed", "", ""], ""
            note = json.loads(out.readlines()[-1]) if program == "call" else ""
        return [f"{seconds:.2f}", f"{usage.ru_utime + usage.ru_stime:.1f}", f"{usage.ru_maxrss / 1024:,.0f}"], note


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], metavar="NAME", help="rows with this in the first column")
    parser.add_argument("--skip", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--skip-large", action="store_true")
    parser.add_argument("--dqn-steps", type=int, default=3000, help="of the recipe's 20,000")
    options = parser.parse_args()
    chosen = [case for case in CASES if case.shown and any(word in case.names for word in options.only)]
    chosen = [case for case in chosen if not any(word in case.names for word in options.skip)]
    if not chosen:
        parser.error(f"no row is left. The rows: {'; '.join(case.names for case in CASES if case.shown)}")
    scales = (1,) if options.skip_large else (1, 10)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), options.dqn_steps)
        # In a process of its own: a child's peak memory is never reported as less than its parent's.
        with ProcessPoolExecutor(1) as writer:
            list(writer.map(write_inputs, [bench.folder] * len(scales), scales))
        bench.run("hitl run warm --preset quick")
        print("| Command | Usual size | Seconds | CPU-s | Peak MB | Ten times: seconds | CPU-s | Peak MB | |")
        print("|---|---|--:|--:|--:|--:|--:|--:|---|")
        for case in chosen:
            results = [bench.measure(case, scale) for scale in (scales if case.size else (1,))]
            cells = [cell for figures, _ in results for cell in figures] + [""] * 3 * (2 - len(results))
            notes = "; ".join(note for _, note in results if note)
            print("|", " | ".join([f"`{case.names}`", case.size, *cells, notes]), "|", flush=True)
    sys.exit(bench.failures > 0)


if __name__ == "__main__":
    main()
