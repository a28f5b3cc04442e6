"""Samples that people disagree on: who said what, and settling one."""

from collections.abc import Sequence
from dataclasses import dataclass

from hitl.annotation.labels import votes
from hitl.annotation.labels.records import Annotation, Sync, Verdict
from hitl.annotation.labels.store import FILE, SETTLED, STUDIO, Changes, LabelStore
from hitl.core.errors import HitlError
from hitl.core.tables import keyword


@dataclass(frozen=True)
class Opinion:
    who: str
    verdict: Verdict
    categories: tuple[str, ...]
    explanation: str | None

    def in_words(self) -> str:
        categories = f" ({', '.join(self.categories)})" if self.categories else ""
        words = f', "{" ".join(self.explanation.split())}"' if self.explanation else ""
        return f"{self.who}: {self.verdict}{categories}{words}"


@dataclass(frozen=True)
class Conflict:
    sample_id: str
    answers: list[Opinion]
    links: list[str]  # to its task, in each Label Studio project that has it


def who_answered(source: str, annotation: Annotation) -> str:
    """A person's name where it is known, and otherwise where their answer came from."""
    name, origin = annotation.annotator, source.removeprefix(FILE)
    if name.isdigit():
        name = f"user {name}"
    if not name or name == origin:
        return origin
    return name if source.startswith(STUDIO) else f"{name} ({origin})"


def open_conflicts(store: LabelStore) -> list[Conflict]:
    return conflicts_among(store.counted(), list(store.syncs().values()))


def conflicts_among(answers: Sequence[tuple[str, Annotation]], syncs: Sequence[Sync] = ()) -> list[Conflict]:
    """Each of `answers` comes with its source."""
    conflicts = {
        sample: Conflict(sample, [], [link for sync in syncs if (link := sync.link_to(sample))])
        for sample in votes.conflicts(answer for _, answer in answers)
    }
    for source, answer in answers:
        if answer.sample_id in conflicts:
            opinion = Opinion(who_answered(source, answer), answer.verdict, answer.categories, answer.explanation)
            conflicts[answer.sample_id].answers.append(opinion)
    return list(conflicts.values())


def settle(
    store: LabelStore, sample_id: str, verdict: Verdict, categories: Sequence[str] = (), explanation: str | None = None
) -> Changes:
    """Decide a sample's verdict, whatever the majority says. Everyone's answers stay on record."""
    if sample_id not in store.labelled_by_people():
        raise HitlError(f"No person has answered about '{sample_id[:80]}', so there is nothing to settle.")
    return store.add(SETTLED, [Annotation(sample_id, verdict, tuple(map(keyword, categories)), explanation)])
