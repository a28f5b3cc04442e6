"""Each recorded driver's decisions, judged by a gate as if an agent had proposed them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hitl.core.errors import HitlError
from hitl.core.progress import progress
from hitl.envs.recorded.decisions import Drives, steps_of, whole_tracks
from hitl.envs.recorded.recording import RATE, Recording
from hitl.envs.road import Road
from hitl.envs.steps import Steps
from hitl.gating.driving import Shield
from hitl.gating.gates import Assessment
from hitl.world_model.facts.measures import observed_facts

MAX_DECISIONS = 2_000_000
CHUNK = 2000  # decisions in memory at once
WORST = 3  # decisions whose mean is a driver's risk
URGENCY = 0.1  # s: what a decision counts for, over its time to collision, where the gate sees less than that


@dataclass(frozen=True)
class Driver:
    """One vehicle of interest. Its riskiest decision is at `frame` of `track`."""

    clip: str
    ego: str
    risk: float
    decisions: int
    blocked: int
    track: int
    frame: float


def score_drivers(recording: Recording, road: Road, shield: Shield, threshold: float) -> list[Driver]:
    """Riskiest first."""
    tracks = np.flatnonzero(recording.tracks["ego"] & ~recording.tracks["wrong_way"])
    drives = whole_tracks(recording, road, tracks)
    if drives.decisions.sum() > MAX_DECISIONS:
        raise HitlError(
            f"These tracks hold {drives.decisions.sum():,} decisions, and {MAX_DECISIONS:,} can be scored at once. "
            "Mark the vehicles of interest in an `ego` column, or keep a shorter stretch of time."
        )
    scores, ranks = {}, {}
    with progress("Scoring", int(drives.decisions.sum())) as advance:
        for track, steps in _episodes(recording, road, drives):
            scene, actions = steps.scene[steps.decisions], steps.table["executed"][steps.decisions].astype(int)
            scores[track] = Assessment(scene, shield.model, shield.predictor).of(actions)
            facts = observed_facts(scene, steps.scene[steps.decisions + 1], actions)
            ranks[track] = np.maximum(scores[track], URGENCY / np.maximum(facts["time_to_collision"], 1))
            advance(len(actions))
    vehicles: dict[tuple[str, str], list[int]] = {}
    for track in tracks.tolist():
        name = str(recording.clips[recording.tracks["clip"][track]]), str(recording.ids[track])
        vehicles.setdefault(name, []).append(track)
    drivers = []
    for (clip, ego), own in vehicles.items():
        moments = [(float(rank), track, step) for track in own for step, rank in enumerate(ranks.get(track, ()))]
        worst = sorted(moments, reverse=True)[:WORST] or [(0.0, own[0], 0)]
        blocked = sum(int((scores[track] >= threshold).sum()) for track in own if track in scores)
        _, track, step = worst[0]
        frame = float(recording.tracks["start"][track] + step * road.period * RATE)
        drivers.append(
            Driver(clip, ego, float(np.mean([each[0] for each in worst])), len(moments), blocked, track, frame)
        )
    return sorted(drivers, key=lambda driver: -driver.risk)


def _episodes(recording: Recording, road: Road, drives: Drives) -> Iterator[tuple[int, Steps]]:
    chunks = np.cumsum(drives.decisions) // CHUNK
    for chunk in np.unique(chunks):
        part = Drives(*(each[chunks == chunk] for each in drives))
        steps = steps_of(recording, road, part)
        for first, closing in steps.bounds:
            rows = slice(first, closing + 1)
            yield int(part.tracks[steps.table["episode"][first]]), Steps(steps.scene[rows], steps.table[rows])
