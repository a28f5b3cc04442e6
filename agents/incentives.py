"""What learning is paid for a road's task. highway-env's own reward is content with a car that stands still."""

import numpy as np

from hitl.envs.goals import has_arrived, is_on_road
from hitl.envs.scene import Scene

GOAL, LANE_TOWARDS_GOAL = 15.0, 3.0  # where 1 is the difference between the demonstrator's worst and best step


def progress_pay(before: Scene, after: Scene) -> np.ndarray | float:
    """(batch,): pay for reaching the goal, or a lane nearer to it. Turning back costs as much."""
    road = before.road
    if not road.has_goal:
        return 0.0
    arrived = has_arrived(road.lanes, after.ego).astype(float) - has_arrived(road.lanes, before.ego)
    were, are = (np.abs(road.lanes_from_goal[scene.ego["target_lane"]]) for scene in (before, after))
    return GOAL * arrived + LANE_TOWARDS_GOAL * np.nan_to_num(were - are)


def left_road(scene: Scene) -> np.ndarray | bool:
    """(batch,): only a car with pedal and wheel can."""
    return scene.road.controls is not None and ~is_on_road(scene.road.lanes, scene.ego)
