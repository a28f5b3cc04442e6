from itertools import combinations

import gymnasium as gym
import numpy as np
import pytest

import hitl
from hitl.agents.drivers import ConstantDriver
from hitl.envs import seeds
from hitl.envs.backends import make_simulator
from hitl.envs.blind_spots.kinds import HELD_OUT_KIND, KINDS, WORDINGS, meaning_of, struck_by, wordings_of
from hitl.envs.blind_spots.person import KnowingPerson
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.envs.words import text_of
from hitl.gating.driving import UNGATED, Drive
from hitl.world_model.fitting import fit_world_model
from hitl.world_model.learned.calibration import EXPLAINED
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.lookahead import Lookahead

ID = "hitl/blind-spots-v0"
EVERY_KIND = Scenario(ID, {"held_out_kind": True})


def driven(policy, episodes, scenario=EVERY_KIND, first=0):
    simulator = make_simulator(scenario, episodes)
    return Drive(simulator, UNGATED, iter(range(first, first + episodes))).follow(policy).finish()


def texts_in(scene):
    return {text_of(code) for code in {*scene.objects["description"][scene.visible], *scene.ego["conditions"]}} - {""}


def written(wordings, kinds=KINDS):
    return {text for kind in kinds for dangerous in (True, False) for text in wordings_of(kind, dangerous, wordings)}


def causes(steps):
    return struck_by(steps.scene[np.flatnonzero(steps.table["crashed"]) + 1])


def speed(steps):
    return steps.scene.ego["speed"][steps.decisions + 1].mean()


class Unaware:
    """The same person, who is told nothing."""

    def act(self, scene):
        ego, objects = scene.ego.copy(), scene.objects.copy()
        ego["conditions"], objects["description"] = 0, 0
        return KnowingPerson().act(Scene(scene.road, ego, objects))


class Supervised:
    def act(self, scene):
        proposed, person = Unaware().act(scene), KnowingPerson(seed=1)
        return np.where(person.takes_over(scene, proposed), person.act(scene), proposed)


def test_every_kind_has_twenty_wordings_and_as_many_look_alikes_and_none_is_used_twice():
    groups = [
        [text for wordings in WORDINGS for text in wordings_of(kind, dangerous, wordings)]
        for kind in KINDS
        for dangerous in (True, False)
    ]
    assert min(map(len, groups)) >= 20 and [*map(len, groups[::2])] == [*map(len, groups[1::2])]
    assert len({text for group in groups for text in group}) == sum(map(len, groups))
    assert not any(written(one) & written(other) for one, other in combinations(WORDINGS, 2))


def test_both_back_ends_play_the_same_blind_spots_and_strikes():
    chosen = driven(Unaware(), 100)
    crashes = np.flatnonzero(chosen.table["crashed"])
    by_time = crashes[np.argsort(chosen.scene.ego["time"][crashes], kind="stable")]
    kinds, first = np.unique(struck_by(chosen.scene[by_time + 1]), return_index=True)
    episodes = chosen.table["episode"][by_time[first[kinds >= 0]]].tolist()
    assert len(episodes) == len(KINDS)
    followed = meaning_of(chosen.scene.objects["description"])["kind"] == list(KINDS).index("emergency")
    episodes.append(int(np.bincount(chosen.table["episode"], (followed & chosen.scene.visible).any(axis=1)).argmax()))
    both = [make_simulator(EVERY_KIND, len(episodes), backend) for backend in ("compiled", "stock")]
    for simulator in both:
        simulator.reset(dict(enumerate(episodes)))
    running = np.ones(len(episodes), bool)
    while running.any():
        actions = np.where(running, Unaware().act(both[0].scene), -1)
        compiled, stock = (simulator.step(actions) for simulator in both)
        ours, theirs = (simulator.scene[running] for simulator in both)
        assert (compiled.crashed == stock.crashed)[running].all()
        np.testing.assert_allclose(compiled.reward[running], stock.reward[running], atol=1e-6)
        for name in ("conditions", "objects", "x", "speed"):
            np.testing.assert_allclose(ours.ego[name], theirs.ego[name], atol=1e-6)
        for name in ("id", "x", "y", "speed", "length", "description", "intangible"):
            np.testing.assert_allclose(ours.objects[name] * 1.0, theirs.objects[name] * 1.0, atol=1e-3)
        running &= ~stock.ended


