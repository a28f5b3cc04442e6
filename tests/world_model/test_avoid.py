"""A rule in words is read whole, or refused, and is never turned round."""

import zlib
from contextlib import suppress
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hitl.core.errors import HitlError
from hitl.world_model.language.composition import opposite
from hitl.world_model.language.descriptions import CLAUSES
from hitl.world_model.language.encoders import SentenceEncoder
from hitl.world_model.language.paraphrases import bank, filled
from hitl.world_model.language.rule_reader import read_again, read_rule
from hitl.world_model.language.rule_words import KNOWN, UNKNOWN, conditions
from hitl.world_model.language.rules import Condition, in_words
from hitl.world_model.language.topics import TOPICS

ENCODER = SentenceEncoder()
CHANGE = "action LANE_LEFT or LANE_RIGHT"


class RandomVectors:
    def embed(self, texts):
        vectors = np.sin(np.outer([zlib.crc32(text.encode()) for text in texts], np.arange(1.0, 9)))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class OneVector:
    def embed(self, texts):
        return np.full((len(texts), 4), 0.5)


@pytest.mark.parametrize(
    ("words", "reading"),
    [
        ("tailgating", "time gap under 1 s"),
        ("driving too close to the car ahead", "time gap under 1 s"),
        ("less than 10 m to the car behind", "gap behind under 10 m"),
        ("less than 10 m behind another car", "gap ahead under 10 m"),
        ("a gap of 20-40 m", "gap ahead 20 to 40 m"),
        ("faster than 20 and slower than 25", "speed over 20 m/s and speed under 25 m/s"),
        ("cruising in the slow lane", "lanes to the right at most 0"),
        ("driving outside the right lane", "lanes to the right at least 1"),
        ("Slow driving in the left-hand lane.", "speed under 22.5 m/s and lane 0"),
        ("lane 2", "lane 2"),
        ("fast lane changes", f"speed over 27.5 m/s and {CHANGE}"),
        ("overtaking above 28 m/s", f"{CHANGE} and speed over 28 m/s"),
        ("overtaking when the roads are busy", f"{CHANGE} and vehicles nearby at least 5"),
        ("braking hard in the rain", 'acceleration under -3 m/s² and conditions like "rain"'),
        ("the left lane on an empty road", "lane 0 and gap ahead over 60 m"),
        ("overtaking when the gap to the car behind in that lane is under 9 m", f"{CHANGE} and gap behind under 9 m"),
        ("cutting in with under 16 m to the car behind", "a lane change and gap behind under 16 m"),
        ("heavy braking", "acceleration under -3 m/s²"),
        ("changing lanes while braking", f"{CHANGE} and acceleration under -0.5 m/s²"),
        ("braking when a car is following closely", "action SLOWER and gap behind under 20 m"),
        ("two lane changes within 4 seconds", "a lane change and a lane change in the 4 s before"),
        ("changing lanes after braking", f"{CHANGE} and acceleration under -2 m/s² in the 2 s before"),
        ("the left lane for more than 5 s", "lane 0 for 5 s"),
        ("passing a car that is on your left", "something passed by the car, to the left"),
        ("driving faster than 20 m/s in fog", 'speed over 20 m/s and conditions like "fog"'),
        ("speeding in drizzle", 'speed over 27.5 m/s and conditions like "drizzle"'),
        ("trundling along at under 10 m/s", "speed under 10 m/s"),
        ("changing lanes hastily", f"{CHANGE} and speed over 27.5 m/s"),
        ("passing a badger above 36 km/h", 'speed over 10 m/s and something like "badger", passed by the car'),
    ],
)
def test_every_word_counts(words, reading):
    assert in_words(read_rule(words, ENCODER)) == reading


@pytest.mark.parametrize(
    ("words", "form"),
    [
        ("following a lorry closer than 40 m", "lanes_apart < 1, its_gap_ahead < 40, its_length > 8"),
        ("keep at least 40 m behind trucks", "lanes_apart < 1, its_gap_ahead < 40, its_length > 8"),
        ("wait 4 s between lane changes", "lane_change not 0 1, lane_change not 0 1 within 4"),
        ("only overtake on the left", "passing > 1, its_side < 0"),
        ("keep right unless overtaking", "lane_change < 1, room_ahead_right > 50, room_behind_right > 20"),
        ("no faster than 25 m/s in the left lane", "speed > 25, lane < 1"),
        ("In the left lane, keep above 25 m/s", "speed < 25, lane < 1"),
        ("don't drive slower than 72 km/h", "speed < 20"),
        ("stop tailgating", "time_gap < 1"),
        ("at least 2 s gap", "time_gap < 2"),
        ("not keeping at least 2 s gap", "time_gap < 2"),
        ("a gap of no less than 20 m", "gap_ahead < 20"),
        ("time to collision of at least 3 s", "time_to_collision < 3"),
        ("overtaking without at least 20 m gap", "command in 0 2, gap_ahead < 20"),
        ("only change lanes when the gap behind is over 20 m", "command in 0 2, gap_behind < 20"),
        ("speeding while not in the left lane", "speed > 27.5, lane > 1"),
    ],
)
def test_what_to_keep_to_becomes_what_to_avoid(words, form):
    assert set(read_rule(words, ENCODER)) == set(conditions(form))


