"""Format 1 kept a sample's facts and clip, but not its scenes. This finds them again in the run's recorded driving."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hitl.annotation.flagging.samples import clip_poses, sample_episode, steps_column
from hitl.envs.kernel.jit import Records, kernel
from hitl.envs.kernel.lanes import locate
from hitl.envs.kernel.state import POSE_FIELDS, VEHICLE
from hitl.envs.road import Road
from hitl.envs.scene import SIGHT, Scene
from hitl.envs.simulator import WAIT
from hitl.envs.steps import STEP, Steps
from hitl.storage.frame_index import FrameIndex
from hitl.world_model.futures import every_action
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.planning.next_scene import next_scene

_MOTION = ("x", "y", "heading", "speed")


def lacks_scenes(path: Path) -> bool:
    return "steps" not in pq.read_schema(path).names


def with_scenes(stored: pa.Table, driving: FrameIndex) -> pa.Table:
    """A format-1 table of samples with the column that format 2 adds. All its other columns stay as they are."""
    samples = stored.select(["actions", "predicted", "judged_at", "imagined_from", "crashed"]).to_pylist()
    episodes = [_episode(driving, poses, **sample) for sample, poses in zip(samples, clip_poses(stored), strict=True)]
    return stored.append_column(
        "steps", steps_column(Steps.concatenate([Steps.empty(driving.steps.scene.road), *episodes]))
    )


def _episode(
    driving: FrameIndex,
    poses: np.ndarray,
    actions: int,
    predicted: bool,
    judged_at: int,
    imagined_from: int,
    crashed: float,
) -> Steps:
    steps = driving.steps
    rows = [row for row in driving.rows(poses[imagined_from]) if predicted or steps.table["executed"][row] == actions]
    if rows and not predicted:
        return sample_episode(steps, rows[0])
    # A deleted round takes its driving with it. The clip is then all that is known.
    if not rows:
        steps, rows, imagined_from = _first_frame(steps.scene.road, poses[0]), [0], 0
    scene, imagined = steps.scene[rows[0]], []
    for frame in range(imagined_from, judged_at + 1):
        choices = [actions] if frame == judged_at else every_action(scene)[0].tolist()
        action, scene = _follow_clip(scene, choices, poses[frame], poses[frame + 1])
        imagined.append((action, scene))
    scene.ego["crashed"] = crashed
    return sample_episode(steps, rows[0], imagined)


def _follow_clip(scene: Scene, choices: Sequence[int], now: np.ndarray, then: np.ndarray) -> tuple[int, Scene]:
    """The action that takes the ego from the frame `now` to `then`, and the scene there.

    What the clip shows is put where it shows it, and the physics moves the rest.
    """
    outcomes = next_scene(scene[np.zeros(len(choices), int)], np.array(choices), PhysicsModel())
    best = int(np.argmin(sum(np.abs(outcomes.ego[name] - then[0, k]) for k, name in enumerate(_MOTION))))
    after, seen = outcomes[best], scene.objects[0]
    same = (seen["x"][:, None] == now[1:, 0]) & (seen["y"][:, None] == now[1:, 1]) & np.isfinite(then[1:, 0])
    slots, columns = np.nonzero(same & scene.visible[0, :, None])
    for k, name in enumerate(_MOTION):
        after.ego[name], after.objects[name][0, slots] = then[0, k], then[1 + columns, k]
    return choices[best], after


@kernel
def _locate(lanes: Records, cars: Records) -> None:
    locate(lanes, cars[0])


def _first_frame(road: Road, frame: np.ndarray) -> Steps:
    """An episode of one decision in the scene that a frame shows. The ego is taken to be holding its lane and speed."""
    scene, others = Scene.empty(road, 2), frame[1:][np.isfinite(frame[1:, 0])]
    car = np.zeros(1, VEHICLE)
    for k, name in enumerate(POSE_FIELDS):
        scene.ego[name], scene.objects[name][:, : len(others)] = frame[0, k], others[:, k]
        car[name] = frame[0, k]
    _locate(road.lanes, car)
    scene.objects["id"][:, : len(others)] = np.arange(len(others))
    scene.ego["past"] = scene.objects["past"] = np.nan
    scene.ego["objects"], scene.ego["target_speed"], scene.ego["sight"] = len(others), frame[0, 3], SIGHT
    scene.ego["lane"] = scene.ego["target_lane"] = car["lane"][0]
    table = np.zeros(2, STEP)
    table["executed"][1] = WAIT
    return Steps(scene, table)
