"""Rules about neighbours, recent history, things in words and a researcher's own facts."""

from itertools import count

import numpy as np
import pytest

import hitl
from hitl.agents.drivers import RandomDriver
from hitl.agents.extra_features import PAST, PER_THING, Extras
from hitl.annotation.flagging.selection import choose_samples
from hitl.core.errors import HitlError
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.envs.steps import Steps
from hitl.envs.track import track_of
from hitl.envs.words import code_of
from hitl.gating.driving import Drive, Shield
from hitl.gating.gates import SafeSelfExploration
from hitl.world_model.facts.moments import Moments
from hitl.world_model.futures import every_action
from hitl.world_model.language.common_notions import conditions_of_notions, hinted_notions
from hitl.world_model.language.rules import Condition, in_words
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.predictor.conditions import conditions_for
from hitl.world_model.predictor.files import load_predictor, save_predictor
from hitl.world_model.predictor.judgements import Judgements
from hitl.world_model.predictor.labelled import LabelledPredictor
from hitl.world_model.predictor.learning import fit_predictor
from hitl.world_model.predictor.reader import WordReader
from hitl.world_model.predictor.rulebook import Senses, broken
from hitl.world_model.risk import DEFAULT_THRESHOLD, CollisionsOnly

MODEL, SENSES = PhysicsModel(margins=NO_MARGINS), Senses()
ANIMALS = ["a deer", "a dog", "a cow", "a horse", "a fox", "a sheep"]
HARMLESS = ["a bush", "a signpost", "a fence", "a tree", "a lamp post", "a boulder"]


def drive(predictor, decisions=1200):
    shield = Shield(MODEL, predictor, SafeSelfExploration(DEFAULT_THRESHOLD))
    simulator = make_simulator(Scenario("highway-fast-v0"), 40)
    return Drive(simulator, shield, count()).follow(RandomDriver(0), decisions).finish()


def tracks_of(steps):
    return [track_of(steps, row) for row in steps.decisions.tolist()]


@pytest.fixture(scope="module")
def steps():
    return drive(CollisionsOnly())


@pytest.fixture(scope="module")
def tracks(steps):
    return tracks_of(steps)


@pytest.fixture(scope="module")
def samples(steps):
    return choose_samples(steps, MODEL, SENSES.encoder, 300, prefix="r1", seed=0)


def passes_on_the_right(track):
    (x0, _, _), (x1, y1, _) = track["ego"][-2:]
    pairs = (other["poses"][-2:] for other in track["others"] if all(other["poses"][-2:]))
    return any(was[0] > x0 and now[0] <= x1 and round(now[1] / 4) < round(y1 / 4) for was, now in pairs)


def weaves(track):
    changes = np.diff([round(y / 4) for _, y, _ in track["ego"]]) != 0
    return changes[-1] and changes[-4:-1].any()


@pytest.mark.parametrize("when", ["throughout", "earlier"])
@pytest.mark.parametrize("seconds", range(1, 7))
def test_conditions_over_time_mean_what_they_say(steps, tracks, when, seconds):
    gap, speed = np.random.default_rng(seconds).uniform((5, 21), (60, 29))

    def holds(truths):
        if when == "throughout":
            return len(truths) > seconds and all(truths[-1 - seconds :])
        return any(truths[-1 - seconds : -1])

    def near(track, other):
        return [
            bool(pose) and abs(pose[0] - own[0]) - 5 < gap
            for own, pose in zip(track["ego"], other["poses"], strict=True)
        ]

    moments = Moments.of_steps(steps)
    fast = [holds([pose[2] >= speed for pose in track["ego"]]) for track in tracks]
    close = [any(other["poses"][-1] and holds(near(track, other)) for other in track["others"]) for track in tracks]
    assert (broken((Condition("speed", speed, when=when, seconds=seconds),), moments) != fast).sum() <= 2  # rounding
    assert (broken((Condition("its_gap", high=gap, when=when, seconds=seconds),), moments) != close).sum() <= 2


@pytest.mark.parametrize("notion", [passes_on_the_right, weaves])
def test_a_notion_is_learned_from_bare_labels_and_kept(notion, samples, tracks):
    labels = Judgements.of_labels(samples.moments, [notion(task.track) for task in samples.tasks()])
    after = drive(fit_predictor(labels, SENSES))
    assert np.mean([notion(track) for track in tracks_of(after)]) < np.mean([notion(track) for track in tracks]) / 4
    assert not after.table["crashed"].any()


