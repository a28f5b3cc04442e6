import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hitl.world_model.predictor.conformal import (
    CONFIDENCE,
    affordable_guarantee,
    conformal_threshold,
    unsafe_episodes_needed,
)


@pytest.mark.parametrize(("miss_rate", "needed"), [(0.01, 99), (0.05, 19), (0.1, 9), (0.3, 3)])
def test_one_episode_too_few_gives_no_threshold(miss_rate, needed):
    assert unsafe_episodes_needed(miss_rate) == needed
    assert conformal_threshold(np.arange(needed - 1.0), miss_rate) is None
    assert conformal_threshold(np.arange(needed * 1.0), miss_rate) == 0


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 30), min_size=21, max_size=60), st.floats(0.05, 0.9))
def test_whichever_episode_is_the_new_one_few_are_missed(values, miss_rate):
    scores = np.array(values, float)
    missed = [score < conformal_threshold(np.delete(scores, k), miss_rate) for k, score in enumerate(scores)]
    assert np.mean(missed) <= miss_rate


def test_most_single_calibrations_keep_the_rate_without_wasting_it():
    splits = np.random.default_rng(0).random((300, 400))  # a uniform score's miss rate is the threshold itself
    missed = np.array([conformal_threshold(split, 0.05) for split in splits])
    assert (missed <= 0.05).mean() > 0.75 and missed.mean() > 0.03


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    count=st.integers(1, 80),
    miss_rate=st.floats(0.02, 0.5),
    limits=st.tuples(st.floats(0, 0.7), st.floats(0, 0.7)).map(sorted),
    unwarned=st.sampled_from([0, 0.05, 0.3]),
)
def test_the_stated_miss_rate_holds_at_whatever_threshold_is_affordable(count, miss_rate, limits, unwarned):
    splits = np.random.default_rng(count).random((500, count))
    splits[splits < unwarned] = 0  # these tie, as crashes that nothing foretold do
    thresholds, stated = np.array([affordable_guarantee(split, miss_rate, *limits) for split in splits]).T
    missed = np.where(thresholds > 0, np.maximum(thresholds, unwarned), 0)  # the true rate, as the scores are uniform
    assert ((limits[0] <= thresholds) & (thresholds <= limits[1])).all()
    assert (missed <= stated).mean() > CONFIDENCE - 0.055  # three standard errors
    assert count < 40 or np.median(stated) < max(np.median(missed), miss_rate) + 0.12


def test_the_wanted_rate_is_stated_where_it_is_affordable():
    scores = np.linspace(0, 1, 100)
    assert affordable_guarantee(scores, 0.1, 0.0, 1.0) == (conformal_threshold(scores, 0.1), 0.1)
    assert affordable_guarantee(scores, 0.1, 0.3, 1.0) == (0.3, pytest.approx(0.345, abs=0.005))
    assert affordable_guarantee(scores[:0], 0.1, 0.0, 0.5) == (0.5, 1.0)
