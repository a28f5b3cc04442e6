"""Hazard episodes on the compiled back end."""

from typing import Any

import numpy as np

from hitl.envs.compiled.tasks.highway import FastHighway
from hitl.envs.hazards.director import Director
from hitl.envs.kernel.jit import Records, kernel
from hitl.envs.kernel.random import next_64
from hitl.envs.road import Road


@kernel
def draw_keys(worlds: Records, chosen: Records) -> None:
    for row in range(len(worlds)):
        if chosen[row]:
            worlds[row].seed = next_64(worlds[row])


class HazardHighway(FastHighway):
    def __init__(self, config: dict[str, Any], road: Road) -> None:
        super().__init__(config, road)
        self.director = Director(config, road)
        self.dims_sight = self.director.dims_sight

    @property
    def capacity(self) -> int:
        return super().capacity + self.director.room

    def spawn(self, worlds: np.ndarray, cars: np.ndarray, chosen: np.ndarray) -> None:
        super().spawn(worlds, cars, chosen)
        draw_keys(worlds, chosen)

    def stage(self, worlds: np.ndarray, cars: np.ndarray, played: np.ndarray) -> None:
        self.director.stage(worlds, cars, played)

    def sights(self, worlds: np.ndarray) -> np.ndarray:
        return self.director.sights(worlds)
