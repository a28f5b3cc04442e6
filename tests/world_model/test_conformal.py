import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hitl.world_model.predictor.conformal import conformal_threshold, unsafe_episodes_needed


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
