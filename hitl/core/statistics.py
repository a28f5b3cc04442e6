"""95% intervals and tests. scipy.stats is slow to import and `hitl.load` needs none of it, so each function asks."""

import warnings
from typing import Any

import numpy as np

TAILS = (0.025, 0.975)
RESAMPLES = 4000


def rate_interval(count: int, trials: int, level: float = 0.95) -> list[float]:
    """Wilson's interval of `count / trials`."""
    from scipy.stats import binomtest

    # The interval does not depend on `p`, and at the observed rate scipy need not search for a p-value.
    return [float(end) for end in binomtest(count, trials, p=count / trials).proportion_ci(level, "wilson")]


def count_interval(count: int) -> list[float]:
    """The exact interval of a Poisson count's mean."""
    from scipy.special import gammaincinv

    return [float(gammaincinv(count, TAILS[0])) if count else 0.0, float(gammaincinv(count + 1, TAILS[1]))]


def mean_interval(values: np.ndarray) -> list[float]:
    """The normal interval of a mean. One value gives it no width."""
    from scipy.stats import sem

    return _normal_interval(values.mean(), sem(values) if len(values) > 1 else 0.0)


def ratio_interval(above: np.ndarray, below: np.ndarray) -> list[float]:
    """The interval of `above.sum() / below.sum()` by the delta method. The rows are the independent units."""
    ratio = above.sum() / below.sum()
    return _normal_interval(ratio, np.linalg.norm(above - ratio * below) / below.sum())


def count_ratio_interval(above: np.ndarray, below: np.ndarray, repeated: bool = False) -> list[float]:
    """The interval of the ratio of two sums of counts, each (seeds,) and paired. `below` is not all zero.

    It spans both the exact interval of two Poisson counts and the t interval of the log ratio over the seeds.
    If the seeds `repeated` the same trials, these count once.
    """
    from scipy.special import betaincinv, stdtrit

    ours, theirs = (each.mean() if repeated else each.sum() for each in (above, below))
    shares = betaincinv(ours, theirs + 1, TAILS[0]) if ours else 0.0, betaincinv(ours + 1, theirs, TAILS[1])
    ends = [share / max(1 - share, 1e-12) for share in shares]
    if ours and len(above) > 1:
        error = np.std(above / above.mean() - below / below.mean(), ddof=1) / np.sqrt(len(above))
        ends += list(ours / theirs * np.exp(error * stdtrit(len(above) - 1, TAILS)))
    return [float(min(ends)), float(max(ends))]


def bootstrap_interval(values: np.ndarray) -> np.ndarray | None:
    """(2, ...): the percentile interval of the mean of `values`, (samples, ...). One sample gives none."""
    from scipy.stats import bootstrap

    if len(values) < 2:
        return None
    found = bootstrap((values,), np.mean, n_resamples=RESAMPLES, batch=200, method="percentile", rng=0)
    return np.array(found.confidence_interval)


def paired_rates(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
    """The difference and ratio of two rates in the same trials, each (trials,) bool, and McNemar's exact p-value.

    Both intervals are Bonett and Price's, which keep a width when few trials or none had the event.
    """
    from scipy.stats import binomtest

    _, only_theirs, only_ours, both = np.bincount(2 * ours + theirs, minlength=4).tolist()
    lost, won = (only_ours + 1) / (len(ours) + 2), (only_theirs + 1) / (len(ours) + 2)
    ends = _normal_interval(lost - won, np.sqrt((lost + won - (lost - won) ** 2) / (len(ours) + 2)))
    return {
        "difference": (only_ours - only_theirs) / len(ours),
        "difference_interval": np.clip(ends, -1, 1).tolist(),
        "ratio": (only_ours + both) / (only_theirs + both) if only_theirs + both else None,
        "ratio_interval": _paired_ratio_interval(only_ours, only_theirs, both) if only_theirs + both else None,
        "p_value": float(binomtest(only_ours, only_ours + only_theirs).pvalue) if only_ours + only_theirs else 1.0,
    }


def _paired_ratio_interval(only_ours: int, only_theirs: int, both: int) -> list[float]:
    """The ratio of two Wilson intervals, at the level that allows for the pairing."""
    from scipy.special import ndtr, ndtri

    counts, either = (only_ours + both, only_theirs + both), only_ours + only_theirs + both
    together = np.sqrt((only_ours + only_theirs + 2) / ((counts[0] + 1) * (counts[1] + 1)))
    apart = sum(np.sqrt((1 - (count + 1) / (either + 2)) / (count + 1)) for count in counts)
    level = 2 * ndtr(ndtri(TAILS[1]) * together / apart) - 1
    mine, others = (rate_interval(count, either, level) for count in counts)
    return [mine[0] / others[1], mine[1] / others[0]]


def paired_means(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
    """As `mean_difference` within pairs, each (pairs,), but with the sign-flip test's p-value.

    That test holds for few pairs and for counts. One pair gives no p-value.
    """
    from scipy.stats import permutation_test

    differences, p_value = (ours - theirs).round(12), None
    if len(differences) > 1:
        test = permutation_test((differences,), np.mean, permutation_type="samples", n_resamples=4 * RESAMPLES, rng=0)
        p_value = float(test.pvalue)
    return mean_difference(ours, theirs, paired=True) | {"p_value": p_value}


def mean_difference(ours: np.ndarray, theirs: np.ndarray, paired: bool) -> dict[str, Any]:
    """The difference of two means, with its t interval and p-value: within pairs, or else Welch's.

    Values without any spread give neither.
    """
    from scipy.stats import ttest_1samp, ttest_ind

    samples = [(ours - theirs).round(12)] if paired else [ours, theirs]
    difference = float(samples[0].mean() if paired else ours.mean() - theirs.mean())
    if min(map(len, samples)) < 2 or not any(np.ptp(each) for each in samples):
        return {"difference": difference, "difference_interval": None, "p_value": None}
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # one group may be all alike
        test = ttest_1samp(samples[0], 0) if paired else ttest_ind(ours, theirs, equal_var=False)
    interval = [float(end) for end in test.confidence_interval()]
    return {"difference": difference, "difference_interval": interval, "p_value": float(test.pvalue)}


def adjusted_p_values(p_values: list[float]) -> list[float]:
    """Benjamini and Hochberg's adjustment for having made all these tests."""
    from scipy.stats import false_discovery_control

    return np.atleast_1d(false_discovery_control(p_values)).tolist() if p_values else []


def _normal_interval(centre: float, error: float) -> list[float]:
    from scipy.special import ndtri

    return (centre + error * ndtri(TAILS)).tolist()
