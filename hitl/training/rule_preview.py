"""What a rule in words would match, so that it can be checked before a run relies on it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hitl.agents.drivers import LapsingDriver, SimulatedExpert
from hitl.annotation.flagging.selection import choose_samples
from hitl.annotation.labels.records import Task
from hitl.core.errors import HitlError
from hitl.envs import seeds
from hitl.envs.backends import make_simulator
from hitl.envs.steps import Steps
from hitl.gating.driving import UNGATED, Drive
from hitl.storage.config import parse
from hitl.storage.run import StoredRun
from hitl.storage.scenarios import make_scenario
from hitl.world_model.facts.moments import Moments
from hitl.world_model.language.rule_reader import read_rule
from hitl.world_model.language.rules import Rule, in_words
from hitl.world_model.predictor.rulebook import Senses, broken

SCENES = 300
DECISIONS = 600  # driven afresh where no run is named


@dataclass(frozen=True)
class RulePreview:
    words: str
    reading: str  # the conditions that the words were taken to mean
    share: float  # of demonstrated decisions that break it
    matched: list[Task]  # varied scenes that break it
    spared: list[Task]  # and that do not


def preview_rule(words: str, run: StoredRun | Path | str | None = None) -> RulePreview:
    """Try a rule on a run's demonstrations, or on a short simulated drive on the default road."""
    run = StoredRun.at(run) if isinstance(run, Path | str) else run
    senses = run.senses if run else Senses()
    rule = read_rule(words, senses.encoder, run.scenario.road.period if run else 1.0)
    steps = run.first_driving() if run else _short_drive()
    if steps is None:
        raise HitlError("The run has no demonstrations to try the rule on yet. Leave the run out, or record some.")
    samples = choose_samples(steps, UNGATED.model, senses.encoder, SCENES, prefix="scene", seed=0, senses=senses)
    hits = broken(rule, samples.moments, senses)
    share = share_broken(rule, steps, senses)
    return RulePreview(words, in_words(rule), share, samples[hits].tasks(), samples[~hits].tasks())


def share_broken(rule: Rule, steps: Steps, senses: Senses) -> float:
    return float(np.mean(broken(rule, Moments.of_steps(steps), senses)))


def _short_drive() -> Steps:
    config = parse({})
    simulator = make_simulator(make_scenario(config.scenario), 10)
    driver = LapsingDriver(SimulatedExpert(UNGATED.model), config.demonstration.lapse_rate, config.seed)
    episodes = seeds.episodes(config.seed, seeds.Purpose.DEMONSTRATION)
    return Drive(simulator, UNGATED, episodes).follow(driver, DECISIONS).finish()
