"""Estimates are read from scenes alone, and held here to the simulator's hidden state."""

from functools import cache

import numpy as np
import pytest

from hitl.envs.backends import make_simulator
from hitl.envs.kernel.state import IDM
from hitl.envs.scenario import Scenario
from hitl.envs.sensor import Noise
from hitl.world_model.learned.recorded_moves import NEAR
from hitl.world_model.physics.driver_state import estimate_drivers
from hitl.world_model.physics.speed_intent import UNEXPLAINED
from hitl.world_model.planning.model import PhysicsModel

ROADS = ["roundabout-v1", "intersection-v2", "u-turn-v1", "highway-fast-v0"]
EPISODES = 60


def waiting(env_id, noise=0.0):
    """Each moment of some episodes in which the ego holds back."""
    simulator = make_simulator(Scenario(env_id, noise=Noise(noise, 0, noise)), EPISODES)
    simulator.reset({row: row for row in range(EPISODES)})
    for _ in range(8):
        simulator.step(np.full(EPISODES, simulator.scene.road.actions.index("SLOWER")))
        yield simulator


@cache
def estimates_and_truth(env_id):
    states, cars = [], []
    for simulator in waiting(env_id):
        scene, state = simulator.scene, simulator.state
        present = np.arange(state.cars.shape[1]) < state.worlds["count"][:, None]
        known = scene.visible & ~np.isnan(scene.objects["past"][:, :, 0, 0])
        known &= (
            np.hypot(scene.objects["x"] - scene.ego["x"][:, None], scene.objects["y"] - scene.ego["y"][:, None]) < NEAR
        )
        same = scene.objects["id"][:, :, None] == state.cars["id"][:, None]
        row, slot, index = np.nonzero(same & known[:, :, None] & (present & (state.cars["kind"] == IDM))[:, None])
        states.append(estimate_drivers(scene).drivers[row, slot])
        cars.append(state.cars[row, index])
    return np.concatenate(states), np.concatenate(cars)


@pytest.mark.parametrize("env_id", ROADS)
def test_the_lane_that_a_driver_steers_for_is_among_a_few(env_id):
    states, cars = estimates_and_truth(env_id)
    listed = np.arange(states["ways"].shape[1]) < states["way_count"][:, None]
    found = ((states["ways"] == cars["target_lane"][:, None]) & listed).any(axis=1)
    assert found[~cars["crashed"]].mean() > 0.98
    assert states["way_count"].mean() < 1.2


@pytest.mark.parametrize("env_id", ROADS)
def test_the_target_speed_is_bracketed_closely(env_id):
    states, cars = estimates_and_truth(env_id)
    wanted = np.minimum(cars["target_speed"], Scenario(env_id).road.lanes["speed_limit"][cars["lane"]])
    inside = (states["slowest"] - 0.5 < wanted) & (wanted < states["fastest"] + 0.5)
    driving = ~cars["crashed"] & ~cars["yielding"]
    assert (states["speed_miss"] < UNEXPLAINED)[driving].mean() > 0.9
    assert inside[driving].mean() > 0.9
    assert np.median(states["fastest"] - states["slowest"]) < 0.3


def test_waiting_and_wrecked_cars_are_told_from_the_rest():
    states, cars = estimates_and_truth("intersection-v2")
    for hidden, guess in (("yielding", "yielding"), ("crashed", "wrecked")):
        assert states[guess][cars[hidden]].mean() > 0.5
        assert states[guess][~cars[hidden] & ~cars["crashed"]].mean() < 0.03


def test_a_noisy_sensor_raises_the_doubt():
    exact, noisy = (
        [estimate_drivers(each.scene).drivers["strangeness"] for each in waiting(ROADS[0], noise)] for noise in (0, 0.3)
    )
    assert np.mean(noisy) > 3 * np.mean(exact)


def test_the_roundabout_is_foreseen_to_within_a_metre():
    errors, forecast, ids = [], None, None
    for simulator in waiting(ROADS[0]):
        scene = simulator.scene
        if forecast is not None:
            row, before, now = np.nonzero(ids[:, :4, None] == scene.objects["id"][:, None, :4])
            real = np.column_stack([scene.objects[axis][row, now] for axis in "xy"])
            errors += np.linalg.norm(forecast[row, before] - real, axis=1).tolist()
        plans = np.full((EPISODES, 1), scene.road.actions.index("SLOWER"))
        forecast, ids = PhysicsModel().forecast(scene, plans)[:, 1, 1:, :2], scene.objects["id"]
    assert np.nanmedian(errors) < 0.05
    assert np.nanquantile(errors, 0.75) < 1
