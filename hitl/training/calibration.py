"""Choosing when to ask a person, from held-out episodes in which the agent drives alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from hitl.agents.drivers import Policy
from hitl.agents.learners.reward_shaping import left_road
from hitl.envs.scene import Scene
from hitl.envs.simulator import Simulator
from hitl.envs.steps import Steps
from hitl.gating.driving import UNGATED, Drive
from hitl.gating.gates import Assessment
from hitl.world_model.predictor.conformal import conformal_threshold, unsafe_episodes_needed
from hitl.world_model.risk import COLLISION_SCORE

WINDOW = 5.0  # s before a crash in which an alarm counts
SAMPLED = 600  # decisions on which the rate of alarms is measured

Assess = Callable[[Scene], Assessment]
Signal = Callable[[Assessment, np.ndarray], np.ndarray]  # (risks, proposed actions) to a score for each scene


@dataclass(frozen=True)
class Calibration:
    miss_rate: float
    threshold: float | None  # a score from here up is an alarm; None with too few unsafe episodes
    alarm_rate: float | None  # the share of the agent's decisions that reach it
    episodes: int
    unsafe_episodes: int  # each is a crash
    needed: int

    def in_words(self) -> str:
        found = f"{self.unsafe_episodes} unsafe of {self.episodes:,} calibration episodes"
        if self.threshold is None:
            more = self.episodes * self.needed // max(self.unsafe_episodes, 1)
            return (
                f"A miss rate of {100 * self.miss_rate:g}% needs {self.needed:,} unsafe episodes, and there were "
                f"{found}. Allow more episodes (about {more:,} or more) or a higher miss rate."
            )
        return (
            f"Asking from a score of {self.threshold:.3g} misses at most {100 * self.miss_rate:g}% of unsafe episodes "
            f"({found}). It is reached in {self.alarm_rate:.1%} of decisions."
        )


def drive_alone(simulator: Simulator, agent: Policy, episodes: Iterator[int]) -> Steps:
    return Drive(simulator, UNGATED, episodes).follow(agent).finish()


def warning_scores(steps: Steps, assess: Assess, signal: Signal) -> np.ndarray:
    """For each episode that ends in a crash or off the road, the highest score that came in time.

    That is within WINDOW of the crash, and while the world model still knew an action that avoids a collision.
    """
    last = steps.bounds[:, 1]
    first, closing = steps.bounds[steps.table["crashed"][last - 1] | left_road(steps.scene[last])].T
    if len(first) == 0:
        return np.zeros(0)
    length = max(round(WINDOW / steps.scene.road.period), 1)
    window = np.maximum(closing[:, None] - np.arange(length, 0, -1), first[:, None]).ravel()
    risks, proposed = assess(steps.scene[window]), steps.table["proposed"][window].astype(np.int64)
    doubtful = np.flatnonzero(risks.of(proposed) >= COLLISION_SCORE)
    too_late = np.zeros(len(window), bool)
    too_late[doubtful] = risks.of_all(doubtful).min(axis=1) >= COLLISION_SCORE
    too_late[::length] = False  # nothing earlier could count
    return np.where(too_late, -np.inf, signal(risks, proposed)).reshape(-1, length).max(axis=1)


def calibrate(
    batches: Iterator[Steps], miss_rate: float, wanted: int, assess: Assess, signal: Signal
) -> tuple[Calibration, np.ndarray]:
    """Take batches of the agent's own driving until there are `wanted` unsafe episodes, or no more batches.

    Returns the result, and those episodes' warning scores.
    """
    steps = next(batches)
    scores, episodes = warning_scores(steps, assess, signal), len(steps.bounds)
    while len(scores) < wanted and (more := next(batches, None)) is not None:
        scores, episodes = np.r_[scores, warning_scores(more, assess, signal)], episodes + len(more.bounds)
    threshold, alarm_rate = conformal_threshold(scores, miss_rate), None
    if threshold is not None:
        rows = np.random.default_rng(0).permutation(steps.decisions)[:SAMPLED]
        usual = signal(assess(steps.scene[rows]), steps.table["proposed"][rows].astype(np.int64))
        alarm_rate = float((usual >= threshold).mean())
    needed = unsafe_episodes_needed(miss_rate)
    return Calibration(miss_rate, threshold, alarm_rate, episodes, len(scores), needed), scores
