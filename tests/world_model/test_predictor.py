import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hitl.core.errors import HitlError
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.world_model.facts.measures import ACTIONS, FACTS, observed_facts
from hitl.world_model.facts.moments import Moments
from hitl.world_model.futures import every_action
from hitl.world_model.language import descriptions
from hitl.world_model.language.descriptions import NAMES, describe, embed_descriptions
from hitl.world_model.language.encoders import SentenceEncoder
from hitl.world_model.language.grounding import amounts
from hitl.world_model.language.rule_reader import read_rule
from hitl.world_model.language.rules import Condition
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.planning.next_scene import next_scene
from hitl.world_model.predictor.committee import Committee
from hitl.world_model.predictor.files import load_predictor, save_predictor
from hitl.world_model.predictor.judgements import BAD_LABEL, Judgements
from hitl.world_model.predictor.learning import fit_predictor
from hitl.world_model.predictor.probe import Probe
from hitl.world_model.predictor.rulebook import Senses
from hitl.world_model.risk import COLLISION_SCORE, DEFAULT_THRESHOLD, TOLERATED

ENCODER, MODEL = SentenceEncoder(), PhysicsModel(margins=NO_MARGINS)
ROAD, SENSES = Scenario("highway-fast-v0").road, Senses(ENCODER)


def moments(count, seed=0):
    """Independent facts, so that no rule can be learned by way of another."""
    random, facts = np.random.default_rng(seed), np.zeros(count, FACTS)
    for name in NAMES:
        facts[name] = np.inf if any(word in name for word in ("gap", "time", "distance", "clearance")) else 0
    facts["command"], facts["lane"] = random.integers(5, size=count), random.integers(3, size=count)
    facts["lanes_to_right"], facts["speed"] = 2 - facts["lane"], random.uniform(20, 30, count)
    facts["gap_ahead"] = np.where(random.random(count) < 0.1, np.inf, random.uniform(1, 80, count))
    facts["time_gap"] = facts["gap_ahead"] / facts["speed"]
    facts["gap_behind"], facts["gap_alongside"] = random.uniform(0, 30, count), random.uniform(0, 3, count)
    return facts


def alone(facts):
    """On an empty road, so that only the FACTS differ."""
    return Moments(Scene.empty(ROAD, facts.size), facts.ravel())


def fit(facts, bad, sentence=None, **options):
    return fit_predictor(Judgements.of_labels(alone(facts), bad, None, [sentence] * len(bad)), SENSES, **options)


def accuracy(predictor, rule):
    test = moments(3000, seed=99)
    called, true = predictor.disapproval(alone(test)) >= 0.5, rule(test)
    return (called[true].mean() + (~called[~true]).mean()) / 2


@pytest.fixture(scope="module")
def futures():
    simulator = make_simulator(Scenario("highway-fast-v0"), 200)
    simulator.reset({row: row for row in range(200)})
    for action in (3, 1, 1):
        simulator.step(np.full(200, action))
    scene = simulator.scene[~simulator.scene.ego["crashed"]]
    return MODEL.predict(scene, every_action(scene))


@pytest.mark.parametrize(
    "rule",
    [
        lambda f: (f["gap_ahead"] > 20) & (f["gap_ahead"] < 45),
        lambda f: (f["command"] == ACTIONS.index("FASTER")) & (f["speed"] > 24),
        lambda f: (f["lane"] == 1) | (f["time_gap"] < 0.6),
        lambda f: np.isinf(f["gap_ahead"]),
    ],
)
def test_learns_a_rule_despite_wrong_labels(rule):
    facts = moments(300)
    predictor = fit(facts, rule(facts) ^ (np.random.default_rng(1).random(300) < 0.05))
    assert accuracy(predictor, rule) > 0.95
    assert predictor.quality["precision"] > 0.8
    assert sum(entry["count"] for entry in predictor.quality["calibration"]) == 300


def test_noise_alone_teaches_no_objection_and_is_called_out():
    predictor = fit(moments(300), np.random.default_rng(2).random(300) < 0.05)
    assert (predictor.disapproval(alone(moments(2000, seed=5))) >= 0.5).mean() < 0.01
    assert "predicted poorly" in predictor.quality["warnings"][0]


