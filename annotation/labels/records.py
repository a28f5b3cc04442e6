"""What a labeller is shown, what comes back, and the protocol between the two."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from hitl.envs.render.clips import Clip

Verdict = Literal["good", "bad"]
CATEGORIES = ("collision_risk", "out_of_lane", "environmental_anomaly", "other")
REPEAT = " #"  # joins an annotator's name to the number of their further answer about the same sample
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
    track: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)  # see `track_of`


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


@dataclass(frozen=True)
class Sync:
    """What a Label Studio project held when its answers were last pulled."""

    at: str  # ISO time
    page: str  # the address of its list of tasks
    people: dict[str, str]  # by their numbers there
    tasks: dict[str, int | None]  # each sample that it has ever had, with its task's number unless that is gone

    def link_to(self, sample_id: str) -> str | None:
        number = self.tasks.get(sample_id)
        return f"{self.page}?task={number}" if number and self.page.startswith(("http://", "https://")) else None


class Labeller(Protocol):
    """Answers tasks, at once or days later."""

    def submit(self, tasks: Sequence[Task]) -> None:
        """Offer tasks, most informative first. Offering a task again changes nothing."""

    def collect(self) -> Sequence[Annotation]:
        """Every answer that stands now."""


def digest(labels: list[Label]) -> str:
    """What a fit keeps of its labels, to tell later whether they have changed."""
    return hashlib.sha256(repr(labels).encode()).hexdigest()[:16]
