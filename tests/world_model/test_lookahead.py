"""The look-ahead's shortcuts against its full search, and the dangers that it was once blind to."""

from dataclasses import replace

import numpy as np
import pytest

from hitl.agents.drivers import ConstantDriver, RandomDriver
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.gating.driving import Drive, Shield
from hitl.gating.gates import SafeSelfExploration
from hitl.training.evaluation import measure
from hitl.world_model.futures import every_action
from hitl.world_model.physics import driver_state
from hitl.world_model.physics.driver_state import estimate_drivers, estimated
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.lookahead import Lookahead
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.risk import TOLERATED, CollisionsOnly

TRUSTING, CAUTIOUS = PhysicsModel(margins=NO_MARGINS), PhysicsModel()
HIGHWAY = Scenario("highway-fast-v0")
ANY_SPEED = {"action": {"type": "DiscreteMetaAction", "target_speeds": list(range(0, 45, 5))}}


def gated(model):
    return Shield(model, CollisionsOnly(), SafeSelfExploration(0.25))


def scenes(scenario, episodes):
    drive = Drive(make_simulator(scenario, episodes), gated(TRUSTING), iter(range(episodes)))
    steps = drive.follow(RandomDriver(0)).finish()
    return steps.scene[steps.decisions]


def staged(scenario, speed, cars):
    """The ego in the middle lane, among cars that have kept their (metres ahead, y, speed) for a decision."""
    simulator = make_simulator(scenario, 1)
    simulator.reset({0: 0})
    scene = Scene.concatenate([simulator.scene])
    ego, objects = scene.ego[0], scene.objects[0]
    ego["y"], ego["speed"], ego["target_speed"], ego["lane"], ego["target_lane"] = 4.0, speed, speed, 1, 1
    ego["objects"], ego["time"], ego["past"][0] = len(cars), 5.0, (ego["x"] - speed, 4.0, 0.0, speed)
    for seen, (ahead, y, theirs) in zip(objects, cars, strict=False):
        seen["x"], seen["y"], seen["speed"], seen["length"], seen["width"] = ego["x"] + ahead, y, theirs, 5.0, 2.0
        seen["past"][0] = seen["x"] - theirs, y, 0.0, theirs
    return scene


def is_blocked(model, scene, action):
    return model.predict(scene, np.array([[scene.road.actions.index(action)]])).collision.item() >= TOLERATED / 2


@pytest.mark.parametrize("config", [{}, ANY_SPEED])
def test_the_shortcuts_pass_what_the_search_passes(config):
    scene = scenes(Scenario("highway-fast-v0", config), 30)
    quick, full = (
        model.predict(scene, every_action(scene)).collision >= TOLERATED / 2
        for model in (TRUSTING, replace(TRUSTING, effort=Lookahead(shortcuts=False)))
    )
    assert full.sum() > 200
    assert (quick != full).sum() <= 3


def test_the_simulators_rate_hardly_changes_an_answer():
    scene, finer = scenes(HIGHWAY, 10), Scenario("highway-fast-v0", {"simulation_frequency": 15}).road
    slow, fast = (
        TRUSTING.predict(each, every_action(each)).collision >= TOLERATED / 2
        for each in (scene, replace(scene, road=finer))
    )
    assert (slow == fast).mean() > 0.97


def test_drivers_are_estimated_once_for_a_decision(monkeypatch):
    scene, estimate, rows = scenes(HIGHWAY, 4), driver_state._estimate, []
    monkeypatch.setattr(driver_state, "_estimate", lambda *given: rows.append(len(given[2].ego)) or estimate(*given))
    decision, risks = gated(TRUSTING).decide(scene, np.zeros(len(scene), int))
    overridden = np.flatnonzero(decision.executed)
    assert risks.explain(overridden[0], 0)[0] == "collision_risk"
    assert sum(rows) == len(scene)


def test_an_estimate_is_not_kept_for_other_objects():
    scene = scenes(HIGHWAY, 1)
    slower = scene.objects.copy()
    slower["speed"] -= 3
    kept, fresh = (estimate_drivers(replace(each, objects=slower)[2:9]).drivers for each in (estimated(scene), scene))
    np.testing.assert_array_equal(kept["acceleration"], fresh["acceleration"])


def test_a_leader_may_swerve_into_the_lane_that_the_ego_takes():
    assert is_blocked(TRUSTING, staged(HIGHWAY, 25.0, [(10, 4.0, 19.0), (55, 4.0, 19.0)]), "LANE_RIGHT")
    assert not is_blocked(TRUSTING, staged(HIGHWAY, 25.0, [(40, 4.0, 19.0), (85, 4.0, 19.0)]), "LANE_RIGHT")


def test_a_cautious_gate_keeps_room_for_a_leader_who_slows_below_the_egos_least_speed():
    assert is_blocked(CAUTIOUS, staged(HIGHWAY, 20.0, [(22, 4.0, 20.0)]), "IDLE")
    assert not is_blocked(CAUTIOUS, staged(HIGHWAY, 20.0, [(50, 4.0, 20.0)]), "IDLE")


def test_a_cautious_gate_gets_through_an_intersection_of_other_drivers():
    linear = Scenario("intersection-v2", {"other_vehicles_type": "highway_env.vehicle.behavior.LinearVehicle"})
    row = measure(make_simulator(linear, 30), gated(CAUTIOUS), ConstantDriver("FASTER"), 30, 0, lambda _: None)
    assert row["crashes"] <= 1
    assert row["success_rate"] > 0.2