def test_the_description_probe_takes_over_where_faults_add_up():
    def rule(f):
        faults = [f["speed"] > 27.5, f["lane"] == 0, f["time_gap"] < 1, f["command"] < 2]
        return np.sum([*faults, f["gap_behind"] < 10, f["gap_alongside"] < 1], axis=0) >= 3

    predictor = fit(moments(300), rule(moments(300)))
    assert predictor.probe_share > 0
    assert accuracy(predictor, rule) > 0.93


def test_an_explanation_settles_what_verdicts_leave_open():
    facts = moments(40)
    bad = facts["lane"] == 0
    facts["speed"] = np.where(bad, 29, 22)
    by_lane, by_speed = fit(facts, bad, "Keep out of the left lane."), fit(facts, bad, "Far too fast: over 26 m/s.")
    assert accuracy(by_lane, lambda f: f["lane"] == 0) > 0.95
    assert accuracy(by_speed, lambda f: f["speed"] > 26) > 0.95


@pytest.mark.parametrize(
    ("bad", "said"), [([], "no labels"), ([True] * 40, "All 40"), ([False] * 40, "All 40"), ([True, False], "Too few")]
)
def test_poor_labels_are_called_out_and_collisions_still_block(bad, said, futures):
    predictor = fit(moments(len(bad)), bad)
    assert said in predictor.quality["warnings"][0]
    json.dumps(predictor.quality, allow_nan=False)
    score, doomed = predictor.score(futures).score, futures.collision > TOLERATED
    assert doomed.any()
    assert (score[doomed] >= COLLISION_SCORE).all()
    assert (score < DEFAULT_THRESHOLD).any()


def test_recorded_crashes_are_free_labels():
    crashes = moments(5, seed=3)
    crashes["crashed"] = 1
    predictor = fit(moments(60), [False] * 60, unspoken=Judgements.unspoken(alone(crashes), BAD_LABEL))
    unseen = moments(50, seed=4)
    assert predictor.disapproval(alone(unseen)).max() < 0.5
    unseen["crashed"] = 1
    assert predictor.disapproval(alone(unseen)).min() > 0.5


def test_reasons_ranking_and_saving(futures, tmp_path):
    facts = moments(200)
    bad = (facts["gap_ahead"] < 20) | (facts["lane"] == 0)
    sentences = np.where(facts["gap_ahead"] < 20, "Give it room.", "Not the left lane.").tolist()
    categories = [("collision_risk",) if "room" in sentence else ("out_of_lane",) for sentence in sentences]
    for name in "ab":
        save_predictor(
            fit_predictor(Judgements.of_labels(alone(facts), bad, categories, sentences), SENSES), tmp_path / name
        )
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    predictor = load_predictor(tmp_path / "a", ROAD, SENSES)
    risk, after, safe = predictor.score(futures), futures.facts, futures.collision == 0
    assert risk.score[safe].max() < risk.score[futures.collision > TOLERATED].min()
    category, reason = risk.explain(*np.argwhere(safe & (after["lane"] == 0) & (after["gap_ahead"] > 30))[0])
    assert category == "out_of_lane"
    assert "in the leftmost lane" in reason
    assert '"Not the left lane."' in reason
    foreseen = np.argwhere(safe & (predictor.judge(futures)[0] < 0.1) & (risk.score > DEFAULT_THRESHOLD))
    assert any("Whatever it does next" in risk.explain(*at)[1] for at in foreseen)
    (tmp_path / "a").write_text("{}")
    with pytest.raises(HitlError, match="Fit it again"):
        load_predictor(tmp_path / "a", ROAD, SENSES)


def test_the_scene_one_step_on_has_the_predicted_facts(futures):
    actions = np.arange(len(futures.scene)) % 5
    expected = futures.facts[np.arange(len(actions)), actions]
    seen = observed_facts(futures.scene, next_scene(futures.scene, actions, MODEL), actions)
    for name in ("command", "lane", "lane_shift", "speed", "gap_ahead"):
        assert np.isclose(seen[name], expected[name], atol=0.5).mean() > 0.9, name


def test_a_rule_in_words_needs_no_labels(futures):
    risk = fit(moments(0), [], avoided={"tailgating": read_rule("tailgating", ENCODER)}).score(futures)
    close = (futures.facts["time_gap"] < 1) & (futures.collision == 0)
    assert (risk.score[close] > DEFAULT_THRESHOLD).all()
    assert 'avoid "tailgating"' in risk.explain(*np.argwhere(close)[0])[1]


