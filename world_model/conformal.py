"""An alarm threshold with a guaranteed miss rate, by conformal prediction (Luo et al., arXiv:2109.14082).

A new unsafe episode that is exchangeable with n others is as likely to take any rank among the n + 1. So it scores
under the k-th lowest of them with a chance of at most k / (n + 1).
"""

import math

import numpy as np

_ROUNDING = 1e-9


def unsafe_episodes_needed(miss_rate: float) -> int:
    return max(math.ceil(1 / miss_rate - _ROUNDING) - 1, 1)


def conformal_threshold(scores: np.ndarray, miss_rate: float) -> float | None:
    """The highest threshold that a new unsafe episode's score reaches with a chance of 1 - `miss_rate` or more.

    `scores` are those of the unsafe calibration episodes. None if they are too few.
    """
    rank = min(math.floor(miss_rate * (len(scores) + 1) + _ROUNDING), len(scores))
    return float(np.sort(scores)[rank - 1]) if rank else None
