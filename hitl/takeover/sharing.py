"""The two ways to share the driving: handing over on request, and joint execution."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hitl.gating.gates import Assessment, SafeSelfExploration
from hitl.takeover.moment import TakeoverRule, is_blind, scores
from hitl.takeover.person import NEVER
from hitl.takeover.settings import HandBack
from hitl.takeover.traffic import Traffic
from hitl.takeover.trial import AGENT, FALLBACK, PERSON, Choice, Now, Setup


@dataclass(frozen=True)
class Arm:
    """A rule at one setting. A score over `threshold` asks for the person, and one up to `release` is calm."""

    rule: TakeoverRule | None = None
    threshold: float = math.inf
    release: float = -math.inf
    starts_with: int = AGENT


NEVER_ASK, ALWAYS_DRIVE = Arm(), Arm(starts_with=PERSON)


def fall_back(risks: Assessment, rows: np.ndarray) -> np.ndarray:
    """The least risky action. A blind car finds no risk in what it cannot see, so of equal actions it brakes."""
    risk, slower = risks.of_all(rows), risks.scene.road.actions.index("SLOWER")
    braking = is_blind(risks.scene)[rows] & (risk[:, slower] <= risk.min(axis=1))
    return np.where(braking, slower, risks.least_risky(rows))


class Handover:
    """The agent drives until a rule asks, the least risky action is taken until the person answers, and the person
    drives until all has been calm for a while. A request that will be answered cannot be withdrawn."""

    def __init__(self, setup: Setup, arms: Sequence[Arm], hand_back: HandBack) -> None:
        self.arms, self._setup, self._hand_back = arms, setup, hand_back
        self._rules = list({id(arm.rule): arm.rule for arm in arms if arm.rule is not None}.values())

    def begin(self, episodes: int) -> None:
        places = {id(rule): place for place, rule in enumerate(self._rules)}
        self._rule = np.repeat([places.get(id(arm.rule), -1) for arm in self.arms], episodes)
        self._threshold, self._release, self._wheel = (
            np.repeat([getattr(arm, name) for arm in self.arms], episodes)
            for name in ("threshold", "release", "starts_with")
        )
        self._asked, self._due, self._calm = np.zeros((3, len(self._rule)), np.int64)  # ticks

    def choose(self, now: Now) -> Choice:
        setup, drives, rules = self._setup, now.drives, now.traffic.road.rules[0]
        signal = self._signals(now)
        self._calm[drives] = (self._calm[drives] + rules["ticks"]) * (signal <= self._release[drives])
        self._wheel[drives[self._may_hand_back(now, rules["dt"])]] = AGENT
        requested = (self._wheel[drives] == AGENT) & (signal > self._threshold[drives])
        asking = drives[requested]
        self._wheel[asking], self._asked[asking] = FALLBACK, now.tick
        self._due[asking] = setup.person.answers_at(now.traffic.worlds[now.rows[requested]], rules["dt"])
        wait = self._due[drives] - now.tick
        self._wheel[drives[(self._wheel[drives] == FALLBACK) & (wait <= 0)]] = PERSON

        wheel, actions = self._wheel[drives], now.moment.proposed[now.rows]
        rows, place = np.unique(now.rows[wheel == FALLBACK], return_inverse=True)
        actions[wheel == FALLBACK] = fall_back(now.risks, rows)[place]
        rows, place = np.unique(now.rows[wheel == PERSON], return_inverse=True)
        actions[wheel == PERSON] = setup.person.act(now.traffic.persons_scene[rows], now.traffic.worlds[rows])[place]
        return Choice(actions, wheel, requested, wait * ((wheel == FALLBACK) & (wait < rules["ticks"])))

    def arrive(self, traffic: Traffic, rows: np.ndarray, drives: np.ndarray) -> np.ndarray:
        return self._setup.person.act(traffic.glance(rows, by_person=True), traffic.worlds[rows])

    def _signals(self, now: Now) -> np.ndarray:
        """Each drive's score, or NaN where it has no rule or is too far from a hand-back for a score to matter."""
        road, drives = now.traffic.road, now.drives
        soon = now.tick * road.rules["dt"][0] + max(self._hand_back.calm - road.period, 0) + 1e-9
        matters = (self._wheel[drives] == AGENT) | (soon >= self._earliest_hand_back(drives, road.rules["dt"][0]))
        signal = np.full(len(drives), np.nan)
        for number, rule in enumerate(self._rules):
            own = matters & (self._rule[drives] == number)
            if own.any():
                rows, place = np.unique(now.rows[own], return_inverse=True)
                signal[own] = scores(rule, now.moment[rows])[place]
        return signal

    def _earliest_hand_back(self, drives: np.ndarray, dt: float) -> np.ndarray:
        asked, due, rules = self._asked[drives] * dt, self._due[drives], self._hand_back
        return np.where(due == NEVER, asked + rules.patience, due * dt + rules.least_drive)

    def _may_hand_back(self, now: Now, dt: float) -> np.ndarray:
        calm = self._calm[now.drives] * dt >= max(self._hand_back.calm, dt) - 1e-9
        return calm & (now.tick * dt + 1e-9 >= self._earliest_hand_back(now.drives, dt))


class Joint:
    """Joint execution with a delay. The person keeps proposing, each proposal arrives a reaction time after the scene
    it answers, and it is executed if it is then less risky than what the car would do. The gate is on throughout.

    A person who never answers leaves the gate alone.
    """

    arms = ("joint",)

    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    def begin(self, episodes: int) -> None:
        self._offer, self._due = np.zeros(episodes, np.int64), np.full(episodes, NEVER)

    def choose(self, now: Now) -> Choice:
        setup, traffic, rules = self._setup, now.traffic, now.traffic.road.rules[0]
        free = (self._due[now.drives] == NEVER) | (self._due[now.drives] < now.tick)
        self._due[now.drives[free]] = setup.person.answers_at(traffic.worlds[now.rows[free]], rules["dt"])
        looking = free & (self._due[now.drives] != NEVER)
        rows = now.rows[looking]
        self._offer[now.drives[looking]] = setup.person.act(traffic.persons_scene[rows], traffic.worlds[rows])

        wait, risks, actions = self._due[now.drives] - now.tick, now.risks, now.moment.proposed.copy()
        rows, offers = now.rows[wait == 0], self._offer[now.drives[wait == 0]]
        actions[rows] = np.where(risks.of(offers, rows) < risks.of(actions[rows], rows), offers, actions[rows])
        actions = SafeSelfExploration(setup.threshold).decide(risks, actions).executed[now.rows]
        # Proposing takes all of a person's attention, so all the time counts as theirs.
        wheel = np.full(len(actions), PERSON if setup.person.no_answer_rate < 1 else FALLBACK)
        return Choice(actions, wheel, np.zeros(len(actions), bool), wait * (wait < rules["ticks"]))

    def arrive(self, traffic: Traffic, rows: np.ndarray, drives: np.ndarray) -> np.ndarray:
        risks, offers = self._setup.assess(traffic.glance(rows, by_person=False)), self._offer[drives]
        carry_on = np.full(len(rows), traffic.road.actions.index("IDLE"))
        own = risks.of(carry_on)
        contested = np.flatnonzero(own > 0)
        better = contested[risks.of(offers[contested], contested) < own[contested]]
        carry_on[better] = offers[better]
        return carry_on
