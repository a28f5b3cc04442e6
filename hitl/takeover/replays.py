"""Playing chosen episodes again, to show what happened and the reason given at each request."""

from dataclasses import dataclass, field, replace

import numpy as np

from hitl.envs.render.clips import Clip
from hitl.envs.scene import Scene
from hitl.envs.steps import AGENT, GATE, PERSON, clip_of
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
    drivers: list[tuple[float, str]] = field(default_factory=lambda: [(0.0, DRIVERS[AGENT])])  # from s, who

    @property
    def rows(self) -> range:
        """The scenes that are shown: the run-up to the crash or, without one, the time around the last request."""
        last, length = len(self.scenes) - 1, round(SHOWN / self.scenes[0].road.period)
        stop = last if self.record["crashed"] else min(self.requests[-1] + 2 * length // 3, last)
        return range(max(stop - length, 0), stop + 1)

    def timeline(self) -> dict[str, object]:
        """What the page's player needs: when the clip starts, how long it lasts, and who drives from when."""
        period, rows = self.scenes[0].road.period, self.rows
        drivers = [(time, who) for time, who in self.drivers if time < self.record["seconds"]]
        return {"start": rows[0] * period, "seconds": (len(rows) - 1) * period, "drivers": drivers}

    def clip(self) -> Clip:
        road, rows = self.scenes[0].road, self.rows
        caption = f"From {rows[0] * road.period:g} s to {rows[-1] * road.period:g} s, as far as a person sees."
        return replace(clip_of(Scene.concatenate(self.scenes[rows.start : rows.stop])), caption=caption)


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
    if DRIVERS[actor] != replay.drivers[-1][1]:
        replay.drivers.append((float(time), DRIVERS[actor]))
        replay.events.append((time, f"{DRIVERS[actor]} drives."))
    replay.scenes.append(simulator.now.persons_scene[simulator.world[row]])
