"""A study made ready to play: what `hitl.takeover` prepares and the cockpit is handed."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hitl.agents.drivers import Policy
from hitl.envs.scenario import Scenario
from hitl.gating.gates import Assessment, Gate
from hitl.storage.study.records import StudyRecords
from hitl.storage.study.schedule import PRACTICE, TrialStep


class RequestGate(Gate, Protocol):
    """A gate whose `asked` is a request to take over. It keeps no state, since the cockpit asks it ahead of time."""

    def reason(self, risks: Assessment, proposed: np.ndarray) -> str:
        """The words shown with a request."""


@dataclass(frozen=True)
class StagedTrial:
    scenario: Scenario
    seed: int
    hazard_at: float | None = None  # s, when the first hazard falls due


@dataclass(frozen=True)
class StudySetup:
    records: StudyRecords
    agent: Policy | None  # None if people do all the driving
    familiar: bool  # whether the trials are in the run's own traffic
    practice: list[StagedTrial]
    trials: list[StagedTrial]
    policies: dict[str, RequestGate]  # by the name of each condition that has a takeover policy

    def staged(self, step: TrialStep) -> StagedTrial:
        return (self.practice if step.block == PRACTICE else self.trials)[step.trial]
