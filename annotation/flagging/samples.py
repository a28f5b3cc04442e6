"""Flagged samples, with all that is needed to show them and to learn from their labels."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hitl.annotation.labels.records import Task
from hitl.core.files import replacing
from hitl.envs.render.clips import Clip
from hitl.envs.road import Road
from hitl.world_model.facts.measures import FACTS
from hitl.world_model.language.descriptions import NAMES, describe

CLIP_OBJECTS = 16  # the nearest are kept
POSE = (1 + CLIP_OBJECTS, 6)  # the shape of one frame


@dataclass(frozen=True, eq=False)
class Samples:
    """Actions to be judged, most informative first. Every array is (samples,)."""

    road: Road
    ids: np.ndarray  # str
    rows: np.ndarray  # of the `Steps` that they were flagged in
    actions: np.ndarray
    facts: np.ndarray  # FACTS just after the action
    collision: np.ndarray  # see `Futures`
    predicted: np.ndarray  # the action was not taken
    why: np.ndarray  # str: why it was flagged
    judged_at: np.ndarray  # the frame of the clip at which the action is taken
    imagined_from: np.ndarray  # the last frame that really happened
    poses: np.ndarray  # of arrays, (frames, *POSE)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> "Samples":
        """The samples picked by a slice, index array or mask."""
        return Samples(self.road, *(getattr(self, name)[rows] for name in _COLUMNS))

    def clip(self, index: int) -> Clip:
        road, judged_at, predicted = self.road, int(self.judged_at[index]), bool(self.predicted[index])
        caption = "The lead-up is imagined too" if predicted and self.imagined_from[index] < judged_at else ""
        action = road.actions[self.actions[index]]
        return Clip(road.markings, self.poses[index].astype(float), road.period, action, judged_at, predicted, caption)

    def judged_poses(self) -> np.ndarray:
        """(samples, 2, *POSE): at the judged decision and at the next."""
        return np.array([poses[at : at + 2] for poses, at in zip(self.poses, self.judged_at, strict=True)])

    def tasks(self) -> list[Task]:
        return [
            Task(
                sample_id=str(self.ids[index]),
                summary=describe(facts),
                action=self.road.actions[self.actions[index]],
                why_flagged=str(self.why[index]),
                predicted=bool(self.predicted[index]),
                facts=dict(zip(NAMES, facts.tolist(), strict=True)),
                clip=partial(self.clip, index),
            )
            for index, facts in enumerate(self.facts)
        ]

    @staticmethod
    def concatenate(parts: Sequence["Samples"]) -> "Samples":
        return Samples(parts[0].road, *(np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS))

    def save(self, path: Path) -> None:
        """Write Parquet: one column for each array and each fact, and the poses as one flat list a row."""
        columns = {name: getattr(self, name) for name in _PLAIN} | {name: self.facts[name] for name in NAMES}
        columns["poses"] = pa.array([poses.ravel() for poses in self.poses], pa.list_(pa.float32()))
        with replacing(path) as unfinished:
            pq.write_table(pa.table(columns), unfinished, compression="zstd", write_page_checksum=True)

    @staticmethod
    def load(path: Path, road: Road) -> "Samples":
        stored = pq.read_table(path, page_checksum_verification=True)
        facts = np.zeros(len(stored), FACTS)
        for name in NAMES:
            facts[name] = stored[name].to_numpy()
        poses = np.fromiter((flat.reshape(-1, *POSE) for flat in stored["poses"].to_numpy()), object)
        return Samples(road, facts=facts, poses=poses, **{name: stored[name].to_numpy() for name in _PLAIN})


_COLUMNS = [column.name for column in fields(Samples)[1:]]
_PLAIN = [name for name in _COLUMNS if name not in ("facts", "poses")]
