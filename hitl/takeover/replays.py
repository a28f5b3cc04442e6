"""Playing chosen episodes again, to show what happened and the reason given at each request."""

from dataclasses import dataclass, field

import numpy as np

from hitl.envs.render.clips import Clip
from hitl.envs.scene import Scene
from hitl.envs.steps import STEP, Steps
from hitl.takeover.compare import Comparison, Point
from hitl.takeover.moment import reason
from hitl.takeover.sharing import Handover
from hitl.takeover.trial import AGENT, Choice, Now, run_trial

MISSES, SAVES = 6, 2
SHOWN = 9.0  # s of a clip
WHEELS = ("the agent", "the fallback", "the simulated person")


@dataclass
class Replay:
    seed: int
    hazards: list[str]  # that fall due in it
    record: np.void  # DRIVE
    truths: list[Scene] = field(default_factory=list)  # what a person sees at each decision, and at the end
    events: list[tuple[float, str]] = field(default_factory=list)  # s, words
    requests: list[int] = field(default_factory=list)  # decisions
    wheel: int = AGENT

    def clip(self) -> Clip:
        """The run-up to the crash or, without one, the time around the last request."""
        road, last = self.truths[0].road, len(self.truths) - 1
        length = round(SHOWN / road.period)
        stop = last if self.record["crashed"] else min(self.requests[-1] + 2 * length // 3, last)
        rows = range(max(stop - length, 0), stop + 1)
        poses = Steps(Scene.concatenate(self.truths), np.zeros(last + 1, STEP)).poses(rows)
        caption = f"From {rows[0] * road.period:g} s to {stop * road.period:g} s, as far as a person sees."
        return Clip(road.markings, poses, road.period, caption=caption)


def replays(comparison: Comparison, point: Point, masks: dict[str, np.ndarray]) -> list[Replay]:
    """A point's worst crashes (unannounced first, then by impact speed), and a few episodes that it saved."""
    log = point.log
    worst = np.lexsort((-log["impact_speed"], ~log["missed"], ~log["crashed"]))[: min(MISSES, log["crashed"].sum())]
    saved = np.flatnonzero(~log["crashed"] & (log["warnings"] == 1) & (log["requests"] == 1))[:SAVES]
    chosen = [
        Replay(comparison.seeds[k], [name for name, mask in masks.items() if mask[k]], log[k]) for k in (*worst, *saved)
    ]

    def listen(now: Now, choice: Choice, after: Scene) -> None:
        for place, drive in enumerate(now.drives):
            _note(chosen[drive], point, now, choice, place)
            chosen[drive].truths.append(after[place])

    if chosen:
        sharing = Handover(comparison.setup, [point.arm], comparison.settings.hand_back)
        run_trial(comparison.setup, sharing, [replay.seed for replay in chosen], listener=listen)
    return chosen


def _note(replay: Replay, point: Point, now: Now, choice: Choice, place: int) -> None:
    row, dt = now.rows[place : place + 1], now.traffic.road.rules["dt"][0]
    time, wheel = now.tick * dt, int(choice.wheel[place])
    if not replay.truths:
        replay.truths.append(now.traffic.persons_scene[row])
    if choice.requested[place] and point.arm.rule is not None:
        replay.requests.append(len(replay.truths) - 1)
        replay.events.append((time, f"Request: {reason(point.arm.rule, now.moment[row])}"))
    if choice.arrival[place]:
        time, wheel = time + choice.arrival[place] * dt, len(WHEELS) - 1
    if wheel != replay.wheel:
        replay.events.append((time, f"{WHEELS[wheel].capitalize()} drives."))
    replay.wheel = wheel
