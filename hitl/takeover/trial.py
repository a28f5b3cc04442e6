"""Playing many takeover policies through the same episodes, on the shared gated step, and keeping their records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hitl.agents.drivers import Policy
from hitl.envs.kernel.state import record
from hitl.envs.scene import Scene
from hitl.envs.steps import AGENT, GATE, PERSON
from hitl.gating.driving import Drive, Transition
from hitl.gating.gates import Gate
from hitl.takeover.gates import DelayedJointExecution, Handover, Trigger
from hitl.takeover.settings import HandBack
from hitl.takeover.setup import Setup
from hitl.takeover.simulation.forking import ForkingSimulator
from hitl.takeover.simulation.snapshot import Snapshot

NEAR_MISS = 1.0  # m, bumper to bumper
FORESEEN = 8.0  # s; a request is a false alarm if the agent alone would not have crashed within these
ROWS_AT_ONCE = 4000  # more would only cost memory
PLUGIN_ROWS_AT_ONCE = 128  # a row of someone's own simulator may be a whole environment

# One episode under one policy.
EPISODE = record(
    **dict.fromkeys(("seconds", "person_seconds", "fallback_seconds", "metres", "impact_speed"), "f8"),
    success_seconds="f8",  # since the start, when the task was done; 0 unless `success`
    lead_seconds="f8",  # summed over `warnings`
    **dict.fromkeys(("requests", "warnings", "switches", "near_misses"), "i4"),  # a warning is a true request
    **dict.fromkeys(("crashed", "from_behind", "missed", "too_close", "success"), "?"),
    actor="i1",  # at the end of the last decision
)

Listener = Callable[[ForkingSimulator, Transition], object]


def play_handovers(
    setup: Setup, triggers: Sequence[Trigger], hand_back: HandBack, seeds: Sequence[int], *listeners: Listener
) -> np.ndarray:
    """(triggers, seeds) EPISODE."""
    return _play(setup, partial(Handover, setup, triggers, hand_back), len(triggers), seeds, listeners)


def play_joint(setup: Setup, seeds: Sequence[int], *listeners: Listener) -> np.ndarray:
    """(seeds,) EPISODE."""
    return _play(setup, partial(DelayedJointExecution, setup), 1, seeds, listeners)[0]


def _play(
    setup: Setup,
    make_gate: Callable[[ForkingSimulator], Gate],
    policies: int,
    seeds: Sequence[int],
    listeners: Sequence[Listener],
) -> np.ndarray:
    """The simulator's rows go policy by policy, each through a batch of the seeds."""
    size, logs = max((PLUGIN_ROWS_AT_ONCE if setup.replayer else ROWS_AT_ONCE) // policies, 1), []
    for first in range(0, len(seeds), size):
        episodes = list(seeds[first : first + size]) * policies
        simulator = ForkingSimulator(setup.start, setup.scenario.road, len(episodes))
        log = np.zeros(len(episodes), EPISODE)
        drive = Drive(simulator, replace(setup.shield, gate=make_gate(simulator)), iter(episodes), record=False)
        drive.listeners.append(partial(_account, log, setup.agent, simulator))
        drive.listeners += [partial(listener, simulator) for listener in listeners]
        drive.follow(_OncePerWorld(setup.agent, simulator))
        logs.append(log.reshape(policies, -1))
    return np.hstack(logs)


@dataclass(frozen=True)
class _OncePerWorld:
    policy: Policy
    simulator: ForkingSimulator

    def act(self, scene: Scene) -> np.ndarray:
        rows, spread = self.simulator.one_per_world()
        return self.policy.act(scene[rows])[spread]


def _account(logs: np.ndarray, agent: Policy, simulator: ForkingSimulator, turn: Transition) -> None:
    """Add one decision to the records of the episodes that were running."""
    log, road, before, actor = logs[turn.rows], turn.before.road, turn.before.ego, turn.decision.actor
    events, arrival = simulator.now.events[simulator.world[turn.rows]], simulator.interrupted_at[turn.rows]
    crash_time = events["crash_time"] - simulator.before.worlds["time"][0]
    seconds = np.where(events["crashed"], crash_time, road.period)
    waited = np.minimum(np.where(arrival, arrival * simulator.now.dt, np.inf), seconds)
    falling_back = actor == GATE
    last_actor = np.where(falling_back & (waited < seconds), PERSON, actor)
    log["switches"] += ((last_actor == PERSON) != (log["actor"] == PERSON)) & (log["seconds"] > 0)
    log["actor"] = last_actor
    log["seconds"] += seconds
    log["fallback_seconds"] += falling_back * waited
    log["person_seconds"] += (actor == PERSON) * seconds + falling_back * (seconds - waited)
    log["metres"] += before["speed"] * seconds

    asking = np.flatnonzero(turn.decision.asked)
    lead = _seconds_to_crash_alone(agent, simulator.before, simulator.world_before[turn.rows[asking]])
    log["requests"][asking] += 1
    log["warnings"][asking] += np.isfinite(lead)
    log["lead_seconds"][asking] += np.where(np.isfinite(lead), lead, 0)

    close = events["gap"] < NEAR_MISS
    log["near_misses"] += log["too_close"] & ~close  # counted once it is over, so the run-up to a crash is none
    log["too_close"] = close
    arrived_earlier = log["success"] & road.has_goal  # an episode may go on after its task is done
    log["success_seconds"] = events["success"] * np.where(arrived_earlier, log["success_seconds"], log["seconds"])
    for name in ("crashed", "from_behind", "impact_speed", "success"):
        log[name] = events[name]
    log["missed"] = events["crashed"] & (actor == AGENT)
    logs[turn.rows] = log


def _seconds_to_crash_alone(agent: Policy, snapshot: Snapshot, worlds: np.ndarray) -> np.ndarray:
    """How soon the agent would crash in `worlds` if nobody stepped in, or inf. No policy is told."""
    began = snapshot.worlds["time"][0]
    running, spread = np.unique(worlds, return_inverse=True)
    seconds, whole = np.full(len(running), np.inf), np.arange(len(running))
    for _ in range(round(FORESEEN / snapshot.road.period)):
        if len(running) == 0:
            break
        snapshot = snapshot.after(running, agent.act(snapshot.scene[running]))
        crashed = snapshot.events["crashed"]
        seconds[whole[crashed]] = snapshot.events["crash_time"][crashed] - began
        running = np.flatnonzero(~crashed & ~snapshot.events["terminated"])
        whole = whole[running]
    return seconds[spread]
