"""A run's annotations in one SQLite file: those that stand now, and every change that led there."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from hitl.annotation.labels import votes
from hitl.annotation.labels.database import Database
from hitl.annotation.labels.history import Change, Event, identity_of, lost_versions
from hitl.annotation.labels.records import Annotation, Label, Sync
from hitl.core.errors import HitlError

SIMULATED = "simulated"  # the one source that is not a person
COCKPIT = "cockpit"  # marks made in passing, on samples of their own
FILE, STUDIO = "file:", "studio:"  # how the source begins for an imported answer, and for a synced one
RESTORED = "restored"  # answers brought back after Label Studio deleted them, which no sync may delete again
SETTLED = "settled"  # a decision between answers that conflict, which outranks them

Selector = Callable[[str, Annotation], bool]  # given an annotation's source, and the annotation
_Row = tuple[Change, str, Annotation]  # a change to make, and the source that holds the annotation

_TYPES = TypeAdapter(Annotation)
_VERSIONS = "SELECT annotation FROM history WHERE source = ?"
_HISTORY = "SELECT id, at, change, source, annotation FROM history ORDER BY id"


@dataclass(frozen=True)
class Changes:
    """How many annotations one call changed."""

    added: int = 0
    edited: int = 0
    deleted: int = 0

    def __bool__(self) -> bool:
        return bool(self.added or self.edited or self.deleted)


class LabelStore:
    """Every write is one transaction, so several processes may share the file and a kill leaves it whole.

    An annotation from Label Studio is the same one wherever it comes from, known by its sample and key. Any other
    is known by its sample, source and annotator. Where a person has answered, the simulated answer is set aside.
    """

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self._database = Database(self.path)

    def add(self, source: str, annotations: Iterable[Annotation], *, withdraw: Selector | None = None) -> Changes:
        """Insert new annotations and update known ones, all or none. An older version never replaces a newer.

        In the same transaction, the other annotations that `withdraw` selects cease to stand.
        """
        return self._write(source, annotations, withdraw, complete=False)

    def mirror(self, source: str, annotations: Iterable[Annotation]) -> Changes:
        """Make these the only standing annotations of `source`. Those that went remain in the history.

        A version that was withdrawn or replaced here stays so, until it is edited in Label Studio.
        """
        return self._write(source, annotations, lambda owner, _: owner == source, complete=True)

    def withdraw(self, selected: Selector) -> Changes:
        """End people's selected annotations. They remain in the history."""
        return self._write("", (), lambda source, old: source != SIMULATED and selected(source, old), complete=False)

    def restore(self, selected: Selector = lambda source, annotation: True, before: int | None = None) -> Changes:
        """Bring back people's selected annotations as they stood before the history's change number `before`.

        By default it undoes the last write that edited or withdrew any. Annotations added since then stay.
        """
        with self._database.transaction() as database:
            standing = _standing_in(database)
            lost = [
                version
                for version in lost_versions(_events(database.execute(_HISTORY)))
                if version.source != SIMULATED and selected(version.source, version.annotation)
            ]
            current = {identity: annotation for identity, (_, annotation) in standing.items()}
            if before is None:
                missing = [version for version in lost if current.get(version.identity) != version.annotation]
                wanted = [version for version in missing if version.lost_at == missing[-1].lost_at]
            else:
                wanted = [version for version in lost if version.lost_in >= before > version.written_in]
            rows: list[_Row] = [
                (
                    "edited" if version.identity in current else "added",
                    RESTORED if version.source.startswith(STUDIO) else version.source,
                    version.annotation,
                )
                for version in wanted
                if current.get(version.identity) != version.annotation
            ]
            return _apply(database, rows)

    def file_sources(self) -> dict[str, str]:
        """The source that each file was imported under, by a fingerprint of where the file lies."""
        return self._database.lookup("files")

    def remember_file(self, fingerprint: str, source: str) -> None:
        self._database.put("files", fingerprint, source)

    def syncs(self) -> dict[str, Sync]:
        """The last sync of each Label Studio project, by its source."""
        return {source: Sync(**json.loads(text)) for source, text in self._database.lookup("syncs").items()}

    def remember_sync(self, source: str, sync: Sync) -> None:
        self._database.put("syncs", source, json.dumps(vars(sync)))

    def answers(self) -> list[tuple[str, Annotation]]:
        """Each person's last word on each sample, with its source. Label Studio's users go by name, where known."""
        people = {source: sync.people for source, sync in self.syncs().items()}
        latest: dict[tuple, tuple[str, Annotation]] = {}
        for source, answer in sorted(self._standing(), key=lambda pair: votes.recency(pair[1])):
            person: tuple = (source, votes.person_of(answer))
            if name := people.get(source, {}).get(answer.annotator):
                person, answer = (STUDIO, name), replace(answer, annotator=name)
            elif answer.key and not source.startswith(STUDIO):
                person = (source, answer.key)  # exports of two servers, saved under one name, both have a user 1
            latest[answer.sample_id, *person] = source, answer
        return sorted(latest.values(), key=lambda pair: identity_of(*pair))

    def counted(self) -> list[tuple[str, Annotation]]:
        """The `answers` that make the labels. People outrank the simulated labeller, and a settlement everyone."""
        answers = self.answers()
        by_people = {answer.sample_id for source, answer in answers if source != SIMULATED}
        settled = {answer.sample_id: answer.verdict for source, answer in answers if source == SETTLED}
        return [
            (source, answer)
            for source, answer in answers
            if (source != SIMULATED or answer.sample_id not in by_people)
            and answer.verdict == settled.get(answer.sample_id, answer.verdict)
        ]

    def annotations(self, source: str | None = None) -> list[Annotation]:
        """The annotations that count, or all that stand from one source."""
        if source is None:
            return [annotation for _, annotation in self.counted()]
        return [annotation for origin, annotation in self._standing() if origin == source]

    def labels(self) -> list[Label]:
        """One label a sample, sorted by id. A tie is bad, and a good label has no categories."""
        return votes.merge(self.annotations())

    def deciding_labels(self) -> list[Label]:
        """The labels that say what is bad: people's alone, as soon as there is one."""
        by_people = [annotation for source, annotation in self.counted() if source != SIMULATED]
        return votes.merge(by_people) or self.labels()

    def conflicts(self) -> list[str]:
        """The samples that were called both good and bad, and are not settled."""
        return votes.conflicts(self.annotations())

    def agreement(self) -> votes.Agreement | None:
        """Among people, as they answered: settling a conflict does not raise it."""
        return votes.agreement(answer for source, answer in self.answers() if source not in (SIMULATED, SETTLED))

    def seconds_spent(self) -> float:
        """The time that people spent on the standing annotations, where it was recorded."""
        return float(sum(annotation.seconds or 0 for source, annotation in self._standing() if source != SIMULATED))

    def sources(self) -> dict[str, int]:
        """For each source, the number of labels that it has a say in. Any source but `SIMULATED` is people."""
        pairs = {(source, annotation.sample_id) for source, annotation in self.counted()}
        return dict(sorted(Counter(source for source, _ in pairs).items()))

    def labelled_by_people(self) -> set[str]:
        """The ids of the samples whose label is not simulated."""
        return {annotation.sample_id for source, annotation in self._standing() if source != SIMULATED}

    def history(self) -> list[Event]:
        """Every change, oldest first."""
        return _events(self._database.read(_HISTORY))

    def _standing(self) -> list[tuple[str, Annotation]]:
        rows = self._database.read("SELECT source, annotation FROM standing ORDER BY identity")
        return [(source, _decode(text)) for source, text in rows]

    def _write(
        self, source: str, annotations: Iterable[Annotation], withdraw: Selector | None, complete: bool
    ) -> Changes:
        incoming = {identity_of(source, annotation): annotation for annotation in map(_checked, annotations)}
        rows: list[_Row] = []
        with self._database.transaction() as database:
            known = _standing_in(database)
            mirrored = cache(lambda: {text for (text,) in database.execute(_VERSIONS, (source,))})
            for identity, new in incoming.items():
                owner, old = known.get(identity, (source, None))
                if complete and new.updated and new != old and _encode(new) in mirrored():
                    continue
                # A mirrored source owns what it holds, so that its later deletion also ends an imported copy.
                if complete and owner != source:
                    owner = source
                    database.execute("UPDATE standing SET source = ? WHERE identity = ?", (owner, identity))
                if old is None or (new != old and (complete or new.updated >= old.updated)):
                    rows.append(("edited" if old else "added", owner, new))
            for identity, (owner, old) in known.items():
                if withdraw and identity not in incoming and withdraw(owner, old):
                    rows.append(("deleted", owner, old))
            return _apply(database, rows)


