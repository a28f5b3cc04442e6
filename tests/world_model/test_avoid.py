"""A rule in words is read whole, or refused."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hitl.core.errors import HitlError
from hitl.world_model.language.encoders import SentenceEncoder
from hitl.world_model.language.rule_parser import read_rule
from hitl.world_model.language.rule_terms import PLAIN_WORDS
from hitl.world_model.predictor.rules import in_words

ENCODER = SentenceEncoder()


@pytest.mark.parametrize(
    ("words", "reading"),
    [
        ("driving too close to the car ahead", "time gap under 1 s"),
        ("less than 10 m to the car behind", "gap behind under 10 m"),
        ("less than 10 m behind another car", "gap ahead under 10 m"),
        ("a speed of at most 21 m/s", "speed under 21 m/s"),
        ("faster than 20 and slower than 25", "speed over 20 m/s and speed under 25 m/s"),
        ("cruising in the slow lane", "lanes to the right at most 0"),
        ("Slow driving in the left-hand lane.", "speed under 22.5 m/s and lane 0"),
        ("not driving in the left lane", "lane at least 1"),
        ("lane 2", "lane 2"),
        ("fast lane changes", "speed over 27.5 m/s and action LANE_LEFT or LANE_RIGHT"),
        ("heavy braking", "acceleration under -3 m/s²"),
        ("overtaking when the roads are busy", "action LANE_LEFT or LANE_RIGHT and vehicles nearby at least 5"),
    ],
)
def test_every_word_counts(words, reading):
    assert in_words(read_rule(words, ENCODER)) == reading


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("speeding near schools", '"schools"'),
        ("overtaking slow cars", "Cannot read"),
        ("changing from the left lane", "Cannot read"),
        ("leaving the right lane", '"leaving"'),
        ("stay in the right lane", "what to do or what to avoid"),
        ("driving at 30 m/s", "under or over"),
        ("the left lane for more than 5 s", "what a number measures"),
        ("10 m to 3 s", "one unit"),
    ],
)
def test_what_cannot_be_placed_is_refused(words, message):
    with pytest.raises(HitlError, match=message):
        read_rule(words, ENCODER)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*PLAIN_WORDS, "under 3 s", "5 to 9", "<", ",", "'", "é", "0", "-"]), max_size=5))
def test_any_words_give_a_rule_or_a_message(words):
    with suppress(HitlError):
        assert in_words(read_rule(" ".join(words), ENCODER))
