"""How fast `hitl.make_vec` is: python experiments/simulator_speed.py [--seconds 3]

Random actions, default observations, resets included. Per-core figures are steps per CPU-second of a process with one
thread, compiled and stock taken in turn. The gain from cores is in wall time, so it needs a quiet machine.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from gymnasium.vector import SyncVectorEnv, VectorEnv
from highway_env.envs.highway_env import HighwayEnvFast

ROADS = ("highway-fast-v0", "highway-v0", "merge-v1", "roundabout-v1", "intersection-v2", "two-way-v0", "u-turn-v1",
         "exit-v1")  # fmt: skip
CONTINUOUS: dict[str, tuple[str, dict[str, Any]]] = {
    "racetrack-v1": ("racetrack-v1", {}),
    "highway-fast with ContinuousAction": ("highway-fast-v0", {"action": {"type": "ContinuousAction"}}),
}
VEHICLES = (50, 100, 200, 500)


class OwnReward(HighwayEnvFast):
    def _reward(self, action: int) -> float:
        return super()._reward(action) - 0.1 * abs(self.vehicle.action["acceleration"])


def steps_a_second(envs: VectorEnv, seconds: float, clock: Callable[[], float] = time.process_time) -> float:
    """A step that only restarts an episode costs time and is not counted."""
    envs.action_space.seed(0)
    envs.reset(seed=0)
    _, _, terminated, truncated, _ = envs.step(envs.action_space.sample())  # compiles
    start, steps = clock(), 0
    while clock() - start < seconds:
        steps += int((~(terminated | truncated)).sum())
        _, _, terminated, truncated, _ = envs.step(envs.action_space.sample())
    return steps / (clock() - start)


def per_core(seconds: float) -> None:
    from hitl.envs.scenario import Scenario
    from hitl.envs.vector import make_vec

    print("| Road | Stock steps/s | Compiled steps/s | Times stock |\n|---|--:|--:|--:|")
    for name, (road, config) in ({road: (road, {}) for road in ROADS} | CONTINUOUS).items():
        stock = steps_a_second(SyncVectorEnv([Scenario(road, config).make_stock]), seconds)
        compiled = steps_a_second(make_vec(road, 1024, config), seconds)
        print(f"| {name} | {stock:.1f} | {compiled:,.0f} | {compiled / stock:,.0f} |", flush=True)
    stock = steps_a_second(SyncVectorEnv([OwnReward]), seconds)
    compiled = steps_a_second(make_vec(f"{__file__}:OwnReward", 8), seconds)
    print(f"| highway-fast with its own reward | {stock:.1f} | {compiled:,.0f} | {compiled / stock:,.0f} |")
    print("\n| Vehicles on highway-v0 | Compiled steps/s | Microseconds a vehicle and step |\n|--:|--:|--:|")
    for count in VEHICLES:
        rate = steps_a_second(make_vec("highway-v0", 256, {"vehicles_count": count}), seconds)
        print(f"| {count} | {rate:,.0f} | {1e6 / rate / (count + 1):.2f} |", flush=True)


def wall_rates(seconds: float) -> None:
    from hitl.envs.vector import make_vec

    print(*(steps_a_second(make_vec(road, 4096), seconds, time.perf_counter) for road in ROADS[:2]))


def in_a_process(part: str, threads: int, seconds: float, **options: Any) -> str:
    """The number of threads is fixed at import."""
    command = [sys.executable, __file__, "--part", part, "--seconds", str(seconds)]
    variables = {**os.environ, "HITL_THREADS": str(threads), "OMP_NUM_THREADS": "1"}
    return subprocess.run(command, env=variables, check=True, text=True, **options).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3.0, help="length of each measurement")
    parser.add_argument("--part", choices=("per_core", "wall_rates"), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.part:
        (per_core if options.part == "per_core" else wall_rates)(options.seconds)
        return
    in_a_process("per_core", 1, options.seconds)
    one, two = (in_a_process("wall_rates", n, options.seconds, stdout=subprocess.PIPE).split() for n in (1, 2))
    print("\n| Road | One core, steps/s | Two cores | Gain |\n|---|--:|--:|--:|")
    for road, alone, both in zip(ROADS, map(float, one), map(float, two), strict=False):
        print(f"| {road} | {alone:,.0f} | {both:,.0f} | {both / alone:.2f} |")


if __name__ == "__main__":
    main()
