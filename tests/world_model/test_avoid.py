"""A rule in words is read whole, or refused."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hitl.core.errors import HitlError
from hitl.world_model.language.encoders import SentenceEncoder
from hitl.world_model.language.rule_parser import read_again, read_rule
from hitl.world_model.language.rule_terms import PLAIN_WORDS
from hitl.world_model.language.rules import Condition, in_words

ENCODER = SentenceEncoder()


@pytest.mark.parametrize(
    ("words", "reading"),
    [
        ("driving too close to the car ahead", "time gap under 1 s"),
        ("less than 10 m to the car behind", "gap behind under 10 m"),
        ("less than 10 m behind another car", "gap ahead under 10 m"),
        ("faster than 20 and slower than 25", "speed over 20 m/s and speed under 25 m/s"),
        ("cruising in the slow lane", "lanes to the right at most 0"),
        ("Slow driving in the left-hand lane.", "speed under 22.5 m/s and lane 0"),
        ("not staying in the left lane", "lane at least 1"),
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


@pytest.mark.parametrize(
    ("words", "reading"),
    [
        ("not faster than 100 km/h", "speed over 27.8 m/s"),
        ("Not over 100 km/h.", "speed over 27.8 m/s"),
        ("no more than 25 m/s", "speed over 25 m/s"),
        ("a speed not exceeding 25 m/s", "speed over 25 m/s"),
        ("driving no faster than 25", "speed over 25 m/s"),
        ("not slower than 20 m/s", "speed under 20 m/s"),
        ("no faster than 25 m/s in the left lane", "speed over 25 m/s and lane 0"),
        ("nothing over 25 m/s", "speed over 25 m/s"),
        ("stop tailgating", "time gap under 1 s"),
        (">= 30 m/s", "speed over 30 m/s"),
        ("30 m/s or more", "speed over 30 m/s"),
        ("at least 2 s gap", "time gap under 2 s"),
        ("a gap of no less than 20 m", "gap ahead under 20 m"),
        ("not keeping at least 2 s gap", "time gap under 2 s"),
        ("time to collision of at least 3 s", "time to collision under 3 s"),
        ("overtaking with no more than 10 m gap", "action LANE_LEFT or LANE_RIGHT and gap ahead under 10 m"),
        ("overtaking without at least 20 m gap", "action LANE_LEFT or LANE_RIGHT and gap ahead under 20 m"),
        ("speeding while not in the left lane", "speed over 27.5 m/s and lane at least 1"),
    ],
)
def test_a_requirement_is_never_turned_round(words, reading):
    assert in_words(read_rule(words, ENCODER)) == reading


@pytest.mark.parametrize(
    "words",
    [
        "a speed of at most 21 m/s",
        "at least 20 m/s",
        "100 km/h or less",
        "gap >= 2 s",
        "no more than 10 m gap",
        "avoid not over 100 km/h",
        "changing lanes with at least 20 m gap",
        "not between 20 and 25 m/s",
        "not speeding",
        "not too close to the car ahead",
        "slow down",
        "not in the left lane",
        "driving without tailgating",
        "no speeding and no tailgating",
        "in the left lane do not brake",
        "please stay in the right lane",
        "drive under 100 km/h",
        "never avoid the right lane",
    ],
)
def test_what_could_be_meant_either_way_is_refused(words):
    with pytest.raises(HitlError, match=r"what to do or what to avoid|denies twice"):
        read_rule(words, ENCODER)


def test_a_stored_reading_that_was_turned_round_is_put_right():
    for words, stored in [
        ("not over 25 m/s", Condition("speed", 25, negated=True)),
        ("at least 2 s gap", Condition("time_gap", 2)),
    ]:
        assert read_again(words, (stored,), ENCODER) == read_rule(words, ENCODER) != (stored,)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(
    st.lists(
        st.sampled_from([*PLAIN_WORDS, "under 3 s", "at least 2 m", "5 to 9", "<", ",", "'", "é", "0", "-"]), max_size=5
    )
)
def test_any_words_give_a_rule_or_a_message(words):
    with suppress(HitlError):
        assert in_words(read_rule(" ".join(words), ENCODER))
