"""Blind spots on the compiled back end."""

from typing import Any

import numpy as np

from hitl.envs.blind_spots.director import BlindSpotDirector, episode_keys
from hitl.envs.compiled.tasks.hazards import draw_keys
from hitl.envs.compiled.tasks.highway import FastHighway
from hitl.envs.road import Road


class BlindSpotHighway(FastHighway):
    def __init__(self, config: dict[str, Any], road: Road) -> None:
        super().__init__(config, road)
        self.director = BlindSpotDirector(config, road)

    @property
    def capacity(self) -> int:
        return super().capacity + self.director.room

    def spawn(self, worlds: np.ndarray, cars: np.ndarray, chosen: np.ndarray) -> None:
        super().spawn(worlds, cars, chosen)
        seeds = worlds["seed"].copy()
        draw_keys(worlds, chosen)
        worlds["seed"] = episode_keys(seeds, worlds["seed"])

    def stage(self, worlds: np.ndarray, cars: np.ndarray, played: np.ndarray) -> None:
        self.director.stage(worlds, cars, played)
