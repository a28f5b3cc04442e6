"""Each recorded driver's decisions, judged by a gate as if an agent had proposed them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hitl.core.errors import HitlError
from hitl.core.progress import progress
from hitl.envs.recorded.decisions import episodes_of, whole_tracks
from hitl.envs.recorded.recording import RATE, Recording
from hitl.envs.road import Road
from hitl.envs.steps import Steps
from hitl.gating.driving import Shield
from hitl.gating.gates import Assessment
from hitl.world_model.facts.measures import observed_facts
from hitl.world_model.predictor.exposure import WORDS, exposure
from hitl.world_model.predictor.labelled import LabelledPredictor
from hitl.world_model.predictor.rated import RatingModel

MAX_DECISIONS = 2_000_000
WORST = 3  # decisions whose mean is a driver's risk
URGENCY = 0.1  # s: what a decision counts for, over its time to collision, where the gate sees less than that


@dataclass(frozen=True)
class ScoredDriver:
    """One vehicle of interest. Its riskiest decision is at `frame` of `track`."""

    clip: str
    ego: str
    risk: float
    decisions: int
    blocked: int
    track: int
    frame: float


class _Judged(NamedTuple):
    """One track's decisions."""

    scores: np.ndarray  # the gate's
    ranks: np.ndarray  # by which the riskiest is chosen
    exposed: np.ndarray  # the track's exposure as a whole


def ratings_of(shield: Shield) -> RatingModel | None:
    return shield.predictor.ratings if isinstance(shield.predictor, LabelledPredictor) else None


def score_drivers(recording: Recording, road: Road, shield: Shield, threshold: float) -> list[ScoredDriver]:
    """Riskiest first. Where the predictor has learned from ratings, a driver's risk is the rating that it expects."""
    tracks = np.flatnonzero(recording.egos)
    decisions = int(whole_tracks(recording, road, tracks).decisions.sum())
    if decisions > MAX_DECISIONS:
        raise HitlError(
            f"These tracks hold {decisions:,} decisions, and {MAX_DECISIONS:,} can be scored at once. "
            "Mark the vehicles of interest in an `ego` column, or keep a shorter stretch of time."
        )
    judged = dict.fromkeys(tracks.tolist(), _Judged(np.zeros(0), np.zeros(0), np.zeros(len(WORDS))))
    with progress("Scoring", decisions) as advance:
        for track, steps in episodes_of(recording, road, tracks):
            judged[track] = _judge(steps, shield)
            advance(len(steps.decisions))
    vehicles: dict[tuple[str, str], dict[int, _Judged]] = {}
    for track, found in judged.items():
        name = str(recording.clips[recording.tracks["clip"][track]]), str(recording.ids[track])
        vehicles.setdefault(name, {})[track] = found
    drivers, ratings = [], ratings_of(shield)
    for (clip, ego), own in vehicles.items():
        moments = [(rank, track, step) for track, found in own.items() for step, rank in enumerate(found.ranks)]
        worst = sorted(moments, reverse=True)[:WORST] or [(0.0, min(own), 0)]
        exposed = np.max([found.exposed for found in own.values()], axis=0, keepdims=True)
        risk = ratings.rate(exposed)[0] if ratings else np.mean([rank for rank, _, _ in worst])
        blocked = sum(int((found.scores >= threshold).sum()) for found in own.values())
        _, track, step = worst[0]
        frame = float(recording.tracks["start"][track] + step * road.period * RATE)
        drivers.append(ScoredDriver(clip, ego, float(risk), len(moments), blocked, track, frame))
    return sorted(drivers, key=lambda driver: -driver.risk)


def _judge(steps: Steps, shield: Shield) -> _Judged:
    """`steps` are one episode."""
    before, after, actions = steps.scene[:-1], steps.scene[1:], steps.table["executed"][:-1].astype(int)
    scores, exposed = Assessment(before, shield.model, shield.predictor).of(actions), exposure(steps.scene)
    if ratings := ratings_of(shield):
        return _Judged(scores, ratings.rate(exposed[1:]), exposed.max(axis=0))
    urgency = URGENCY / np.maximum(observed_facts(before, after, actions)["time_to_collision"], 1)
    return _Judged(scores, np.maximum(scores, urgency), exposed.max(axis=0))