@pytest.mark.parametrize(
    ("words", "form"),
    [
        ("driving at ludicrous speed", "speed > 27.5"),
        ("driving at a lethargic pace", "speed < 22.5"),
        ("accelerating like a drag racer", "acceleration > 3"),
        ("speeding up and slowing down over and over", "acceleration < -2, acceleration > 2 within 2"),
        ("Keep your speed steady.", "acceleration < -2, acceleration > 2 within 2"),
        ("Change lanes gently.", "lane_change not 0 1, sideways_speed > 2.5"),
        ("yanking the car into the next lane", "lane_change not 0 1, sideways_speed > 2.5"),
        ("not leaving enough stopping distance", "time_gap < 1"),
        ("Don't stop in the middle of the road.", "speed < 1"),
        ("overtaking when a car is approaching from the opposite direction", "command in 0 2, oncoming_distance < 80"),
        ("blasting down the freeway at over 90 km/h", "speed > 25"),
        ("I don't like how close we get to the car in front", "time_gap < 1"),
        ("It's scary when the car gets that close to the one ahead.", "time_gap < 1"),
        ("Stop riding the tail of the car ahead, it's dangerous.", "time_gap < 1"),
        ("Passing on the right is against the law.", "passing > 1, its_side < 0"),
        ("Avoid sudden braking unless necessary.", "acceleration < -3"),
        ("For safety, stay at least 40 m behind lorries.", "lanes_apart < 1, its_gap_ahead < 40, its_length > 8"),
        ("Overtaking is prohibited on bends.", "command in 0 2, place in 1 2"),
        ("Overtaking is only permitted on the left.", "passing > 1, its_side < 0"),
        ("in the left lane do not brake", "lane < 1, command in 3 4"),
        ("Stay in lane on roundabouts.", "command in 0 2, place in 6 7"),
        ("Keep to the centre of the lane.", "off_centre > 1.2"),
        ("ignoring the two-second rule", "time_gap < 2"),
        ("We need the car below 90 km/h", "speed > 25"),
        ("Before changing lanes, make sure there is at least 30 m behind you.", "command in 0 2, gap_behind < 30"),
        ("weaving in and out at high speed", "lane_change not 0 1, lane_change not 0 1 within 4, speed > 27.5"),
    ],
)
def test_ordinary_sentences_are_read(words, form):
    assert set(read_rule(words, ENCODER)) == set(conditions(form))


@pytest.mark.parametrize(
    "words",
    [
        "I love it when we go over 100 km/h",
        "I hate it when you don't go over 100 km/h",
        "I don't mind tailgating",
        "Driving under 100 km/h is safer",
        "Driving in the right lane is polite",
        "Not exceeding 100 km/h is a mistake",
        "It is essential to be under 100 km/h",
        "You must resist going over 100 km/h",
        "Speeds over 100 km/h must end",
        "abandoning the right lane",
        "using only the left lane",
        "following at an enormous distance",
        "speeding to catch a flight",
        "tailgating a driver you dislike",
        "speeding when you are late for work",
        "changing lanes while sneezing",
        "hard braking on a metal grate",
        "driving slowly to admire the view",
    ],
)
def test_no_word_is_passed_over_that_turns_a_rule_round_or_cannot_be_sensed(words):
    with pytest.raises(HitlError):
        read_rule(words, ENCODER)


def test_plain_words_need_no_encoder():
    assert read_rule("following less than two seconds behind the car in front", None) == conditions("time_gap < 2")
    assert read_rule("driving at a snail's pace", None) == conditions("speed < 22.5")


def test_no_free_paraphrase_is_read_as_its_opposite():
    for paraphrase in bank():
        if paraphrase.free and "X" not in paraphrase.text:
            meant = {each for form in paraphrase.meaning.forms for each in filled(form, 0)}
            with suppress(HitlError):
                rule = read_rule(("always " if paraphrase.kept else "avoid ") + paraphrase.text, ENCODER)
                assert not meant & set(map(opposite, rule)), paraphrase.text


