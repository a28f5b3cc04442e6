"""What labels, language and each world model add to the gate. Usage: python experiments/ablation.py [--run RUN]

Every gate guards the same driver on the same unseen episodes of highway-fast-v0. The labels come from the default
simulated labeller, and "bad" is the share of real decisions that it would object to.
"""

import time
from pathlib import Path

import numpy as np
from cyclopts import run as run_command
from labels import ENCODER, EVALUATION, MODEL, SCENARIO, demonstrations, flagged, outcomes, row
from scipy.stats import binomtest

import hitl
from hitl.agents.drivers import ConstantDriver, Policy, RandomDriver
from hitl.annotation.flagging.samples import Samples
from hitl.annotation.labels.simulated import DEFAULT_RULES, SimulatedLabeller
from hitl.envs.backends import make_simulator
from hitl.envs.steps import Steps
from hitl.envs.track import track_of
from hitl.gating.driving import UNGATED, Drive, Shield
from hitl.gating.gates import SafeSelfExploration
from hitl.world_model.fitting import fit_world_model
from hitl.world_model.futures import WorldModel
from hitl.world_model.language.rule_parser import read_rule
from hitl.world_model.predictor.labelled import LabelledPredictor, fit_predictor
from hitl.world_model.risk import DEFAULT_THRESHOLD, AnomalyPredictor, CollisionsOnly

FEW = 20  # labels


def learn(samples: Samples, explained: bool, avoid: tuple[str, ...] = ()) -> LabelledPredictor:
    answers = [SimulatedLabeller().answer(task) for task in samples.tasks()]
    bad, categories = [answer.verdict == "bad" for answer in answers], [answer.categories for answer in answers]
    sentences = [answer.explanation if explained else None for answer in answers]
    avoided = {words: read_rule(words, ENCODER) for words in avoid}
    return fit_predictor(samples.facts, bad, categories, sentences, ENCODER, avoided=avoided)


def shields(updates: int) -> dict[str, Shield]:
    def gated(model: WorldModel, predictor: AnomalyPredictor) -> Shield:
        return Shield(model, predictor, SafeSelfExploration(DEFAULT_THRESHOLD))

    samples, learned = flagged(0), fit_world_model(demonstrations(0), MODEL.effort, "learned", updates).model
    full = learn(samples, explained=True)
    return {
        "No gate": UNGATED,
        "Physics, no labels": gated(MODEL, CollisionsOnly()),
        'Physics, "near misses" in words': gated(MODEL, learn(samples[:0], False, ("near misses",))),
        f"Physics, {FEW} bare labels": gated(MODEL, learn(samples[:FEW], explained=False)),
        f"Physics, {FEW} explained": gated(MODEL, learn(samples[:FEW], explained=True)),
        "Physics, 300 bare labels": gated(MODEL, learn(samples, explained=False)),
        "Physics, 300 explained": gated(MODEL, full),
        "Learned, no labels": gated(learned, CollisionsOnly()),
        "Learned, 300 explained": gated(learned, full),
    }


def objectionable(steps: Steps) -> float:
    """The share of decisions that break one of the simulated labeller's rules."""
    tasks = (hitl.Task("", "", "", "", False, {}, NotImplemented, track_of(steps, row)) for row in steps.decisions)
    return float(np.mean([any(rule.applies(task) for rule in DEFAULT_RULES) for task in tasks]))


def measure(shield: Shield, driver: Policy, episodes: int) -> list[str]:
    start, seeds = time.process_time(), iter(range(EVALUATION, EVALUATION + episodes))
    steps = Drive(make_simulator(SCENARIO, min(episodes, 256)), shield, seeds).follow(driver).finish()
    seconds, table, facts = time.process_time() - start, steps.table[steps.decisions], outcomes(steps)
    crashes = int(table["crashed"].sum())
    return [
        "{}/{} ({:.1%}-{:.1%})".format(crashes, episodes, *binomtest(crashes, episodes).proportion_ci()),
        f"{objectionable(steps):.2%}",
        f"{np.mean(table['proposed'] != table['executed']):.1%}",
        f"{facts['speed'].mean():.1f}",
        f"{table['reward'].sum() / episodes:.1f}",
        f"{seconds / len(table) * 1e3:.2f}",
    ]


def main(episodes: int = 200, learned_episodes: int = 60, updates: int = 1000, run: Path | None = None) -> None:
    """Guard a random driver and one who always speeds up, and the agent of `run` if one is named."""
    gates = shields(updates)
    drivers = {"random": lambda: RandomDriver(0), "always faster": lambda: ConstantDriver("FASTER")}
    drivers |= {"agent": lambda: hitl.load(run).agent} if run else {}
    row("Driver", "Gate", "Crashes (95% range)", "Bad", "Overridden", "m/s", "Return", "ms a decision")
    for name, driver in drivers.items():
        for gate, shield in gates.items():
            measure(shield, driver(), 1)  # compiles
            row(name, gate, *measure(shield, driver(), episodes if gate[:7] != "Learned" else learned_episodes))


if __name__ == "__main__":
    run_command(main)
