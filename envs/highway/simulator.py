"""The stock back end: highway-env itself, read through the same sensor as the compiled one."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.highway.shortcuts import skip_observations, speed_up_lanes
from hitl.envs.kernel.state import POSE_FIELDS, VEHICLE, WORLD
from hitl.envs.road import Road, read_road
from hitl.envs.scenario import Scenario
from hitl.envs.scene import SIGHT, Scene
from hitl.envs.sensor import Noise, Sensor
from hitl.envs.simulator import WAIT, Outcome, has_succeeded
from hitl.envs.stock_ego import read_ego
from hitl.envs.words import code_of


class StockReader:
    """Senses one stock environment. Of other vehicles it reads pose, size and description, and no more."""

    def __init__(self, road: Road, noise: Noise, seed: int) -> None:
        """Make one at the start of each episode."""
        self.sensor = Sensor(Scene.empty(road, 1), noise)
        self._world = np.zeros(1, WORLD)
        self._world["seed"] = seed % (1 << 64)
        self._ids: dict[Any, int] = {}

    def read(self, env: Any) -> Scene:
        """Call once after the reset and once after each step of the unwrapped `env`."""
        cars = read_state(env, self.sensor.scene.road, self._ids, self._world[0])
        self.sensor.sight[0] = min(env.PERCEPTION_DISTANCE, SIGHT)
        self.sensor.read(self._world, cars, np.ones(1, bool))
        return self.sensor.scene


def read_state(env: Any, road: Road, ids: dict[Any, int], world: np.void) -> np.ndarray:
    """What a sensor needs of an unwrapped `env`: fills the WORLD, and returns (1, things) VEHICLE. `ids` grows."""
    things = env.road.vehicles + env.road.objects
    cars = np.zeros((1, len(things)), VEHICLE)
    poses = np.array([(*thing.position, thing.heading, thing.speed, thing.LENGTH, thing.WIDTH) for thing in things])
    for name, column in zip(POSE_FIELDS, poses.T, strict=True):
        cars[name] = column
    cars["id"] = [ids.setdefault(thing, len(ids)) for thing in things]
    cars["description"] = [code_of(getattr(thing, "description", None)) for thing in things]
    cars["intangible"] = [not thing.solid and thing is not env.vehicle for thing in things]
    world["time"], world["ticks"], world["conditions"] = env.time, env.steps, code_of(getattr(env, "conditions", None))
    world["count"], world["ego"] = len(things), things.index(env.vehicle)
    world["seed"] = getattr(env, "hazard_key", world["seed"])
    read_ego(env.vehicle, road, cars[0, world["ego"]])
    return cars


class StockSimulator:
    """A `Simulator` on highway-env. If `observing`, `observations` holds highway-env's own for each row."""

    def __init__(
        self, scenario: Scenario, count: int, observing: bool = False, make: Callable[[], gym.Env] | None = None
    ) -> None:
        self._scenario, self._observing = scenario, observing
        self._envs = [(make or scenario.make_stock)() for _ in range(count)]
        self.observations = np.zeros(
            (count, *scenario.template.observation_space.shape) if observing else 0, np.float32
        )
        if not observing and not gym.spec(scenario.env_id).additional_wrappers:
            for env in self._envs:
                skip_observations(env.unwrapped)
        self._readers = [StockReader(scenario.road, scenario.noise, 0) for _ in range(count)]

    @property
    def scene(self) -> Scene:
        return Scene.concatenate([reader.sensor.scene for reader in self._readers])

    def reset(self, seeds: Mapping[int, int]) -> None:
        for row, seed in seeds.items():
            observation, _ = self._envs[row].reset(seed=seed)
            self._require_same_map(self._envs[row].unwrapped, seed)
            speed_up_lanes(self._envs[row].get_wrapper_attr("road"))
            self._readers[row] = StockReader(self._scenario.road, self._scenario.noise, seed)
            self._read(row, observation)

    def step(self, actions: np.ndarray) -> Outcome:
        reward = np.zeros(len(actions))
        terminated, truncated, crashed = np.zeros((3, len(actions)), bool)
        for row in np.flatnonzero(actions != WAIT).tolist():
            action = self._scenario.road.to_stock(actions[row])
            observation, reward[row], terminated[row], truncated[row], info = self._envs[row].step(action)
            crashed[row] = info["crashed"]
            self._read(row, observation)
        ego = self.scene.ego
        outcome = Outcome(reward, terminated, truncated, crashed, has_succeeded(self._scenario.road, ego, terminated))
        return outcome.cut_off(ego["time"] >= self._scenario.time_limit)

    def _read(self, row: int, observation: Any) -> None:
        self._readers[row].read(self._envs[row].unwrapped)
        if self._observing:
            self.observations[row] = observation

    def _require_same_map(self, env: Any, seed: int) -> None:
        road, first = read_road(env), self._scenario.road
        layout = ["x", "y", "heading", "length", "width", "radius", "amplitude"]
        if road.names != first.names or road.lanes[layout].tolist() != first.lanes[layout].tolist():
            raise HitlError(
                f"{self._scenario.env_id} draws another road for the seed {seed}, and a run keeps to one map. "
                "Fix the road in its settings."
            )
