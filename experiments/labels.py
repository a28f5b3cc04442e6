"""What labels can teach: the figures in docs/predictor.md. Usage: python experiments/labels.py COMMAND

Everything runs on highway-fast-v0 with some lorries. The demonstrator and the labeller are simulated. The labeller
judges a task's track by a script, and errs on 2% of labels.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count, product
from pathlib import Path

import label_rules
import notions as known
import numpy as np
from cyclopts import App
from notions import Notion

import hitl
from hitl.agents.drivers import ConstantDriver, LapsingDriver, Policy, RandomDriver, SimulatedExpert
from hitl.agents.learners.protocol import Schedule
from hitl.annotation.flagging.candidates import gather_candidates
from hitl.annotation.flagging.samples import Samples
from hitl.annotation.flagging.selection import choose_samples
from hitl.envs.compiled.simulator import CompiledSimulator, make_task
from hitl.envs.kernel.state import OBSTACLE
from hitl.envs.scenario import Scenario
from hitl.envs.steps import Steps
from hitl.envs.track import track_of
from hitl.envs.words import code_of
from hitl.gating.driving import UNGATED, Drive, Shield
from hitl.gating.gates import SafeSelfExploration
from hitl.training.episodes import LearningEpisodes
from hitl.training.learning_reward import learning_reward
from hitl.training.stages.label import UNJUDGED
from hitl.training.stages.learn import PRACTICE_WORLDS
from hitl.world_model.defaults import DESCRIPTION_MODEL
from hitl.world_model.facts.moments import Moments
from hitl.world_model.language.encoders import SentenceEncoder
from hitl.world_model.language.rules import in_words
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.imagination import Imagination
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.predictor.judgements import Judgements
from hitl.world_model.predictor.labelled import LabelledPredictor
from hitl.world_model.predictor.learning import fit_predictor
from hitl.world_model.predictor.rulebook import Senses
from hitl.world_model.risk import DEFAULT_THRESHOLD, AnomalyPredictor, CollisionsOnly

SCENARIO, MODEL = Scenario("highway-fast-v0"), PhysicsModel(margins=NO_MARGINS)
SENSES = Senses(of_descriptions=SentenceEncoder(DESCRIPTION_MODEL))  # as a default run has them
NOISE, LORRIES, ROADSIDE = 0.02, 0.25, 3
SIZES, LEVELS = (12, 25, 50, 100, 200), (0.75, 0.8, 0.85, 0.9)
EVALUATION = 1_000_000  # the first seed

app = App(help=__doc__)


class Furnished(CompiledSimulator):
    """Some vehicles are lorries, and the farthest few make way for things by the road, if there are `nouns`."""

    def __init__(self, count: int, nouns: Sequence[str] = ()) -> None:
        super().__init__(SCENARIO, count)
        self._codes = [code_of(noun) for noun in nouns]

    def reset(self, seeds: Mapping[int, int]) -> None:
        super().reset(seeds)
        for row, seed in seeds.items():
            random, cars = np.random.default_rng(seed), self.state.cars[row, : self.state.worlds["count"][row]]
            cars["length"][1:][random.random(len(cars) - 1) < LORRIES] = 12.0
            if self._codes:
                things = cars[-ROADSIDE:]
                things["kind"], things["intangible"], things["speed"], things["y"] = OBSTACLE, True, 0.0, 12.5
                things["x"] = cars["x"][0] + 150 + 200 * np.arange(ROADSIDE) + random.uniform(0, 80, ROADSIDE)
                things["description"], things["length"] = random.choice(self._codes, ROADSIDE), 2.0
        self.state.sense(self.sensor, np.isin(np.arange(len(self.scene)), list(seeds)))


@dataclass(frozen=True)
class RandomVectors:
    """An encoder that knows nothing of language."""

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        vectors = np.array([np.random.default_rng(zlib.crc32(text.encode())).normal(size=384) for text in texts])
        return (vectors / np.sqrt((vectors**2).sum(axis=-1, keepdims=True))).astype(np.float32)


@dataclass(frozen=True)
class Session:
    """Samples flagged in one go, as for people."""

    seed: int
    samples: Samples
    tracks: list[known.Track]
    unjudged: Moments

    def fit(self, notion: Notion, explained: bool, count: int = 300, senses: Senses = SENSES) -> LabelledPredictor:
        slips, choices = np.random.default_rng(self.seed).random((len(self.tracks), 2))[:count].T
        objects = np.array([notion.broken(track) for track in self.tracks[:count]])
        crashes = np.array([track["car"]["crashed"] for track in self.tracks[:count]])
        said = [notion.sentences[int(choice * len(notion.sentences))] for choice in choices]
        said = [text if explained and yes else None for text, yes in zip(said, objects, strict=True)]
        labels = Judgements.of_labels(self.samples.moments[:count], (objects | crashes) ^ (slips < NOISE), None, said)
        return fit_predictor(labels, senses, unjudged=self.unjudged)


@cache
def demonstrations(seed: int, nouns: tuple[str, ...] = ()) -> Steps:
    drive = Drive(Furnished(10, nouns), UNGATED, iter(range(seed * 10_000, EVALUATION)))
    return drive.follow(LapsingDriver(SimulatedExpert(MODEL), 0.02, seed), 3000).finish()


@cache
def session(seed: int, nouns: tuple[str, ...] = ()) -> Session:
    steps, random = demonstrations(seed, nouns), np.random.default_rng(seed)
    samples = choose_samples(steps, MODEL, SENSES.encoder, 300, prefix="r1", seed=seed)
    pool = gather_candidates(steps, MODEL, random, 0).moments
    tracks = [task.track | {"facts": task.facts} for task in samples.tasks()]
    return Session(seed, samples, tracks, pool[random.permutation(len(pool))[:UNJUDGED]])


@dataclass(frozen=True)
class Driven:
    steps: Steps
    tracks: list[known.Track]

    def breaks(self, notion: Notion) -> np.ndarray:
        return np.array([notion.broken(track) for track in self.tracks])

    def figures(self) -> tuple[float, int, float]:
        """The share of decisions overridden, the crashes and the mean speed."""
        table = self.steps.table[self.steps.decisions]
        speed = np.mean([known.speed(track) for track in self.tracks])
        return float((table["proposed"] != table["executed"]).mean()), int(table["crashed"].sum()), float(speed)


def drive_randomly(
    predictor: AnomalyPredictor, episodes: int, nouns: Sequence[str] = (), driver: Policy | None = None
) -> Driven:
    shield = Shield(MODEL, predictor, SafeSelfExploration(DEFAULT_THRESHOLD))
    return drive_behind(shield, driver or RandomDriver(0), episodes, nouns)


def drive_behind(shield: Shield, driver: Policy, episodes: int, nouns: Sequence[str] = ()) -> Driven:
    drive = Drive(Furnished(min(episodes, 256), nouns), shield, iter(range(EVALUATION, EVALUATION + episodes)))
    steps = drive.follow(driver).finish()
    pairs = zip(steps.decisions.tolist(), Moments.of_steps(steps).facts, strict=True)
    return Driven(steps, [track_of(steps, row) | {"facts": facts} for row, facts in pairs])


def row(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def notion_set(name: str) -> dict[str, Notion]:
    """`tuning` and `held_out` are over time and between vehicles. The two ending in `_moment` are of one moment."""
    if not name.endswith("_moment"):
        return getattr(known, name.upper())
    of_facts = getattr(label_rules, name.removesuffix("_moment").upper())
    return {key: Notion(lambda t, n=n: bool(n.broken(t["facts"])), n.sentences) for key, n in of_facts.items()}


@app.command
def notions(which: str = "held_out", seed: int = 0, episodes: int = 200, explained: bool = False) -> None:
    """How often a random driver breaks each notion behind a gate that knows only collisions, and after 300 labels.

    A rule is taken to need an override for each breach that begins behind the first gate.
    """
    before, labelled = drive_randomly(CollisionsOnly(), episodes), session(seed)
    row("Notion", "Bad labels", "Before", "After", "Times less", "Overridden", "Crashes", "m/s", "Needed", "Rules")
    row("none", "", "", "", "", *before.figures(), "", "")
    for name, notion in notion_set(which).items():
        predictor = labelled.fit(notion, explained)
        after, bad = drive_randomly(predictor, episodes), sum(map(notion.broken, labelled.tracks))
        was, is_now = before.breaks(notion), after.breaks(notion).mean()
        needed = before.figures()[0] + (np.diff(was, prepend=False) & was).mean()
        rules = [*map(in_words, predictor.rules), *(f"unsettled: {in_words(rule)}" for rule in predictor.unsettled)]
        times = was.mean() / is_now if is_now else "all"
        row(name, bad, was.mean(), is_now, times, *after.figures(), needed, "; ".join(rules))


@app.command
def agents(run: Path, which: str = "held_out", seed: int = 0, steps: int = 1_800_000, episodes: int = 200) -> None:
    """With the gate off: how often a run's agent breaks each notion, and after 300 labels and a round's practice."""
    labelled, shown, loaded = session(seed), demonstrations(seed), hitl.load(run)
    before = drive_behind(UNGATED, loaded.agent, episodes)
    imagination = Imagination(MODEL, make_task(SCENARIO), shown.scene[shown.decisions], PRACTICE_WORLDS)
    schedule = Schedule(steps, loaded.agent.learner.practice_rates, batch=2048, overlapped=True)
    row("Notion", "Before", "After", "Times less", "Crashes", "m/s")
    row("none", "", "", "", *before.figures()[1:])
    for name, notion in notion_set(which).items():
        agent, pay = loaded.latest_agent(), learning_reward(hitl.load(run, predictor=labelled.fit(notion, False)))
        agent.learn(LearningEpisodes(Drive(imagination, UNGATED, count(), record=False), agent, pay), schedule)
        after = drive_behind(UNGATED, agent, episodes)
        was, is_now = before.breaks(notion).mean(), after.breaks(notion).mean()
        row(name, was, is_now, was / is_now if is_now else "all", *after.figures()[1:])


def balanced_accuracy(called: np.ndarray, true: np.ndarray) -> float:
    return float(called[true].mean() + (~called[~true]).mean()) / 2


@app.command
def efficiency(which: Sequence[str] = ("held_out", "held_out_moment"), seeds: Sequence[int] = (0, 1)) -> None:
    """Balanced accuracy on a random driver's moments by the number of explained labels, with each encoder."""
    driven = drive_randomly(CollisionsOnly(), 80)
    test, each = Moments.of_steps(driven.steps), [n for name in which for n in notion_set(name).values() if n.sentences]
    row("Encoder", *SIZES, *(f"to {level}" for level in LEVELS))
    for name, senses in {"Text encoder": SENSES, "Random vectors": Senses(RandomVectors())}.items():
        curve = np.zeros(len(SIZES))
        for notion, seed, (k, size) in product(each, seeds, enumerate(SIZES)):
            called = session(seed).fit(notion, True, size, senses).disapproval(test) >= 0.5
            curve[k] += balanced_accuracy(called, driven.breaks(notion)) / len(each) / len(seeds)
        needed = np.exp(np.interp(LEVELS, np.maximum.accumulate(curve), np.log(SIZES), np.nan, np.nan))
        row(name, *curve, *needed)


