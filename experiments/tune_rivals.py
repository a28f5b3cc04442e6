"""Choosing each rival's learning rate for the blind spots, by its crashes with the gate off on the tuning wordings.

python experiments/tune_rivals.py FOLDER
"""

from pathlib import Path

from cyclopts import run as run_command

import hitl
from hitl.storage.config import nested
from hitl.sweep.arms import RIVALS, Help

SEED, EPISODES = 4, 1000


def main(folder: Path, rates: tuple[float, ...] = (3e-4, 1e-3, 4e-3), queries: int = 4400):
    print("| Learner | Rate | Crashes, gate off | m/s |")
    for rival in RIVALS:
        for rate in rates:
            own = {"seed": SEED, "scenario.name": "blind-spots", "learning.real_rate": rate}
            config = nested(Help(rival, demonstrations=1000, queries=queries).settings() | own)
            run = hitl.train(folder / f"{rival}-{rate}", config=config, until="explore")
            row = run.evaluate(episodes=EPISODES, gate="off", scenario="blind-spots-tuning")
            print(f"| {rival} | {rate} | {row['crash_rate']:.1%} | {row['mean_speed']:.1f} |", flush=True)


if __name__ == "__main__":
    run_command(main)
