"""What a labeller is shown, what comes back, and the protocol between the two."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from hitl.envs.render.clips import Clip

Verdict = Literal["good", "bad"]
CATEGORIES = ("collision_risk", "out_of_lane", "environmental_anomaly", "other")
SHOWN = ("action", "summary", "why_flagged", "clip_file")  # the columns that a blank sheet comes with filled in


@dataclass(frozen=True)
class Task:
    """One action in one scene, to be judged."""

    sample_id: str
    summary: str  # the outcome in plain words
    action: str  # highway-env's name for it, such as LANE_LEFT
    why_flagged: str
    predicted: bool  # the action was not taken, so the outcome is the world model's prediction
    facts: Mapping[str, float]  # the outcome in numbers; includes lane, speed and gap_ahead (inf: nothing ahead)
    clip: Callable[[], Clip] = field(repr=False, compare=False)  # built on demand


@dataclass(frozen=True)
class Annotation:
    """One labeller's answer to one task."""

    sample_id: str
    verdict: Verdict
    categories: tuple[str, ...] = ()
    explanation: str | None = None
    annotator: str = ""
    seconds: float | None = None  # time spent on it
    key: str = ""  # Label Studio's creation time and number for it, the same by whichever route it arrives
    updated: str = ""  # ISO time of its last edit there


@dataclass(frozen=True)
class Label:
    """What all the annotations of a sample amount to."""

    sample_id: str
    verdict: Verdict
    categories: tuple[str, ...] = ()
    explanation: str | None = None


class Labeller(Protocol):
    """Answers tasks, at once or days later."""

    def submit(self, tasks: Sequence[Task]) -> None:
        """Offer tasks, most informative first. Offering a task again changes nothing."""

    def collect(self) -> Sequence[Annotation]:
        """Every answer that stands now."""