def test_no_limit_on_speed_is_turned_round():
    avoiding = ["{}", "driving {}", "never drive {}", "don't go {}", "avoid speeds {}", "driving {} is not allowed"]
    avoiding += ["no driving {}", "your speed must never be {}", "the car should not travel {}", "not {}"]
    keeping = ["stay {}", "keep your speed {}", "always drive {}", "speed must be {}", "failing to stay {}", "drive {}"]
    keeping += ["you should go {}", "only drive {}", "not staying {}", "make sure you are {}", "maintain a speed {}"]
    over = ["over 25 m/s", "faster than 25 m/s", "at more than 25 m/s", "at 25 m/s or more", "> 25 m/s"]
    under = ["under 25 m/s", "slower than 25 m/s", "at less than 25 m/s", "at 25 m/s or less", "below 25 m/s"]
    read = 0
    for frame, side in product(avoiding + keeping, over + under):
        with suppress(HitlError):
            rule = read_rule(frame.format(side), ENCODER)
            read += 1
            meant = "speed > 25" if (frame in avoiding) == (side in over) else "speed < 25"
            assert rule == conditions(meant), frame.format(side)
    assert read > 0.75 * len(avoiding + keeping) * len(over + under)


@pytest.mark.parametrize(
    "words",
    [
        "a speed of at most 21 m/s",
        "at least 20 m/s",
        "100 km/h or less",
        "gap >= 2 s",
        "more than 4 seconds in the left lane",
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
        "please stay in the right lane",
        "drive under 100 km/h",
        "overtake on the right",
        "don't keep right",
        "never avoid the right lane",
    ],
)
def test_what_could_be_meant_either_way_is_refused(words):
    with pytest.raises(HitlError, match=r"what to do or what to avoid|denies twice"):
        read_rule(words, ENCODER)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Say what to avoid"),
        ("speeding " * 99, "Say what to avoid"),
        ("speeding near schools", '"schools".* nearest .*"speeding'),
        ("changing lanes without signalling", '"signalling"'),
        ("speeding on gravel", '"gravel"'),
        ("leaving the right lane", '"leaving the"'),
        ("speeding is allowed", '"allowed"'),
        ("changing lanes three times in 5 seconds", '"three"'),
        ("a high time to collision", "Cannot read|what to do or what to avoid"),
        ("a lorry following closely", "another vehicle"),
        ("1,000 m behind a lorry", "without the comma"),
        ("speeding or tailgating", "a rule of its own"),
        ("tailgating a lorry while passing a deer", "a rule of its own"),
        ("braking when the car behind is accelerating", "another vehicle"),
        ("driving in the rain", "only a circumstance"),
        ("driving at 30 m/s", "under or over"),
        ("faster than 100", "needs a unit"),
        ("10 m to 3 s", "one unit"),
    ],
)
def test_what_cannot_be_placed_is_refused(words, message):
    with pytest.raises(HitlError, match=message):
        read_rule(words, ENCODER)


def test_a_rule_looks_no_further_back_than_scenes_remember():
    assert read_rule("two lane changes within 12 s", ENCODER, period=2)[1].seconds == 12
    for words, period in [("two lane changes within 7 s", 1), ("weaving", 0.2)]:
        with pytest.raises(HitlError, match=f"can look back {6 * period:g} s"):
            read_rule(words, ENCODER, period)


@pytest.mark.parametrize("encoder", [RandomVectors(), OneVector()])
def test_an_encoder_that_knows_nothing_is_not_believed(encoder):
    assert read_rule("undertaking a slower car", encoder) == read_rule("undertaking a slower car", ENCODER)
    for words in ("changing lanes hastily", "speeding in fog", "tailgating barefoot", "bananas"):
        with pytest.raises(HitlError):
            read_rule(words, encoder)


def test_every_paraphrase_is_readable_and_about_known_facts():
    for paraphrase in bank():
        assert paraphrase.senses, paraphrase.text
        assert "unsensed" not in paraphrase.senses, paraphrase.text
        assert paraphrase.free or UNKNOWN not in paraphrase.senses, paraphrase.text
        for condition in (each for form in paraphrase.meaning.forms for each in filled(form, 2)):
            assert condition.when == "now" or TOPICS[condition.fact].remembered
            assert condition.fact in TOPICS


def test_the_vocabulary_can_be_quoted():
    for saying in (text for clause in CLAUSES if not clause.quiet for text in (clause.text, *clause.also)):
        assert read_rule(saying, ENCODER), saying
    assert read_rule("doing nothing while tailgating", ENCODER) == conditions("command in 4 5, time_gap < 1")


def test_a_stored_reading_stays_unless_it_was_turned_round():
    for words, stored in [
        ("not over 25 m/s", Condition("speed", 25, negated=True)),
        ("at least 2 s gap", Condition("time_gap", 2)),
    ]:
        assert read_again(words, (stored,), ENCODER) == read_rule(words, ENCODER) != (stored,)
    for words in ("cutting in", "bananas"):
        assert read_again(words, conditions("gap_behind < 10"), ENCODER) == conditions("gap_behind < 10")


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.lists(
        st.sampled_from(list(KNOWN))
        | st.sampled_from(["under 3 s", "at least 2 m", "5 to 9", "<", ",", "'", "0", "-2 m/s²", "for", "not", "lane"]),
        max_size=5,
    )
)
def test_any_words_give_a_rule_or_a_message(words):
    with suppress(HitlError):
        assert in_words(read_rule(" ".join(words), RandomVectors()))
