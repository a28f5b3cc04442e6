"""Where a run's agent is put to the test: its own highway, with hazards and an ego that can stop."""

from dataclasses import dataclass

import numpy as np

from hitl.agents.drivers import Policy
from hitl.envs.compiled import make_task, why_not_compiled
from hitl.envs.episodes.highway import FastHighway, Highway
from hitl.envs.errors import HitlError
from hitl.envs.hazards.catalogue import env_id
from hitl.envs.hazards.task import HazardHighway
from hitl.envs.road import Road
from hitl.envs.scenario import Scenario
from hitl.envs.scene import SPEED, Scene


def with_hazards(trained_on: Scenario, rates: dict[str, float]) -> Scenario:
    """The same highway, traffic and sensor, with target speeds that go on down to 0 in steps of about the same size."""
    config, road = trained_on.template.config, trained_on.road
    if reason := why_not_compiled(trained_on):
        raise HitlError(f"Takeovers are compared on the compiled highway, and {reason} is not compiled.")
    if type(make_task(trained_on)) not in (Highway, FastHighway, HazardHighway) or road.controls is not None:
        raise HitlError(
            f"Hazards are staged on the straight highway with meta-actions, and this run drives {trained_on.env_id} "
            f"with {config['action']['type']}. Make a run with the default scenario."
        )
    slowest, top = road.target_speeds[[0, -1]]
    steps = round(top / (top - slowest) * (len(road.target_speeds) - 1))
    action = {**config["action"], "target_speeds": np.linspace(0, top, steps + 1).tolist()}
    settings = {**config, "action": action, "hazards": rates}
    return Scenario(env_id("hazards"), settings, trained_on.driver, trained_on.noise)


@dataclass(frozen=True)
class AtHome:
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