@app.command
def nouns(which: str = "held_out", seeds: Sequence[int] = (0, 1, 2), explained: bool = False) -> None:
    """Labels ask for slowing near some things. Does the gate slow a random driver for others like them?"""
    row("Nouns", "Encoder", "Slows for the dangerous", "Not for the harmless", "Balanced accuracy")
    for name, (dangerous, harmless) in getattr(known, f"{which.upper()}_NOUNS").items():
        for encoder, senses in {"Text encoder": SENSES, "Random vectors": Senses(RandomVectors())}.items():
            rates = []
            for seed in seeds:
                orders = (np.random.default_rng(seed).permutation(each).tolist() for each in (dangerous, harmless))
                (seen, unseen), (seen_safe, unseen_safe) = (np.array_split(each, 2) for each in orders)
                labelled = session(seed, (*seen.tolist(), *seen_safe.tolist()))
                predictor = labelled.fit(known.slowing_for(dangerous), explained, senses=senses)
                slows = slows_for(predictor, [*unseen.tolist(), *unseen_safe.tolist()])
                rates.append((slows[: len(unseen)].mean(), 1 - slows[len(unseen) :].mean()))
            row(name, encoder, *np.mean(rates, axis=0), np.mean(rates))


def slows_for(predictor: AnomalyPredictor, things: Sequence[str]) -> np.ndarray:
    """Whether a driver who always speeds up passes each thing slowly more often than not."""
    tracks = drive_randomly(predictor, 3 * len(things), things, ConstantDriver("FASTER")).tracks
    passing = [
        (other["description"], known.speed(track) < known.NEAR_A_DANGER)
        for track in tracks
        for other, (seen,) in known.neighbours(track)
        if 0 < seen.ahead < 30
    ]
    return np.array([np.mean([slow for words, slow in passing if words == thing]) > 0.5 for thing in things])


if __name__ == "__main__":
    app()
