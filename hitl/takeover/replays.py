"""Playing chosen episodes again, to show what happened and the reason given at each request."""

from dataclasses import dataclass, field

import numpy as np

from hitl.envs.render.clips import Clip
from hitl.envs.scene import Scene
from hitl.envs.steps import AGENT, GATE, PERSON, STEP, Steps
from hitl.gating.driving import Transition
from hitl.takeover.compare import Comparison, OperatingPoint
from hitl.takeover.rules.moment import Moment, reason
from hitl.takeover.simulation.forking import ForkingSimulator
from hitl.takeover.trial import play_handovers

MISSES, SAVES = 6, 2
SHOWN = 9.0  # s of a clip
DRIVERS = {AGENT: "The agent", GATE: "The fallback", PERSON: "The simulated person"}


@dataclass
class Replay:
    seed: int
    hazards: list[str]  # that fall due in it
    record: np.void  # EPISODE
    scenes: list[Scene] = field(default_factory=list)  # what a person sees at each decision, and at the end
    events: list[tuple[float, str]] = field(default_factory=list)  # s, words
    requests: list[int] = field(default_factory=list)  # decisions
    actor: int = AGENT

    def clip(self) -> Clip:
        """The run-up to the crash or, without one, the time around the last request."""
        road, last = self.scenes[0].road, len(self.scenes) - 1
        length = round(SHOWN / road.period)
        stop = last if self.record["crashed"] else min(self.requests[-1] + 2 * length // 3, last)
        rows = range(max(stop - length, 0), stop + 1)
        poses = Steps(Scene.concatenate(self.scenes), np.zeros(last + 1, STEP)).poses(rows)
        caption = f"From {rows[0] * road.period:g} s to {stop * road.period:g} s, as far as a person sees."
        return Clip(road.markings, poses, road.period, caption=caption)


def replays(comparison: Comparison, point: OperatingPoint, masks: dict[str, np.ndarray]) -> list[Replay]:
    """A point's worst crashes (unannounced first, then by impact speed), and a few episodes that it saved."""
    log = point.log
    worst = np.lexsort((-log["impact_speed"], ~log["missed"], ~log["crashed"]))[: min(MISSES, log["crashed"].sum())]
    saved = np.flatnonzero(~log["crashed"] & (log["warnings"] == 1) & (log["requests"] == 1))[:SAVES]
    chosen = [
        Replay(comparison.seeds[k], [name for name, mask in masks.items() if mask[k]], log[k]) for k in (*worst, *saved)
    ]

    def listen(simulator: ForkingSimulator, turn: Transition) -> None:
        for place, row in enumerate(turn.rows):
            _note(chosen[row], point, simulator, turn, place)

    if chosen:
        seeds = [replay.seed for replay in chosen]
        play_handovers(comparison.setup, [point.trigger], comparison.settings.hand_back, seeds, listen)
    return chosen


def _note(replay: Replay, point: OperatingPoint, simulator: ForkingSimulator, turn: Transition, place: int) -> None:
    row, before = turn.rows[place], simulator.before
    time, actor = before.tick * before.dt, int(turn.decision.actor[place])
    if not replay.scenes:
        replay.scenes.append(before.persons_scene[simulator.world_before[row]])
    if turn.decision.asked[place] and point.trigger.rule is not None:
        moment = Moment(turn.risks, turn.proposed)[np.array([place])]
        replay.requests.append(len(replay.scenes) - 1)
        replay.events.append((time, f"Request: {reason(point.trigger.rule, moment)}"))
    if simulator.interrupted_at[row]:
        time, actor = time + simulator.interrupted_at[row] * before.dt, PERSON
    if actor != replay.actor:
        replay.events.append((time, f"{DRIVERS[actor]} drives."))
    replay.actor = actor
    replay.scenes.append(simulator.now.persons_scene[simulator.world[row]])
