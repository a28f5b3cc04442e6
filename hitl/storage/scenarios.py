"""From settings to a `Scenario`: named scenarios, and a researcher's own environment class."""

import gymnasium as gym

from hitl.core.errors import unknown
from hitl.envs.hazards import catalogue
from hitl.envs.road import Driver
from hitl.envs.scenario import Scenario, registered
from hitl.envs.sensor import Noise
from hitl.storage.config import ScenarioSettings, built_in, merged


def make_scenario(settings: ScenarioSettings) -> Scenario:
    """Build the scenario and its road, so that a bad setting stops everything before work starts."""
    named, given = built_in("scenarios"), settings.model_dump(exclude_defaults=True) | {"name": settings.name}
    while given["name"] in named:
        base = named[given["name"]]
        given = merged(base, given, {"name": base["name"]})
    settings = ScenarioSettings.model_validate(given)
    env_id = catalogue.env_id(settings.name) if settings.name in catalogue.MIXES else registered(settings.name)
    if env_id not in gym.registry:
        roads = [
            name for name, spec in gym.registry.items() if str(spec.entry_point).startswith(("highway_env", "hitl"))
        ]
        raise unknown("scenario", env_id, [*named, *catalogue.MIXES, *roads])
    driver = Driver(**settings.traffic.model_dump()) if settings.traffic else None
    scenario = Scenario(env_id, settings.config, driver, Noise(**settings.noise.model_dump()))
    _ = scenario.road
    return scenario
