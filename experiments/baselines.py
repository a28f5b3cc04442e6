"""Other ways to learn, beside ours: each is a run of its own. Makes the table and the plot of docs/results.md.

python experiments/baselines.py tune runs/rivals
python experiments/baselines.py compare runs/rivals --plot docs/images/baselines.png

Finished runs are kept, so either can be stopped and continued.
"""

import re
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from cyclopts import App
from headline import FIRST_EPISODE

import hitl
from hitl.core.statistics import rate_interval
from hitl.storage.config import merged
from hitl.storage.folder import read_json, write_json
from hitl.storage.summary import summarise

TUNING_SEED, FIRST_TUNING_EPISODE, FIRST_SEED = 0, 500_000, 10
OURS, CLONING = "hitl-drive", "Cloning alone"
app = App()


class Method(NamedTuple):
    learner: str
    mode: str  # of the gate, while it learns
    tuned: tuple[float, int] | tuple[()] = ()  # `real_rate` and `cloning_updates`: the best of `tune`
    practises: bool = False
    human: bool = True

    def settings(self, seed):
        settings = {"seed": seed, "exploration": {"algorithm": self.learner}}
        settings["learning"] = dict(zip(("real_rate", "cloning_updates"), self.tuned, strict=False))
        settings["gate"] = {"mode": self.mode, "calibration_episodes": 0}
        if not self.practises:
            settings["exploration"]["imagined_steps"] = 0
        if not self.human:
            settings |= {"demonstration": {"steps": 0}, "labels": {"budget": 0}}
        return merged(settings)


METHODS = {
    "PPO": Method("ppo", "off", (5e-4, 1000)),
    "DQN": Method("dqn", "off", (1.5e-3, 150)),
    "PPO-Lagrangian": Method("ppo-lagrangian", "off", (5e-4, 1000)),
    "ThriftyDAgger": Method("thrifty-dagger", "off"),
    "HG-DAgger": Method("hg-dagger", "intervention"),
    "PVP": Method("pvp", "intervention"),
    "DQN behind our gate": Method("dqn", "self", (1.5e-3, 150)),
    "PPO-Lagrangian behind our gate": Method("ppo-lagrangian", "self", (5e-4, 1000)),
    "ThriftyDAgger behind our gate": Method("thrifty-dagger", "self"),
    f"{OURS} without practice": Method("ppo", "self", (5e-4, 1000)),
    f"{OURS} without any human": Method("ppo", "self", practises=True, human=False),
    OURS: Method("ppo", "self", practises=True),
}
CANDIDATES = {
    "PPO": [(1.5e-4, 150), (5e-4, 150), (1.5e-3, 150), (1.5e-4, 1000), (5e-4, 1000)],
    "DQN": [(1.5e-4, 150), (5e-4, 150), (1.5e-3, 150), (4e-3, 150)],
}


def trained(folder, name, method, seed):
    path = folder / re.sub(r"\W+", "-", f"{name} {method.tuned} {seed}".lower())
    return hitl.train(path, config=method.settings(seed), until="explore")


@app.command
def tune(folder: Path, *, only: list[str] | None = None, episodes: int = 1000):
    """Each candidate's return with the gate off, on a seed and episodes that `compare` never uses."""
    for name in only or CANDIDATES:
        for tuned in CANDIDATES[name]:
            run = trained(folder, name, METHODS[name]._replace(tuned=tuned), TUNING_SEED)
            row = run.evaluate(episodes=episodes, seed=FIRST_TUNING_EPISODE, gate="off")
            print(f"{name} {tuned}: return {row['mean_return']:.2f}, {row['crash_rate']:.1%} crash", flush=True)


def measured(run, policy, episodes):
    """What the policy cost, and how it drives with the gate off and on."""
    if not (path := run.path / f"baselines-{policy}-{episodes}.json").exists():
        summary, first = summarise(run), FIRST_EPISODE + run.config.seed * episodes
        shown, explored = summary["demonstration"], summary["exploration"]
        if policy != "agent":
            explored = dict.fromkeys(explored, 0)
        costs = {name: explored[name] for name in ("steps", "imagined_steps", "oracle_queries")}
        costs["crashes"] = shown["crashes"] + explored["crashes"]
        rows = {gate: run.evaluate(episodes=episodes, seed=first, gate=gate, policy=policy) for gate in ("off", "self")}
        write_json(path, costs | rows)
    return read_json(path)


def crash_rate(rows):
    crashes, episodes = (sum(row[key] for row in rows) for key in ("crashes", "episodes"))
    return 100 * np.array([crashes / episodes, *rate_interval(crashes, episodes)])


def mean(rows, key):
    return np.mean([row[key] for row in rows])


def table_row(name, results):
    cells = [name, *(f"{mean(results, key):,.0f}" for key in ("steps", "imagined_steps", "oracle_queries", "crashes"))]
    for gate in ("off", "self"):
        rows = [result[gate] for result in results]
        cells.append("{:.1f}% ({:.1f} to {:.1f})".format(*crash_rate(rows)))
        cells += [f"{mean(rows, 'mean_return'):.1f}", f"{mean(rows, 'mean_speed'):.1f}"]
    return f"| {' | '.join(cells)} |"


def draw(results, path):
    figure, axes = plt.subplots(1, 3, figsize=(11, 4.6), sharey=True, layout="constrained")
    for place, (name, each) in enumerate(results.items()):
        alone = [result["off"] for result in each]
        rate, low, high = crash_rate(alone)
        axes[1].plot([low, high], [place, place], color="#222", linewidth=1)
        bars = [(mean(each, "crashes"),) * 2, (rate, high), (mean(alone, "mean_return"),) * 2]
        for axis, (value, end) in zip(axes, bars, strict=True):
            axis.barh(place, value, color="#0072b2" if name.startswith(OURS) else "#b0b7c0")
            axis.annotate(f"{value:.3g}", (end, place), (4, 0), textcoords="offset points", va="center", fontsize=9)
    titles = ("All real crashes", "Crash rate afterwards, gate off, %", "Return, gate off")
    for axis, title in zip(axes, titles, strict=True):
        axis.set_title(title, loc="left", fontsize=11)
        axis.spines[["top", "right"]].set_visible(False)
        axis.margins(x=0.15)
    axes[0].set_yticks(range(len(results)), list(results))
    axes[0].invert_yaxis()
    figure.savefig(path, dpi=110)


@app.command
def compare(
    folder: Path, *, only: list[str] | None = None, seeds: int = 3, episodes: int = 1000, plot: Path | None = None
):
    """Train each method from `seeds` seeds, and evaluate each run on `episodes` of its own."""
    results = {CLONING: []}
    for name in only or METHODS:
        for seed in range(FIRST_SEED, FIRST_SEED + seeds):
            run = trained(folder, name, METHODS[name], seed)
            results.setdefault(name, []).append(measured(run, "agent", episodes))
            if name == "HG-DAgger":  # whose ensemble is the best of the clones
                results[CLONING].append(measured(run, "cloned", episodes))
            if name == OURS:
                results.setdefault("Always FASTER", []).append(measured(run, "faster", episodes))
    results = {name: each for name, each in results.items() if each}
    print("| Method | Steps | Imagined | Oracle | Crashes | Gate off | Return | m/s | Gate on | Return | m/s |")
    print(*(table_row(name, each) for name, each in results.items()), sep="\n")
    if plot:
        draw(results, plot)


if __name__ == "__main__":
    app()
