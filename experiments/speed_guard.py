"""What the gate costs. Times are CPU-seconds of this process, after a warm-up.

python experiments/speed_guard.py batch RUN     a random driver behind the batched gate, and on guarded stock
python experiments/speed_guard.py ppo RUN       SB3's PPO from scratch behind the batched gate
python experiments/speed_guard.py latency RUN   what the guard adds to a step of stock highway-env, on each road
python experiments/speed_guard.py rates RUN     gated driving at 5 and at 15 decisions a second
"""

import cProfile
import pstats
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from cyclopts import App

import hitl
from hitl.agents.drivers import RandomDriver
from hitl.core.statistics import rate_interval
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.training.evaluation import measure

app = App(help=__doc__)
ROADS = ("highway-fast-v0", "two-way-v0", "merge-v1", "u-turn-v1", "exit-v1", "roundabout-v1", "intersection-v2")
FIRST_SEED = 777_000
PARTS = {  # by file and function
    "the world model's look-ahead": ("model.py", "predict"),
    "estimating drivers": ("driver_state.py", "estimated"),
    "the predictor": ("labelled.py", "score"),
    "checking the margins": ("driving.py", "loses_trust"),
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


def timed(name, play, env, proposals):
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


@app.command
def batch(run: Path, environments: int = 1024, stock_episodes: int = 16):
    """Both sides play the same seeds with the same proposals, so this also shows whether the decisions agree."""
    loaded = hitl.load(run)
    scenario = loaded.scenario
    envs = loaded.guard(hitl.make_vec(scenario.env_id, environments, scenario.config))
    shape = round(scenario.duration / scenario.road.period), envs.num_envs
    proposals = np.random.default_rng(0).integers(envs.single_action_space.n, size=shape)
    stock = loaded.guard(gym.make(scenario.env_id, config=dict(scenario.config)))
    theirs, slow = timed("Guarded stock highway-env", one_by_one, stock, proposals[:, :stock_episodes])
    ours, fast = timed("Guarded make_vec", batched, envs, proposals)
    same = (ours[:, :stock_episodes] == theirs)[theirs >= 0]
    print(f"{fast / slow:.0f} times as fast. {same.sum():,} of the {len(same):,} stock decisions are the same.")
    print_shares(envs, proposals[:15])


@app.command
def ppo(run: Path, steps: int = 1_000_000, environments: int = 256):
    from stable_baselines3 import PPO

    loaded, crashes = hitl.load(run), []
    scenario = loaded.scenario
    envs = hitl.to_sb3(loaded.guard(hitl.make_vec(scenario.env_id, environments, scenario.config)))

    def count(seen, _):
        crashes.append(sum(seen["infos"][row]["crashed"] for row in np.flatnonzero(seen["dones"])))
        return True

    model = PPO("MlpPolicy", envs, n_steps=32, batch_size=1024, n_epochs=4, gamma=0.9, seed=FIRST_SEED)
    model.learn(1)
    start = time.process_time()
    model.learn(steps, count)
    seconds, played = time.process_time() - start, len(crashes) * environments
    print(
        f"{played:,} steps in {seconds:.0f} s, with {sum(crashes)} crashes: {1e4 * sum(crashes) / played:.2f} in 10,000"
    )


class Stopwatch(gym.Wrapper):
    def step(self, action):
        start, result = time.process_time(), super().step(action)
        self.seconds = time.process_time() - start
        return result


@app.command
def latency(run: Path, steps: int = 300, roads: tuple[str, ...] = ROADS):
    """A random driver, with reasons. Other roads than the run's own have the cautious gate, which is the dearer."""
    loaded = hitl.load(run)
    print("| Road | Stock's median step, ms | The guard's median | Its 99th percentile | Over stock's median |")
    for road in roads:
        stock = Stopwatch(gym.make(road))
        env, times = loaded.guard(stock), []
        env.reset(seed=FIRST_SEED)
        for action in np.random.default_rng(0).integers(env.action_space.n, size=10 + steps):
            start = time.process_time()
            _, _, terminated, truncated, _ = env.step(action)
            times.append((stock.seconds, time.process_time() - start - stock.seconds))
            if terminated or truncated:
                env.reset()
        own, added = 1000 * np.array(times[10:]).T
        step, (median, slow) = np.median(own), np.percentile(added, (50, 99))
        print(f"| {road} | {step:.0f} | {median:.1f} | {slow:.1f} | {slow / step:.2f} |", flush=True)


@app.command
def rates(run: Path, episodes: int = 50):
    """Three times the decisions at three times the ticks explain nine times the cost."""
    loaded, spent = hitl.load(run), {}
    for rate in (5, 5, 15):  # the first warms up
        simulator = make_simulator(
            Scenario("highway-fast-v0", {"policy_frequency": rate, "simulation_frequency": rate}), episodes
        )
        start = time.process_time()
        measure(simulator, loaded.shield("self", familiar=False), RandomDriver(0), episodes, FIRST_SEED, lambda _: None)
        spent[rate] = time.process_time() - start
    print(f"{spent[5]:.1f} s at 5 Hz and {spent[15]:.1f} s at 15 Hz: {spent[15] / spent[5]:.1f} times")


if __name__ == "__main__":
    app()
