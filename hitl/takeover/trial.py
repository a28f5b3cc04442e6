"""Playing many takeover policies through the same episodes.

Policies that have so far done the same in an episode share one world, and so one set of predictions. A world is
forked when they part.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from hitl.agents.drivers import Policy
from hitl.envs.compiled.simulator import why_not_compiled
from hitl.envs.kernel.state import record
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.gating.gates import Assessment
from hitl.takeover.moment import Moment
from hitl.takeover.person import Person
from hitl.takeover.stock import StockTraffic
from hitl.takeover.traffic import CompiledTraffic, Late, Traffic
from hitl.world_model.futures import WorldModel
from hitl.world_model.risk import AnomalyPredictor

AGENT, FALLBACK, PERSON = range(3)  # who has the wheel
NEAR_MISS = 1.0  # m, bumper to bumper
FORESEEN = 8.0  # s; a request is a false alarm if the agent alone would not have crashed within these
WORLDS_AT_ONCE = 4000  # more would only cost memory

# One episode under one policy.
DRIVE = record(
    **dict.fromkeys(("seconds", "person_seconds", "fallback_seconds", "metres", "least_gap", "impact_speed"), "f8"),
    success_seconds="f8",  # since the start, when the task was done; 0 unless `success`
    lead_seconds="f8",  # summed over `warnings`
    **dict.fromkeys(("requests", "warnings", "switches", "near_misses"), "i4"),  # a warning is a true request
    **dict.fromkeys(("crashed", "from_behind", "missed", "too_close", "success"), "?"),
    wheel="i1",  # at the last decision
)


@dataclass(frozen=True)
class Setup:
    """What every policy is given alike."""

    scenario: Scenario
    agent: Policy
    model: WorldModel
    predictor: AnomalyPredictor
    threshold: float  # the gate's: risks under it count as equally safe
    person: Person

    def assess(self, scene: Scene) -> Assessment:
        return Assessment(scene, self.model, self.predictor)

    def moment(self, scene: Scene) -> Moment:
        return Moment(self.assess(scene), self.agent.act(scene))


@dataclass(frozen=True)
class Now:
    """One decision of the drives that are still running."""

    drives: np.ndarray  # (running,) their numbers, arm by arm
    rows: np.ndarray  # (running,) the world that each is in
    traffic: Traffic
    risks: Assessment
    moment: Moment

    @property
    def tick(self) -> int:
        return int(self.traffic.worlds["ticks"][0])


@dataclass(frozen=True)
class Choice:
    """Each (running,)."""

    actions: np.ndarray
    wheel: np.ndarray  # who chose them
    requested: np.ndarray
    arrival: np.ndarray  # the tick within this decision at which the person acts; 0 where they do not


class Sharing(Protocol):
    """A way to share the driving, at several settings ("arms")."""

    @property
    def arms(self) -> Sequence[object]: ...

    def begin(self, episodes: int) -> None:
        """Start that many episodes in each arm."""

    def choose(self, now: Now) -> Choice: ...

    def arrive(self, traffic: Traffic, rows: np.ndarray, drives: np.ndarray) -> np.ndarray:
        """The actions taken within a decision, in `rows`. `drives` names one of those in each."""


def run_trial(
    setup: Setup,
    sharing: Sharing,
    seeds: Sequence[int],
    advance: Callable[[float], None] = lambda _: None,
    listener: Callable[[Now, Choice, Scene], None] | None = None,
) -> np.ndarray:
    """(arms, seeds) DRIVE. `advance` is told of finished drives, and `listener` of each decision and what followed."""
    batch = max(WORLDS_AT_ONCE // len(sharing.arms), 1)
    parts = [list(seeds[first : first + batch]) for first in range(0, len(seeds), batch)]
    return np.hstack([_play_batch(setup, sharing, part, advance, listener) for part in parts])


def _play_batch(
    setup: Setup,
    sharing: Sharing,
    seeds: list[int],
    advance: Callable[[float], None],
    listener: Callable[[Now, Choice, Scene], None] | None,
) -> np.ndarray:
    log = np.zeros(len(sharing.arms) * len(seeds), DRIVE)
    log["least_gap"] = np.inf
    drives = np.arange(len(log))
    kind = StockTraffic if why_not_compiled(setup.scenario) else CompiledTraffic
    traffic: Traffic = kind.start(setup.scenario, seeds)
    rows = drives % len(seeds)
    sharing.begin(len(seeds))
    while len(drives):
        risks = setup.assess(traffic.scene)
        now = Now(drives, rows, traffic, risks, Moment(risks, setup.agent.act(traffic.scene)))
        choice = sharing.choose(now)
        traffic, rows = _play_decision(sharing, now, choice)
        log[drives] = _account(setup, log[drives], now, choice, traffic, rows)
        if listener:
            listener(now, choice, traffic.persons_scene[rows])
        running = ~(traffic.watches["crashed"] | traffic.watches["terminated"] | traffic.watches["truncated"])[rows]
        advance(int((~running).sum()))
        drives, rows = drives[running], rows[running]
    return log.reshape(len(sharing.arms), len(seeds))


def _play_decision(sharing: Sharing, now: Now, choice: Choice) -> tuple[Traffic, np.ndarray]:
    """The worlds after a decision, and the one that each drive is in."""
    road = now.traffic.road
    branch = (now.rows * len(road.actions) + choice.actions) * int(road.rules["ticks"][0]) + choice.arrival
    _, first, rows = np.unique(branch, return_index=True, return_inverse=True)

    def arrive(traffic: Traffic, late: np.ndarray, forks: np.ndarray) -> np.ndarray:
        return sharing.arrive(traffic, late, now.drives[first[forks]])

    return now.traffic.after(now.rows[first], choice.actions[first], Late(choice.arrival[first], arrive)), rows


def _account(setup: Setup, log: np.ndarray, now: Now, choice: Choice, after: Traffic, rows: np.ndarray) -> np.ndarray:
    """Add one decision to the records of the running drives."""
    road, watch, before = after.road, after.watches[rows], now.traffic.scene.ego[now.rows]
    seconds = np.where(watch["crashed"], watch["crash_time"] - before["time"], road.period)
    waited = np.minimum(np.where(choice.arrival, choice.arrival * road.rules["dt"][0], np.inf), seconds)
    falling_back = choice.wheel == FALLBACK
    log["seconds"] += seconds
    log["fallback_seconds"] += falling_back * waited
    log["person_seconds"] += (choice.wheel == PERSON) * seconds + falling_back * (seconds - waited)
    log["metres"] += before["speed"] * seconds
    wheel = np.where(falling_back & (waited < seconds), PERSON, choice.wheel)
    log["switches"] += ((wheel == PERSON) != (log["wheel"] == PERSON)) & (before["time"] > 0)
    log["wheel"] = wheel

    asking = np.flatnonzero(choice.requested)
    lead = _seconds_to_crash_alone(setup, now.traffic, now.rows[asking])
    log["requests"][asking] += 1
    log["warnings"][asking] += np.isfinite(lead)
    log["lead_seconds"][asking] += np.where(np.isfinite(lead), lead, 0)

    close = watch["gap"] < NEAR_MISS
    log["near_misses"] += log["too_close"] & ~close  # counted once it is over, so the run-up to a crash is none
    log["too_close"], log["least_gap"] = close, np.minimum(log["least_gap"], watch["gap"])
    arrived_earlier = log["success"] & road.has_goal  # an episode may go on after its task is done
    log["success_seconds"] = watch["success"] * np.where(arrived_earlier, log["success_seconds"], log["seconds"])
    for name in ("crashed", "from_behind", "impact_speed", "success"):
        log[name] = watch[name]
    log["missed"] = watch["crashed"] & (choice.wheel == AGENT)
    return log


def _seconds_to_crash_alone(setup: Setup, traffic: Traffic, rows: np.ndarray) -> np.ndarray:
    """How soon the agent would crash in `rows` if nobody stepped in, or inf. No policy is told."""
    road, began = traffic.road, traffic.worlds["time"][0]
    running, place = np.unique(rows, return_inverse=True)
    seconds, whole = np.full(len(running), np.inf), np.arange(len(running))
    for _ in range(round(FORESEEN / road.period)):
        if len(running) == 0:
            break
        traffic = traffic.after(running, setup.agent.act(traffic.scene[running]))
        crashed = traffic.watches["crashed"]
        seconds[whole[crashed]] = traffic.watches["crash_time"][crashed] - began
        running = np.flatnonzero(~crashed & ~traffic.watches["terminated"])
        whole = whole[running]
    return seconds[place]
