"""The figures in docs/predictor.md. Usage: python experiments/labels.py efficiency|obedience|words|cost

Everything runs on highway-fast-v0, with a simulated demonstrator and a simulated labeller who errs on 2% of labels.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from cyclopts import App
from label_rules import DEMANDING, HELD_OUT, TUNING, UNSENSED, WORDS, Notion

from hitl.agents.drivers import LapsingDriver, RandomDriver, SimulatedExpert
from hitl.annotation.flagging.candidates import gather_candidates
from hitl.annotation.flagging.samples import Samples
from hitl.annotation.flagging.selection import choose_samples, reasons, take_turns
from hitl.core.errors import HitlError
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.envs.steps import Steps
from hitl.gating.driving import UNGATED, Drive, Shield
from hitl.gating.gates import SafeSelfExploration
from hitl.world_model.facts.measures import FACTS, observed_facts
from hitl.world_model.language.encoders import SentenceEncoder
from hitl.world_model.language.grounding import ground
from hitl.world_model.language.rule_parser import read_rule
from hitl.world_model.language.rules import broken, in_words
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.predictor.committee import Committee
from hitl.world_model.predictor.induction import induce
from hitl.world_model.predictor.labelled import LabelledPredictor, fit_predictor
from hitl.world_model.risk import DEFAULT_THRESHOLD, AnomalyPredictor, CollisionsOnly

SCENARIO, MODEL, ENCODER = Scenario("highway-fast-v0"), PhysicsModel(margins=NO_MARGINS), SentenceEncoder()
SIZES = (6, 12, 24, 48, 96)
LEVELS = (0.8, 0.9, 0.95, 0.98)
NOISE = 0.02
EVALUATION = 1_000_000  # the first seed

app = App(help=__doc__)


@cache
def demonstrations(seed: int, decisions: int = 3000) -> Steps:
    drive = Drive(make_simulator(SCENARIO, 25), UNGATED, iter(range(seed * 10_000, EVALUATION)))
    return drive.follow(LapsingDriver(SimulatedExpert(MODEL), 0.03, seed), decisions).finish()


def flagged(seed: int) -> Samples:
    return choose_samples(demonstrations(seed), MODEL, ENCODER, 300, prefix="demo", seed=seed)


def outcomes(steps: Steps) -> np.ndarray:
    rows = steps.decisions
    return observed_facts(steps.scene[rows], steps.scene[rows + 1], steps.table["executed"][rows])


def drive_randomly(predictor: AnomalyPredictor, episodes: int) -> Steps:
    shield = Shield(MODEL, predictor, SafeSelfExploration(DEFAULT_THRESHOLD))
    seeds = iter(range(EVALUATION, EVALUATION + episodes))
    return Drive(make_simulator(SCENARIO, min(episodes, 256)), shield, seeds).follow(RandomDriver(0)).finish()


def label(facts: np.ndarray, notion: Notion, explained: bool, seed: int) -> tuple[np.ndarray, list[str | None]]:
    """Verdicts and sentences. A row's answer does not depend on the rows after it."""
    slips, choices = np.random.default_rng(seed).random((len(facts), 2)).T
    true, said = notion.broken(facts), notion.sentences
    bad = true ^ (slips < NOISE)
    speaks = true & bad & (explained and bool(said))
    return bad, [said[int(choice * len(said))] if yes else None for yes, choice in zip(speaks, choices, strict=True)]


def fit(facts: np.ndarray, notion: Notion, explained: bool, seed: int) -> LabelledPredictor:
    bad, sentences = label(facts, notion, explained, seed)
    return fit_predictor(facts, bad, [()] * len(bad), sentences, ENCODER, seed=seed)


def rules_only(facts: np.ndarray, notion: Notion, explained: bool, seed: int) -> Committee:
    """A fit without its cross-validation and probe, with a third of the chains: thousands are needed."""
    bad, sentences = label(facts, notion, explained, seed)
    return induce(facts, bad, ground(facts, sentences, ENCODER), np.random.default_rng(seed), chains=4)


def balanced_accuracy(committee: Committee, notion: Notion, test: np.ndarray) -> float:
    called, true = committee.vote(test) >= 0.5, notion.broken(test)
    return float(called[true].mean() + (~called[~true]).mean()) / 2


def labels_needed(curve: np.ndarray, level: float) -> str:
    """Where a learning curve first reaches `level`, between SIZES on a log scale."""
    if curve.max() < level or curve[0] >= level:
        return f">{SIZES[-1]}" if curve.max() < level else f"≤{SIZES[0]}"
    return f"{np.exp(np.interp(level, np.maximum.accumulate(curve), np.log(SIZES))):.0f}"


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