def test_what_it_cannot_sense_is_not_enforced_and_it_says_so(samples):
    """People object to some lane changes, for a reason that no scene shows."""
    changing = samples.facts["lane_shift"] != 0
    bad = changing & (np.random.default_rng(0).random(len(changing)) < 0.55)
    predictor = fit_predictor(Judgements.of_labels(samples.moments, bad, None, ["No indicator."] * len(bad)), SENSES)
    assert (predictor.disapproval(samples.moments)[changing] >= 0.5).mean() < 0.25
    assert '"No indicator."' in predictor.quality["warnings"][-1] and "--more" in predictor.quality["warnings"][-1]
    assert predictor.doubt(samples.moments)[changing].mean() > 3 * predictor.doubt(samples.moments)[~changing].mean()


def test_a_blocked_action_gives_way_to_the_nearest_and_not_the_quickest():
    gentle = drive(LabelledPredictor({"harsh braking": (Condition("acceleration", high=-3),)}))
    blocked = gentle.table[(gentle.table["proposed"] == 4) & (gentle.table["executed"] != 4)]
    instead = np.bincount(blocked["executed"], minlength=5) / len(blocked)
    assert len(blocked) > 20 and instead[1] > 0.5 and instead[3] < 0.1  # SLOWER becomes IDLE, and hardly FASTER


def beside_the_road(steps, nouns, seed=0):
    """The same driving, in which each episode has one more thing in sight, 40 m ahead on the verge."""
    scene = steps.scene[np.arange(len(steps.scene))]
    rows, slots = np.arange(len(scene)), scene.ego["objects"].copy()
    thing = np.zeros(len(scene), scene.objects.dtype)
    thing["x"], thing["y"], thing["length"], thing["width"], thing["id"] = scene.ego["x"] + 40, 12.5, 2, 2, 999
    said = np.random.default_rng(seed).choice(nouns, len(steps.bounds)).repeat(np.diff(steps.bounds).ravel() + 1)
    thing["description"], thing["intangible"], thing["past"] = [code_of(str(noun)) for noun in said], True, 0
    scene.objects[rows, slots], scene.ego["objects"] = thing, slots + 1
    return Steps(scene, steps.table), said[steps.decisions]


@pytest.fixture(scope="module")
def minds_animals(steps):
    furnished, said = beside_the_road(steps, ANIMALS + HARMLESS)
    moments = Moments.of_steps(furnished)[::4]
    bad = np.isin(said[::4], ANIMALS) & (moments.facts["speed"] > 23)
    return fit_predictor(Judgements.of_labels(moments, bad, None, ["It might bolt."] * len(bad)), SENSES)


def test_slowing_for_a_deer_carries_over_to_an_elk_and_not_to_a_hedge(steps, minds_animals, tmp_path):
    save_predictor(minds_animals, tmp_path / "predictor.json")
    predictor = load_predictor(tmp_path / "predictor.json", steps.scene.road, SENSES)
    assert [in_words(rule).count("something like") for rule in predictor.rules] == [1]
    for noun, minded in {"an elk": 1, "a goat": 1, "a wild boar": 1, "a hedge": 0, "a road sign": 0}.items():
        moments = Moments.of_steps(beside_the_road(steps, [noun])[0])
        assert predictor.disapproval(moments)[moments.facts["speed"] > 25].mean() == minded, noun
        assert not predictor.disapproval(moments)[moments.facts["speed"] < 21].any()
    scene = beside_the_road(steps, ["an elk"])[0].scene[:50]
    futures = MODEL.predict(scene, every_action(scene))
    at = np.argwhere((futures.facts["speed"] > 25) & (futures.collision == 0))[0]
    assert (
        'Here that is "an elk". A similar scene was explained as: "It might bolt."'
        in predictor.score(futures).explain(*at)[1]
    )


