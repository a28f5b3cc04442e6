"""highway-env keeps its drivers' constants on their classes, and an intersection changes them for the whole process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
from highway_env.vehicle.behavior import AggressiveVehicle, DefensiveVehicle, IDMVehicle, LinearVehicle

from hitl.envs.class_changes import shipped
from hitl.envs.road import Driver

Constants = dict[tuple[type, str], float]

STOCK_DRIVERS = (IDMVehicle, LinearVehicle, AggressiveVehicle, DefensiveVehicle)
# highway-env's name for each field of a `Driver`, and the sign that it gives it.
DRIVER_CONSTANTS = {
    "COMFORT_ACC_MAX": ("comfort_acceleration", 1),
    "COMFORT_ACC_MIN": ("comfort_braking", -1),
    "DISTANCE_WANTED": ("jam_distance", 1),
    "TIME_WANTED": ("time_gap", 1),
    "LANE_CHANGE_MIN_ACC_GAIN": ("change_gain", 1),
}
_SET_BY_INTERSECTION = {"DISTANCE_WANTED": 7, "COMFORT_ACC_MAX": 6, "COMFORT_ACC_MIN": -3}


def driver_of(kind: type) -> Driver:
    """The constants of a class of traffic, with those that the researcher has set on it."""
    with _in_force({}):
        return Driver(**{field: sign * float(getattr(kind, name)) for name, (field, sign) in DRIVER_CONSTANTS.items()})


class OwnConstants(gym.Wrapper):
    """An environment whose changes to its drivers' constants are seen by no other. `driver` replaces them all."""

    def __init__(self, make: Callable[[], gym.Env], driver: Driver | None) -> None:
        self._constants: Constants = {}
        if driver is not None:
            for name, (field, sign) in DRIVER_CONSTANTS.items():
                self._constants |= {(owner, name): sign * getattr(driver, field) for owner in STOCK_DRIVERS}
        with _in_force(self._constants):
            super().__init__(make())

    def reset(self, **options: Any) -> Any:
        with _in_force(self._constants):
            return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        with _in_force(self._constants):
            return self.env.step(action)


@contextmanager
def _in_force(own: Constants) -> Iterator[None]:
    """Set `own` for the block, and add to it what the block sets."""
    classes, outside = _family(), _read()
    _undo_intersection()
    _write(own)
    at_start = _read()
    try:
        yield
    finally:
        for (owner, name), value in _read().items():
            if value is not at_start.get((owner, name)):
                own[owner, name] = value
            # A class first imported inside the block keeps the constants that it was born with.
            if owner in classes and (owner, name) not in outside:
                delattr(owner, name)
        _write(outside)


def _undo_intersection() -> None:
    """An intersection leaves three whole numbers behind. Two of them still mark it: one may have been set since."""
    for owner in STOCK_DRIVERS:
        held = vars(owner)
        left = [name for name, value in _SET_BY_INTERSECTION.items() if held.get(name) is value]
        if len(left) < 2:
            continue
        for name in left:
            if owner is IDMVehicle:
                setattr(owner, name, getattr(shipped(owner), name))
            else:
                delattr(owner, name)


def _family(owner: type = IDMVehicle) -> set[type]:
    return {owner}.union(*map(_family, owner.__subclasses__()))


def _read() -> Constants:
    """The constants that each class of driver sets for itself."""
    return {(owner, name): vars(owner)[name] for owner in _family() for name in DRIVER_CONSTANTS if name in vars(owner)}


def _write(constants: Constants) -> None:
    for (owner, name), value in constants.items():
        if vars(owner).get(name) is not value:  # each assignment empties Python's attribute cache for the class
            setattr(owner, name, value)
