"""Which learned rules the judgements support. The others are not enforced, and labels are asked for to settle them."""

from typing import NamedTuple

import numpy as np

from hitl.world_model.predictor.judgements import BAD_LABEL, GOOD_LABEL

FEWEST = 2 * BAD_LABEL  # evidence that a rule is broken
PRECISION = 0.75  # of the evidence about the moments that it is the first rule to object to
HELD_OUT_PRECISION = 0.6  # and of those that fits which had not seen them object to
AGREEMENT = 0.5  # of the committee, on the unjudged moments that the rule would block


class Support(NamedTuple):
    bad: int  # judged moments that break it, and no rule before it
    good: int
    lacking: str  # why it is not enforced, or ""


def support_of(
    judged: np.ndarray,
    evidence: np.ndarray,
    held_out: np.ndarray,
    unjudged: np.ndarray,
    votes: np.ndarray,
    settled: int = 0,
) -> list[Support]:
    """For each column of `judged` and `unjudged`, which say what breaks each rule. `votes` are on the unjudged.

    The first so many rules are `settled` already.
    """
    supports: list[Support] = []
    taken, bad, alarmed = np.zeros(len(judged), bool), evidence > 0, held_out >= 0.5
    # A held-out false alarm that breaks no final rule may come from a version of one, so they share half the blame.
    strays = evidence * (alarmed & ~bad & ~judged.any(axis=1)) / max(2 * judged.sum(), 1)
    for breaks, would_block in zip(judged.T, unjudged.T, strict=True):
        own, lacking = breaks & ~taken, ""
        if len(supports) < settled:
            taken |= breaks
        elif evidence[own & bad].sum() < FEWEST:
            lacking = "too few moments that break it were judged"
        elif _precision(evidence[own]) < PRECISION:
            lacking = "too many moments that break it were judged good"
        elif _precision(np.r_[evidence[own & alarmed], strays * breaks.sum()]) < HELD_OUT_PRECISION:
            lacking = "it does not hold up on judgements that were left out"
        elif would_block.any() and votes[would_block].mean() < AGREEMENT:
            lacking = "other rules fit as well, and would allow much of what it blocks"
        else:
            taken |= breaks
        supports.append(Support(int((own & bad).sum()), int((own & ~bad).sum()), lacking))
    return supports


def _precision(evidence: np.ndarray) -> float:
    """With one bad label's benefit of the doubt. An explained label counts once, like any other."""
    labels = (evidence / -GOOD_LABEL).clip(-1, 1)
    return float((labels.clip(0).sum() + 1) / (np.abs(labels).sum() + 1))
