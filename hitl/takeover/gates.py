"""The two ways to share the driving with a slow person, each a `Gate`: handing over on request, and joint execution.

A decision's `actor` is who has the wheel, and GATE stands for the fallback. `asked` marks a new request.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hitl.envs.scene import Scene
from hitl.envs.steps import AGENT, GATE, PERSON
from hitl.gating.gates import NO_ANSWER, Assessment, Decision, JointExecution, Oracle
from hitl.takeover.person import NEVER
from hitl.takeover.rules.moment import Moment, TakeoverRule, is_blind, scores
from hitl.takeover.settings import HandBack
from hitl.takeover.setup import Setup
from hitl.takeover.simulation.forking import ForkingSimulator
from hitl.takeover.simulation.snapshot import Snapshot


@dataclass(frozen=True)
class Trigger:
    """A rule at one setting. A score over `threshold` asks for the person, and one up to `release` is calm."""

    rule: TakeoverRule | None = None
    threshold: float = math.inf
    release: float = -math.inf
    starts_with: int = AGENT


NEVER_ASK, ALWAYS_DRIVE = Trigger(), Trigger(starts_with=PERSON)


def fallback_actions(risks: Assessment, rows: np.ndarray) -> np.ndarray:
    """The least risky action. A blind car finds no risk in what it cannot see, so of equal actions it brakes."""
    road = risks.scene.road
    if road.controls is not None:  # of equal settings, the one nearest to rolling straight on, or to braking
        wanted = np.outer(is_blind(risks.scene)[rows], [-1.0, 0.0])
        return risks.least_risky(rows, near=road.controls.actions_for(wanted))
    risk, slower = risks.of_all(rows), road.actions.index("SLOWER")
    braking = is_blind(risks.scene)[rows] & (risk[:, slower] <= risk.min(axis=1))
    return np.where(braking, slower, risks.least_risky(rows))


class Handover:
    """The agent drives until a rule asks, the fallback drives until the person answers, and the person drives until
    all has been calm for a while. A request that will be answered cannot be withdrawn.

    Each trigger has an equal share of the simulator's rows, in order.
    """

    def __init__(
        self, setup: Setup, triggers: Sequence[Trigger], hand_back: HandBack, simulator: ForkingSimulator
    ) -> None:
        self._setup, self._hand_back, self._simulator = setup, hand_back, simulator
        rules = {id(trigger.rule): trigger.rule for trigger in triggers if trigger.rule is not None}
        self._rules, places = list(rules.values()), {key: place for place, key in enumerate(rules)}
        episodes = len(simulator.running) // len(triggers)
        self._rule = np.repeat([places.get(id(trigger.rule), -1) for trigger in triggers], episodes)
        self._threshold, self._release, self._actor = (
            np.repeat([getattr(trigger, name) for trigger in triggers], episodes)
            for name in ("threshold", "release", "starts_with")
        )
        self._asked, self._due, self._calm = np.zeros((3, len(self._rule)), np.int64)  # ticks

    def decide(self, risks: Assessment, proposed: np.ndarray) -> Decision:
        simulator, decision = self._simulator, Decision.keeping(proposed)
        rows, now, person = simulator.running, simulator.now, self._setup.person
        stand_ins, world = simulator.one_per_world()  # many rows share a world, which is judged only once
        risks, proposed = self._setup.assess(risks.scene[stand_ins]), proposed[stand_ins]
        signal = self._signals(Moment(risks, proposed), world)
        self._calm[rows] = (self._calm[rows] + now.ticks_per_decision) * (signal <= self._release[rows])
        self._actor[rows[self._may_hand_back()]] = AGENT
        decision.asked[:] = (self._actor[rows] == AGENT) & (signal > self._threshold[rows])
        asking = rows[decision.asked]
        self._actor[asking], self._asked[asking] = GATE, now.tick
        self._due[asking] = person.answers_at(now.worlds[simulator.world[asking]], now.dt)
        wait = self._due[rows] - now.tick
        self._actor[rows[(self._actor[rows] == GATE) & (wait <= 0)]] = PERSON

        waiting, driven = (np.flatnonzero(self._actor[rows] == actor) for actor in (GATE, PERSON))
        some, spread = np.unique(world[waiting], return_inverse=True)
        decision.replace(waiting, self._fall_back(risks, proposed, some)[spread], GATE)
        worlds, spread = np.unique(simulator.worlds_of(driven), return_inverse=True)
        decision.replace(driven, person.act(now.persons_scene[worlds], now.worlds[worlds])[spread], PERSON)
        simulator.interrupt(np.where((decision.actor == GATE) & (wait < now.ticks_per_decision), wait, 0), self._arrive)
        return decision

    def _fall_back(self, risks: Assessment, proposed: np.ndarray, rows: np.ndarray) -> np.ndarray:
        if self._setup.gate_is_plugin and len(rows):
            return self._setup.shield.decide(risks.scene[rows], proposed[rows])[0].executed
        return fallback_actions(risks, rows)

    def _arrive(self, now: Snapshot, worlds: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._setup.person.act(now.glance(worlds, by_person=True), now.worlds[worlds])

    def _signals(self, moment: Moment, world: np.ndarray) -> np.ndarray:
        """Each running row's score, or NaN where it has no rule or is too far from a hand-back for one to matter."""
        rows, now = self._simulator.running, self._simulator.now
        soon = now.tick * now.dt + max(self._hand_back.calm - now.road.period, 0) + 1e-9
        matters = (self._actor[rows] == AGENT) | (soon >= self._earliest_hand_back())
        signal = np.full(len(rows), np.nan)
        for number, rule in enumerate(self._rules):
            own = matters & (self._rule[rows] == number)
            if own.any():
                some, spread = np.unique(world[own], return_inverse=True)
                signal[own] = scores(rule, moment[some])[spread]
        return signal

    def _earliest_hand_back(self) -> np.ndarray:
        rows, dt, rules = self._simulator.running, self._simulator.now.dt, self._hand_back
        asked, due = self._asked[rows] * dt, self._due[rows]
        return np.where(due == NEVER, asked + rules.patience, due * dt + rules.least_drive)

    def _may_hand_back(self) -> np.ndarray:
        now = self._simulator.now
        calm = self._calm[self._simulator.running] * now.dt >= max(self._hand_back.calm, now.dt) - 1e-9
        return calm & (now.tick * now.dt + 1e-9 >= self._earliest_hand_back())


