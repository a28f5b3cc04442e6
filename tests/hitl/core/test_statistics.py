import subprocess
import sys

import numpy as np
import pytest

from hitl.core.statistics import (
    bootstrap_interval,
    count_interval,
    mean_interval,
    paired_rates,
    rate_interval,
    ratio_interval,
)


def test_rates_have_wilsons_interval():
    assert rate_interval(0, 100) == pytest.approx([0, 0.03699], abs=1e-5)
    assert rate_interval(5, 100) == pytest.approx([0.02154, 0.11175], abs=1e-5)


def test_intervals_cover_the_truth_about_19_times_in_20():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(30, 300)), random.uniform(1, 2, (30, 300))
    means = np.transpose([mean_interval(each) for each in values.T])
    ratios = np.transpose([ratio_interval(*each) for each in zip(values.T, weights.T, strict=True)])
    for low, high in (bootstrap_interval(values), means, ratios):
        assert 0.88 < ((low < 0) & (high > 0)).mean() < 0.98


@pytest.mark.filterwarnings("error")
def test_samples_without_spread_give_numbers():
    assert mean_interval(np.ones(1)) == mean_interval(np.ones(5)) == bootstrap_interval(np.ones(3)).tolist() == [1, 1]
    assert bootstrap_interval(np.ones(1)) is None
    none = paired_rates(np.zeros(9, bool), np.zeros(9, bool))
    assert (none["ratio_interval"], none["p_value"]) == (None, 1) and none["difference_interval"][1] > 0.2
    assert count_interval(0) == pytest.approx([0, 3.689], abs=1e-3)


@pytest.mark.parametrize("trials", [8, 300])
def test_paired_rates_cover_the_truth_even_in_few_trials(trials):
    draws = np.random.default_rng(0).choice(4, (200, trials), p=[0.75, 0.15, 0.05, 0.05])
    found = [paired_rates(each >= 2, each % 2 == 1) for each in draws]
    for name, truth in (("difference_interval", -0.1), ("ratio_interval", 0.5)):
        assert np.mean([each[name][0] <= truth <= each[name][1] for each in found if each[name]]) > 0.92


def test_opening_a_run_does_not_wait_for_scipy_stats():
    check = "import sys, hitl.cli, hitl.run, hitl.gating.metrics; sys.exit('scipy.stats' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
