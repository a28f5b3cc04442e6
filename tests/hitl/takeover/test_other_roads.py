"""Takeovers on roads with bends and junctions, and on stock highway-env."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

import hitl
from hitl.agents.drivers import ConstantDriver, SimulatedExpert
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.gating.driving import UNGATED, Shield
from hitl.gating.gates import SafeSelfExploration
from hitl.takeover.figures import figures
from hitl.takeover.gates import ALWAYS_DRIVE, NEVER_ASK, Trigger
from hitl.takeover.person import SimulatedPerson
from hitl.takeover.rules.distances import SafeDistanceRule, TimeHeadwayRule, TimeToCollisionRule
from hitl.takeover.scenario import settings_for
from hitl.takeover.settings import HandBack, TakeoverSettings
from hitl.takeover.setup import Setup
from hitl.takeover.trial import play_handovers
from hitl.training.evaluation import measure
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.risk import DEFAULT_THRESHOLD, CollisionsOnly

ROADS = ["merge-v1", "roundabout-v1", "intersection-v2", "two-way-v0", "u-turn-v1", "exit-v1"]
RIVALS = [TimeToCollisionRule(True), TimeHeadwayRule(True), SafeDistanceRule(0.2, 5)]


def reckless(env_id):
    person = SimulatedPerson(SimulatedExpert(PhysicsModel()), np.array([0.4]), 0.0, 0.0)
    agent = ConstantDriver("LANE_RIGHT" if env_id == "exit-v1" else "FASTER")
    shield = Shield(PhysicsModel(), CollisionsOnly(), SafeSelfExploration(DEFAULT_THRESHOLD))
    return Setup(Scenario(env_id), agent, shield, person)


def scene_with(env_id, ego_at, other_at):
    """The ego and one other car, each placed as (lane, metres along it, speed)."""
    scenario = Scenario(env_id)
    simulator = make_simulator(scenario, 1)
    simulator.reset({0: 0})
    scene = Scene.concatenate([simulator.scene])
    for car, (name, along, speed) in ((scene.ego[0], ego_at), (scene.objects[0, 0], other_at)):
        lane = scenario.template.road.network.get_lane(name)
        (car["x"], car["y"]), car["heading"], car["speed"] = lane.position(along, 0), lane.heading_at(along), speed
    scene.ego["objects"] = 1
    scene.ego["lane"] = scene.ego["target_lane"] = scenario.road.index[ego_at[0]]
    return reckless(env_id).moment(scene)


@pytest.mark.parametrize("env_id", ROADS)
def test_the_agent_alone_is_as_in_evaluation_and_a_person_saves_crashes(env_id):
    setup, triggers = reckless(env_id), [NEVER_ASK, ALWAYS_DRIVE, Trigger(TimeToCollisionRule(True, 1), 0.3, 0.2)]
    never, always, warned = map(figures, play_handovers(setup, triggers, HandBack(), range(12)))
    evaluated = measure(make_simulator(setup.scenario, 12), UNGATED, setup.agent, 12, 0, lambda _: None)
    assert 0 <= never["crashes"] - evaluated["crashes"] <= 1  # an impact at the very end
    if never["crashes"] == evaluated["crashes"]:
        assert never["success_rate"] == evaluated["success_rate"]
        assert never["completion_time"] == pytest.approx(evaluated["completion_time"])
    assert max(always["crashes"], warned["crashes"]) < never["crashes"]


def test_stock_highway_env_gives_the_same_takeovers(monkeypatch):
    setup, triggers = reckless("merge-v1"), [NEVER_ASK, Trigger(TimeToCollisionRule(True, 1), 0.3, 0.2)]
    compiled = play_handovers(setup, triggers, HandBack(), [0, 1])
    monkeypatch.setattr("hitl.takeover.setup.why_not_batched", lambda _: "this test")
    stock = play_handovers(setup, triggers, HandBack(), [0, 1])
    assert compiled["crashed"].any() and compiled["fallback_seconds"].any() and compiled["success"].any()
    for name in compiled.dtype.names:
        np.testing.assert_allclose(stock[name], compiled[name], atol=1e-3, err_msg=name)


def test_rivals_measure_round_a_bend():
    moment = scene_with("u-turn-v1", (("b", "c", 1), 5, 15), (("b", "c", 1), 50, 5))
    assert abs(moment.scene.objects["heading"][0, 0] - moment.scene.ego["heading"][0]) > math.pi / 2
    assert TimeToCollisionRule(False).score(moment) == pytest.approx(10 / 40, rel=1e-3)
    assert TimeHeadwayRule(False).score(moment) == pytest.approx(15 / 40, rel=1e-3)


@pytest.mark.parametrize("rule", RIVALS)
def test_rivals_mind_crossing_traffic_by_how_closely_it_is_timed(rule):
    def score(lane, along):
        return rule.score(scene_with("intersection-v2", (("o0", "ir0", 0), 92, 9), (lane, along, 9)))[0]

    assert score(("o1", "ir1", 0), 88) > 1.5 * score(("o1", "ir1", 0), 60)
    assert score(("il3", "o3", 0), 20) == 0  # it has left


@pytest.mark.parametrize("rule", RIVALS)
def test_rivals_mind_oncoming_traffic_only_in_the_egos_lane(rule):
    oncoming = (("b", "a", 0), 650, 20)
    facing, passing = (rule.score(scene_with("two-way-v0", (("a", "b", k), 50, 25), oncoming))[0] for k in (0, 1))
    assert facing > 0.2 and passing == 0


def test_settings_that_do_not_fit_a_road_are_refused():
    def run_on(env_id):
        return SimpleNamespace(scenario=Scenario(env_id), part=lambda _: None)

    assert settings_for(run_on("merge-v1"), TakeoverSettings()).hazards == {}
    with pytest.raises(hitl.HitlError, match=r"Leave \[hazards\] out"):
        settings_for(run_on("merge-v1"), TakeoverSettings(hazards={"debris": 1}))
    assert settings_for(run_on("racetrack-v1"), TakeoverSettings()).episodes == 50
