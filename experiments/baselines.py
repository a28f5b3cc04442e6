"""Other ways to learn, in the same loop and on the same budgets, beside ours. Makes the README's table and plot.

python experiments/baselines.py runs/headline/self-1[0-4] --plot docs/images/baselines.png

Each baseline starts from a run's own demonstrations, and has its number of real steps and 2,000 oracle queries.
"""

import argparse
import itertools
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from headline import FIRST_EPISODE, pooled

import hitl
from hitl.agents.agent import Agent
from hitl.agents.algorithms import Schedule
from hitl.agents.learners.imitation import imitate, only
from hitl.agents.learners.reinforcement import reinforce
from hitl.core.statistics import rate_interval
from hitl.envs import seeds
from hitl.envs.scene import Scene
from hitl.envs.seeds import Purpose
from hitl.gating.driving import UNGATED, Drive, Shield
from hitl.gating.gates import Decision
from hitl.storage.folder import read_json
from hitl.training.stages.learn import learning_reward
from hitl.world_model.risk import CollisionsOnly

ROUNDS, QUERIES, UPDATES, MEMBERS = 6, 2000, 400, 3
GATES = {"off": "off", "on": "self"}


class Students:
    """Networks that vote, each cloned from a bootstrap of all that the expert has shown."""

    def __init__(self, run, members=1, algorithm="ppo"):
        shown = run.demonstrations()
        self.scenes, self.actions = [shown.scene[shown.decisions]], [shown.table["executed"][shown.decisions]]
        self.agents = [Agent(run.scenario.road, algorithm, seed=run.config.seed + k) for k in range(members)]
        self.study()

    def study(self):
        scene, actions = Scene.concatenate(self.scenes), np.concatenate(self.actions)
        for k, agent in enumerate(self.agents):
            rows = np.random.default_rng(k).integers(len(scene), size=len(scene)) if k else np.arange(len(scene))
            imitate(agent, scene[rows], only(actions[rows], scene), UPDATES, seed=len(self.scenes))

    def votes(self, scene):
        return sum(only(agent.act(scene), scene).astype(int) for agent in self.agents)

    def act(self, scene):
        return self.votes(scene).argmax(axis=1)


class Teacher:
    """A gate that asks the oracle in the rows that `when` picks, and keeps the answers for the students."""

    def __init__(self, students, oracle, when, takes_over):
        self.students, self.oracle, self.when, self.takes_over = students, oracle, when, takes_over

    def decide(self, risks, proposed):
        decision = Decision.keeping(proposed)
        rows, answers = self.oracle.ask(risks.scene, np.flatnonzero(self.when(risks, proposed)), decision)
        self.students.scenes.append(risks.scene[rows])
        self.students.actions.append(answers)
        if self.takes_over:
            decision.replace(rows, answers, self.oracle.actor)
        return decision


def new_drive(run, shield):
    episodes = seeds.episodes(run.config.seed, Purpose.EXPLORATION)
    return Drive(run.simulator(run.config.exploration.environments), shield, episodes)


def cloning(run, steps):
    return Students(run), None


def ungated(algorithm):
    def learn(run, steps):
        agent, drive = Students(run, algorithm=algorithm).agents[0], new_drive(run, UNGATED)
        reinforce(
            agent, drive, learning_reward(run), Schedule(steps, (5e-4, 5e-4), batch=256, epochs=8), run.config.seed
        )
        return agent, drive.finish()

    return learn


def aggregating(kind):
    """DAgger (Ross 2011), HG-DAgger (Kelly 2019) and EnsembleDAgger (Menda 2019), the budget spread over rounds."""

    def learn(run, steps):
        students, rng = Students(run, MEMBERS if kind == "ensemble" else 1), np.random.default_rng(run.config.seed)
        when = {
            "plain": lambda risks, proposed: rng.random(len(proposed)) < QUERIES / steps,
            # The simulated expert watches every step, free of charge, and steps in when it foresees a collision.
            "human-gated": lambda risks, proposed: risks.of(proposed) >= 0.25,
            "ensemble": lambda risks, proposed: students.votes(risks.scene).max(axis=1) < MEMBERS,
        }[kind]
        teacher = Teacher(students, run.oracle(0), when, takes_over=kind != "plain")
        drive = new_drive(run, Shield(run.physics, CollisionsOnly(), teacher))
        for _ in range(ROUNDS):
            teacher.oracle.budget += QUERIES // ROUNDS
            drive.follow(students, steps // ROUNDS)
            students.study()
        return students, drive.finish()

    return learn


METHODS = {
    "Cloning alone": cloning,
    "Ungated PPO": ungated("ppo"),
    "Ungated DQN": ungated("dqn"),
    "DAgger": aggregating("plain"),
    "HG-DAgger": aggregating("human-gated"),
    "EnsembleDAgger": aggregating("ensemble"),
}


def compare(run, episodes):
    """For each method: its crashes while learning, and its evaluation."""
    steps = read_json(run.path / "summary.json")["exploration"]["steps"]
    ours = [(f"hitl-drive, gate {name}", run.agent, run.exploration(), gate) for name, gate in GATES.items()]
    rivals = ((name, *method(run, steps), "off") for name, method in METHODS.items())
    for name, policy, driven, gate in itertools.chain(rivals, ours):
        figures = run.evaluate(
            policy=policy, gate=gate, episodes=episodes, seed=FIRST_EPISODE + run.config.seed * episodes
        )
        yield name, figures | {"learning_crashes": 0 if driven is None else int(driven.table["crashed"].sum())}


def plot(results, path):
    figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), sharey=True, layout="constrained")
    for place, (name, rows) in enumerate(results.items()):
        crashes, episodes = (sum(row[key] for row in rows) for key in ("crashes", "episodes"))
        learning, returns = ([row[key] for row in rows] for key in ("learning_crashes", "mean_return"))
        rate, (low, high) = 100 * crashes / episodes, 100 * np.array(rate_interval(crashes, episodes))
        spans = [(np.mean(learning), min(learning), max(learning)), (rate, low, high)]
        for axis, (value, least, most) in zip(
            axes, [*spans, (np.mean(returns), min(returns), max(returns))], strict=True
        ):
            axis.barh(place, value, color="#0072b2" if name.startswith("hitl") else "#b0b7c0")
            axis.plot([least, most], [place, place], color="#222", linewidth=1)
            axis.annotate(f"{value:.3g}", (most, place), (4, 0), textcoords="offset points", va="center", fontsize=9)
    for axis, title in zip(axes, ("Crashes while learning", "Crash rate afterwards, %", "Return"), strict=True):
        axis.set_title(title, loc="left", fontsize=11)
        axis.spines[["top", "right"]].set_visible(False)
        axis.margins(x=0.15)
    axes[0].set_yticks(range(len(results)), list(results))
    axes[0].invert_yaxis()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="finished default runs")
    parser.add_argument("--episodes", type=int, default=1000, help="for each run")
    parser.add_argument("--plot", type=Path, default=Path("baselines.png"))
    options = parser.parse_args()
    results = {}
    for path in options.runs:
        for name, figures in compare(hitl.load(path), options.episodes):
            results.setdefault(name, []).append(figures)
    print("| Method | Crash rate after (95%) | Return (range) | m/s | Overridden | Crashes while learning (range) |")
    for name, rows in results.items():
        learning = [row["learning_crashes"] for row in rows]
        print(f"{pooled(name, rows)} {np.mean(learning):.1f} ({min(learning)} to {max(learning)}) |")
    plot(results, options.plot)


if __name__ == "__main__":
    main()
