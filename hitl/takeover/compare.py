"""The takeover comparison from start to end: tune, calibrate, play, count."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from hitl.agents.drivers import Policy, SimulatedExpert
from hitl.agents.speed_range import BelowTrainedSpeeds
from hitl.core.progress import progress
from hitl.envs import seeds
from hitl.envs.backends import make_simulator, resolve_backend
from hitl.envs.hazards.catalogue import HELD_OUT
from hitl.envs.scenario import Scenario
from hitl.envs.seeds import Purpose
from hitl.envs.steps import Steps
from hitl.storage.run import StoredRun
from hitl.takeover.course import fitted_to, takes_hazards, with_hazards
from hitl.takeover.moment import Moment, scores
from hitl.takeover.person import CarefulDriver, Person, reaction_times
from hitl.takeover.policies import GATE_ALONE, OURS, SWEPT, Builder, chosen_policies, own_rules
from hitl.takeover.settings import MAX_EPISODES, TakeoverSettings
from hitl.takeover.sharing import ALWAYS_DRIVE, NEVER_ASK, Arm, Handover, Joint
from hitl.takeover.trial import Setup, Sharing, run_trial
from hitl.takeover.tuning import AIMS, Dial, Play, tune
from hitl.training.calibration import Calibration, calibrate, drive_alone
from hitl.training.evaluation import BATCH
from hitl.world_model.physics.model import PhysicsModel
from hitl.world_model.predictor.conformal import unsafe_episodes_needed

log = logging.getLogger(__name__)

USUAL, PRACTICE, CONFORMAL, TUNING = range(4)  # the sets of calibration seeds; tuning has two
PERSON_SAMPLES = 4  # worlds that the simulated person imagines
MAX_USUAL = 6000  # decisions from which a rule's levels are read
MAX_PRACTICE = 2000  # episodes
CALIBRATION_BATCHES = {"compiled": 50, "stock": 5}  # at most, each of as many episodes as tuning has


@dataclass(frozen=True)
class Point:
    """One policy at one setting, and what happened in each episode."""

    policy: str
    arm: Arm
    log: np.ndarray  # (episodes,) DRIVE
    calibrated: bool = False


class Comparison:
    """Checks its settings when it is made. `play` does the work, and leaves it in `points`."""

    def __init__(self, run: StoredRun, settings: TakeoverSettings) -> None:
        settings = fitted_to(run.scenario, settings)
        self.run, self.settings = run, settings
        self.names, self._own = chosen_policies(settings.policies), own_rules(settings.rules)
        self.seeds = list(
            seeds.evaluation_episodes(settings.seed * MAX_EPISODES, settings.episodes, run.imported_seeds())
        )
        self.setup = make_setup(run, settings)
        self.backend = resolve_backend(self.setup.scenario, "compiled")
        self._tuning_episodes = settings.tuning_episodes or max(settings.episodes // 5, 8)

    def play(self) -> None:
        self.dials, self.tuning = self.tune()
        self.calibration = self.calibrate(self.dials[OURS], self.episodes(CONFORMAL))
        log.info(self.calibration.in_words())
        planned = self._plan()
        logs = self._trial("Comparing", self.seeds, [arm for _, arm, _ in planned])
        self.points = [Point(name, arm, each, flag) for (name, arm, flag), each in zip(planned, logs, strict=True)]
        absent = replace(self.setup, person=replace(self.setup.person, no_answer_rate=1.0))
        if "joint" in self.names:
            self.points.append(Point("joint", Arm(), self._run("Joint execution", Joint(self.setup), self.seeds)[0]))
        self.points.append(Point(GATE_ALONE, Arm(), self._run("The gate alone", Joint(absent), self.seeds)[0]))

    def episodes(self, part: int) -> Iterator[int]:
        """One set of calibration seeds. The run's own rounds use parts under 1,000."""
        return seeds.episodes(self.run.config.seed, Purpose.CALIBRATION, 1000 * (self.settings.seed + 1) + part)

    def alone(self, episodes: Iterator[int], count: int, scenario: Scenario | None = None) -> Steps:
        simulator = make_simulator(scenario or self.setup.scenario, min(count, BATCH[self.backend]))
        return drive_alone(simulator, self.setup.agent, islice(episodes, count))

    def tune(self) -> tuple[dict[str, Dial], list[dict[str, object]]]:
        log.info("Fitting the rules")
        settings, steps = self.settings, self.alone(self.episodes(USUAL), min(self._tuning_episodes, 1000))
        usual = self.setup.moment(steps.scene[steps.decisions[:MAX_USUAL]])
        known = with_hazards(self.run.scenario, {k: rate for k, rate in settings.hazards.items() if k not in HELD_OUT})
        practice = partial(self.alone, self.episodes(PRACTICE), min(10 * self._tuning_episodes, MAX_PRACTICE), known)
        builder = Builder(self.run, self.setup, usual, practice, settings.seed)
        policies = {name: builder.variants(name) for name in self.names if name in SWEPT} | self._own

        def play(number: int) -> Play:
            count = self._tuning_episodes * (1 + number)
            return partial(self._trial, "Tuning", list(islice(self.episodes(TUNING + number), count)))

        return tune(policies, usual, settings.budget, settings.hand_back.margin, play)

    def calibrate(self, dial: Dial, episodes: Iterator[int]) -> Calibration:
        batches = (self.alone(episodes, self._tuning_episodes) for _ in range(CALIBRATION_BATCHES[self.backend]))
        miss_rate = self.settings.miss_rate
        wanted = max(2 * unsafe_episodes_needed(miss_rate), self._tuning_episodes)
        return calibrate(batches, miss_rate, wanted, self.setup.assess, lambda *now: scores(dial.rule, Moment(*now)))

    def _plan(self) -> list[tuple[str, Arm, bool]]:
        """Each point's policy and arm, and whether its threshold is the calibrated one."""
        shares = [aim * self.settings.budget for aim in AIMS]
        sweeps = {name: {arm.threshold: arm for arm in (dial.arm(dial.level_for(share)) for share in shares)}
                  for name, dial in self.dials.items()}  # fmt: skip
        planned = [(name, arm, False) for name, sweep in sweeps.items() for arm in sweep.values()]
        if (threshold := self.calibration.threshold) is not None:
            planned.append((OURS, self.dials[OURS].arm_at(math.nextafter(threshold, -math.inf)), True))
        fixed = {"never": NEVER_ASK, "always": ALWAYS_DRIVE}
        return planned + [(name, arm, False) for name, arm in fixed.items() if name in self.names]

    def _trial(self, title: str, episodes: list[int], arms: Sequence[Arm]) -> np.ndarray:
        return self._run(title, Handover(self.setup, arms, self.settings.hand_back), episodes)

    def _run(self, title: str, sharing: Sharing, episodes: list[int]) -> np.ndarray:
        with progress(title, len(sharing.arms) * len(episodes)) as advance:
            return run_trial(self.setup, sharing, episodes, advance)


def make_setup(run: StoredRun, settings: TakeoverSettings) -> Setup:
    times, scenario = reaction_times(settings.person.reaction, run.path), with_hazards(run.scenario, settings.hazards)
    driver: Policy = SimulatedExpert(run.physics)  # it knows each road's task
    agent: Policy = run.agent
    if takes_hazards(run.scenario):
        driver = CarefulDriver(PhysicsModel(replace(run.physics.effort, samples=PERSON_SAMPLES)))
        agent = BelowTrainedSpeeds(run.agent, run.scenario.road)
    person = Person(run.part("oracle") or driver, times, settings.person.error_rate, settings.person.no_answer_rate)
    return Setup(scenario, agent, run.world_model(), run.predictor(), run.config.gate.threshold, person)
