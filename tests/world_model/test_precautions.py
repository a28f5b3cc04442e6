"""Kinds of described things, each with its own zone, learned from few noisy labels."""

from itertools import count

import numpy as np
import pytest

from hitl.agents.drivers import RandomDriver
from hitl.agents.extra_features import OF_ZONE, PAST, PER_THING, Extras
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.envs.words import code_of
from hitl.gating.asking import OF_ONE_TEXT, AskedAbout
from hitl.gating.driving import UNGATED, Drive, Shield
from hitl.gating.gates import Intervention, Oracle
from hitl.world_model.facts.moments import Moments
from hitl.world_model.language.rules import Condition, in_words
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.predictor.encounters import PLENTY, encounters_in
from hitl.world_model.predictor.judgements import Judgements
from hitl.world_model.predictor.learning import fit_predictor
from hitl.world_model.predictor.reader import WordReader
from hitl.world_model.predictor.rulebook import Senses

ANIMALS = ["a deer", "a dog", "a cow", "a horse", "a fox", "a sheep"]
WORKS = ["a road worker", "a man digging the road", "a crew of road menders", "workers laying tarmac", "a surveyor"]
HARMLESS = ["a bush", "a signpost", "a fence", "a tree", "a lamp post", "a boulder"]


@pytest.fixture(scope="module")
def driven():
    drive = Drive(make_simulator(Scenario("highway-fast-v0", {"vehicles_count": 0}), 40), UNGATED, count())
    return Moments.of_steps(drive.follow(RandomDriver(0), 1200).finish())


def passing(driven, nouns, seed, size=400):
    """Moments with one thing on the right verge, and for each its words, its lead and the lanes between."""
    random = np.random.default_rng(seed)
    moments = driven[random.integers(len(driven), size=size)]
    said, lead, thing = random.choice(nouns, size), random.uniform(-50, 100, size), moments.scene.objects[:, 0]
    thing["x"], thing["y"], thing["length"], thing["width"] = moments.scene.ego["x"] + lead, 12, 1, 1
    thing["description"], thing["intangible"] = [code_of(str(noun)) for noun in said], True
    moments.scene.ego["objects"] = 1
    return moments, said, lead, 3 - moments.facts["lane"]


def objected(moments, said, lead, lanes, animals=ANIMALS, works=WORKS):
    too_fast = np.isin(said, animals) & (moments.facts["speed"] > 23) & (lead > -20) & (lead < 60)
    return too_fast | (np.isin(said, works) & (lanes == 1) & (lead > -20) & (lead < 45))


def fit(met, bad):
    return fit_predictor(Judgements.of_labels(met[0], bad), Senses())


@pytest.fixture(scope="module", params=[0, 1])
def taught(driven, request):
    met = passing(driven, ANIMALS + WORKS + HARMLESS, request.param, 700)
    return fit(met, objected(*met) ^ (np.random.default_rng(request.param).random(700) < 0.02))


def test_two_kinds_get_their_own_precautions_which_carry_over_to_new_words(driven, taught):
    met = passing(driven, ["a goat", "a road repair worker", "a shrub"], 9, 1500)
    true, called = objected(*met, ["a goat"], ["a road repair worker"]), taught.disapproval(met[0]) >= 0.5
    assert called[true].mean() > 0.95 and called[~true].mean() < 0.1
    assert not called[met[1] == "a shrub"].any()
    assert called[(met[1] == "a goat") & (met[0].facts["speed"] < 21)].mean() < 0.05


def test_labels_that_have_nothing_to_do_with_the_things_teach_no_precaution(driven):
    met = passing(driven, ANIMALS + HARMLESS, 0)
    for bad in (met[0].facts["speed"] > 27, np.random.default_rng(0).random(400) < 0.1):
        assert not any(condition.like for rule in fit(met, bad).rules for condition in rule)


def test_an_agent_sees_the_zone_and_not_the_wording(driven, taught):
    extras = Extras(past=True, reader=WordReader(taught.book))
    met, goat = (passing(driven, [noun], 3) for noun in ("a deer", "a goat"))
    seen, ahead = extras.of(met[0].scene), met[2] > 0
    assert np.array_equal(seen, extras.of(goat[0].scene))
    inside = seen[ahead, PAST + PER_THING + OF_ZONE + 7] > 0
    assert (inside == (taught.disapproval(met[0]) >= 0.5)[ahead]).mean() > 0.85


def test_one_thing_is_asked_about_only_a_few_times(driven):
    asked, unsure = AskedAbout(), np.ones(50, bool)
    for noun, times in (("a deer", OF_ONE_TEXT), ("a deer", 0), ("a cow", OF_ONE_TEXT)):
        assert asked.worth_asking(passing(driven, [noun], 0, 50)[0].scene, unsure).sum() == times
    assert asked.worth_asking(driven.scene[:50], unsure).all()


def test_what_is_no_zone_is_still_learned_about_conditions(driven):
    moments, weather = driven[np.arange(400)], np.random.default_rng(0).choice(["thick fog", "sunshine"], 400)
    moments.scene.ego["conditions"] = [code_of(str(words)) for words in weather]
    bad = (weather == "thick fog") & (moments.facts["lane_shift"] != 0)
    assert ((fit([moments], bad).disapproval(moments) >= 0.5) == bad).mean() > 0.98


def test_a_description_that_everything_has_is_left_to_the_search_of_all_rules(driven):
    met = passing(driven, ["car"], 0, 2 * PLENTY)
    assert encounters_in(Judgements.of_labels(met[0], met[2] < 20), Senses()) is None


def test_a_zone_is_put_into_plain_words():
    zone = Condition("description", like=("a deer",)), Condition("its_lead", -23, 48), Condition("speed", 17)
    assert in_words(zone) == 'speed over 17 m/s and something like "a deer", from 23 m behind to 48 m ahead'


class Approves:
    def act(self, scene):
        return np.ones(len(scene), int)

    def takes_over(self, scene, proposed):
        return np.zeros(len(scene), bool)


def test_a_guess_gives_way_to_someone_who_approves_and_a_guard_keeps_no_count(driven, taught):
    moments, _, lead, _ = passing(driven, ["a goat"], 0, 200)
    scene = moments.scene[(lead > 35) & (lead < 60) & (moments.facts["speed"] > 27)]

    def overridden(gate):
        shield = Shield(PhysicsModel(margins=NO_MARGINS), taught, gate)
        return [(shield.decide(scene, np.ones(len(scene), int))[0].executed != 1).mean() for _ in range(2)]

    assert overridden(Intervention(0.25, Oracle(Approves()))) == [0, 0]
    assert overridden(Intervention(0.25, Oracle(Approves(), 1000), answered=None))[1] > 0.9