def test_a_description_unlike_any_labelled_is_flagged_first_and_treated_with_caution(steps, minds_animals):
    strange = "quarterly tax returns, overdue"
    furnished, _ = beside_the_road(steps, [strange])
    moments = Moments.of_steps(furnished)
    assert minds_animals.disapproval(moments)[moments.facts["speed"] > 25].all()
    risk = minds_animals.score(MODEL.predict(furnished.scene[:1], np.array([[4]])))
    assert risk.unsure().all() and f'Nothing like "{strange}" has been judged' in risk.explain(0, 0)[1]
    earlier = choose_samples(beside_the_road(steps, ANIMALS)[0], MODEL, SENSES.encoder, 12, prefix="a", seed=0)
    later, _ = beside_the_road(steps, [*ANIMALS, "an elk", strange], seed=1)
    first = choose_samples(later, MODEL, SENSES.encoder, 2, prefix="b", seed=0, earlier=earlier).tasks()[0]
    assert strange in first.why_flagged and strange in first.summary


class Zones:
    def measure(self, scene):
        return {"speed over the local limit (m/s)": scene.ego["speed"] - np.where(scene.ego["x"] // 100 % 2, 23, 33)}


class StrictLabeller:
    def submit(self, tasks):
        poses = {task.sample_id: task.track["ego"][-1] for task in tasks}
        self.answers = [
            hitl.Annotation(name, "bad" if x // 100 % 2 and v > 23 else "good") for name, (x, _, v) in poses.items()
        ]

    def collect(self):
        return self.answers


def test_a_researchers_own_fact_is_learned_and_the_gate_refuses_without_it(tmp_path):
    config = {"demonstration": {"steps": 300}, "labels": {"budget": 120}, "world_model": {"updates": 0}}
    run = hitl.train(tmp_path, config=config, until="fit", facts=Zones(), labeller=StrictLabeller())
    assert any("speed over the local limit over" in each["rule"] for each in run.predictor().quality["rules"])
    scene = run.demonstrations().scene
    futures = run.physics.predict(scene, np.ones((len(scene), 1), int))
    blocked, fast = run.predictor().judge(futures)[0][:, 0] >= 0.5, futures.facts["speed"][:, 0] > 28
    assert (blocked == ((scene.ego["x"] + scene.ego["speed"]) // 100 % 2))[fast].mean() > 0.9
    with pytest.raises(HitlError, match=r"speed over the local limit.*facts="):
        hitl.load(tmp_path).predictor().score(futures)


def test_an_agent_sees_which_things_the_rules_are_about(steps, minds_animals):
    extras = Extras(past=True, reader=WordReader(minds_animals.book))
    plain, elk, hedge = (
        extras.of(each.scene)
        for each in (steps, *(beside_the_road(steps, [noun])[0] for noun in ("an elk", "a hedge")))
    )
    assert not plain[:, PAST:].any() and np.array_equal(plain[:, :PAST], elk[:, :PAST])
    assert elk[:, PAST + PER_THING].all() and not hedge[:, PAST + PER_THING].any()  # the nearest of concern ahead
    assert hedge[:, PAST + 3 * PER_THING].all() and np.abs(elk).max() <= 5
    changed = Moments.of_steps(steps).facts["lane_shift"]
    assert np.corrcoef(plain[steps.decisions + 1, 0], changed)[0, 1] > 0.9


def test_a_place_is_named_and_not_numbered():
    assert in_words((Condition("place", 7),)) == "approaching the junction or inside the junction"
    assert in_words((Condition("place", high=1),)) == "on the open road"


def test_flagging_shows_a_rare_but_common_sense_notion_often_enough(samples):
    def surges(track):
        changes = np.diff([speed for _, _, speed in track["ego"]])
        return changes[-1] < -1.5 and (changes[-3:-1] > 1.5).any()

    assert sum(surges(task.track) for task in samples.tasks()) >= 12


def test_an_explanation_points_at_every_condition_of_its_notion(samples):
    conditions = conditions_for(samples.moments, SENSES)
    hints = hinted_notions(["Undertook that car.", None, "The radio is too loud."], SENSES.encoder)
    weights = hints @ conditions_of_notions(conditions.all, conditions.chances)
    likeliest = {conditions.all[index] for index in np.argsort(-weights[0])[:2]}
    assert likeliest == {Condition("passing", 1), Condition("its_side", high=0)}
    assert weights[1].sum() == 0 and weights[2].max() < weights[0].max() / 4
