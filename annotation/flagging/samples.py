"""Flagged samples, with the clips that show them and the scenes from which their facts are derived."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hitl.annotation.labels.records import Task
from hitl.envs.columns import read_table, write_table
from hitl.envs.render.clips import Clip
from hitl.envs.road import Road
from hitl.envs.scene import Scene
from hitl.envs.simulator import WAIT
from hitl.envs.steps import LEAD_UP, STEP, TRACK_DECISIONS, Steps
from hitl.envs.track import track_of, words_of
from hitl.world_model.facts.measures import FACTS, observed_facts
from hitl.world_model.facts.moments import Moments
from hitl.world_model.language.descriptions import NAMES, describe

CLIP_OBJECTS = 16  # the nearest are kept
POSE = (1 + CLIP_OBJECTS, 6)  # the shape of one frame
SAME_PLACE = 0.01  # m


@dataclass(frozen=True, eq=False)
class Samples:
    """Actions to be judged, most informative first. Every array is (samples,)."""

    steps: Steps  # an episode for each sample: what led up to the judged decision, that one, and the scene after it
    ids: np.ndarray  # str
    rows: np.ndarray  # of the `Steps` that they were flagged in
    actions: np.ndarray
    collision: np.ndarray  # see `Futures`
    predicted: np.ndarray  # the action was not taken
    why: np.ndarray  # str: why it was flagged
    judged_at: np.ndarray  # the frame of the clip at which the action is taken
    imagined_from: np.ndarray  # the last frame that really happened
    poses: np.ndarray  # of arrays, (frames, *POSE)
    stored_facts: np.ndarray  # FACTS that format 1 measured on more than it kept of the scenes; otherwise NaN

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> "Samples":
        """The samples picked by a slice, index array or mask."""
        return Samples(self.steps.episodes(rows), *(getattr(self, name)[rows] for name in _ARRAYS))

    @property
    def road(self) -> Road:
        return self.steps.scene.road

    @cached_property
    def facts(self) -> np.ndarray:
        """FACTS just after each action."""
        after = self.steps.bounds[:, 1]
        facts = observed_facts(self.steps.scene[after - 1], self.steps.scene[after], self.actions)
        for name in NAMES:
            np.copyto(facts[name], self.stored_facts[name], where=~np.isnan(self.stored_facts[name]))
        return facts

    @property
    def moments(self) -> Moments:
        return Moments(Moments.of_steps(self.steps, self.steps.bounds[:, 1] - 1).scene, self.facts)

    def clip(self, index: int) -> Clip:
        """All that the sample's steps hold, with the frames of `poses` that come before and after those."""
        stored, at = self.poses[index], int(self.judged_at[index])
        clip = self.steps.clip(int(self.steps.bounds[index, 1]) - 1)
        same = (np.abs(clip.poses[-2, :, None, :2] - stored[at, :, :2]) < SAME_PLACE).all(axis=2)
        columns, stored_columns = np.nonzero(same)
        wider = np.full((len(stored), *clip.poses.shape[1:]), np.nan)
        wider[:, columns] = stored[:, stored_columns]
        earlier, later = wider[: max(at - clip.judged_at, 0)], wider[at + 2 :]
        frames = np.pad(np.arange(len(clip.poses)), (len(earlier), len(later)), "edge")
        imagined = (at - int(self.imagined_from[index])) * clip.period
        return replace(
            clip,
            poses=np.concatenate([earlier, clip.poses, later]),
            judged_at=clip.judged_at + len(earlier),
            predicted=bool(self.predicted[index]),
            caption=f"The lead-up is imagined too, for the last {imagined:.2g} s" if imagined else "",
            fast_for=max(clip.judged_at * clip.period - LEAD_UP, 0.0),
            descriptions=np.asarray(clip.descriptions)[frames],
            conditions=tuple(clip.conditions[frame] for frame in frames),
        )

    def judged_poses(self) -> np.ndarray:
        """(samples, 2, *POSE): at the judged decision and at the next."""
        return np.array([poses[at : at + 2] for poses, at in zip(self.poses, self.judged_at, strict=True)])

    def intangible(self) -> np.ndarray:
        """(samples, POSE[0]): which of the `judged_poses` are of things that cannot be hit."""
        scene = self.steps.scene[self.steps.bounds[:, 1] - 1]
        places = np.stack([scene.objects["x"], scene.objects["y"]], axis=-1)
        same = (np.abs(self.judged_poses()[:, 0, :, None, :2] - places[:, None]) < SAME_PLACE).all(axis=3)
        return np.asarray((same & (scene.objects["intangible"] & scene.visible)[:, None]).any(axis=2))

    def tasks(self) -> list[Task]:
        tracks = [track_of(self.steps, closing - 1) for closing in self.steps.bounds[:, 1].tolist()]
        return [
            Task(
                sample_id=str(self.ids[index]),
                summary=f"{describe(facts)} {words_of(tracks[index])}".strip(),
                action=self.road.actions[self.actions[index]],
                why_flagged=str(self.why[index]),
                predicted=bool(self.predicted[index]),
                facts=dict(zip(NAMES, facts.tolist(), strict=True)),
                clip=partial(self.clip, index),
                track=tracks[index],
            )
            for index, facts in enumerate(self.facts)
        ]

    @staticmethod
    def concatenate(parts: Sequence["Samples"]) -> "Samples":
        arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS)
        return Samples(Steps.concatenate([part.steps for part in parts]), *arrays)

    def save(self, path: Path) -> None:
        """Write Parquet, one row a sample. Its poses are one flat list, and its steps a list of records."""
        columns = {name: getattr(self, name) for name in _PLAIN}
        columns["poses"] = pa.array([poses.ravel() for poses in self.poses], pa.list_(pa.float32()))
        columns["steps"] = steps_column(self.steps)
        columns |= {name: self.stored_facts[name] for name in NAMES if not np.isnan(self.stored_facts[name]).all()}
        write_table(path, pa.table(columns))

    @staticmethod
    def load(path: Path, road: Road) -> "Samples":
        return Samples.from_arrow(read_table(path), road)

    @staticmethod
    def from_arrow(stored: pa.Table, road: Road) -> "Samples":
        steps = Steps.from_arrow(pa.Table.from_struct_array(stored["steps"].combine_chunks().flatten()), road)
        if len(steps.bounds) != len(stored):
            raise ValueError("its samples and their steps do not match")
        facts = unknown_facts(len(stored))
        for name in set(NAMES) & set(stored.column_names) - {*_ARRAYS, "steps"}:
            facts[name] = stored[name].to_numpy()
        plain = {name: stored[name].to_numpy() for name in _PLAIN}
        return Samples(steps, poses=clip_poses(stored), stored_facts=facts, **plain)


