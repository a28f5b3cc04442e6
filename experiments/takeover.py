"""The figures of docs/takeover.md.

python experiments/takeover.py compare RUN     the default comparison, for the alert and the distracted person
python experiments/takeover.py guarantee RUN   miss rates on fresh episodes, over 20 calibrations
python experiments/takeover.py roads FOLDER    a quick run on each of the other roads, and the comparison on it
"""

import sys
import time
from pathlib import Path

import numpy as np

import hitl
from hitl.gating.gates import Assessment
from hitl.takeover.compare import Comparison
from hitl.takeover.rules.moment import Moment, scores
from hitl.takeover.settings import TakeoverSettings
from hitl.training.calibration import warning_scores
from hitl.world_model.predictor.conformal import conformal_threshold

SPLITS, UNSAFE, FRESH = 20, 150, 1500  # calibrations, unsafe episodes in each, and fresh unsafe episodes
MISS_RATES = (0.01, 0.05, 0.1)
ROADS = ("merge", "roundabout", "intersection", "two-way", "u-turn", "exit")
ROAD_EPISODES = 200


def compare(path: Path) -> None:
    run = hitl.load(path)
    for person in ("alert", "distracted"):
        wall, cpu = time.perf_counter(), time.process_time()
        result = run.takeover(person={"reaction": person})
        print(f"\n{person}: {time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} CPU-seconds")
        for policy in (*result["policies"], result["gate_alone"]):
            best = policy["points"][policy["best"]]
            sweep = " ".join(f"{point['human_share']:.1%}:{point['crashes']}" for point in policy["points"])
            print(
                f"{policy['name']:18} {best['human_share']:6.1%} {best['crashes']:4} {best['mean_speed']:.1f}  {sweep}"
            )
        print({each["name"]: each["crash_rate_at_budget"] for each in result["policies"] if each["variant"]})
        print(next(row for row in result["paired"] if (row["policy"], row["hazard"]) == (result["best_rival"], "all")))
        print(result["calibration"]["note"], flush=True)


def guarantee(path: Path) -> None:
    comparison = Comparison(hitl.load(path), TakeoverSettings(policies=()))
    searches, _ = comparison.tune(*comparison.fit_rules(["predictor"]))
    rule, episodes = searches["predictor"].rule, comparison.episodes(100)
    signals = {"takeover rule": lambda *now: scores(rule, Moment(*now)), "gate's risk": Assessment.of}
    found: dict[str, list[float]] = {name: [] for name in signals}
    while len(found["gate's risk"]) < SPLITS * UNSAFE + FRESH:
        steps = comparison.alone(episodes, 1000)
        for name, signal in signals.items():
            found[name] += warning_scores(steps, comparison.setup.assess, signal).tolist()
    for name, each in found.items():
        splits, fresh = np.reshape(each[: SPLITS * UNSAFE], (SPLITS, UNSAFE)), np.array(each[SPLITS * UNSAFE :])
        for rate in MISS_RATES:
            thresholds = np.array([conformal_threshold(split, rate) for split in splits])
            missed = (fresh < thresholds[:, None]).mean(axis=1)
            print(
                f"{name}, asked {rate:.0%}: missed {missed.mean():.2%} on average, {missed.max():.2%} at most; "
                f"median threshold {np.median(thresholds):.3f}"
            )


def roads(folder: Path) -> None:
    def cell(policy: dict) -> str:
        point = policy["points"][policy["best"]]
        return f"{point['crashes']}, {point['success_rate']:.0%}"

    for road in ROADS:
        run = hitl.train(folder / road, preset="quick", config={"scenario": {"name": road}})
        result = run.takeover(episodes=ROAD_EPISODES)
        policies = {policy["name"]: policy for policy in (*result["policies"], result["gate_alone"])}
        cells = [cell(policies[name]) for name in ("never", "predictor", result["best_rival"], "gate_alone", "always")]
        cells[2] += f" (`{result['best_rival']}`)"
        print("|", " | ".join([road, *cells]), "|", flush=True)


if __name__ == "__main__":
    {"compare": compare, "guarantee": guarantee, "roads": roads}[sys.argv[1]](Path(sys.argv[2]))
