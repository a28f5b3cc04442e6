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
import numpy as np
from highway_env.envs.common import action as stock_actions
from highway_env.envs.common import observation as stock_observations

from hitl.core.errors import HitlError, unknown
from hitl.core.user_code import is_plugin, load_class
from hitl.envs.class_changes import changes
from hitl.envs.class_constants import OwnConstants
from hitl.envs.road import Driver, Road, ticks_per_decision
from hitl.envs.sensor import Noise
from hitl.envs.stock_ego import read_drivable_road

MAX_VEHICLES = 5_000
TIME_LIMIT = 40.0  # s, over twice what the merge takes at the lowest default speed
START_ROOM = 300.0  # m of a highway that may lie behind the ego at the start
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
            env = self.make_stock()
            _check_rewards(self.env_id, self.config, env)
            return env.unwrapped
        except gym.error.DependencyNotInstalled as error:
            raise HitlError(f"{self.env_id} cannot start. {error}") from error
        except (ValueError, TypeError, LookupError, AttributeError, ImportError, ArithmeticError) as error:
            settings = json.dumps(dict(self.config), default=str)
            raise HitlError(f"{self.env_id} cannot start with the settings {settings}: {error!r}") from error

    @cached_property
    def road(self) -> Road:
        return read_drivable_road(self.template)

    @cached_property
    def time_limit(self) -> float:
        """Seconds after which a `Simulator` ends an episode that highway-env would let run for ever."""
        limited = "duration" in self.template.config or gym.spec(self.env_id).max_episode_steps
        return math.inf if limited else TIME_LIMIT

    @cached_property
    def duration(self) -> float:
        """Seconds after which an episode is cut off, by whichever limit comes first."""
        config, decisions = self.template.config, gym.spec(self.env_id).max_episode_steps or math.inf
        return min(config.get("duration", self.time_limit), decisions / config["policy_frequency"])

    def require_an_end(self) -> None:
        """Refuse episodes that would never end, or would outlast their road, for those who play them to the end."""
        env, road, duration = self.template, self.road, self.duration
        if {"_is_terminated", "_is_truncated"} & changes(type(env)).keys():
            return
        if duration == math.inf:
            raise HitlError("With duration = inf, an episode without a crash may never end. Give a number of seconds.")
        if road.rules["parallel"][0] and not road.has_goal and not changes(type(env)):
            length = road.lanes["length"].min()
            metres_a_second = road.target_speeds[-1] * road.period * env.config["policy_frequency"]
            if duration * metres_a_second > length - START_ROOM:
                raise HitlError(
                    f"The road is {length:,.0f} m long, and at {road.target_speeds[-1]:g} m/s the car would drive off "
                    f"its end within duration = {duration:g}. "
                    f"Set duration to at most {int((length - START_ROOM) / metres_a_second)}."
                )

    def make_stock(self) -> gym.Env:
        config = copy.deepcopy({**(gym.spec(self.env_id).kwargs.get("config") or {}), **self.config})
        settings: dict[str, Any] = {"config": config} if config else {}  # some classes take none
        make = partial(gym.make, self.env_id, disable_env_checker=True, **settings)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return OwnConstants(make, self.driver)


def registered(name: str) -> str:
    """The Gymnasium id for `name`, which is one already or is a class as `file.py:Class`."""
    if not is_plugin(name):
        return name
    kind = load_class(name)
    env_id = f"{kind.__module__}/{kind.__name__}-v0"
    if env_id not in gym.registry:
        gym.register(env_id, entry_point=kind)
    return env_id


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
        if name not in defaults and not str(name).endswith("_reward"):  # those are left to `_check_rewards`
            raise unknown(f"{env_id} setting", name, defaults)
        _check_value(name, value, defaults.get(name, 0.0))
    ticks_per_decision({**defaults, **(gym.spec(env_id).kwargs.get("config") or {}), **config})
    for name, module in (("observation", stock_observations), ("action", stock_actions)):
        if name in config:
            _check_options(name, config[name], defaults[name], module)


def _check_rewards(env_id: str, config: Mapping[str, Any], wrapped: gym.Env) -> None:
    """highway-env pays each term of `_rewards` by the setting of its name, even one that has no default."""
    env: Any = wrapped.unwrapped
    own = changes(type(env))
    if "default_config" not in own and not any(name.endswith("_reward") for name in config):
        return
    wrapped.reset(seed=0)  # some roads are not ready to pay before it
    action, defaults = env.action_space.sample(), env.default_config()
    for name in config.keys() - defaults.keys():
        terms = env._info(None, action).get("rewards", {})
        if name not in terms:
            raise unknown(f"{env_id} setting", name, {*defaults, *terms})
    if "_reward" in own:
        return
    try:
        with np.errstate(divide="raise", invalid="raise"):
            env._reward(action)
    except ArithmeticError:
        raise HitlError(
            f"{env_id} rescales its reward between the worst and the best that its *_reward settings give, and here "
            "the two are equal. Change one of them, or set normalize_reward = false where the road has it."
        ) from None


def _is_finite(value: Any) -> bool:
    """Whether every number in a setting is."""
    if isinstance(value, Mapping):
        return all(map(_is_finite, value.values()))
    if isinstance(value, list | tuple | np.ndarray):
        return all(map(_is_finite, value))
    return not isinstance(value, Real) or math.isfinite(value)


def _check_value(name: str, value: Any, default: Any) -> None:
    if not _is_finite(value) and not (name == "duration" and value == math.inf):
        valid, wanted = False, "finite throughout"
    elif isinstance(default, bool):
        valid, wanted = isinstance(value, bool), "true or false"
    elif isinstance(default, Real):
        low, high = _BOUNDS.get(name, (-math.inf, math.inf))
        valid = isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high
        valid = valid and (name not in _WHOLE or hasattr(value, "__index__"))
        wanted = "a whole number" if name in _WHOLE else "a number"
        if name in _BOUNDS:
            wanted += f" from {low} to {high}"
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
