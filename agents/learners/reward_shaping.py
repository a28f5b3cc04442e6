"""What learning is paid for a road's task. highway-env's own reward is content with a car that stands still."""

import numpy as np

from hitl.envs.controls import PEDAL
from hitl.envs.goals import has_arrived, is_on_road
from hitl.envs.kernel.state import MAX_SPEED
from hitl.envs.scene import Scene

# Here 1 is the difference between the demonstrator's worst and best step.
GOAL, LANE_TOWARDS_GOAL, STANDING_STILL = 25.0, 3.0, 2.0
BRISK = 0.7  # of the speed limit


def progress_pay(before: Scene, after: Scene) -> np.ndarray | float:
    """(batch,): pay for reaching the goal, and for getting nearer to it. Turning back costs as much."""
    road = before.road
    if not road.has_goal:
        return -_crawling(after)
    was_there, is_there = (has_arrived(road.lanes, scene.ego).astype(float) for scene in (before, after))
    dawdling = (1 - after.ego["speed"] / road.target_speeds[-1]) * (1 - is_there) * (not road.lanes_from_goal.any())
    were, are = (np.abs(road.lanes_from_goal[scene.ego["target_lane"]]) for scene in (before, after))
    return GOAL * (is_there - was_there) + LANE_TOWARDS_GOAL * np.nan_to_num(were - are) - STANDING_STILL * dawdling


def _crawling(scene: Scene) -> np.ndarray | float:
    """From 0 to 1 at rest. A free pedal reaches speeds at which the reward is flat, and learning would stay there."""
    controls = scene.road.controls
    if controls is None or not controls.present[PEDAL]:
        return 0.0
    brisk = BRISK * np.minimum(scene.road.lanes["speed_limit"][scene.ego["lane"]], MAX_SPEED)
    return np.maximum(1 - scene.ego["speed"] / brisk, 0)


def left_road(scene: Scene) -> np.ndarray | bool:
    """(batch,): only a car with pedal and wheel can."""
    return scene.road.controls is not None and ~is_on_road(scene.road.lanes, scene.ego)
