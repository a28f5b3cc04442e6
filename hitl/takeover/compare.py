"""The takeover comparison from start to end: tune, calibrate, play, count."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Literal

import numpy as np

from hitl.core.progress import progress
from hitl.envs import seeds
from hitl.envs.backends import BATCH, make_simulator, resolve_backend
from hitl.envs.compiled.coverage import why_not_batched
from hitl.envs.seeds import Purpose
from hitl.envs.steps import Steps
from hitl.storage.run import StoredRun
from hitl.takeover.figures import human_share
from hitl.takeover.gates import ALWAYS_DRIVE, NEVER_ASK, Trigger
from hitl.takeover.rule_catalogue import GATE_ALONE, OURS, SWEPT, RuleInputs, Variants, chosen_policies, own_rules
from hitl.takeover.rules.moment import Moment, scores
from hitl.takeover.scenario import settings_for, stages_hazards, with_hazards, without_held_out
from hitl.takeover.settings import MAX_EPISODES, TakeoverSettings
from hitl.takeover.setup import Setup, make_setup
from hitl.takeover.trial import Listener, play_handovers, play_joint
from hitl.takeover.tuning import AIMS, CHOSEN_AIM, Play, ThresholdSearch, tune
from hitl.training.calibration import Calibration, calibrate, drive_alone
from hitl.world_model.predictor.conformal import unsafe_episodes_needed

log = logging.getLogger(__name__)

USUAL, PRACTICE, CONFORMAL, TUNING = range(4)  # the sets of calibration seeds; tuning has two
MAX_USUAL = 6000  # decisions from which a rule's levels are read
MAX_PRACTICE = 2000  # episodes
EXTENSIONS = 2  # of a sweep that does not reach the budget
CALIBRATION_BATCHES = {"compiled": 50, "stock": 5}  # at most, each of as many episodes as tuning has

# A policy's one point that tuning chose, another of its sweep, or that of the threshold with a guarantee.
Role = Literal["chosen", "swept", "calibrated"]


@dataclass(frozen=True)
class OperatingPoint:
    """One policy at one setting, and what happened in each episode."""

    policy: str
    trigger: Trigger
    log: np.ndarray  # (episodes,) EPISODE
    role: Role = "chosen"


class Comparison:
    """Checks its settings when it is made. `play` does the work, and leaves it in `points`."""

    def __init__(self, run: StoredRun, settings: TakeoverSettings) -> None:
        settings = settings_for(run, settings)
        self.run, self.settings = run, settings
        self.names, self._own = chosen_policies(settings.policies), own_rules(settings.rules)
        self.seeds = list(seeds.evaluation_episodes(settings.seed * MAX_EPISODES, settings.episodes, run.seen_seeds()))
        self.setup = self.tuning_setup = make_setup(run, settings)
        if stages_hazards(run):  # whatever a rule learns or is tuned on comes from `tuning_setup`
            known = with_hazards(run.scenario, without_held_out(settings.hazards))
            self.tuning_setup = replace(self.setup, scenario=known)
        self.backend = "plugin" if run.part("simulator") else resolve_backend(self.setup.scenario, "compiled")
        if self.backend == "compiled" and why_not_batched(self.setup.scenario):
            self.backend = "stock"  # trials copy whole environments, which a subclass keeps in Python
        self._pace = "compiled" if self.backend == "compiled" else "stock"  # a plug-in may be as slow as that
        self._tuning_episodes = settings.tuning_episodes or max(settings.episodes // 5, 8)

    def play(self) -> None:
        self.searches, self.tuning = self.tune(*self.fit_rules(self.names))
        self.calibration = self.calibrate(self.searches[OURS], self.episodes(CONFORMAL))
        log.info(self.calibration.in_words())
        self.points = self._points(self._plan())
        for _ in range(EXTENSIONS):
            if further := self._further():
                self.points += self._points(further)
        absent = replace(self.setup, person=replace(self.setup.person, no_answer_rate=1.0))
        if "joint" in self.names:
            with _counting("Joint execution", len(self.seeds)) as count:
                self.points.append(OperatingPoint("joint", Trigger(), play_joint(self.setup, self.seeds, count)))
        with _counting("The gate alone", len(self.seeds)) as count:
            self.points.append(OperatingPoint(GATE_ALONE, Trigger(), play_joint(absent, self.seeds, count)))

    def episodes(self, part: int) -> Iterator[int]:
        """One set of calibration seeds. The run's own rounds use parts under 1,000."""
        return seeds.episodes(self.run.config.seed, Purpose.CALIBRATION, 1000 * (self.settings.seed + 1) + part)

    def alone(self, setup: Setup, episodes: Iterator[int], count: int) -> Steps:
        rows = min(count, BATCH[self._pace])
        simulator = self.run.simulator(rows) if self.run.part("simulator") else make_simulator(setup.scenario, rows)
        return drive_alone(simulator, setup.agent, islice(episodes, count))

    def fit_rules(self, names: Sequence[str]) -> tuple[dict[str, Variants], Moment]:
        """The variants of those of `names` that have a threshold, and the agent's usual decisions."""
        log.info("Fitting the rules")
        setup = self.tuning_setup
        steps = self.alone(setup, self.episodes(USUAL), min(self._tuning_episodes, 1000))
        usual = setup.moment(steps.scene[steps.decisions[:MAX_USUAL]])
        practice = partial(self.alone, setup, self.episodes(PRACTICE), min(10 * self._tuning_episodes, MAX_PRACTICE))
        inputs = RuleInputs(self.run, setup, usual, practice, self.settings.seed)
        return {name: SWEPT[name](inputs) for name in names if name in SWEPT} | self._own, usual

    def tune(
        self, policies: dict[str, Variants], usual: Moment
    ) -> tuple[dict[str, ThresholdSearch], list[dict[str, object]]]:
        def play(number: int) -> Play:
            count = self._tuning_episodes * (1 + number)
            return partial(
                self._trial, "Tuning", self.tuning_setup, list(islice(self.episodes(TUNING + number), count))
            )

        return tune(policies, usual, self.settings.budget, self.settings.hand_back.margin, play)

    def calibrate(self, search: ThresholdSearch, episodes: Iterator[int]) -> Calibration:
        """Among all the hazards, as the guarantee requires. So its point is compared with no other policy."""
        most = CALIBRATION_BATCHES[self._pace]
        batches = (self.alone(self.setup, episodes, self._tuning_episodes) for _ in range(most))
        miss_rate = self.settings.miss_rate
        wanted = max(2 * unsafe_episodes_needed(miss_rate), self._tuning_episodes)
        found, _ = calibrate(
            batches, miss_rate, wanted, self.setup.assess, lambda *now: scores(search.rule, Moment(*now))
        )
        return found

    def _plan(self) -> list[tuple[str, Trigger, Role]]:
        """The points that are fixed before any reported episode is played."""
        planned: list[tuple[str, Trigger, Role]] = []
        for name, search in self.searches.items():
            sweep = {aim: search.trigger(search.level_for(aim * self.settings.budget)) for aim in AIMS}
            for threshold, trigger in {each.threshold: each for each in sweep.values()}.items():
                planned.append((name, trigger, "chosen" if threshold == sweep[CHOSEN_AIM].threshold else "swept"))
        if (assured := self.calibration.threshold) is not None:
            planned.append((OURS, self.searches[OURS].trigger_at(math.nextafter(assured, -math.inf)), "calibrated"))
        fixed = {"never": NEVER_ASK, "always": ALWAYS_DRIVE}
        return planned + [(name, trigger, "chosen") for name, trigger in fixed.items() if name in self.names]

    def _further(self) -> list[tuple[str, Trigger, Role]]:
        """A lower threshold for each policy whose sweep fell short of the budget, and so would get less help than
        the others. Only the person's time decides it."""
        further: list[tuple[str, Trigger, Role]] = []
        for name, search in self.searches.items():
            swept = (point for point in self.points if point.policy == name and point.role != "calibrated")
            lowest, budget = min(swept, key=lambda point: point.trigger.threshold), self.settings.budget
            if (share := human_share(lowest.log)) <= budget:
                trigger = search.trigger_below(lowest.trigger, AIMS[-1] * budget / max(share, budget / 4))
                if trigger.threshold < lowest.trigger.threshold:
                    further.append((name, trigger, "swept"))
        return further

    def _points(self, planned: list[tuple[str, Trigger, Role]]) -> list[OperatingPoint]:
        logs = self._trial("Comparing", self.setup, self.seeds, [trigger for _, trigger, _ in planned])
        return [
            OperatingPoint(name, trigger, each, role) for (name, trigger, role), each in zip(planned, logs, strict=True)
        ]

    def _trial(self, title: str, setup: Setup, episodes: list[int], triggers: Sequence[Trigger]) -> np.ndarray:
        with _counting(title, len(triggers) * len(episodes)) as count:
            return play_handovers(setup, triggers, self.settings.hand_back, episodes, count)


@contextmanager
def _counting(title: str, episodes: int) -> Iterator[Listener]:
    """A progress bar of finished episodes."""
    with progress(title, episodes) as advance:
        yield lambda _, turn: advance(int(turn.outcome.ended.sum()))
