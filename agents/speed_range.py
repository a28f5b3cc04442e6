"""Letting an agent drive below the speeds that it was trained on."""

from dataclasses import dataclass

import numpy as np

from hitl.agents.drivers import Policy
from hitl.envs.road import Road
from hitl.envs.scene import SPEED, Scene


@dataclass(frozen=True)
class BelowTrainedSpeeds:
    """An agent on a road that allows lower speeds than it has learned.

    Within its own range it sees and does just what it did in training, where SLOWER at the lowest speed held that
    speed. Handed a slower car, it sees all speeds raised alike to its lowest one, which keeps closing speeds true.
    """

    agent: Policy
    home: Road

    def act(self, scene: Scene) -> np.ndarray:
        lowest, step = self.home.target_speeds[0], scene.road.target_speeds[1]
        lift = np.maximum(lowest - scene.ego["target_speed"], 0)
        lifted = Scene.concatenate([scene]) if lift.any() else scene
        if lift.any():
            lifted.ego["target_speed"] += lift
            along = np.cos(scene.objects["heading"]) * lift[:, None]  # oncoming cars slow down
            for records, gain in ((lifted.ego, lift), (lifted.objects, along)):
                records["speed"] += gain
                records["past"][..., SPEED] += gain[..., None]
        actions = self.agent.act(Scene(self.home, lifted.ego, lifted.objects))
        if "SLOWER" not in self.home.actions:
            return actions
        at_lowest = (lift < step / 2) & (scene.ego["speed"] < lowest + step / 2)
        held = at_lowest & (actions == self.home.actions.index("SLOWER"))
        return np.where(held, self.home.actions.index("IDLE"), actions)
