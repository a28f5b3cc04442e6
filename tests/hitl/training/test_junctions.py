"""The gate, the descriptions and the simulated driver on roads with bends and junctions."""

import numpy as np
import pytest

from hitl.agents.agent import Agent
from hitl.agents.crossing_features import CROSSINGS, GRID, PLANS, describe_crossings
from hitl.agents.drivers import ConstantDriver, RandomDriver, SimulatedExpert
from hitl.agents.extra_features import Extras
from hitl.agents.learners.reward_shaping import progress_pay
from hitl.agents.observation import SIZE, observation_space, observe
from hitl.envs.backends import make_simulator
from hitl.envs.compiled.simulator import make_task
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.gating.driving import UNGATED, Drive, Shield
from hitl.gating.gates import SafeSelfExploration
from hitl.training.evaluation import measure
from hitl.world_model.facts.measures import observed_facts
from hitl.world_model.language.descriptions import describe
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.imagination import Imagination
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.risk import DEFAULT_THRESHOLD, CollisionsOnly

ROADS = ["merge-v1", "roundabout-v1", "intersection-v2", "two-way-v0", "u-turn-v1", "exit-v1"]
TRUSTING = PhysicsModel(margins=NO_MARGINS)
GATED = Shield(TRUSTING, CollisionsOnly(), SafeSelfExploration(DEFAULT_THRESHOLD))


def figures(env_id, shield, policy, episodes):
    return measure(make_simulator(Scenario(env_id), episodes), shield, policy, episodes, 0, lambda _: None)


def recorded(env_id, policy, episodes=30):
    return Drive(make_simulator(Scenario(env_id), episodes), UNGATED, iter(range(episodes))).follow(policy).finish()


@pytest.mark.parametrize("env_id", ROADS)
def test_the_gate_saves_a_reckless_driver(env_id):
    driver = ConstantDriver("LANE_RIGHT" if env_id == "exit-v1" else "FASTER")
    alone, gated = (figures(env_id, shield, driver, 24) for shield in (UNGATED, GATED))
    assert alone["crashes"] >= 5
    assert gated["crashes"] <= alone["crashes"] / 4
    assert gated["mean_speed"] > 0.5 * alone["mean_speed"]


@pytest.mark.parametrize(("env_id", "completed"), [("roundabout-v1", 0.85), ("intersection-v2", 0.55)])
def test_a_reckless_driver_gets_through_a_junction_behind_the_gate(env_id, completed):
    found = figures(env_id, GATED, ConstantDriver("FASTER"), 100)
    assert found["crashes"] <= 1
    assert found["success_rate"] >= completed


@pytest.mark.parametrize("env_id", ["roundabout-v1", "exit-v1"])
def test_the_simulated_driver_gets_the_task_done_before_time_is_up(env_id):
    found = figures(env_id, UNGATED, SimulatedExpert(TRUSTING), 16)
    assert found["success_rate"] >= 0.25
    assert found["completion_time"] < Scenario(env_id).template.config["duration"] - 1


def test_every_turn_that_a_driver_could_take_is_imagined():
    scenario = Scenario("intersection-v2")
    simulator = make_simulator(scenario, 1)
    simulator.reset({0: 0})
    start = Scene.concatenate([simulator.scene])
    start.ego["objects"] = 1
    for name, value in {"x": -25, "y": 2, "heading": 0, "speed": 8}.items():
        start.objects[name][0, 0] = value
    imagination = Imagination(TRUSTING, make_task(scenario), start, 30)
    imagination.reset({row: row for row in range(30)})
    for _ in range(6):
        imagination.step(np.zeros(30, int))
    assert set(np.rint(imagination.scene.objects["heading"][:, 0] / (np.pi / 2))) == {-1, 0, 1}


@pytest.mark.parametrize(
    ("env_id", "phrases"),
    [
        ("merge-v1", {"on-ramp", "merging"}),
        ("roundabout-v1", {"entering the roundabout", "on the roundabout", "give way"}),
        ("intersection-v2", {"inside the junction", "give way"}),
        ("two-way-v0", {"oncoming side", "facing oncoming traffic"}),
        ("u-turn-v1", {"in a bend"}),
        ("highway-fast-v0", set()),
    ],
)
def test_descriptions_speak_the_roads_language(env_id, phrases):
    scene = recorded(env_id, RandomDriver(0)).scene
    said = " ".join(map(describe, observed_facts(scene, scene)))
    assert all(phrase in said for phrase in phrases)
    for place in ("roundabout", "junction", "on-ramp", "oncoming side"):
        assert (place in said) == any(place in phrase for phrase in phrases)


@pytest.mark.parametrize("env_id", ROADS)
def test_observations_are_in_their_space_and_leave_the_scene_alone(env_id):
    scene = recorded(env_id, RandomDriver(0), 10).scene
    before = scene.objects.tobytes()
    assert all(observation in observation_space(scene.road) for observation in observe(scene))
    assert scene.objects.tobytes() == before


def test_learning_is_paid_for_nearing_the_exit_and_charged_for_standing():
    def pay(env_id, action):
        steps = recorded(env_id, ConstantDriver(action), 1)
        return progress_pay(steps.scene[:-1], steps.scene[1:])

    assert pay("exit-v1", "LANE_RIGHT")[0] > 0
    assert not pay("exit-v1", "IDLE").any()
    assert (pay("roundabout-v1", "SLOWER") < 0).all()


def test_the_agent_is_shown_a_crash_at_the_intersection_before_it_happens():
    steps = recorded("intersection-v2", ConstantDriver("FASTER"), 150)
    plans = describe_crossings(steps.scene)[:, GRID:].reshape(-1, len(PLANS), 4)
    going_on = plans[:, 2, 0]  # at top speed, over the next two seconds, if the others carry on
    last = steps.bounds[:, 1] - 1
    crashed = steps.table["crashed"][last]
    assert going_on[last[crashed] - 1].mean() > 2 > 1 > going_on[steps.decisions].mean()
    assert Agent(steps.scene.road, extras=Extras(past=True)).observe(steps.scene[:1]).shape[1] > SIZE + CROSSINGS


def test_practice_starts_among_other_gaps_than_were_recorded_but_keeps_the_egos_lane():
    start, scenario = recorded("highway-fast-v0", ConstantDriver("IDLE"), 1).scene[:1], Scenario("highway-fast-v0")
    imagination = Imagination(TRUSTING, make_task(scenario), start, 20)
    imagination.reset({row: row for row in range(20)})
    scene = imagination.scene
    own = np.abs(scene.objects["y"] - scene.ego["y"][:, None]) < 1
    ahead, beside = (np.where(scene.visible & side, scene.objects["x"], np.inf).min(axis=1) for side in (own, ~own))
    assert np.ptp(ahead) < 1 and np.ptp(beside) > 15


def test_practice_varies_the_traffic_on_a_junctions_ways_in_and_puts_nobody_into_it():
    start, scenario = recorded("intersection-v2", ConstantDriver("IDLE"), 1).scene[:1], Scenario("intersection-v2")
    imagination = Imagination(TRUSTING, make_task(scenario), start, 50)
    imagination.reset({row: row for row in range(50)})
    scene, was = imagination.scene, start.objects[0, : start.ego["objects"][0]]
    order = np.argsort(np.where(scene.visible, scene.objects["id"], 99), axis=1)[:, : len(was)]
    now = np.take_along_axis(scene.objects, order, axis=1)
    away, away_before = (np.maximum(np.abs(each["x"]), np.abs(each["y"])) for each in (now, was))
    assert np.ptp(away, axis=0).max() > 15 and (away > np.minimum(away_before, 11) - 0.5).all()
