"""The scene that a world model expects one decision later, from which it can be asked again."""

import numpy as np

from hitl.envs.kernel.drivers import command_of, obey
from hitl.envs.kernel.jit import Records, kernel
from hitl.envs.kernel.lanes import locate
from hitl.envs.kernel.state import VEHICLE
from hitl.envs.scene import Scene
from hitl.envs.sensor import copy_own_state
from hitl.world_model.facts.moments import Moments
from hitl.world_model.futures import Futures, WorldModel
from hitl.world_model.planning.model import PhysicsModel

_MOTION = ("x", "y", "heading", "speed")


@kernel
def _move_ego(road: Records, actions: Records, poses: Records, cars: Records, ego: Records) -> None:
    lanes, rules, car = road[0], road[1][0], cars[0]
    for row in range(len(ego)):
        copy_own_state(ego[row], car)
        obey(lanes, rules, car, command_of(rules, actions[row]))
        car.x, car.y, car.heading, car.speed = poses[row, 0], poses[row, 1], poses[row, 2], poses[row, 3]
        locate(lanes, car)
        copy_own_state(car, ego[row])


def next_scene(scene: Scene, actions: np.ndarray, world_model: WorldModel) -> Scene:
    """The likeliest scene after `actions`, (batch,). Objects keep their slots, and nothing new comes into sight."""
    poses = world_model.forecast(scene, actions[:, None])[:, 1]
    road, after = scene.road, Scene.concatenate([scene])
    for records in (after.ego, after.objects):
        records["past"][..., 1:, :] = records["past"][..., :-1, :]
        records["past"][..., 0, :] = np.stack([records[name] for name in _MOTION], axis=-1)
    for column, name in enumerate(_MOTION):
        after.objects[name] = np.where(scene.visible, poses[:, 1:, column], 0)
    after.ego["time"] += road.period
    own = np.ascontiguousarray(poses[:, 0], float)
    _move_ego((road.lanes, road.rules), np.ascontiguousarray(actions, np.int64), own, np.zeros(1, VEHICLE), after.ego)
    return after


def moments_after(futures: Futures) -> Moments:
    """The likeliest moment after each candidate, row by row."""
    scene, facts = futures.scene[np.indices(futures.actions.shape)[0].ravel()], futures.facts.ravel()
    after = next_scene(scene, futures.actions.ravel(), futures.model or PhysicsModel())
    after.ego["crashed"] = facts["crashed"]
    return Moments(after, facts)
