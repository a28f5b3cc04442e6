"""The history of a run's annotations, and the versions in it that were edited or withdrawn."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from hitl.annotation.labels.records import Annotation

Change = Literal["added", "edited", "deleted"]


@dataclass(frozen=True)
class Event:
    number: int  # from 1
    at: str  # ISO time, the same for all the events of one write
    change: Change
    source: str
    annotation: Annotation


@dataclass(frozen=True)
class LostVersion:
    """An annotation as it stood between two events, which are given by number."""

    identity: str
    source: str
    annotation: Annotation
    written_in: int
    lost_in: int
    lost_at: str


def identity_of(source: str, annotation: Annotation) -> str:
    """What the versions of one annotation have in common."""
    origin = [annotation.key] if annotation.key else [source, annotation.annotator]
    return json.dumps([annotation.sample_id, *origin])


def lost_versions(events: Iterable[Event]) -> Iterator[LostVersion]:
    """In the order in which they were lost."""
    standing: dict[str, Event] = {}
    for event in events:
        identity = identity_of(event.source, event.annotation)
        if event.change == "deleted" and not _ends(event, standing.get(identity)):
            # Older histories name the import that withdrew an annotation, not the source that held it.
            identity = next((other for other, written in standing.items() if _ends(event, written)), "")
        if old := standing.pop(identity, None):
            # A sync takes over an imported annotation without an event, so the later source is the true one.
            source = event.source if old.annotation.key else old.source
            yield LostVersion(identity, source, old.annotation, old.number, event.number, event.at)
        if event.change != "deleted":
            standing[identity] = event


def _ends(deletion: Event, written: Event | None) -> bool:
    return written is not None and written.annotation == deletion.annotation and written.at != deletion.at