_ARRAYS = [column.name for column in fields(Samples)[1:]]
_PLAIN = [name for name in _ARRAYS if name not in ("stored_facts", "poses")]


def unknown_facts(count: int) -> np.ndarray:
    return np.full(count, np.nan, FACTS)


def clip_poses(stored: pa.Table) -> np.ndarray:
    """`Samples.poses`, from a file's table."""
    return np.fromiter((flat.reshape(-1, *POSE) for flat in stored["poses"].to_numpy()), object)


def steps_column(steps: Steps) -> pa.Array:
    """One list of records for each episode."""
    offsets = np.r_[0, steps.bounds[:, 1] + 1].astype(np.int32)
    table = steps.to_arrow()
    records = pa.StructArray.from_arrays([column.combine_chunks() for column in table.columns], table.column_names)
    return pa.ListArray.from_arrays(offsets, records)


def sample_episode(steps: Steps, row: int, imagined: Sequence[tuple[int, Scene]] = ()) -> Steps:
    """What a sample keeps: the decisions up to that in `row`, and what followed it.

    `imagined` pairs of an action and the scene after it take the place of that decision. The last is the judged one.
    """
    first, _ = steps.episode_of(row)
    detour = max(len(imagined) - 1, 0)
    real = slice(max(first, row - max(TRACK_DECISIONS - detour, 0)), row + 1)
    outcomes = [scene for _, scene in imagined] or [steps.scene[row + 1 : row + 2]]
    scene = Scene.concatenate([steps.scene[real], *outcomes])
    table = np.zeros(len(scene), STEP)
    table["episode"], table["risk"], table["executed_risk"] = steps.table["episode"][row], np.nan, np.nan
    recorded = len(table) - 1 - len(imagined)
    table[:recorded] = steps.table[real][:recorded]
    table["proposed"][recorded:] = table["executed"][recorded:] = [*(action for action, _ in imagined), WAIT]
    return Steps(scene[-TRACK_DECISIONS - 2 :], table[-TRACK_DECISIONS - 2 :])