def test_amounts_come_in_metres_and_seconds():
    found = amounts("half a second, 1,5 s, two car lengths, 36 km/h and a car")
    assert [(round(a.value, 3), a.unit) for a in found] == [(0.5, "s"), (1.5, "s"), (10, "m"), (10, "m/s")]


def test_descriptions_say_what_is_so():
    facts = np.repeat(moments(1), 3)
    facts["lane"], facts["lanes_to_right"], facts["speed"] = (0, 0, 2), (2, 2, 0), (30, 29, 20)
    assert "in the leftmost lane, at high speed" in describe(facts[0])
    assert "in the rightmost lane, at low speed" in describe(facts[2])
    vectors = embed_descriptions(facts, ENCODER)
    assert vectors[0] @ vectors[1] == pytest.approx(1)
    assert vectors[0] @ vectors[2] < 0.999


@pytest.mark.parametrize(
    ("changes", "said", "unsaid"),
    [
        ({"command": 0, "lane": 0}, "is told to go left but keeps its lane", "steers"),
        ({"command": 1, "off_centre": 0.7}, "is told to go right", "keeps its lane"),
        ({"command": 0, "lane_shift": -1}, "steers left", "told"),
        ({"command": 2, "speed": 30}, "is told to speed up but does not", "speeds up"),
        ({"command": 3, "acceleration": -2}, "slows down", "told"),
        ({"speed": 9}, "at town speed", "crawl"),
        ({"speed": 2}, "at a crawl", "town"),
        ({"speed": -3}, "reversing", "still"),
        ({"place": 8, "oncoming_distance": 60}, "inside the junction", "oncoming|other way"),
        ({"place": 8, "oncoming_distance": 12}, "a car going the other way 12 m off", "facing"),
        ({"place": 4, "oncoming_distance": 60, "gap_ahead": np.inf}, "facing oncoming traffic", "open road"),
        ({"lane": 0, "lanes_to_right": 0, "off_centre": 1.5}, "at the edge of its lane", "most lane|two lanes"),
        ({"gap_ahead": 7}, "very close to the car ahead", "touching"),
    ],
)
def test_a_description_says_nothing_that_another_fact_makes_untrue(changes, said, unsaid):
    facts = moments(1)
    for name, value in ({"command": 4, "lane": 1, "lanes_to_right": 1} | changes).items():
        facts[name] = value
    assert said in describe(facts[0]) and not re.search(unsaid, describe(facts[0]))


def test_every_rewording_is_of_a_clause_and_a_stored_probe_keeps_its_weights():
    vocabulary = Path(descriptions.__file__).with_name("vocabulary.toml").read_text(encoding="utf-8")
    assert sum(len(clause.rewordings) for clause in descriptions.CLAUSES) == vocabulary.count("{ of = ")
    facts = moments(3)
    facts["speed"], facts["oncoming_distance"] = (2, 9, 25), (np.inf, np.inf, 30)
    assert (Probe(-5, {"at a crawl": 10, "facing oncoming traffic": 10}).chance(facts) > 0.99).all()


def test_a_warm_encoder_never_imports_transformers():
    ENCODER.embed(["tailgating"])
    code = (
        "import sys; from hitl.world_model.language.encoders import SentenceEncoder as E;"
        "E().check(); E().embed(['tailgating']); assert 'transformers' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})


def test_a_missing_encoder_is_one_short_message(tmp_path):
    with pytest.raises(HitlError, match="has no model"):
        SentenceEncoder(str(tmp_path)).check()
    with pytest.raises(HitlError, match="Check its name"):
        SentenceEncoder("not a/valid/name").check()


def test_a_rule_that_all_agree_on_is_kept_though_others_block_most_of_what_it_does():
    facts = moments(600)
    facts["crashed"] = (facts["gap_ahead"] < 20) & (np.arange(600) % 6 > 0) | (facts["lane"] == 0)
    rules = [(Condition("crashed", 1),), (Condition("gap_ahead", high=20),)]
    wider = (Condition("gap_ahead", high=22),)
    assert Committee([rules, [rules[0], wider]], SENSES).consensus(alone(facts)) in (rules, [rules[0], wider])