@app.command
def efficiency(seeds: int = 8, tuning: bool = False, only: Sequence[str] = ()) -> None:
    """Balanced accuracy on a random driver's scenes by number of labels, and the labels needed to reach each level."""
    notions = [notion for notion in (TUNING if tuning else HELD_OUT).values() if notion.sentences]
    test = outcomes(drive_randomly(CollisionsOnly(), 150))
    randoms = [np.random.default_rng(seed) for seed in range(seeds)]
    pools = [gather_candidates(demonstrations(seed), MODEL, random, 300) for seed, random in enumerate(randoms)]
    picked = [flagged(seed).facts for seed in range(seeds)]
    recorded = [random.permutation(outcomes(demonstrations(seed))) for seed, random in enumerate(randoms)]
    pooled = [random.permutation(pool.facts) for pool, random in zip(pools, randoms, strict=True)]

    def in_order(facts: list[np.ndarray], explained: bool) -> Callable[[Notion, int], list[Committee]]:
        return lambda notion, seed: [rules_only(facts[seed][:size], notion, explained, seed) for size in SIZES]

    def in_rounds(notion: Notion, seed: int) -> list[Committee]:
        pool, facts, random = pools[seed], picked[seed][: SIZES[0]], np.random.default_rng(seed)
        committees = [rules_only(facts, notion, False, seed)]
        blank = fit_predictor(facts[:0], [], [], [], ENCODER)
        for size in SIZES[1:]:
            offers = reasons(pool, ENCODER, replace(blank, committee=committees[-1]), random)
            more, _ = take_turns(pool.facts, offers, facts, ~np.isin(pool.facts, facts), size - len(facts))
            facts = np.concatenate([facts, pool.facts[more]], dtype=FACTS)
            committees.append(rules_only(facts, notion, False, seed))
        return committees

    ways = {
        "Random recorded steps": in_order(recorded, False),
        "Random candidates": in_order(pooled, False),
        "Flagged": in_order(picked, False),
        "Flagged in rounds": in_rounds,
        "Flagged, explained": in_order(picked, True),
    }
    row("Labels", *SIZES, *(f"to {level}" for level in LEVELS))
    for name in only or ways:
        fits = [(notion, ways[name](notion, seed)) for notion in notions for seed in range(seeds)]
        curve = np.mean([[balanced_accuracy(c, notion, test) for c in committees] for notion, committees in fits], 0)
        row(name, *curve, *(labels_needed(curve, level) for level in LEVELS))


@app.command
def obedience(episodes: int = 400, explained: bool = False, seed: int = 0) -> None:
    """How often a random driver breaks each rule behind a gate that knows only collisions, and after 300 labels."""
    facts, before = flagged(seed).facts, drive_randomly(CollisionsOnly(), episodes)
    row("Rule", "Before", "After", "Times less", "Crashes", "m/s")
    row("none", "", "", "", before.table["crashed"].sum(), f"{outcomes(before)['speed'].mean():.1f}")
    for name, notion in (HELD_OUT | DEMANDING).items():
        after = drive_randomly(fit(facts, notion, explained, seed), episodes)
        was, now = (float(notion.broken(outcomes(steps)).mean()) for steps in (before, after))
        ratio = f"{was / now:.1f}" if now else "all"
        row(name, was, now, ratio, after.table["crashed"].sum(), f"{outcomes(after)['speed'].mean():.1f}")


@app.command
def words() -> None:
    """How rules in words alone are read. A reading is right if it is about the meant facts and catches the example."""
    for text in (*WORDS, *UNSENSED):
        try:
            rule = read_rule(text, ENCODER)
        except HitlError:
            row(text, "refused", "right" if text in UNSENSED else "refused")
            continue
        examples = [example for example in WORDS.get(text, ()) if set(example) == {part.fact for part in rule}]
        moments = [np.array([tuple(example.get(name, 0) for name in FACTS.names)], FACTS) for example in examples]
        row(text, in_words(rule), "right" if any(broken(rule, moment) for moment in moments) else "wrong")


def cpu_seconds(work: Callable[[], object]) -> float:
    work()  # compiles
    start = time.process_time()
    work()
    return time.process_time() - start


@app.command
def cost() -> None:
    """CPU time of flagging, fitting and scoring."""
    steps, facts, notion = demonstrations(0), flagged(0).facts, HELD_OUT["under a second behind"]
    long, predictor, many = Steps.concatenate([steps] * 9), fit(facts, notion, True, 0), np.tile(facts, 1000)
    for recording in (steps, long):
        seconds = cpu_seconds(lambda: choose_samples(recording, MODEL, ENCODER, 300, prefix="x", seed=0))  # noqa: B023
        row(f"flag {len(recording.decisions)} decisions, s", seconds)
    row("fit 300 labels, s", cpu_seconds(lambda: fit(facts, notion, True, 0)))
    row("disapproval, µs a row", cpu_seconds(lambda: predictor.disapproval(many)) / len(many) * 1e6)
    row(
        "disapproval of one row, µs", cpu_seconds(lambda: [predictor.disapproval(facts[:1]) for _ in range(1000)]) * 1e3
    )


if __name__ == "__main__":
    app()
