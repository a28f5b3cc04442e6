"""A default run beside one whose simulated labeller keeps a traffic code.

python experiments/traffic_code.py runs/code
"""

from pathlib import Path

import numpy as np
from cyclopts import run as run_command

import hitl
from hitl.annotation.labels import driving_faults as faults
from hitl.envs.track import track_of
from hitl.gating.driving import Drive

FAULTS = (faults.follows_closely, faults.passes_on_the_right, faults.weaves, faults.cuts_in)
FIRST_EPISODE, JUDGED = 2_000_000, 150  # nothing was tuned on these episodes


def main(folder: Path, seed: int = 20, episodes: int = 1000, rules: tuple[str, ...] = ("near-misses", "traffic-code")):
    print("| Labeller | Gate | Crashes | m/s | Return |", " | ".join(fault.__name__ for fault in FAULTS), "|")
    for name in rules:
        run = hitl.train(folder / name, config={"seed": seed, "labels": {"simulated_rules": name}}, until="explore")
        for gate in ("self", "off"):
            figures = run.evaluate(episodes=episodes, seed=FIRST_EPISODE, gate=gate)
            drive = Drive(run.simulator(JUDGED), run.shield(gate), iter(range(FIRST_EPISODE, FIRST_EPISODE + JUDGED)))
            steps = drive.follow(run.agent).finish()
            tracks = (track_of(steps, row) for row in steps.decisions.tolist())
            shares = np.mean([[fault(track) for fault in FAULTS] for track in tracks], axis=0)
            outcome = f"{figures['crashes']}/{episodes} | {figures['mean_speed']:.1f} | {figures['mean_return']:.2f}"
            print(f"| {name} | {gate} | {outcome} |", " | ".join(f"{share:.2%}" for share in shares), "|", flush=True)
        print(name, [each["rule"] for each in run.predictor().quality["rules"]])


if __name__ == "__main__":
    run_command(main)
