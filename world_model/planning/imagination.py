"""Practice inside the world model. It starts from recorded scenes and estimated state, and crashes are free."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np

from hitl.envs.compiled.tasks.task import CompiledTask
from hitl.envs.goals import is_on_road
from hitl.envs.kernel.drivers import command_of, obey
from hitl.envs.kernel.jit import Record, Records, kernel, part, spread
from hitl.envs.kernel.lanes import coordinates
from hitl.envs.kernel.neighbours import rerank
from hitl.envs.kernel.random import keyed_uniform, mix
from hitl.envs.kernel.state import DIRECT, STRAIGHT
from hitl.envs.scene import Scene
from hitl.envs.sensor import Noise, Sensor
from hitl.envs.simulator import WAIT, Outcome
from hitl.world_model.futures import WorldModel
from hitl.world_model.physics.driver_sampling import Draw
from hitl.world_model.physics.driver_state import Evidence, estimate_drivers, moment_of
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.model import PhysicsModel, as_physics
from hitl.world_model.planning.worlds import Dynamics, follow_tracks, make_world, tick_world
from hitl.world_model.reconstruction import blank_worlds

SECONDS = 12.0  # after which the traffic that the first scene showed begins to run out
SLIDE, CLEAR = 25.0, 10.0  # m by which a lane's traffic may start ahead or behind, but no nearer to the lane's ends
VARIED = 0.1  # the share of episodes with sampled drivers instead of the likeliest

Heeded = Callable[[np.ndarray], np.ndarray] | None  # of codes


class Referee(Protocol):
    """Pays and ends episodes from what the scenes show, where no compiled task does."""

    def judge(self, before: Scene, actions: np.ndarray, after: Scene) -> Outcome: ...


@part
def _slide_lanes(lanes: Records, key: int, world: Record, cars: Records) -> None:
    """Move the traffic of each other long, straight lane as one. A few hundred episodes would be learned by heart."""
    me = cars[0]
    for index, lane in enumerate(lanes):
        if lane.shape != STRAIGHT or lane.length < 2 * SLIDE or index in (me.lane * 1, me.target_lane * 1):
            continue
        back, forth = -SLIDE, SLIDE
        for car in cars[1 : world.count]:
            if car.lane == index and car.kind < DIRECT:
                along = coordinates(lane, car.x, car.y)[0]
                back = max(back, min(CLEAR - along, 0.0))
                forth = min(forth, max(lane.length - CLEAR - along, 0.0))
        shift = back + (forth - back) * keyed_uniform(key, 2 + index)
        for car in cars[1 : world.count]:
            if car.lane == index and car.kind < DIRECT:
                car.x, car.y = car.x + shift * lane.cos, car.y + shift * lane.sin
    rerank(cars, world.count)


@kernel
def _begin(dynamics: Dynamics, starts: Evidence, rows: Records, seeds: Records, worlds: Records, cars: Records) -> None:
    for k in range(len(rows)):
        key, world = mix(seeds[k], 0), worlds[rows[k]]
        moment = moment_of(starts, int(keyed_uniform(key, 0) * len(starts.ego)))
        draw = Draw(key, int(keyed_uniform(key, 1) < VARIED), 2)
        make_world(dynamics, moment, SECONDS + 6, draw, world, cars[rows[k]])
        _slide_lanes(dynamics.lanes, key, world, cars[rows[k]])
        world.seed = key


@kernel
def _play(dynamics: Dynamics, actions: Records, tracks: Records, worlds: Records, cars: Records) -> None:
    rules = dynamics.rules
    for row in range(len(actions)):
        if actions[row] == WAIT:
            continue
        world, own = worlds[row], cars[row]
        obey(dynamics.lanes, rules, own[0], command_of(rules, actions[row]))
        if tracks.shape[1]:
            world.ticks = 0  # the tracks begin now
            follow_tracks(rules, tracks[row], world, own, rules.ticks)
        for _ in range(rules.ticks):
            tick_world(dynamics, world, own)
        world.time += rules.ticks * rules.dt


class Imagination:
    """A `Simulator` whose episodes are a world model's. Vehicles whose descriptions are `heeded` never make way."""

    def __init__(
        self, model: WorldModel, referee: CompiledTask | Referee, starts: Scene, count: int, heeded: Heeded = None
    ) -> None:
        self._heeded = heeded
        # Margins are for the gate. Practice has the traffic that is likely.
        self._model = replace(model, margins=NO_MARGINS) if isinstance(model, PhysicsModel) else model
        self._physics = self._model if isinstance(self._model, PhysicsModel) else PhysicsModel(margins=NO_MARGINS)
        self._referee, self._road, self._starts = referee, starts.road, estimate_drivers(starts)
        self._worlds, self._cars = blank_worlds(count)
        self._sensor = Sensor(Scene.empty(starts.road, count), Noise())

    @property
    def scene(self) -> Scene:
        return self._sensor.scene

    def reset(self, seeds: Mapping[int, int]) -> None:
        rows, keys = np.array(list(seeds)), np.array(list(seeds.values()))
        _begin(self._physics.dynamics(self._road), self._starts, rows, keys, self._worlds, self._cars)
        if self._heeded is not None:
            self._cars["changes_lanes"][rows] &= ~self._heeded(self._cars["description"][rows])
        self._sensor.read(self._worlds, self._cars, np.isin(np.arange(len(self._worlds)), rows))

    def step(self, actions: np.ndarray) -> Outcome:
        before, worlds, cars = self.scene, self._worlds, self._cars
        actions = self._road.checked(actions, len(worlds), WAIT)
        tracks = _by_vehicle(as_physics(self._model, before, np.maximum(actions, 0)[:, None])[1], before)

        def work(rows: slice) -> None:
            _play(self._physics.dynamics(self._road), actions[rows], tracks[rows], worlds[rows], cars[rows])

        spread(work, len(actions), grain=64)
        self._sensor.read(worlds, cars, actions != WAIT)
        if isinstance(self._referee, CompiledTask):
            outcome = self._referee.judge(worlds, cars, actions)
        else:
            outcome = self._referee.judge(before, np.maximum(actions, 0), self.scene)
        if self._road.controls is not None:  # highway-env may let a car drive on in the grass, which teaches nothing
            outcome = replace(outcome, terminated=outcome.terminated | ~is_on_road(self._road.lanes, self.scene.ego))
        return replace(outcome, truncated=worlds["time"] >= SECONDS - 1e-9)


def _by_vehicle(tracks: np.ndarray, scene: Scene) -> np.ndarray:
    """A forecast lists vehicles by their place in the scene, which changes as they move. Worlds know them by id."""
    ordered = np.full_like(tracks, math.nan)
    if tracks.size:
        row, slot = np.nonzero(scene.visible)
        ordered[row, :, scene.objects["id"][row, slot]] = tracks[row, :, slot]
    return ordered
