"""The physics world model: the traffic kernel, run on what a scene shows and on guesses at the rest."""

from dataclasses import dataclass, field

import numpy as np

from hitl.envs.scene import Scene
from hitl.world_model.futures import Futures
from hitl.world_model.planning.lookahead import Lookahead, forecast_poses, judge_actions


@dataclass(frozen=True)
class PhysicsModel:
    """A `WorldModel` that needs no training."""

    effort: Lookahead = field(default_factory=Lookahead)

    def predict(self, scene: Scene, actions: np.ndarray) -> Futures:
        dangers, facts = judge_actions(scene, actions, self.effort)
        return Futures(scene, actions, dangers.mean(axis=2), facts, dangers.std(axis=2))

    def forecast(self, scene: Scene, plans: np.ndarray) -> np.ndarray:
        return forecast_poses(scene, plans, seed=self.effort.seed)
