"""From a frame of a sample's clip back to the recorded decision that it shows."""

from collections import defaultdict

import numpy as np

from hitl.envs.steps import Steps


class FrameIndex:
    """A sample's row number would not do, since rows shift as demonstrations are added."""

    def __init__(self, steps: Steps) -> None:
        self.steps = steps
        self._rows_at = defaultdict(list)
        ego = steps.scene.ego[steps.decisions]
        places = zip(*(ego[axis].astype(np.float32).tolist() for axis in "xy"), strict=True)
        for row, place in zip(steps.decisions.tolist(), places, strict=True):
            self._rows_at[place].append(row)

    def rows(self, frame: np.ndarray) -> list[int]:
        """The decisions in the scene that `frame` shows."""
        return [row for row in self._rows_at[tuple(frame[0, :2].tolist())] if self._shows(frame, row)]

    def _shows(self, frame: np.ndarray, row: int) -> bool:
        """On some roads the ego starts every episode in the same place, so the traffic must match too."""
        scene = self.steps.scene
        others, seen = frame[1:][np.isfinite(frame[1:, 0])], scene.objects[row, : scene.ego["objects"][row]]
        return bool(np.isin(others[:, 0], seen["x"]).all() and np.isin(others[:, 1], seen["y"]).all())