@dataclass(frozen=True)
class _Offers:
    """A `Policy` whose answers are already known."""

    actions: np.ndarray

    def act(self, scene: Scene) -> np.ndarray:
        return self.actions


class DelayedJointExecution:
    """The person keeps proposing, and each proposal arrives a reaction time after the scene that it answers.
    `JointExecution` then weighs it against what the car would do, and the run's gate has the last word.

    A person who never answers leaves that gate alone.
    """

    def __init__(self, setup: Setup, simulator: ForkingSimulator) -> None:
        self._setup, self._simulator = setup, simulator
        self._offer, self._due = np.zeros(len(simulator.running), np.int64), np.full(len(simulator.running), NEVER)
        self._held = np.full(len(self._due), setup.scenario.road.actions.index("IDLE"))  # what carries on

    def decide(self, risks: Assessment, proposed: np.ndarray) -> Decision:
        simulator, person = self._simulator, self._setup.person
        rows, now = simulator.running, simulator.now
        free = rows[(self._due[rows] == NEVER) | (self._due[rows] < now.tick)]
        self._due[free] = person.answers_at(now.worlds[simulator.world[free]], now.dt)
        looking = free[self._due[free] != NEVER]
        worlds = simulator.world[looking]
        self._offer[looking] = person.act(now.persons_scene[worlds], now.worlds[worlds])

        wait = self._due[rows] - now.tick
        simulator.interrupt(np.where(wait < now.ticks_per_decision, wait, 0), self._arrive)
        chosen = _less_risky(risks, proposed, np.where(wait == 0, self._offer[rows], NO_ANSWER))
        decision = Decision.keeping(self._setup.shield.gate.decide(risks, chosen).executed)
        if now.road.controls is not None:
            self._held[rows] = decision.executed
        # Proposing takes all of a person's attention, so all the time counts as theirs.
        decision.actor[:] = PERSON if person.no_answer_rate < 1 else GATE
        return decision

    def _arrive(self, now: Snapshot, worlds: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Within a decision, what the car would do is to carry on."""
        scene, carry_on = now.glance(worlds, by_person=False), self._held[rows]
        chosen = _less_risky(self._setup.assess(scene), carry_on, self._offer[rows])
        if len(won := np.flatnonzero(chosen != carry_on)):
            chosen[won] = self._setup.shield.decide(scene[won], chosen[won])[0].executed
        return chosen


def _less_risky(risks: Assessment, own: np.ndarray, offers: np.ndarray) -> np.ndarray:
    """Algorithm 3's choice. With no threshold, it leaves two risky proposals to the gate that follows."""
    return JointExecution(math.inf, Oracle(_Offers(offers))).decide(risks, own).executed
