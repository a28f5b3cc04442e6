"""The learned world model beside the physics one: python experiments/world_models.py [--episodes 1000] [--seed 0]

It is trained as in a run: on 3,000 decisions of the simulated demonstrator, then refitted four times while a gated
random driver brings the recording to 25,000. Errors are on held-out driving, and crash rates on fresh seeds.
"""

import argparse
import itertools
import time
from collections.abc import Iterator

import numpy as np
from scipy.stats import binomtest

from hitl.agents.drivers import LapsingDriver, Policy, RandomDriver, SimulatedExpert
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.envs.steps import Steps
from hitl.gating.driving import UNGATED, Drive, Shield, Transition
from hitl.gating.gates import SafeSelfExploration
from hitl.world_model.forecast_error import error_by_horizon
from hitl.world_model.futures import WorldModel
from hitl.world_model.learned.model import LearnedModel
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.risk import DEFAULT_THRESHOLD, CollisionsOnly

AGGRESSIVE = {"other_vehicles_type": "highway_env.vehicle.behavior.AggressiveVehicle"}
SCENARIOS = {
    "highway": Scenario("highway-fast-v0"),
    "aggressive": Scenario("highway-fast-v0", AGGRESSIVE),
    "merge": Scenario("merge-v1"),
    "roundabout": Scenario("roundabout-v1"),
    "intersection": Scenario("intersection-v2"),
}
DEMONSTRATED, EXPLORED, ROUNDS = 3_000, 22_000, 4
FIRST_UPDATES, REFIT_UPDATES = 800, 400
HELD_OUT_SEEDS, TEST_SEEDS = 10**8, 2 * 10**8


def gated(model: WorldModel) -> Shield:
    return Shield(model, CollisionsOnly(), SafeSelfExploration(DEFAULT_THRESHOLD))


def record(scenario: Scenario, shield: Shield, driver: Policy, seeds: Iterator[int], decisions: int) -> Steps:
    return Drive(make_simulator(scenario, 16), shield, seeds).follow(driver, decisions).finish()


def fit(model: LearnedModel, steps: Steps, updates: int, seed: int) -> float:
    """Returns the CPU-seconds that it took."""
    start = time.process_time()
    model.fit(steps, updates, seed)
    return time.process_time() - start


def crashes(scenario: Scenario, model: WorldModel, episodes: int) -> str:
    """Table cells for a random driver behind a gate that has only `model`."""
    columns: list[np.ndarray] = []

    def note(turn: Transition) -> None:
        overridden = turn.proposed != turn.decision.executed
        columns.append(np.stack([turn.outcome.crashed, overridden, turn.after.ego["speed"]]))

    seeds = iter(range(TEST_SEEDS, TEST_SEEDS + episodes))
    drive = Drive(make_simulator(scenario, min(episodes, 256)), gated(model), seeds, record=False)
    drive.listeners.append(note)
    drive.follow(RandomDriver(0))
    crashed, overridden, speed = np.concatenate(columns, axis=1)
    test = binomtest(int(crashed.sum()), episodes)
    low, high = test.proportion_ci(method="wilson")
    return f"{test.statistic:.1%} ({low:.1%} to {high:.1%}) | {overridden.mean():.0%} | {speed.mean():.1f}"


def compare(name: str, episodes: int, seed: int, explore: bool) -> None:
    scenario, physics, learned = SCENARIOS[name], PhysicsModel(), LearnedModel(seed=seed)
    seeds, demonstrator = itertools.count(seed * 10**6), LapsingDriver(SimulatedExpert(physics), 0.02, seed)
    held_out = record(scenario, gated(physics), RandomDriver(seed), itertools.count(HELD_OUT_SEEDS), 1_000)

    def show(label: str, model: WorldModel, seconds: float) -> dict[str, list[float]]:
        errors = error_by_horizon(held_out, {label: model})["mean"]
        cells = " ".join(f"{error:.2f}" for error in errors[label])
        print(f"| {name} | {label} | {cells} | {crashes(scenario, model, episodes)} | {seconds:.1f} |", flush=True)
        return errors

    baseline = show("physics", physics, 0.0)["constant_velocity"]
    print(f"| {name} | constant velocity | {' '.join(f'{error:.2f}' for error in baseline)} | | | | |")
    parts = [record(scenario, UNGATED, demonstrator, seeds, DEMONSTRATED)]
    seconds = fit(learned, parts[0], FIRST_UPDATES, seed)
    show(f"learned from {DEMONSTRATED:,}", learned, seconds)
    if explore:
        for turn in range(1, ROUNDS + 1):
            parts.append(record(scenario, gated(physics), RandomDriver(seed + turn), seeds, EXPLORED // ROUNDS))
            seconds += fit(learned, Steps.concatenate(parts), REFIT_UPDATES, seed + turn)
        show(f"learned from {DEMONSTRATED + EXPLORED:,}", learned, seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=["highway", "aggressive"])
    parser.add_argument("--no-refits", action="store_true", help="stop after the demonstrations")
    options = parser.parse_args()
    print("| Traffic | Model | Mean error at 1-5 s, m | Crashes (95% interval) | Overridden | m/s | Fitting, CPU-s |")
    print("|---|---|---|--:|--:|--:|--:|")
    for scenario_name in options.scenarios:
        compare(scenario_name, options.episodes, options.seed, not options.no_refits)
