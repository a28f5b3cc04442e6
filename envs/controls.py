"""Continuous actions: any setting of pedal and wheel, as one whole number like every other action.

A road lists a coarse grid of settings, numbered from 0, for whatever has to go through all actions. Any other setting
is a number from FIRST_SETTING on, which holds both of its float32 values exactly. So decisions, records and kernels
carry it unchanged, and only what needs its meaning asks `Controls`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.kernel.state import CAR_LENGTH, FIRST_SETTING, SETTING_BITS

PEDAL, WHEEL = range(2)
STEERING_LEVELS = (0.07, 0.2, 0.4, 0.65, 1.0)  # of the sharpest useful steering, to either side
PEDAL_LEVELS = (0.0, -1.0, 0.5)
SHARPEST_TURN = 0.3  # rad in one decision at the speed limit; at motorway speed, full lock would spin the car
_SIGN = 1 << (SETTING_BITS - 1)  # the top bit of a float32's exponent, which no number under 2 uses


def spelled(settings: np.ndarray) -> np.ndarray:
    """(...,) int64: the numbers that hold `settings`, (..., 2) from -1 to 1."""
    bits = np.abs(settings).astype(np.float32).view(np.uint32).astype(np.int64) | _SIGN * (settings < 0)
    return FIRST_SETTING | bits[..., PEDAL] << SETTING_BITS | bits[..., WHEEL]


def _read_spelled(actions: np.ndarray) -> np.ndarray:
    bits = np.stack([actions >> SETTING_BITS, actions], axis=-1)
    sizes = (bits & (_SIGN - 1)).astype(np.uint32).view(np.float32)
    return np.where(bits & _SIGN, -sizes, sizes)


@dataclass(frozen=True, eq=False)
class Controls:
    """Settings of pedal and wheel, each from -1 to 1 as in highway-env's ContinuousAction."""

    settings: np.ndarray  # (listed actions, 2) float32
    ranges: np.ndarray  # (2, 2): what -1 and 1 mean, in m/s^2 and in rad; zeros for a control that the car lacks
    scale: np.ndarray  # (2,): a large change of each
    clips: bool  # whether highway-env takes a setting beyond 1 for 1

    @staticmethod
    def read(stock: Any, metres_a_decision: float) -> "Controls":
        """The grid for a stock ContinuousAction."""
        ranges = np.array([stock.acceleration_range, stock.steering_range], float)
        ranges *= [[stock.longitudinal], [stock.lateral]]
        sharpest = SHARPEST_TURN * CAR_LENGTH / metres_a_decision
        scale = np.array([1.0, min(sharpest / max(np.ptp(ranges[WHEEL]) / 2, 1e-9), 1.0)])
        levels = STEERING_LEVELS if stock.lateral else ()
        wheel = [0.0, *(side * level for level in levels for side in (-1, 1))]
        grid = [(pedal, turn) for pedal in (PEDAL_LEVELS if stock.longitudinal else (0.0,)) for turn in wheel]
        return Controls((np.array(grid) * scale).astype(np.float32), ranges, scale, bool(stock.clip))

    @property
    def present(self) -> np.ndarray:
        """(2,): which of pedal and wheel the car has."""
        return np.abs(self.ranges).sum(axis=1) > 0

    @property
    def size(self) -> int:
        """The length of an action as highway-env takes it."""
        return int(self.present.sum())

    @property
    def reach(self) -> np.ndarray:
        """(2, 2): the part of `ranges` that the grid spans, which is all that a continuation may count on."""
        middle = self.ranges.mean(axis=1, keepdims=True)
        return middle + (self.ranges - middle) * self.scale[:, None]

    @property
    def vectors(self) -> np.ndarray:
        """(listed actions, size): each as highway-env takes it."""
        return self.settings[:, self.present]

    def settings_of(self, actions: np.ndarray) -> np.ndarray:
        """(..., 2) float32, for actions of any shape."""
        actions = np.asarray(actions, np.int64)
        listed = actions < FIRST_SETTING
        return np.where(listed[..., None], self.settings[np.where(listed, actions, 0)], _read_spelled(actions))

    def actions_for(self, settings: np.ndarray) -> np.ndarray:
        """The actions with `settings`, (..., 2), held to what the car can do. A listed one keeps its own number."""
        actions = spelled((np.clip(settings, -1, 1) * self.present).astype(np.float32))
        same = actions[..., None] == spelled(self.settings)
        return np.where(same.any(axis=-1), same.argmax(axis=-1), actions)

    def to_vectors(self, actions: np.ndarray) -> np.ndarray:
        """(..., size) float32: the actions as highway-env takes them."""
        return self.settings_of(actions)[..., self.present]

    def from_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """The actions that highway-env would take `vectors`, (..., size), for."""
        numbers = vectors.shape[-1:] == (self.size,) and vectors.dtype.kind in "fiu" and np.isfinite(vectors).all()
        if not numbers or not (self.clips or (np.abs(vectors) <= 1).all()):
            raise HitlError(f"Expected actions of {self.size} finite number(s) from -1 to 1, got {vectors!r}.")
        settings = np.zeros((*vectors.shape[:-1], 2))
        settings[..., self.present] = vectors
        return self.actions_for(settings)

    def physical(self, actions: np.ndarray) -> np.ndarray:
        """(..., 2): acceleration in m/s^2 and steering angle in rad."""
        low, high = self.ranges.T
        return low + (self.settings_of(actions).astype(float) + 1) * (high - low) / 2

    def distance(self, actions: np.ndarray, others: np.ndarray) -> np.ndarray:
        """How unlike two arrays of actions are, which broadcast. A large change of one control is 1."""
        return np.linalg.norm((self.settings_of(actions) - self.settings_of(others)) / self.scale, axis=-1)

    def nearest(self, actions: np.ndarray) -> np.ndarray:
        """The listed action most like each."""
        nearest = np.array(actions, np.int64)
        unlisted = nearest >= FIRST_SETTING
        if unlisted.any():
            nearest[unlisted] = self.distance(nearest[unlisted][:, None], np.arange(len(self.settings))).argmin(axis=1)
        return nearest

    def name(self, action: int) -> str:
        """Such as LEFT_3.0_BRAKE_5.0, in degrees and m/s^2. Names become parts of file names."""
        if not self.settings_of(np.asarray(action)).any():
            return "IDLE"
        acceleration, steering = self.physical(np.asarray(action))
        digits = 1 if action < FIRST_SETTING else 3  # the gate's changes can be small
        wheel = f"{'LEFT' if steering < 0 else 'RIGHT'}_{abs(np.degrees(steering)):.{digits}f}"
        pedal = f"{'BRAKE' if acceleration < 0 else 'ACCELERATE'}_{abs(acceleration):.{digits}f}"
        return "_".join(text for text, value in ((wheel, steering), (pedal, acceleration)) if value) or "COAST"

    def names(self) -> tuple[str, ...]:
        names = _Names(map(self.name, range(len(self.settings))))
        names.controls = self
        return names

    def meanings(self) -> tuple[str, ...]:
        """The meta-action that each listed setting is most like."""
        pedal, wheel = (self.settings / self.scale).T
        cases = [wheel < -0.3, wheel > 0.3, pedal < -0.2, pedal > 0.2]
        return tuple(np.select(cases, ["LANE_LEFT", "LANE_RIGHT", "SLOWER", "FASTER"], "IDLE").tolist())


class _Names(tuple[str, ...]):
    """The listed actions' names. An index that spells out a setting gives that setting's name."""

    controls: Controls

    def __getitem__(self, action: Any) -> Any:
        if isinstance(action, slice) or action < FIRST_SETTING:
            return super().__getitem__(action)
        return self.controls.name(action)
