"""What the ego can know. Agents, world models, predictors, gates and oracles see this and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hitl.envs.kernel.state import MAX_ROUTE, PLAN_FIELDS, POSE_FIELDS, record
from hitl.envs.road import Road

SIGHT = 200.0  # m, in every direction
MAX_OBJECTS = 40  # the nearest are kept
HISTORY = 7  # earlier decisions
X, Y, HEADING, SPEED = range(4)  # the columns of `past`

_PAST = f"({HISTORY},4)f4"  # most recent first; NaN where the object was not seen
# `conditions` and `description` are codes from `words.py`. A thing that is `intangible` cannot be hit.
EGO = record(
    **POSE_FIELDS, **PLAN_FIELDS, time="f8", sight="f4", past=_PAST, objects="i4", conditions="i4", crashed="?"
)
OBJECT = record(**dict.fromkeys(POSE_FIELDS, "f4"), past=_PAST, id="i4", description="i4", intangible="?")


@dataclass(frozen=True, eq=False)
class Scene:
    """A batch of moments on one road."""

    road: Road
    ego: np.ndarray  # (batch,) EGO
    objects: np.ndarray  # (batch, MAX_OBJECTS) OBJECT, nearest first; the first ego["objects"] of a row are real

    def __len__(self) -> int:
        return len(self.ego)

    def __getitem__(self, rows: Any) -> "Scene":
        """The moments picked by an index, slice, index array or mask, still as a batch."""
        if isinstance(rows, slice) and rows.step is None:
            return Scene(self.road, self.ego[rows], self.objects[rows])
        index = np.atleast_1d(np.arange(len(self))[rows])
        return Scene(self.road, self.ego.take(index), self.objects.take(index, axis=0))

    @property
    def visible(self) -> np.ndarray:
        """(batch, MAX_OBJECTS): which object slots are filled."""
        return np.arange(MAX_OBJECTS) < self.ego["objects"][:, None]

    def check(self) -> None:
        """Refuse indices that point outside the road. Kernels trust them, and a file may hold anything."""
        ego, lanes = self.ego, len(self.road.lanes)
        ranges = {"lane": lanes, "target_lane": lanes, "route": lanes, "objects": MAX_OBJECTS + 1}
        for name, top in {**ranges, "route_at": MAX_ROUTE + 1, "route_end": MAX_ROUTE + 1}.items():
            if ((ego[name] < 0) | (ego[name] >= top)).any():
                raise ValueError(f"the ego's {name} does not fit this road")

    @staticmethod
    def empty(road: Road, batch: int) -> "Scene":
        return Scene(road, np.zeros(batch, EGO), np.zeros((batch, MAX_OBJECTS), OBJECT))

    @staticmethod
    def concatenate(scenes: Sequence["Scene"]) -> "Scene":
        # As bytes: NumPy copies records field by field, many times slower.
        ego = np.concatenate([scene.ego.view(np.uint8) for scene in scenes]).view(EGO)
        objects = np.concatenate([scene.objects.view(np.uint8).ravel() for scene in scenes]).view(OBJECT)
        return Scene(scenes[0].road, ego, objects.reshape(-1, MAX_OBJECTS))
