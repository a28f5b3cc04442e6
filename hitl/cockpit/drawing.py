"""Geometry for the page, in metres and radians: the road, the motion between decisions, and predicted paths."""

from typing import Any

import numpy as np

from hitl.envs.render.captions import WIDEST, fitted, shortened
from hitl.envs.render.clips import Clip
from hitl.envs.render.shot import DASH, DASH_PERIOD, poses_at
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.envs.steps import clip_of
from hitl.world_model.futures import WorldModel

SAMPLES_A_SECOND = 8  # the page draws straight lines between them
FAST = 25.0  # m/s, from which the camera looks far ahead and not around
CONDITIONS_CHARACTERS = 80
PATH_SECONDS = 2.0
STEERED_PATH_SECONDS = 1.0  # after a continuous action a path runs straight on, and would soon leave any bend


def road_map(scenario: Scenario) -> dict[str, Any]:
    road, lanes = scenario.road, scenario.template.road.network.lanes_list()
    # Every way out of an intersection is a goal, but the car is steered to one of them.
    destination, ends = scenario.template.config.get("destination"), [name[1] for name in road.names]
    wanted = np.array(ends) == destination if destination in ends else True
    goals = zip(lanes, np.where(wanted, road.lanes["goal"], np.inf), strict=True)
    return {
        "actions": road.actions,
        "period": road.period,
        "straight": bool(road.rules["parallel"][0]),
        "fast": bool(road.rules["parallel"][0] or (road.controls is None and road.target_speeds[-1] >= FAST)),
        "lanes": [_edges(lane) for lane in lanes],
        "goals": [_edges(lane, max(start, 0)) for lane, start in goals if start < lane.length],
        "controls": road.controls and _rounded(road.controls.settings / road.controls.scale),
        "markings": [{"points": _rounded(line.points), "striped": bool(line.striped)} for line in road.markings],
        "dash": [DASH, DASH_PERIOD],
    }


def motion(before: Scene, after: Scene) -> list[dict[str, Any]]:
    """Each vehicle's size and path (x, y, heading, speed) from one scene to the next. The ego is first."""
    clip = clip_of(Scene.concatenate([before, after]))
    period, poses = clip.period, clip.poses
    # What has just come into sight is traced back, or a person would see it a decision later than the agent.
    new = np.isnan(poses[0, :, 0])
    heading, speed = poses[1, new, 2:4].T
    poses[0, new] = poses[1, new]
    poses[0, new, :2] -= (period * speed * [np.cos(heading), np.sin(heading)]).T
    return _vehicles(_smooth(poses, period), clip)


def standstill(scene: Scene) -> list[dict[str, Any]]:
    """As `motion`, for one scene in which nothing has been decided."""
    clip = clip_of(scene[[0, 0]])
    return _vehicles(clip.poses, clip)


def predicted_paths(model: WorldModel, scene: Scene, proposed: int) -> dict[str, Any]:
    """Where the ego would go after each action, and the others after `proposed`."""
    road, count = scene.road, len(scene.road.actions)
    place = road.nearest_listed(np.array([proposed]))[0]
    seconds = PATH_SECONDS if road.controls is None else STEERED_PATH_SECONDS
    plans = np.full((count, max(round(seconds / road.period), 1)), road.actions.index("IDLE"))
    plans[:, 0] = np.arange(count)
    poses = model.forecast(scene[np.zeros(count, int)], plans)
    own, others = poses[:, :, 0].swapaxes(0, 1), poses[place, :, 1:]
    paths = [_smooth(part, road.period)[..., :2].swapaxes(0, 1) for part in (own, others)]
    return {"own": _rounded(np.nan_to_num(paths[0])), "others": _rounded(paths[1][np.isfinite(paths[1]).all((1, 2))])}


def _smooth(poses: np.ndarray, period: float) -> np.ndarray:
    seconds = (len(poses) - 1) * period
    return poses_at(Clip((), poses, period), np.linspace(0, seconds, 1 + max(round(seconds * SAMPLES_A_SECOND), 1)))


def _vehicles(poses: np.ndarray, clip: Clip) -> list[dict[str, Any]]:
    """With the words of the clip's last frame, where there are any. The conditions go with the ego."""
    vehicles = []
    for column in np.flatnonzero(np.isfinite(poses).all(axis=(0, 2))).tolist():
        told = {
            "conditions": "" if column else shortened(clip.conditions[-1], CONDITIONS_CHARACTERS),
            "description": fitted(np.asarray(clip.descriptions)[-1, column], WIDEST),
            "intangible": column in clip.intangible,
        }
        body = {"size": _rounded(poses[0, column, 4:]), "path": _rounded(poses[:, column, :4], 3)}
        vehicles.append(body | {name: value for name, value in told.items() if value})
    return vehicles


def _edges(lane: Any, start: float = 0.0) -> list[Any]:
    """(stations, 4): x and y of a highway-env lane's left and right edge, from `start` metres along it."""
    straight = type(lane).__name__ == "StraightLane"
    stations = np.linspace(start, lane.length, 2 if straight else int(lane.length / 2) + 2)
    return _rounded([[v for side in (-1, 1) for v in lane.position(s, side * lane.width_at(s) / 2)] for s in stations])


def _rounded(values: Any, digits: int = 2) -> list[Any]:
    return np.asarray(values, float).round(digits).tolist()
