"""Recorded traffic on the compiled back end."""

from typing import Any

import numpy as np

from hitl.envs.compiled.tasks.highway import FastHighway
from hitl.envs.recorded.director import TrackDirector
from hitl.envs.road import Road
from hitl.envs.simulator import Outcome


class RecordedHighway(FastHighway):
    def __init__(self, config: dict[str, Any], road: Road) -> None:
        super().__init__(config, road)
        self.director = TrackDirector(config, road)

    @property
    def capacity(self) -> int:
        return self.director.capacity

    def spawn(self, worlds: np.ndarray, cars: np.ndarray, chosen: np.ndarray) -> None:
        self.director.begin(worlds, cars, chosen)

    def stage(self, worlds: np.ndarray, cars: np.ndarray, played: np.ndarray) -> None:
        self.director.stage(worlds, cars, played)

    def judge(self, worlds: np.ndarray, cars: np.ndarray, actions: np.ndarray) -> Outcome:
        return super().judge(worlds, cars, actions).cut_off(self.director.has_run_out(worlds, cars))
