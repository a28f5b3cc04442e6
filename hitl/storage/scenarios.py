"""From settings to a `Scenario`: named scenarios, recorded traffic, and a researcher's own environment class."""

from pathlib import Path

import gymnasium as gym

from hitl.core.errors import HitlError, unknown
from hitl.core.user_code import is_plugin
from hitl.envs.blind_spots.stock import BlindSpotEnv
from hitl.envs.hazards import catalogue
from hitl.envs.recorded.reading import KEPT, looks_like_tracks, read_tracks
from hitl.envs.recorded.recording import Recording
from hitl.envs.registration import RECORDED_ID
from hitl.envs.road import Driver
from hitl.envs.scenario import Scenario, registered
from hitl.envs.sensor import Noise
from hitl.storage.config import ScenarioSettings, built_in, merged

KEPT_TRACKS = f"tracks{KEPT}"


def keep_tracks(settings: ScenarioSettings, run: Path) -> None:
    """Give a new run its own copy of its recorded traffic, so that it opens wherever it is taken."""
    begun = any((run / name).exists() for name in (KEPT_TRACKS, "demonstrations", "rounds"))
    if _is_path(settings.name) and not begun:
        read_tracks(settings.name).save(run / KEPT_TRACKS)


def with_kept_tracks(settings: ScenarioSettings, run: Path) -> ScenarioSettings:
    """A run's settings, with its own copy in the place of the tracks that they name."""
    kept = run / KEPT_TRACKS
    if kept.exists():
        return settings.model_copy(update={"name": str(kept)})
    if _is_path(settings.name):
        raise HitlError(f"{kept} is missing. It holds the run's recorded traffic: restore it from a copy.")
    return settings


def _is_path(name: str) -> bool:
    path = Path(name).expanduser()
    named = name in built_in("scenarios") or name in catalogue.MIXES or name in gym.registry or is_plugin(name)
    return not named and (looks_like_tracks(path) or path.is_absolute() or path.exists())


def recording_of(scenario: Scenario) -> Recording | None:
    """The traffic that a scenario replays, if it does."""
    return getattr(scenario.template, "recording", None)


def has_blind_spots(scenario: Scenario) -> bool:
    """Whether its simulated people are the one who knows what the words mean, and who drives by meta-actions."""
    return isinstance(scenario.template, BlindSpotEnv) and scenario.road.controls is None


def scenario_beside(own: Scenario, name: str) -> Scenario:
    """Another scenario for a run to be tried in. Of tracks that it has not trained on, every stretch is unseen."""
    scenario = make_scenario(ScenarioSettings(name=name))
    theirs, ours = recording_of(scenario), recording_of(own)
    if theirs is None or (ours is not None and ours.digest == theirs.digest):
        return scenario
    return tracks_scenario(name)


def tracks_scenario(tracks: Path | str) -> Scenario:
    """The whole of a recording."""
    return make_scenario(ScenarioSettings(name=str(Path(tracks).expanduser().absolute()), config={"stretch": "all"}))


def make_scenario(settings: ScenarioSettings) -> Scenario:
    """Build the scenario and its road, so that a bad setting stops everything before work starts."""
    named, given = built_in("scenarios"), settings.model_dump(exclude_defaults=True) | {"name": settings.name}
    while given["name"] in named:
        base = named[given["name"]]
        given = merged(base, given, {"name": base["name"]})
    settings = ScenarioSettings.model_validate(given)
    if _is_path(settings.name):
        config = {"stretch": "by_seed", **settings.config, "tracks": str(Path(settings.name).expanduser().absolute())}
        settings = settings.model_copy(update={"name": RECORDED_ID, "config": config})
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
