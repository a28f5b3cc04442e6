"""A random driver behind the batched gate, beside the same driver on guarded stock highway-env.

python experiments/speed_guard.py RUN [--environments N] [--stock-episodes N]

Each environment plays one episode. Both sides play the same seeds with the same proposals, so the stock episodes also
show whether the decisions agree. Times are CPU-seconds of this process, after a warm-up.
"""

import argparse
import cProfile
import pstats
import time

import gymnasium as gym
import numpy as np

import hitl
from hitl.core.statistics import rate_interval

FIRST_SEED = 777_000
PARTS = {  # by file and function
    "the world model's look-ahead": ("model.py", "predict"),
    "the predictor": ("labelled.py", "score"),
    "checking the margins": ("shields.py", "loses_trust"),
    "simulating and sensing": ("vector.py", "step"),
}


def batched(envs, proposals):
    """(steps, environments) executed actions of the first episodes, -1 after their end; crashes; decisions in all."""
    envs.reset(seed=FIRST_SEED)
    first, executed, crashes, decisions = np.ones(envs.num_envs, bool), np.full(proposals.shape, -1), 0, 0
    for step, actions in enumerate(proposals):
        _, _, terminated, truncated, info = envs.step(actions)
        executed[step, first] = info["hitl"]["executed"][first]
        crashes, decisions = crashes + (info["crashed"] & first).sum(), decisions + info["_hitl"].sum()
        first &= ~(terminated | truncated)
    return executed, int(crashes), decisions


def one_by_one(env, proposals):
    executed, crashes = np.full(proposals.shape, -1), 0
    for episode, actions in enumerate(proposals.T):
        env.reset(seed=FIRST_SEED + episode)
        for step, action in enumerate(actions):
            _, _, terminated, truncated, info = env.step(action)
            executed[step, episode] = info["hitl"]["executed"]
            if terminated or truncated:
                break
        crashes += info["crashed"]
    return executed, crashes, (executed >= 0).sum()


def measure(name, play, env, proposals):
    play(env, proposals[:3, : getattr(env, "num_envs", 1)])
    start = time.process_time()
    executed, crashes, decisions = play(env, proposals)
    speed, episodes = decisions / (time.process_time() - start), proposals.shape[1]
    low, high = rate_interval(crashes, episodes)
    print(f"{name}: {speed:,.0f} steps a CPU-second; {crashes} crashes in {episodes} episodes ({low:.1%}-{high:.1%})")
    return executed, speed


def print_shares(envs, proposals):
    profile = cProfile.Profile(time.process_time)
    profile.runcall(batched, envs, proposals)
    stats = pstats.Stats(profile)
    for name, (file, function) in PARTS.items():
        spent = sum(row[3] for key, row in stats.stats.items() if key[0].endswith(f"/{file}") and key[2] == function)
        print(f"  {name}: {spent / stats.total_tt:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", help="a finished run with meta-actions")
    parser.add_argument("--environments", type=int, default=1024)
    parser.add_argument("--stock-episodes", type=int, default=16)
    options = parser.parse_args()
    run = hitl.load(options.run)
    scenario = run.scenario
    envs = run.guard(hitl.make_vec(scenario.env_id, options.environments, scenario.config))
    shape = round(scenario.duration / scenario.road.period), envs.num_envs
    proposals = np.random.default_rng(0).integers(envs.single_action_space.n, size=shape)
    stock = run.guard(gym.make(scenario.env_id, config=dict(scenario.config)))
    theirs, slow = measure("Guarded stock highway-env", one_by_one, stock, proposals[:, : options.stock_episodes])
    ours, fast = measure("Guarded make_vec", batched, envs, proposals)
    same = (ours[:, : options.stock_episodes] == theirs)[theirs >= 0]
    print(f"{fast / slow:.0f} times as fast. {same.sum():,} of the {len(same):,} stock decisions are the same.")
    print_shares(envs, proposals[:15])


if __name__ == "__main__":
    main()
