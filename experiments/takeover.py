"""The figures of docs/takeover.md.

python experiments/takeover.py compare RUN     the comparison for each PERSON[:SEED] named, or else alert and distracted
python experiments/takeover.py person RUN      the simulated person's reactions, and collisions after a short warning
python experiments/takeover.py guarantee RUN   miss rates on fresh episodes, over 20 calibrations
python experiments/takeover.py roads FOLDER    a quick run on each of the other roads, and the comparison on it
"""

import sys
import time
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

import hitl
from hitl.agents.drivers import ConstantDriver
from hitl.envs.hazards.catalogue import env_id
from hitl.envs.kernel.state import DIRECT
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.envs.sensor import Noise, Sensor
from hitl.gating.driving import UNGATED
from hitl.gating.gates import Assessment
from hitl.takeover.compare import Comparison
from hitl.takeover.gates import Trigger
from hitl.takeover.reaction_times import PERCENTILES
from hitl.takeover.results import ALL
from hitl.takeover.rules.distances import TimeToCollisionRule
from hitl.takeover.rules.moment import Moment, scores
from hitl.takeover.settings import HandBack, TakeoverSettings
from hitl.takeover.setup import Setup, make_setup
from hitl.takeover.simulation.snapshot import Snapshot
from hitl.takeover.trial import play_handovers
from hitl.training.calibration import warning_scores
from hitl.world_model.predictor.conformal import conformal_threshold

SPLITS, UNSAFE, FRESH = 20, 150, 1500  # calibrations, unsafe episodes in each, and fresh unsafe episodes
MISS_RATES = (0.01, 0.05, 0.1)
ROADS = ("merge", "roundabout", "intersection", "two-way", "u-turn", "exit")
ROAD_EPISODES = 200
WARNINGS, TRIALS = (3.0, 5.0), 400  # s


def compare(path: Path, *people: str) -> None:
    run = hitl.load(path)
    for person in people or ("alert", "distracted"):
        wall, cpu = time.perf_counter(), time.process_time()
        reaction, _, seed = person.partition(":")
        result = run.takeover(person={"reaction": reaction}, seed=int(seed or 0))
        print(f"\n{person}: {time.perf_counter() - wall:.0f} s, {time.process_time() - cpu:.0f} CPU-seconds")
        pairs = {row["policy"]: row for row in result["paired"] if row["hazard"] == ALL}
        for policy in (*result["policies"], result["gate_alone"]):
            chosen = policy["points"][policy["best"]]
            cells = (
                f"{point['crashes']:4} at {point['human_share']:6.1%}, {point['mean_speed']:.1f} m/s"
                for point in (policy["at_budget"] or chosen, chosen)
            )
            ratio = [pairs.get(policy["name"], {}).get(key) for key in ("ratio", "ratio_interval")]
            print(f"{policy['name']:18}", "; chosen ".join(cells), *ratio)
        print(f"Best rival: {result['best_rival']}. {result['calibration']['note']}", flush=True)


@dataclass(frozen=True)
class StandingCarAhead(Setup):
    """Each episode begins at the top speed, `warning` seconds from the road's one other car."""

    warning: float = 0.0

    def start(self, seeds: list[int]) -> Snapshot:
        now = super().start(seeds)
        me, other = now.cars[:, 0], now.cars[:, 1]
        me["speed"] = me["target_speed"] = now.road.target_speeds[-1]
        other["kind"], other["speed"], other["x"] = DIRECT, 0, me["x"] + me["length"] + self.warning * me["speed"]
        other["y"], other["lane"], other["target_lane"] = me["y"], me["lane"], me["lane"]
        sensor = Sensor(Scene.empty(now.road, len(seeds)), Noise())
        sensor.read(now.worlds, now.cars, np.ones(len(seeds), bool))
        return replace(now, scene=sensor.scene, persons_scene=sensor.scene)


def person(path: Path) -> None:
    """The request comes at once, is always answered, and the car holds its speed until then."""
    run, at_once = hitl.load(path), Trigger(TimeToCollisionRule(False), threshold=0.0)
    for name in ("alert", "warned", "distracted", "unwarned"):
        driver = make_setup(run, TakeoverSettings(person={"reaction": name, "no_answer_rate": 0})).person
        cells = [", ".join(f"{seconds:.2f}" for seconds in np.quantile(driver.times, PERCENTILES))]
        for lanes, warning in product((3, 1), WARNINGS):
            road = {"hazards": {}, "vehicles_count": 1, "lanes_count": lanes, "duration": 12}
            setup = StandingCarAhead(
                Scenario(env_id("hazards"), road), ConstantDriver("IDLE"), UNGATED, driver, True, warning=warning
            )
            cells.append(f"{play_handovers(setup, [at_once], HandBack(), range(TRIALS))['crashed'].mean():.1%}")
        print("|", " | ".join([f"`{name}`", *cells]), "|", flush=True)


def guarantee(path: Path) -> None:
    comparison = Comparison(hitl.load(path), TakeoverSettings(policies=()))
    searches, _ = comparison.tune(*comparison.fit_rules(["predictor"]))
    rule, episodes = searches["predictor"].rule, comparison.episodes(100)
    signals = {"takeover rule": lambda *now: scores(rule, Moment(*now)), "gate's risk": Assessment.of}
    found: dict[str, list[float]] = {name: [] for name in signals}
    while len(found["gate's risk"]) < SPLITS * UNSAFE + FRESH:
        steps = comparison.alone(comparison.setup, episodes, 1000)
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
        point = policy["at_budget"] or policy["points"][0]
        return f"{point['crashes']}, {point['success_rate']:.0%}"

    for road in ROADS:
        run = hitl.train(folder / road, preset="quick", config={"scenario": {"name": road}})
        result = run.takeover(episodes=ROAD_EPISODES)
        policies = {policy["name"]: policy for policy in (*result["policies"], result["gate_alone"])}
        cells = [cell(policies[name]) for name in ("never", "predictor", result["best_rival"], "gate_alone", "always")]
        cells[2] += f" (`{result['best_rival']}`)"
        print("|", " | ".join([road, *cells]), "|", flush=True)


if __name__ == "__main__":
    commands = {"compare": compare, "person": person, "guarantee": guarantee, "roads": roads}
    commands[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
