"""An alarm threshold with a guaranteed miss rate, by conformal prediction (Luo et al., arXiv:2109.14082).

A new unsafe episode that is exchangeable with n others is as likely to take any rank among the n + 1. So it scores
under the k-th lowest of them with a chance of at most k / (n + 1).
"""

import math

import numpy as np
from scipy.special import betainc, betaincinv

CONFIDENCE = 0.8


def unsafe_episodes_needed(miss_rate: float) -> int:
    return max(math.ceil(1 / miss_rate - 1e-9) - 1, 1)


def conformal_threshold(scores: np.ndarray, miss_rate: float) -> float | None:
    """A threshold that a new unsafe episode's score reaches with a chance of 1 - `miss_rate` or more.

    `scores` are those of the unsafe calibration episodes. None if they are too few.
    """
    count = len(scores)
    if count < unsafe_episodes_needed(miss_rate):
        return None
    # The highest valid rank keeps the rate only on average: about half of all calibrations would exceed it. One
    # calibration's own miss rate follows Beta(k, n + 1 - k), so a lower rank is taken where there is one to take.
    ranks = np.arange(1, min(math.floor(miss_rate * (count + 1)), count) + 1)
    sure = betainc(ranks, count + 1 - ranks, miss_rate) >= CONFIDENCE
    return float(np.sort(scores)[max(int(sure.sum()), 1) - 1])


def miss_bound(scores: np.ndarray, threshold: float) -> float:
    """With CONFIDENCE, the most of new unsafe episodes that score under a `threshold` chosen without seeing `scores`.

    With m of them under it, that is the miss rate of the conformal threshold of rank m + 1.
    """
    missed, count = int((scores < threshold).sum()), len(scores)
    return 1.0 if missed == count else float(betaincinv(missed + 1, count - missed, CONFIDENCE))


def affordable_guarantee(scores: np.ndarray, miss_rate: float, lowest: float, highest: float) -> tuple[float, float]:
    """The threshold for `miss_rate`, kept from `lowest` to `highest`, and the miss rate that holds there.

    The two limits must owe nothing to `scores`. Choosing by them then costs no CONFIDENCE: if the rate at `lowest` is
    over `miss_rate`, every wrong claim means a wrong bound at `lowest`, and otherwise a wrong conformal threshold.
    """
    wanted = conformal_threshold(scores, miss_rate)
    threshold = highest if wanted is None else min(max(wanted, lowest), highest)
    return threshold, max(miss_bound(scores, threshold), miss_rate)
