"""The parts of `speed.py` that are not commands: python experiments/speed_calls.py FUNCTION SCALE

Each prints a note for the table. They run in the benchmark's scratch folder.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import hitl

DQN_STEPS = 20_000


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def dqn_recipe(steps):
    """highway-env's documented DQN recipe. Its cost a step is steady, so fewer steps are scaled up."""
    import gymnasium as gym
    import highway_env  # noqa: F401
    from stable_baselines3 import DQN

    recipe = {"learning_rate": 5e-4, "buffer_size": 15_000, "learning_starts": 200, "batch_size": 32, "gamma": 0.8}
    recipe |= {"train_freq": 1, "target_update_interval": 50, "policy_kwargs": {"net_arch": [256, 256]}}
    model = DQN("MlpPolicy", gym.make("highway-fast-v0"), seed=0, **recipe)
    return f"{timed(lambda: model.learn(steps)) * DQN_STEPS / steps:.0f} s for {DQN_STEPS:,} steps, from {steps:,}"


def guard(scale, road="highway-fast-v0"):
    """The time that `guard` adds to a step of a random driver. Stock highway-env is slow among many cars."""
    import gymnasium as gym
    import highway_env  # noqa: F401

    class Stopwatch(gym.Wrapper):
        def step(self, action):
            self.reached = time.perf_counter()
            return super().step(action)

    inner, spent = Stopwatch(gym.make(road, config={"vehicles_count": 20 * scale})), []
    env = hitl.load("default").guard(inner)
    env.reset(seed=777)
    for action in np.random.default_rng(0).integers(env.action_space.n, size=10 + (1000 if scale == 1 else 20)):
        start = time.perf_counter()
        _, _, terminated, truncated, _ = env.step(action)
        spent.append(1000 * (inner.reached - start))
        if terminated or truncated:
            env.reset()
    return "median {:.2f} ms, 99th percentile {:.2f} ms of {:,}".format(
        *np.percentile(spent[10:], (50, 99)), len(spent) - 10
    )


def guard_junctions(scale):
    return "; ".join(f"{road}: {guard(scale, road)}" for road in ("roundabout-v1", "intersection-v2"))


def observe(scale):
    import gymnasium as gym
    import highway_env  # noqa: F401

    run = hitl.load("run1")
    env = run.observe(gym.make("highway-fast-v0", config={"vehicles_count": 20 * scale}))
    observation, _ = env.reset(seed=777)
    run.agent.predict(observation)
    seconds = timed(lambda: [run.agent.predict(env.observation(None), deterministic=True) for _ in range(1000)])
    return f"{seconds:.2f} ms a decision"


def random_driving(batch, steps):
    plans = np.random.default_rng(0).integers(5, size=(steps, batch.num_envs))
    batch.step(plans[0])
    return f"{plans.size / timed(lambda: [batch.step(actions) for actions in plans]):,.0f} steps/s"


def make_vec(scale):
    batch = hitl.make_vec("highway-fast-v0", num_envs=256 * scale)
    batch.reset(seed=777)
    return random_driving(batch, 200)


def guard_batch(scale):
    batch = hitl.load("default").guard(hitl.make_vec("highway-fast-v0", num_envs=256 * scale))
    batch.reset(seed=777)
    return random_driving(batch, 30)


def to_sb3(scale):
    batch = hitl.to_sb3(hitl.make_vec("highway-fast-v0", num_envs=256 * scale))
    batch.seed(777)
    batch.reset()
    return random_driving(batch, 200)


def load(scale):
    run = hitl.load(f"run{scale}")
    return f"{timed(lambda: (run.demonstrations(), run.exploration(), run.tasks(), run.labels.labels())):.2f} s to read"


def physics(scale):
    scene, model = hitl.load(f"run{scale}").demonstrations().scene, hitl.PhysicsModel()
    actions = np.tile(np.arange(5), (len(scene), 1))
    seconds = [timed(lambda call=call: call(scene, actions)) for call in (model.predict, model.forecast)]
    return "predict {:.2f} s, forecast {:.2f} s".format(*seconds)


def run_scenes(scale):
    return f"{len([picture.open() for picture in hitl.run_scenes(f'run{scale}', 'flagged')]):,} drawn"


def embed_images(scale):
    hitl.embed_images(f"images{scale}/new")
    return ""


def select_images(scale):
    return (
        f"{len(hitl.select_images(f'images{scale}/set', metadata=f'images{scale}/table.csv', where=['speed>4']))} kept"
    )


def benchmark_differences(scale):
    pair = hitl.SetPair(f"images{scale}/set/a", f"images{scale}/set/b", "darker", ["dark", "night"])
    hitl.benchmark_differences([pair])
    return ""


def drive(scale):
    """Until the cockpit has said its address."""
    command = [Path(sys.executable).with_name("hitl"), "drive", f"run{scale}", "--no-browser", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as cockpit:
        served = any("http://" in line for line in cockpit.stdout)
        cockpit.terminate()
    if not served:
        sys.exit("The cockpit did not start.")
    return ""


def write_answers(scale):
    """A person's sheet for every flagged sample."""
    rows = [
        f"{task.sample_id},bad,other,Too close to car {k}" for k, task in enumerate(hitl.load(f"run{scale}").tasks())
    ]
    Path(f"answers{scale}.csv").write_text("\n".join(["sample_id,verdict,category,explanation", *rows]))
    return ""


def settle(scale):
    """The command alone, once a second person has disagreed with the sheet."""
    run = hitl.load(f"run{scale}")
    sample = run.tasks()[0].sample_id
    run.labels.add("file:second.csv", [hitl.Annotation(sample, "good", annotator="second")])
    command = [Path(sys.executable).with_name("hitl"), "label", "settle", run.path, sample, "bad"]
    return f"{timed(lambda: subprocess.run(command, check=True, capture_output=True)):.2f} s for the command"


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](int(sys.argv[2]))))