def test_the_seeds_purpose_chooses_the_wordings_and_the_held_out_kind_is_never_trained_on():
    def met(purpose, scenario):
        first = next(seeds.episodes(0, purpose)) if purpose else 0
        return texts_in(driven(KnowingPerson(), 60, scenario, first).scene) & set().union(*map(written, WORDINGS))

    assert met(seeds.Purpose.EXPLORATION, EVERY_KIND) <= written("training")
    assert met(seeds.Purpose.CALIBRATION, EVERY_KIND) <= written("tuning")
    assert set() < met(None, Scenario(ID)) <= written("held_out") - written("held_out", [HELD_OUT_KIND])
    assert met(None, EVERY_KIND) & written("held_out", [HELD_OUT_KIND])
    assert set() < met(None, Scenario(ID, {"wordings": "Training"})) <= written("training")


def test_make_vec_plays_gymnasiums_episodes_and_keeps_the_wordings_over_resets():
    envs, env = hitl.make_vec(ID, num_envs=1, config={"duration": 12}), gym.make(ID, config={"duration": 12})
    envs.reset(seed=3)
    for seed in (3, None, None):
        env.reset(seed=seed)
        ended = False
        while not ended:
            expected, got = env.step(4), envs.step(np.array([4]))
            np.testing.assert_allclose(got[0][0], expected[0], atol=1e-5)
            ended = any(expected[2:4])
        assert got[2][0] == expected[2]
        envs.step(np.array([4]))
        things = env.unwrapped.road.vehicles + env.unwrapped.road.objects
        said = {env.unwrapped.conditions, *(getattr(thing, "description", "") for thing in things)}
        assert said & written("held_out") and not said & written("training")


def test_only_knowing_the_words_makes_a_driver_both_safe_and_quick():
    person, unaware = driven(KnowingPerson(), 400), driven(Unaware(), 400)
    fearful, slow = driven(KnowingPerson(fears_everything=True), 400), driven(ConstantDriver("SLOWER"), 400)
    assert len(causes(person)) <= 10 and speed(person) > 24
    assert len(causes(unaware)) > 200 and set(causes(unaware)) >= set(range(len(KINDS)))
    assert speed(fearful) < 0.92 * speed(person)
    assert len(causes(slow)) > 40 and slow.table["reward"].sum() < 0.8 * person.table["reward"].sum()
    assert len(causes(driven(Supervised(), 400))) < len(causes(unaware)) / 10


def test_a_danger_is_described_from_first_sight_and_for_several_seconds_before_it_strikes():
    steps = driven(Unaware(), 200)
    before = steps.scene[np.flatnonzero(steps.table["crashed"])[causes(steps) >= 0]]
    seen_long = meaning_of(before.objects["description"])["dangerous"] & ~np.isnan(before.objects["past"][..., 3, 0])
    assert (seen_long.any(axis=1) | meaning_of(before.ego["conditions"])["dangerous"]).mean() > 0.97


def test_strikes_and_tailgaters_leave_the_earned_margins_at_none():
    for steps in (driven(Unaware(), 100), driven(KnowingPerson(), 60)):
        fitted = fit_world_model(steps, Lookahead(), updates=0)
        assert fitted.model.margins == NO_MARGINS and fitted.figures["explained"] > EXPLAINED + 0.02


def test_the_persons_answers_do_not_depend_on_the_batch():
    scene, person = driven(Unaware(), 20).scene, KnowingPerson(seed=5)
    rows, proposed = np.random.default_rng(0).permutation(len(scene))[:100], np.full(len(scene), 3)
    assert (person.act(scene)[rows] == person.act(scene[rows])).all()
    assert (person.takes_over(scene, proposed)[rows] == person.takes_over(scene[rows], proposed[rows])).all()
    assert not person.takes_over(scene, person.act(scene)).any() and 0 < person.keeps_wheel(scene).mean() < 0.5
    assert (person.act(scene) != KnowingPerson(seed=6).act(scene)).any()


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ({"wordings": "trainig"}, "training"),
        ({"wordings": "tuning", "held_out_kind": True}, "only held-out"),
        ({"lanes_count": 2}, "3 or more"),
    ],
)
def test_settings_that_cannot_work_are_refused(config, said):
    with pytest.raises(hitl.HitlError, match=said):
        _ = Scenario(ID, config).road
