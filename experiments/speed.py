"""Time the commands and public functions at their usual size and at ten times that, with peak memory.

python experiments/speed.py [--only NAME...] [--skip-large]

Each line is a process of its own, start-up included, after one quick run has compiled the kernels. The simulator,
image, Label Studio, cockpit and sweep scripts beside this one go into more detail on their own parts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HITL = str(Path(sys.executable).with_name("hitl"))
DQN_STEPS = 20_000


def timed(*command, cwd):
    """Wall seconds, peak megabytes and output of a command."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), cwd=cwd, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0), err.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{err.read()}")
        return seconds, usage.ru_maxrss / 1024, out.read()


def dqn_recipe(steps):
    """Seconds for highway-env's documented DQN recipe. Its cost a step is steady, so fewer steps are scaled up."""
    import gymnasium as gym
    import highway_env  # noqa: F401
    from stable_baselines3 import DQN

    recipe = {"learning_rate": 5e-4, "buffer_size": 15_000, "learning_starts": 200, "batch_size": 32, "gamma": 0.8}
    recipe |= {"train_freq": 1, "target_update_interval": 50, "policy_kwargs": {"net_arch": [256, 256]}}
    model, start = DQN("MlpPolicy", gym.make("highway-fast-v0"), seed=0, **recipe), time.perf_counter()
    model.learn(steps)
    return f"{(time.perf_counter() - start) * DQN_STEPS / steps:.0f} s for {DQN_STEPS:,} steps, from {steps:,}"


def guard_latency(steps):
    """The time that `guard` adds to a step of a random driver."""
    import gymnasium as gym
    import numpy as np

    import hitl

    run = hitl.load("default")

    class Stopwatch(gym.Wrapper):
        def step(self, action):
            self.reached = time.perf_counter()
            return super().step(action)

    inner, rng, spent = Stopwatch(gym.make("highway-fast-v0")), np.random.default_rng(0), []
    env = run.guard(inner)
    env.reset(seed=777)
    for _ in range(steps + 30):
        start = time.perf_counter()
        _, _, terminated, truncated, _ = env.step(rng.integers(5))
        spent.append(1000 * (inner.reached - start))
        if terminated or truncated:
            env.reset()
    return "median {:.2f} ms, 99th percentile {:.2f} ms".format(*np.percentile(spent[30:], (50, 99)))


def vector_steps(envs):
    import numpy as np

    import hitl

    batch = hitl.make_vec("highway-fast-v0", num_envs=envs)
    batch.reset(seed=777)
    plans, start = np.random.default_rng(0).integers(5, size=(200, envs)), time.perf_counter()
    for actions in plans:
        batch.step(actions)
    return f"{plans.size / (time.perf_counter() - start):,.0f} steps/s"


FUNCTIONS = {function.__name__: function for function in (dqn_recipe, guard_latency, vector_steps)}


def write_inputs(folder, scale):
    from PIL import Image

    rows = "".join(f"s{k},{'bad' if k % 4 else 'good'},,Too close to car {k}\n" for k in range(3000 * scale))
    (folder / f"labels{scale}.csv").write_text("sample_id,verdict,category,explanation\n" + rows)
    (folder / f"more{scale}.toml").write_text(f"demonstration.steps = {3000 * scale}\nlabels.budget = {300 * scale}")
    for half in "ab":
        (folder / f"images{scale}" / half).mkdir(parents=True)
        for k in range(10 * scale):
            Image.effect_noise((320, 240), 20 + k).save(folder / f"images{scale}" / half / f"{k}.jpg")


def cases(scale, dqn_steps):
    """(name, command). Those with no size of their own come only at the usual size."""
    call, more = [sys.executable, __file__, "--call"], ["--config", f"more{scale}.toml"]
    if scale == 1:
        yield "import", [sys.executable, "-c", "import hitl"]
        yield "help", [HITL, "--help"]
        yield "run quick", [HITL, "run", "quick", "--preset", "quick", "--seed", 777]
        yield "run default", [HITL, "run", "default", "--seed", 777]
        yield "dqn recipe", [*call, "dqn_recipe", dqn_steps]
        yield "guard", [*call, "guard_latency", 1000]
        yield "report", [HITL, "report", "default"]
        yield "export", [HITL, "export", "default"]
        yield "rule", [HITL, "rule", "tailgating", "--run", "default"]
        yield "calibrate", [HITL, "calibrate", "quick"]
    yield "make_vec", [*call, "vector_steps", 256 * scale]
    yield "demonstrate", [HITL, "demonstrate", f"staged{scale}", *more]
    yield "flag", [HITL, "flag", f"staged{scale}"]
    yield "fit", [HITL, "fit", f"staged{scale}"]
    yield "clone", [HITL, "clone", f"staged{scale}"]
    yield "evaluate", [HITL, "evaluate", "default", "--episodes", 500 * scale]
    yield "label check", [HITL, "label", "check", f"labels{scale}.csv", "--json"]
    yield "takeover", [HITL, "takeover", "default", "--episodes", 100 * scale]
    yield "novelty", [HITL, "novelty", f"images{scale}"]
    yield "diff", [HITL, "diff", f"images{scale}/a", f"images{scale}/b"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="names from the first column; most need 'run default' before them")
    parser.add_argument("--skip-large", action="store_true")
    parser.add_argument("--dqn-steps", type=int, default=DQN_STEPS)
    parser.add_argument("--call", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        return print(json.dumps(FUNCTIONS[options.call[0]](int(options.call[1]))))
    with tempfile.TemporaryDirectory() as scratch:
        timed(HITL, "run", "warm", "--preset", "quick", cwd=scratch)
        print("| Command | Size | Seconds | Peak MB | |")
        for scale in (1,) if options.skip_large else (1, 10):
            write_inputs(Path(scratch), scale)
            for name, command in cases(scale, options.dqn_steps):
                if not options.only or name in options.only:
                    seconds, peak, output = timed(*command, cwd=scratch)
                    note = json.loads(output) if "--call" in command else ""
                    print(f"| {name} | {scale}x | {seconds:.2f} | {peak:,.0f} | {note} |", flush=True)
    return None


if __name__ == "__main__":
    main()
