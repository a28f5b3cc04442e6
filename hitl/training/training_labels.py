"""Which labels the anomaly predictor learns from. People decide, and the simulated labeller only fills a void."""

import numpy as np

from hitl.annotation.flagging.samples import Samples
from hitl.annotation.labels.records import Label
from hitl.annotation.labels.store import LabelStore
from hitl.world_model.language.descriptions import said_clauses
from hitl.world_model.predictor.quality import FEW_OF_A_KIND


def training_labels(store: LabelStore, samples: Samples | None) -> tuple[list[Label], list[int]]:
    """The labels, and each one's row in `samples`. Once a person has labelled, no simulated label is bad or quoted."""
    if samples is None:
        return [], []
    row_of = {sample_id: row for row, sample_id in enumerate(samples.ids)}
    labels = [label for label in store.deciding_labels() if label.sample_id in row_of]
    decided = {label.sample_id for label in labels}
    aside = [label for label in store.labels() if label.sample_id in row_of and label.sample_id not in decided]
    bad = [row_of[label.sample_id] for label in labels if label.verdict == "bad"]
    # Marks in the cockpit are all bad, and a rule can only be learned from a contrast.
    if aside and len(labels) - len(bad) < FEW_OF_A_KIND:
        good = [row_of[label.sample_id] for label in aside if label.verdict == "good"]
        labels += [Label(samples.ids[row], "good") for row in _least_alike(samples.facts, good, bad)]
    return labels, [row_of[label.sample_id] for label in labels]


def _least_alike(facts: np.ndarray, rows: list[int], bad: list[int]) -> list[int]:
    """The half of `rows` with the least of what sets the `bad` rows apart, so that they contradict none of those."""
    if not rows or not bad:
        return rows
    said = said_clauses(facts[rows])
    likeness = said @ (said_clauses(facts[bad]).mean(axis=0) - said.mean(axis=0))
    return [row for row, unlike in zip(rows, likeness < np.median(likeness), strict=True) if unlike]
