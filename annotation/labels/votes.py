"""What several answers about one sample amount to, and how well the people who gave them agree."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hitl.annotation.labels.records import REPEAT, Annotation, Label, Verdict


@dataclass(frozen=True)
class Agreement:
    """Agreement on the verdict, over the samples that were answered more than once."""

    samples: int
    observed: float  # the chance that two answers about one sample match
    alpha: float | None  # Krippendorff's: 1 is perfect and 0 is chance; None when every answer is the same


def merge(annotations: Iterable[Annotation]) -> list[Label]:
    """One label a sample, sorted by id. The majority decides, and a tie is bad."""
    return [_label(votes) for votes in _by_sample(annotations)]


def conflicts(annotations: Iterable[Annotation]) -> list[str]:
    """The sorted ids of the samples that were called both good and bad."""
    return [votes[0].sample_id for votes in _by_sample(annotations) if 0 < _bad(votes) < len(votes)]


def agreement(annotations: Iterable[Annotation]) -> Agreement | None:
    """None when no sample has two answers."""
    shared = [votes for votes in _by_sample(annotations) if len(votes) > 1]
    if not shared:
        return None
    total, bad = sum(map(len, shared)), sum(map(_bad, shared))
    differing = sum(2 * _bad(votes) * (len(votes) - _bad(votes)) / (len(votes) - 1) for votes in shared) / total
    by_chance = 2 * bad * (total - bad) / (total * (total - 1))
    return Agreement(len(shared), 1 - differing, 1 - differing / by_chance if by_chance else None)


def person_of(annotation: Annotation) -> str:
    """Within one source. Rows that name nobody may each be another person's."""
    return annotation.annotator.partition(REPEAT)[0] or annotation.annotator + annotation.key


def recency(annotation: Annotation) -> tuple:
    """Orders one person's answers about a sample: by time, or else by row."""
    return annotation.updated, annotation.key, len(annotation.annotator), annotation.annotator


def last_words(annotations: Iterable[Annotation]) -> list[Annotation]:
    """Of one file's answers, each person's latest about each sample."""
    return list({(each.sample_id, person_of(each)): each for each in sorted(annotations, key=recency)}.values())


def _by_sample(annotations: Iterable[Annotation]) -> list[list[Annotation]]:
    groups = defaultdict(list)
    for annotation in annotations:
        groups[annotation.sample_id].append(annotation)
    return [sorted(groups[sample], key=lambda vote: (vote.key, vote.annotator)) for sample in sorted(groups)]


def _bad(votes: Sequence[Annotation]) -> int:
    return sum(vote.verdict == "bad" for vote in votes)


def _label(votes: Sequence[Annotation]) -> Label:
    """Only the winning side's categories and words are kept: the other side's argue against the verdict."""
    verdict: Verdict = "bad" if 2 * _bad(votes) >= len(votes) else "good"
    winners = [vote for vote in votes if vote.verdict == verdict]
    categories = dict.fromkeys(category for vote in winners for category in vote.categories if verdict == "bad")
    explanations = dict.fromkeys(vote.explanation for vote in winners if vote.explanation)
    return Label(votes[0].sample_id, verdict, tuple(categories), "\n".join(explanations) or None)
