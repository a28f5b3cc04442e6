"""The kernel's shortcuts give what the plain way gives."""

import math

import numpy as np
import pytest
from numba import njit

from hitl.envs.kernel.lanes import locate, position
from hitl.envs.kernel.series import arcsine, direction, power
from hitl.envs.kernel.state import VEHICLE
from hitl.envs.scenario import Scenario


@njit
def by_series(ratios, exponents, angles, out):
    for k in range(len(out)):
        out[k, 0], out[k, 1] = power(ratios[k], exponents[k]), arcsine(angles[k])
        out[k, 2], out[k, 3] = direction(angles[k])


@njit
def scatter_and_locate(lanes, draws, cars):
    for k in range(len(cars)):
        car, lane = cars[k], lanes[cars[k].lane]
        car.x, car.y = position(lane, draws[k, 0] * lane.length, draws[k, 1])
        x, y = position(lane, draws[k, 0] * lane.length + 0.01, draws[k, 1])
        car.heading = math.atan2(y - car.y, x - car.x)
        locate(lanes, car)


def test_the_series_round_as_the_library_does():
    ratios, exponents, angles = np.random.default_rng(0).uniform((0, 3.2, -0.2), (2, 4.8, 0.2), (50_000, 3)).T.copy()
    exponents[::5], out = 4.0, np.zeros((len(ratios), 4))
    by_series(ratios, exponents, angles, out)
    expected = np.column_stack([ratios**exponents, np.arcsin(angles), np.cos(angles), np.sin(angles)])
    np.testing.assert_allclose(out, expected, rtol=2e-15)


@pytest.mark.parametrize("name", ["intersection-v2", "roundabout-v1", "merge-v1", "u-turn-v1", "racetrack-v1"])
def test_skipping_far_lanes_finds_the_same_ones(name):
    lanes, random = Scenario(name).road.lanes, np.random.default_rng(0)
    unknown, cars = lanes.copy(), np.zeros((2, 50_000), VEHICLE)
    unknown["overlaps"], cars["lane"] = 0, random.integers(len(lanes), size=cars.shape[1])
    draws = random.uniform((-0.02, -0.9), (1.02, 0.9), (cars.shape[1], 2))
    scatter_and_locate(lanes, draws, cars[0])
    scatter_and_locate(unknown, draws, cars[1])
    assert lanes["overlaps"].all()
    assert np.array_equal(cars[0][["lane", "near_lanes"]], cars[1][["lane", "near_lanes"]])
