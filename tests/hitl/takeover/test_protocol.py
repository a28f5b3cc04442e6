"""What keeps the comparison honest."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hitl
from hitl.envs.hazards.catalogue import DEFAULT_MIX, HELD_OUT
from hitl.takeover import compare
from hitl.takeover.figures import at_budget, human_share
from hitl.takeover.rule_catalogue import SWEPT
from hitl.takeover.rules.distances import TimeHeadwayRule, TimeToCollisionRule
from hitl.takeover.rules.learned import AnyOfRule, Rarity
from hitl.takeover.settings import TakeoverSettings
from hitl.takeover.setup import make_setup
from hitl.takeover.trial import EPISODE
from hitl.world_model.risk import CollisionsOnly


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 0.4), min_size=1, max_size=4), st.integers(0, 99))
def test_the_budget_is_spent_to_within_an_episode_whoever_crashes(shares, seed):
    random, sweep = np.random.default_rng(seed), np.zeros((len(shares) + 1, 200), EPISODE)
    sweep["seconds"] = 30
    sweep["person_seconds"][1:] = 60 * np.array(shares)[:, None] * random.random(sweep[1:].shape)
    spent = human_share(at_budget(list(sweep), 0.1))
    if max(map(human_share, sweep)) > 0.1:
        assert spent == pytest.approx(0.1, abs=0.8 / 200)
    else:
        assert spent == human_share(sweep[-1])
    sweep["crashed"] = random.random(sweep.shape) < 0.3
    assert human_share(at_budget(list(sweep), 0.1)) == spent


def test_no_rule_meets_a_held_out_hazard_or_a_reported_episode_before_it_is_judged(quick_run, monkeypatch):
    comparison = compare.Comparison(hitl.load(quick_run), TakeoverSettings(episodes=8))
    played, alone, trial = [], comparison.alone, compare.play_handovers

    def spy_on_alone(setup, episodes, count):
        played.append((setup, [next(episodes) for _ in range(4)]))
        return alone(setup, iter(played[-1][1]), 4)

    def spy_on_trial(setup, triggers, hand_back, seeds, listener):
        played.append((setup, seeds))
        return trial(setup, triggers, hand_back, seeds[:1])

    monkeypatch.setattr(comparison, "alone", spy_on_alone)
    monkeypatch.setattr(compare, "play_handovers", spy_on_trial)
    monkeypatch.setitem(SWEPT, "learner", lambda inputs: inputs.practice() and {"plain": TimeHeadwayRule(False)})
    comparison.tune(*comparison.fit_rules(["learner"]))
    assert len(played) == 5
    for setup, seeds in played:
        rates = setup.scenario.config["hazards"]
        assert not any(map(rates.get, HELD_OUT)) and not set(seeds) & set(comparison.seeds)
        assert sum(rates.values()) == pytest.approx(sum(DEFAULT_MIX.values()))


def test_ours_is_silent_where_only_its_rivals_see_danger(quick_run):
    class Carefree:
        """Foresees no collision."""

        def predict(self, scene, actions):
            futures = hitl.PhysicsModel().predict(scene, actions)
            futures.collision[:] = 0
            return futures

        def forecast(self, scene, plans):
            return hitl.PhysicsModel().forecast(scene, plans)

    run = hitl.load(quick_run, world_model=Carefree(), predictor=CollisionsOnly())
    setup = make_setup(run, TakeoverSettings())
    moment = setup.moment(setup.start(list(range(30))).scene)
    assert TimeToCollisionRule(True).score(moment).any()
    assert not any(rule.score(moment).any() for rule in SWEPT["predictor"](SimpleNamespace(setup=setup)).values())


def test_the_combined_rival_asks_when_any_of_its_rules_does(quick_run):
    setup = make_setup(hitl.load(quick_run), TakeoverSettings())
    usual, rules = setup.moment(setup.start(list(range(50))).scene), [TimeToCollisionRule(True), TimeHeadwayRule(True)]
    combined = AnyOfRule([Rarity(rule, usual) for rule in rules], (1, 1)).score(usual)
    assert all(combined[rule.score(usual).argmax()] == combined.max() for rule in rules)
