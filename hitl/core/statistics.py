"""95% intervals and tests. scipy.stats is slow to import and `hitl.load` needs none of it, so each function asks."""

from typing import Any

import numpy as np

TAILS = (0.025, 0.975)
RESAMPLES = 4000


def rate_interval(count: int, trials: int) -> list[float]:
    """Wilson's interval of `count / trials`."""
    from scipy.stats import binomtest

    # The interval does not depend on `p`, and at the observed rate scipy need not search for a p-value.
    return [float(end) for end in binomtest(count, trials, p=count / trials).proportion_ci(method="wilson")]


def mean_interval(values: np.ndarray) -> list[float]:
    """The normal interval of a mean. One value gives it no width."""
    from scipy.stats import sem

    return _normal_interval(values.mean(), sem(values) if len(values) > 1 else 0.0)


def ratio_interval(above: np.ndarray, below: np.ndarray) -> list[float]:
    """The interval of `above.sum() / below.sum()` by the delta method. The rows are the independent units."""
    ratio = above.sum() / below.sum()
    return _normal_interval(ratio, np.linalg.norm(above - ratio * below) / below.sum())


def bootstrap_interval(values: np.ndarray) -> np.ndarray | None:
    """(2, ...): the percentile interval of the mean of `values`, (samples, ...). One sample gives none."""
    from scipy.stats import bootstrap

    if len(values) < 2:
        return None
    found = bootstrap((values,), np.mean, n_resamples=RESAMPLES, batch=200, method="percentile", rng=0)
    return np.array(found.confidence_interval)


def paired_rates(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
    """The difference and ratio of two rates in the same trials, each (trials,) bool, and McNemar's exact p-value."""
    from scipy.stats import binomtest, multinomial

    counts = np.bincount(2 * ours + theirs, minlength=4)
    _, only_theirs, only_ours, both = counts.tolist()
    # Resampling the trials is drawing their four counts, whose cost does not grow with the trials.
    drawn = multinomial.rvs(len(ours), counts / len(ours), RESAMPLES, np.random.default_rng(0))
    mine, others = drawn[:, 2] + drawn[:, 3], drawn[:, 1] + drawn[:, 3]
    ratio_is_bounded = (others == 0).mean() < TAILS[0]
    return {
        "difference": (only_ours - only_theirs) / len(ours),
        "difference_interval": np.quantile((mine - others) / len(ours), TAILS).tolist(),
        "ratio": (only_ours + both) / (only_theirs + both) if only_theirs + both else None,
        "ratio_interval": np.quantile(mine / others.clip(1e-9), TAILS).tolist() if ratio_is_bounded else None,
        "p_value": float(binomtest(only_ours, only_ours + only_theirs).pvalue) if only_ours + only_theirs else 1.0,
    }


def paired_means(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
    """The mean difference within pairs, each (pairs,), its t interval, and the sign-flip test's p-value.

    That test holds for few pairs and for counts. One pair gives no p-value, and equal differences no interval.
    """
    from scipy.stats import permutation_test, ttest_1samp

    differences, interval, p_value = (ours - theirs).round(12), None, None
    if len(differences) > 1:
        test = permutation_test((differences,), np.mean, permutation_type="samples", n_resamples=4 * RESAMPLES, rng=0)
        p_value = float(test.pvalue)
    if np.ptp(differences) > 0:
        interval = [float(end) for end in ttest_1samp(differences, 0).confidence_interval()]
    return {"difference": float(differences.mean()), "difference_interval": interval, "p_value": p_value}


def adjusted_p_values(p_values: list[float]) -> list[float]:
    """Benjamini and Hochberg's adjustment for having made all these tests."""
    from scipy.stats import false_discovery_control

    return np.atleast_1d(false_discovery_control(p_values)).tolist() if p_values else []


def _normal_interval(centre: float, error: float) -> list[float]:
    from scipy.special import ndtri

    return (centre + error * ndtri(TAILS)).tolist()
