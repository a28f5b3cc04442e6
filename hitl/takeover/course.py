"""Where a run's agent is put to the test: its own road and, on the highway, hazards and an ego that can stop."""

import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.compiled.simulator import make_task, why_not_compiled
from hitl.envs.compiled.tasks.highway import FastHighway, Highway
from hitl.envs.hazards.catalogue import env_id
from hitl.envs.hazards.task import HazardHighway
from hitl.envs.scenario import Scenario
from hitl.takeover.settings import TakeoverSettings

STOCK_EPISODES = 50  # by default; stock highway-env plays about a thousand times slower


def takes_hazards(scenario: Scenario) -> bool:
    """Hazards are staged on the compiled straight highway. On any other road, its own traffic is the hazard."""
    return not why_not_compiled(scenario) and type(make_task(scenario)) in (Highway, FastHighway, HazardHighway)


def fitted_to(scenario: Scenario, settings: TakeoverSettings) -> TakeoverSettings:
    """`settings` with the defaults of this road and back end, or an error if they cannot be played on it."""
    if scenario.road.controls is not None:
        raise HitlError(
            f"Takeovers are compared with meta-actions, and {scenario.env_id} has continuous ones. "
            "Make a run with the action type DiscreteMetaAction."
        )
    if takes_hazards(scenario):
        return settings
    if "hazards" in settings.model_fields_set and any(settings.hazards.values()):
        raise HitlError(
            f"Hazards are staged on the compiled straight highway, and this run drives {scenario.env_id}. "
            "Leave [hazards] out to compare takeovers in its own traffic."
        )
    slow = why_not_compiled(scenario) and "episodes" not in settings.model_fields_set
    return settings.model_copy(update={"hazards": {}, "episodes": STOCK_EPISODES if slow else settings.episodes})


def with_hazards(trained_on: Scenario, rates: dict[str, float]) -> Scenario:
    """The same highway, traffic and sensor, with target speeds that go on down to 0 in steps of about the same size.

    A road that takes no hazards stays as it is.
    """
    if not takes_hazards(trained_on):
        return trained_on
    config, road = trained_on.template.config, trained_on.road
    slowest, top = road.target_speeds[[0, -1]]
    steps = round(top / (top - slowest) * (len(road.target_speeds) - 1))
    action = {**config["action"], "target_speeds": np.linspace(0, top, steps + 1).tolist()}
    settings = {**config, "action": action, "hazards": rates}
    return Scenario(env_id("hazards"), settings, trained_on.driver, trained_on.noise)
