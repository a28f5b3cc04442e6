"""The gate against traffic it does not model, dense traffic, and a driver who is trying to crash.

python experiments/gate_stress.py RUN
"""

import argparse
import itertools

import numpy as np
from headline import FIRST_EPISODE, pooled

import hitl
from hitl.agents.agent import Agent
from hitl.agents.drivers import RandomDriver
from hitl.agents.learners.protocol import Schedule
from hitl.envs.backends import make_simulator
from hitl.envs.road import Driver
from hitl.envs.scenario import Scenario
from hitl.gating.driving import UNGATED, Drive
from hitl.storage.config import ScenarioSettings
from hitl.storage.scenarios import make_scenario
from hitl.training.episodes import LearningEpisodes
from hitl.training.evaluation import measure

OTHER_DRIVERS = {
    "IDM with the intersection's constants": Driver(6.0, 3.0, 7.0),
    "IDM with a 1 s time gap": Driver(time_gap=1.0),
    "IDM with a 2.2 s time gap": Driver(time_gap=2.2),
}
DENSE = ("dilu-4-2", "dilu-5-2.5", "dilu-5-3")


def unmodelled(run, episodes):
    for name in ("aggressive", "defensive", "noisy", "altered-idm"):
        yield name, run.evaluate(episodes=episodes, seed=FIRST_EPISODE, policy="random", gate="self", scenario=name)
    for name, driver in OTHER_DRIVERS.items():
        simulator = make_simulator(Scenario("highway-fast-v0", driver=driver), 256)
        yield name, measure(simulator, run.shield("self"), RandomDriver(0), episodes, FIRST_EPISODE, lambda _: None)


def crash_seeking(run, episodes):
    """A DQN that is paid for collisions, and a little for speed."""
    scenario = make_scenario(ScenarioSettings(name="wide-speeds"))
    adversary, drive = (
        Agent(scenario.road, "dqn"),
        Drive(make_simulator(scenario, 64), UNGATED, itertools.count(), False),
    )

    def pay(turn):
        return 5.0 * turn.outcome.crashed + 0.2 * (turn.after.ego["speed"] / 40 - 1), 0.0

    adversary.learn(LearningEpisodes(drive, adversary, pay), Schedule(100_000, (1e-3, 1e-4)))
    for gate in ("off", "self"):
        options = {"policy": adversary, "gate": gate, "scenario": "wide-speeds"}
        yield f"crash-seeking DQN, gate {gate}", run.evaluate(episodes=2 * episodes, seed=FIRST_EPISODE, **options)


def doomed(name, episodes):
    """The share of episodes that crash within three decisions whatever is done, found by trying every sequence."""
    scenario = make_scenario(ScenarioSettings(name=name))
    plans, lost = np.array(list(itertools.product(range(5), repeat=3))), 0
    simulator = make_simulator(scenario, len(plans))
    for seed in range(FIRST_EPISODE, FIRST_EPISODE + episodes):
        simulator.reset(dict.fromkeys(range(len(plans)), seed))
        lost += [simulator.step(actions) for actions in plans.T][-1].crashed.all()
    return lost / episodes


def dense(run, episodes):
    for name in DENSE:
        row = run.evaluate(episodes=episodes // 5, seed=FIRST_EPISODE, gate="self", scenario=name)
        yield f"{name} (traffic {row['traffic_speed']:.1f} m/s, {doomed(name, episodes // 5):.1%} doomed)", row


def main():
    parts = {"unmodelled": unmodelled, "crash-seeking": crash_seeking, "dense": dense}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--episodes", type=int, default=1000, help="a fifth of it in dense traffic, twice for the DQN")
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    options = parser.parse_args()
    print("| Setting | Crashes (95%) | Return | m/s | Overridden |")
    for part in options.only:
        for name, row in parts[part](hitl.load(options.run), options.episodes):
            print(pooled(name, [row]), flush=True)


if __name__ == "__main__":
    main()
