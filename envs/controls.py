"""Continuous actions. A road lists a finite set of them as its actions, so that the rest treats them like any other.

The agent that a run trains chooses from a fixed grid. Any other agent's proposal is judged exactly as given, together
with samples around it (`Controls.around`).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.kernel.state import CAR_LENGTH

PEDAL, WHEEL = range(2)
STEERING_LEVELS = (0.07, 0.2, 0.4, 0.65, 1.0)  # of the sharpest useful steering, to either side
PEDAL_LEVELS = (0.0, -1.0, 0.5)
SHARPEST_TURN = 0.3  # rad in one decision at the speed limit; at motorway speed, full lock would spin the car
SAMPLES = 24  # around a proposal


@dataclass(frozen=True, eq=False)
class Controls:
    """Settings of pedal and wheel, each from -1 to 1 as in highway-env's ContinuousAction."""

    settings: np.ndarray  # (actions, 2)
    ranges: np.ndarray  # (2, 2): what -1 and 1 mean, in m/s^2 and in rad; zeros for a control that the car lacks
    scale: np.ndarray  # (2,): a large change of each

    @staticmethod
    def read(stock: Any, metres_a_decision: float) -> "Controls":
        """The grid for a stock ContinuousAction."""
        ranges = np.array([stock.acceleration_range, stock.steering_range], float)
        ranges *= [[stock.longitudinal], [stock.lateral]]
        sharpest = SHARPEST_TURN * CAR_LENGTH / metres_a_decision
        scale = np.array([1.0, min(sharpest / max(np.ptp(ranges[WHEEL]) / 2, 1e-9), 1.0)])
        wheel = [0.0, *(side * level for level in STEERING_LEVELS * stock.lateral for side in (-1, 1))]
        grid = [(pedal, turn) for pedal in (PEDAL_LEVELS if stock.longitudinal else (0.0,)) for turn in wheel]
        return Controls(np.array(grid) * scale, ranges, scale)

    @property
    def present(self) -> np.ndarray:
        """(2,): which of pedal and wheel the car has."""
        return np.abs(self.ranges).sum(axis=1) > 0

    @property
    def physical(self) -> np.ndarray:
        """(actions, 2): acceleration in m/s^2 and steering angle in rad."""
        return self.ranges[:, 0] + (self.settings + 1) * (self.ranges[:, 1] - self.ranges[:, 0]) / 2

    @property
    def reach(self) -> np.ndarray:
        """(2, 2): the part of `ranges` that the grid spans, which is all that a continuation may count on."""
        middle = self.ranges.mean(axis=1, keepdims=True)
        return middle + (self.ranges - middle) * self.scale[:, None]

    @property
    def vectors(self) -> np.ndarray:
        """(actions, 1 or 2): each action as highway-env takes it."""
        return self.settings[:, self.present]

    def names(self) -> tuple[str, ...]:
        return tuple(
            _name(*physical) if setting.any() else "IDLE"
            for setting, physical in zip(self.settings, self.physical, strict=True)
        )

    def meanings(self) -> tuple[str, ...]:
        """The meta-action that each setting is most like."""
        pedal, wheel = (self.settings / self.scale).T
        cases = [wheel < -0.3, wheel > 0.3, pedal < -0.2, pedal > 0.2]
        return tuple(np.select(cases, ["LANE_LEFT", "LANE_RIGHT", "SLOWER", "FASTER"], "IDLE").tolist())

    def distances(self, actions: np.ndarray) -> np.ndarray:
        """(len(actions), all actions): how unlike each of `actions` every action is."""
        return np.linalg.norm((self.settings - self.settings[actions, None]) / self.scale, axis=2)

    def around(self, proposal: np.ndarray, stopping: float) -> "Controls":
        """Action 0 is `proposal`. Then come samples around it, thickest close by, the grid, and ways to stop.

        `stopping` is the acceleration that ends the decision at rest. The look-ahead counts on it, so it is offered.
        """
        from scipy.stats import qmc  # slow to import, and few commands get here

        centre, size = np.zeros(2), self.present.sum()
        if proposal.shape != (size,) or proposal.dtype.kind not in "fiu" or not np.isfinite(proposal).all():
            raise HitlError(f"Expected an action of {size} finite number(s) from -1 to 1, got {proposal!r}.")
        centre[self.present] = np.clip(proposal, -1, 1)
        even = 2 * qmc.Halton(2, scramble=False).random(SAMPLES // 2 + 1)[1:] - 1
        offsets = even * np.abs(even) * self.scale * self.present
        near = np.clip(centre + np.r_[offsets, -offsets], -1, 1).astype(np.float32)
        (low, high), wheel = self.ranges[PEDAL], self.scale[WHEEL] * self.present[WHEEL]
        pedal = np.clip(2 * (stopping - low) / (high - low) - 1, -1, 1) if self.present[PEDAL] else 0.0
        stops = np.array([(pedal, side * wheel) for side in (0, -1, 1)], np.float32)
        return replace(self, settings=np.r_[[centre], near, self.settings, stops])


def _name(acceleration: float, steering: float) -> str:
    """Such as LEFT_3.0_BRAKE_5.0, in degrees and m/s^2. Names become parts of file names."""
    wheel = f"{'LEFT' if steering < 0 else 'RIGHT'}_{abs(np.degrees(steering)):.1f}"
    pedal = f"{'BRAKE' if acceleration < 0 else 'ACCELERATE'}_{abs(acceleration):.1f}"
    return "_".join(text for text, value in ((wheel, steering), (pedal, acceleration)) if value) or "COAST"
