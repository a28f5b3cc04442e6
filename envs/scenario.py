"""A highway-env task with its settings, checked before any work starts."""

import copy
import inspect
import json
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Real
from typing import Any

import gymnasium as gym
from highway_env.envs.common import action as stock_actions
from highway_env.envs.common import observation as stock_observations

from hitl.core.errors import HitlError, unknown
from hitl.envs.highway.constants import OwnConstants
from hitl.envs.road import Driver, Road, read_road
from hitl.envs.sensor import Noise

MAX_VEHICLES = 5_000
TIME_LIMIT = 40.0  # s, over twice what the merge takes at the lowest default speed
_BOUNDS = {
    "lanes_count": (1, 100),
    "vehicles_count": (0, MAX_VEHICLES),
    "initial_vehicle_count": (0, MAX_VEHICLES),
    "controlled_vehicles": (1, 100),
    "vehicles_density": (0.001, 100),
    "duration": (0.001, math.inf),
    "simulation_frequency": (0.01, 1_000),
    "policy_frequency": (0.01, 1_000),
}
_WHOLE = ("lanes_count", "vehicles_count", "initial_vehicle_count", "controlled_vehicles")


@dataclass(frozen=True, eq=False)
class Scenario:
    """Which episodes to play, and how well the ego senses them."""

    env_id: str
    config: Mapping[str, Any] = field(default_factory=dict)  # highway-env's settings
    driver: Driver | None = None  # other IDM constants for the traffic; the world model is not told
    noise: Noise = field(default_factory=Noise)

    @cached_property
    def template(self) -> Any:
        """An unwrapped stock environment, to read the road and the resolved settings from."""
        _check(self.env_id, self.config)
        try:
            return self.make_stock().unwrapped
        except (ValueError, TypeError, LookupError, AttributeError, ImportError, ArithmeticError) as error:
            settings = json.dumps(dict(self.config), default=str)
            raise HitlError(f"{self.env_id} cannot start with the settings {settings}: {error!r}") from error

    @cached_property
    def road(self) -> Road:
        return read_road(self.template)

    @cached_property
    def time_limit(self) -> float:
        """Seconds after which a `Simulator` ends an episode that highway-env would let run for ever."""
        limited = "duration" in self.template.config or gym.spec(self.env_id).max_episode_steps
        return math.inf if limited else TIME_LIMIT

    def make_stock(self) -> gym.Env:
        config = copy.deepcopy({**(gym.spec(self.env_id).kwargs.get("config") or {}), **self.config})
        make = partial(gym.make, self.env_id, config=config, disable_env_checker=True)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return OwnConstants(make, self.driver or Driver())


def _check(env_id: str, config: Mapping[str, Any]) -> None:
    """highway-env ignores what it does not know, so its settings are checked here."""
    if env_id not in gym.registry:
        ours = [name for name, spec in gym.registry.items() if str(spec.entry_point).startswith(("highway", "hitl"))]
        raise unknown("scenario", env_id, ours)
    entry = gym.spec(env_id).entry_point
    creator = entry if callable(entry) else gym.envs.registration.load_env_creator(str(entry))
    if not hasattr(creator, "default_config"):
        raise HitlError(f"{env_id} is not a highway-env environment. Try highway-fast-v0.")
    defaults = creator.default_config()
    for name, value in config.items():
        if name not in defaults:
            raise unknown(f"{env_id} setting", name, defaults)
        _check_value(name, value, defaults[name])
    settings = {**defaults, **config}
    ticks = settings["simulation_frequency"] / settings["policy_frequency"]
    if ticks < 1 or settings["simulation_frequency"] // settings["policy_frequency"] != ticks:
        raise HitlError(
            f"simulation_frequency ({settings['simulation_frequency']}) must be a multiple of policy_frequency "
            f"({settings['policy_frequency']}), or simulated time runs short. Change one of them."
        )
    for name, module in (("observation", stock_observations), ("action", stock_actions)):
        if name in config:
            _check_options(name, config[name], defaults[name], module)


def _check_value(name: str, value: Any, default: Any) -> None:
    if isinstance(default, bool):
        valid, wanted = isinstance(value, bool), "true or false"
    elif isinstance(default, Real):
        low, high = _BOUNDS.get(name, (-math.inf, math.inf))
        valid = isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high
        valid = valid and (name not in _WHOLE or hasattr(value, "__index__"))
        wanted = ("a whole number" if name in _WHOLE else "a number") + f" from {low} to {high}" * (name in _BOUNDS)
    elif isinstance(default, dict):
        valid, wanted = isinstance(value, Mapping), "a table of options"
    elif name == "reward_speed_range":
        valid = isinstance(value, list | tuple) and len(value) == 2 and all(isinstance(v, Real) for v in value)
        valid, wanted = valid and value[0] < value[1], "a low and a high speed, such as [20, 30]"
    else:
        return
    if not valid:
        raise HitlError(f"The highway-env setting '{name}' must be {wanted}, not {value!r}.")


def _check_options(name: str, options: Mapping[str, Any], default: Mapping[str, Any], module: Any) -> None:
    if "type" not in options:
        raise HitlError(f"highway-env replaces '{name}' whole, so it needs a type, such as \"{default['type']}\".")
    kind = str(options["type"])
    spellings = (kind, f"{kind}Observation", f"{kind.removesuffix('s')}Observation")
    classes = [getattr(module, spelling) for spelling in spellings if hasattr(module, spelling)]
    if not classes:
        raise unknown(f"{name} type", kind, [default["type"], "Kinematics", "TimeToCollision", "DiscreteMetaAction"])
    known = {key for base in classes[0].__mro__[:-1] for key in inspect.signature(base.__init__).parameters}
    known = (known | set(default)) - {"self", "env", "kwargs"}
    for key in options:
        if key not in known:
            raise unknown(f"{kind} option", key, known)