def _standing_in(database: sqlite3.Connection) -> dict[str, tuple[str, Annotation]]:
    return {identity: (source, _decode(text)) for identity, source, text in database.execute("SELECT * FROM standing")}


def _apply(database: sqlite3.Connection, rows: list[_Row]) -> Changes:
    now = datetime.now(UTC).isoformat()
    for change, source, annotation in rows:
        identity, text = identity_of(source, annotation), _encode(annotation)
        if change == "deleted":
            database.execute("DELETE FROM standing WHERE identity = ?", (identity,))
        else:
            database.execute("INSERT OR REPLACE INTO standing VALUES (?, ?, ?)", (identity, source, text))
        database.execute("INSERT INTO history VALUES (NULL, ?, ?, ?, ?)", (now, change, source, text))
    counts = Counter(change for change, _, _ in rows)
    return Changes(counts["added"], counts["edited"], counts["deleted"])


def _events(rows: Iterable[tuple]) -> list[Event]:
    return [Event(number, at, change, source, _decode(text)) for number, at, change, source, text in rows]


def _checked(annotation: Annotation) -> Annotation:
    """With every field of its declared type: once stored, a wrong one would make all the labels unreadable."""
    if not isinstance(annotation, Annotation):
        raise HitlError(f"An answer must be a hitl.Annotation, not {annotation!r:.80}. None was stored.")
    if annotation.verdict not in ("good", "bad"):
        raise HitlError(f"The verdict for sample {annotation.sample_id} is {annotation.verdict!r}, not good or bad.")
    try:
        typed = _TYPES.validate_python(vars(annotation))
    except ValidationError as error:
        problem = error.errors()[0]
        field, given = problem["loc"][0], problem["input"]
        raise HitlError(
            f"The {field} for sample {annotation.sample_id} cannot be {given!r:.80}. {problem['msg']}. None was stored."
        ) from None
    return typed if typed.verdict == "bad" else replace(typed, categories=())


def _encode(annotation: Annotation) -> str:
    return json.dumps(vars(annotation))


def _decode(text: str) -> Annotation:
    fields = json.loads(text)
    return Annotation(**fields | {"categories": tuple(fields["categories"])})
