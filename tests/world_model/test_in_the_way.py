import gymnasium as gym
import numpy as np
import pytest
from highway_env.vehicle.kinematics import Vehicle

import hitl
from hitl.agents.drivers import RandomDriver
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.gating.driving import UNGATED, Drive
from hitl.gating.gates import Assessment
from hitl.world_model.in_the_way import _named
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.predictor.labelled import LabelledPredictor
from hitl.world_model.risk import CollisionsOnly

LEFT, RIGHT = 0, 2


@pytest.mark.parametrize(
    ("action", "lane", "ahead", "speed", "words"),
    [
        (LEFT, 0, 1, 25, "alongside on the left, which drives at 25 m/s"),
        (RIGHT, 2, -2, 26, "alongside on the right, which drives at 26 m/s"),
        (RIGHT, 2, 12, 15, "7 m ahead on the right, which drives at 15 m/s"),
    ],
)
def test_a_blocked_lane_change_names_the_car_that_it_would_hit(quick_run, action, lane, ahead, speed, words):
    config = {"vehicles_count": 0, "initial_lane_id": 1}
    env = hitl.load(quick_run).guard(gym.make("highway-fast-v0", config=config))
    env.reset(seed=0)
    road, x = env.unwrapped.road, env.unwrapped.vehicle.position[0]
    bystanders = [Vehicle(road, [x, 8 - 4 * lane], speed=25), Vehicle(road, [x + 60, 4], speed=25)]
    road.vehicles += [*bystanders, Vehicle(road, [x + ahead, 4 * lane], speed=speed)]
    told = env.step(action)[-1]["hitl"]
    assert told["executed"] != action and f"It would hit the vehicle {words}." in told["reason"]


@pytest.mark.parametrize("predictor", [CollisionsOnly(), LabelledPredictor()])
def test_the_named_car_is_the_one_that_an_ungated_driver_hits(predictor):
    simulator = make_simulator(Scenario("highway-fast-v0"), 8)
    steps = Drive(simulator, UNGATED, iter(range(60))).follow(RandomDriver(0)).finish()
    rows = np.flatnonzero(steps.table["crashed"] & np.isin(steps.table["executed"], (LEFT, RIGHT)))
    risks, named = Assessment(steps.scene[rows], PhysicsModel(margins=NO_MARGINS), predictor), []
    for at, row in enumerate(rows):
        struck = steps.scene.objects["id"][row + 1, 0]  # the nearest, after the crash
        slot = steps.scene.objects["id"][row].tolist().index(struck)
        named.append(_named(steps.scene[row], slot) in risks.explain(at, steps.table["executed"][row])[1])
    assert len(named) > 15 and np.mean(named) >= 0.9
