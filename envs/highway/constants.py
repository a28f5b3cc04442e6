"""highway-env keeps its drivers' constants on their classes, and an intersection changes them for the whole process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
from highway_env.vehicle.behavior import IDMVehicle

from hitl.envs.road import Driver

Constants = dict[tuple[type, str], float]


def _named(driver: Driver) -> dict[str, float]:
    return {
        "COMFORT_ACC_MAX": driver.comfort_acceleration,
        "COMFORT_ACC_MIN": -driver.comfort_braking,
        "DISTANCE_WANTED": driver.jam_distance,
        "TIME_WANTED": driver.time_gap,
        "LANE_CHANGE_MIN_ACC_GAIN": driver.change_gain,
    }


_NAMES = tuple(_named(Driver()))


def _family(owner: type = IDMVehicle) -> set[type]:
    return {owner}.union(*map(_family, owner.__subclasses__()))


def _read() -> Constants:
    """The constants that each class of driver sets for itself."""
    return {(owner, name): vars(owner)[name] for owner in _family() for name in _NAMES if name in vars(owner)}


def _write(constants: Constants) -> None:
    for (owner, name), value in constants.items():
        setattr(owner, name, value)


class OwnConstants(gym.Wrapper):
    """An environment whose drivers' constants start as `driver` and are seen by no other environment."""

    def __init__(self, make: Callable[[], gym.Env], driver: Driver) -> None:
        self._constants: Constants = {(IDMVehicle, name): value for name, value in _named(driver).items()}
        with self._in_force():
            super().__init__(make())

    def reset(self, **options: Any) -> Any:
        with self._in_force():
            return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        with self._in_force():
            return self.env.step(action)

    @contextmanager
    def _in_force(self) -> Iterator[None]:
        outside, subclasses = _read(), _family()
        _write(self._constants)
        try:
            yield
        finally:
            self._constants = _read()
            # A class first imported inside the block keeps the constants that it was born with.
            for owner, name in self._constants.keys() - outside.keys():
                if owner in subclasses:
                    delattr(owner, name)
            _write(outside)
