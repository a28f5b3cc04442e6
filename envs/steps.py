"""Recorded driving: every decision, with the scene it was taken in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hitl.envs.columns import fill_records, read_scene, read_table, record_columns, scene_columns, write_table
from hitl.envs.kernel.state import POSE_FIELDS, record
from hitl.envs.render.clips import Clip
from hitl.envs.road import Road
from hitl.envs.scene import Scene
from hitl.envs.simulator import WAIT
from hitl.envs.words import text_of

# Who chose the executed action. An oracle is simulated; a person is real, and so is a recorded driver.
ACTORS = ("agent", "gate", "oracle", "person", "recorded")
AGENT, GATE, ORACLE, PERSON, RECORDED = range(len(ACTORS))

TRACK_DECISIONS = 6  # shown before a judged one, where the episode has so many
LEAD_UP = 2.0  # s of a clip before its judged decision, at least

STEP = record(
    episode="i8",  # its seed
    proposed="i8",  # see `controls.py` for continuous actions
    executed="i8",  # WAIT in an episode's closing row, which only holds the last scene
    actor="i1",
    asked="?",  # the oracle was queried
    objected="?",  # and took over, as they saw the proposal as unsafe
    risk="f4",  # of the proposed action; NaN where nothing scored it
    executed_risk="f4",
    reward="f4",
    crashed="?",
    success="?",
    ended="?",  # by itself, not because recording stopped
    order="i8",  # when, among the decisions recorded with it
)


@dataclass(frozen=True, eq=False)
class Steps:
    """Whole episodes, one after another. Row `i + 1` holds the scene that followed the decision in row `i`."""

    scene: Scene
    table: np.ndarray  # (rows,) STEP

    @cached_property
    def decisions(self) -> np.ndarray:
        """The rows that are decisions and not closing rows."""
        return np.flatnonzero(self.table["executed"] != WAIT)

    @cached_property
    def bounds(self) -> np.ndarray:
        """(episodes, 2): each episode's first row and its closing row."""
        closing = np.flatnonzero(self.table["executed"] == WAIT)
        return np.column_stack([np.r_[0, closing + 1][:-1], closing])

    def episode_of(self, row: int) -> tuple[int, int]:
        first, closing = self.bounds[np.searchsorted(self.bounds[:, 1], row)]
        return int(first), int(closing)

    def poses(self, rows: Sequence[int], ids: np.ndarray | None = None) -> np.ndarray:
        """The poses of `clip_of` these rows."""
        return clip_of(self.scene[np.asarray(rows)], ids).poses

    def clip(self, row: int, before: float | None = None, after: float = 2.0, caption: str = "") -> Clip:
        """What happened from `before` seconds before the decision in `row` until `after` seconds after it.

        By default it starts where the decision's track does, or earlier if that is under two seconds before.
        """
        road, (first, closing) = self.scene.road, self.episode_of(row)
        if before is None:
            before = max(TRACK_DECISIONS * road.period, LEAD_UP)
        start, stop = max(first, row - round(before / road.period)), min(closing, row + round(after / road.period))
        action = road.actions[self.table["executed"][row]] if row < closing else ""
        return replace(clip_of(self.scene[start : stop + 1]), action=action, judged_at=row - start, caption=caption)

    @staticmethod
    def empty(road: Road) -> "Steps":
        return Steps(Scene.empty(road, 0), np.zeros(0, STEP))

    @staticmethod
    def concatenate(parts: Sequence["Steps"]) -> "Steps":
        tables, done = [part.table.copy() for part in parts], 0
        for table, part in zip(tables, parts, strict=True):
            table["order"] += done
            done += len(part.decisions)
        joined = np.concatenate(tables, dtype=STEP)
        return Steps(Scene.concatenate([part.scene for part in parts]), joined)

    def episodes(self, picked: Any) -> "Steps":
        """The episodes picked by a slice, index array or mask."""
        rows = np.array([row for first, closing in self.bounds[picked] for row in range(first, closing + 1)], int)
        return Steps(self.scene[rows], self.table[rows])

    def save(self, path: Path) -> None:
        write_table(path, self.to_arrow())

    @staticmethod
    def load(path: Path, road: Road) -> "Steps":
        return Steps.from_arrow(read_table(path), road)

    def to_arrow(self) -> pa.Table:
        """The columns of STEP, `ego_*`, and `object_*` as one list a row."""
        scene = Scene.concatenate([self.scene])
        later = np.setdiff1d(np.arange(len(scene)), self.bounds[:, 0])  # their history is in the rows before them
        scene.ego["past"][later] = scene.objects["past"][later] = np.nan
        return pa.table({**record_columns(self.table), **scene_columns(scene)})

    @staticmethod
    def from_arrow(stored: pa.Table, road: Road) -> "Steps":
        """Read what any version wrote. `hitl.envs.columns` says what becomes of fields that it lacks."""
        table = np.zeros(len(stored), STEP)
        fill_records(table, stored)
        steps = Steps(read_scene(stored, road), table)
        steps._rebuild_history()
        return steps

    def _rebuild_history(self) -> None:
        """Fill `past` from each episode's own rows, so that it is as long as this version keeps it."""
        first, closing = self.bounds.T
        for step in range(1, int((closing - first).max(initial=0)) + 1):
            rows = (first + step)[first + step <= closing]
            before, now = self.scene[rows - 1], self.scene[rows]
            self.scene.ego["past"][rows] = _history_after(before.ego)
            same = now.objects["id"][:, :, None] == before.objects["id"][:, None, :]
            same &= before.visible[:, None, :]
            past = np.take_along_axis(_history_after(before.objects), same.argmax(axis=2)[..., None, None], axis=1)
            past[~same.any(axis=2)] = np.nan
            past[~now.visible] = 0
            self.scene.objects["past"][rows] = past


def clip_of(scene: Scene, ids: np.ndarray | None = None) -> Clip:
    """Successive moments of one episode. It shows the ego, then the objects `ids`, or all that appear."""
    ids = np.unique(scene.objects["id"][scene.visible]) if ids is None else ids
    frame, slot, column = np.nonzero((scene.objects["id"][:, :, None] == ids) & scene.visible[:, :, None])
    poses = np.full((len(scene), 1 + len(ids), len(POSE_FIELDS)), np.nan)
    for k, name in enumerate(POSE_FIELDS):
        poses[:, 0, k], poses[frame, 1 + column, k] = scene.ego[name], scene.objects[name][frame, slot]
    descriptions = np.full(poses.shape[:2], "", object)
    descriptions[frame, 1 + column] = [text_of(code) for code in scene.objects["description"][frame, slot].tolist()]
    return Clip(
        scene.road.markings,
        poses,
        scene.road.period,
        descriptions=descriptions,
        conditions=tuple(text_of(code) for code in scene.ego["conditions"].tolist()),
        intangible=tuple(np.unique(1 + column[scene.objects["intangible"][frame, slot]]).tolist()),
    )


def read_step_table(path: Path) -> np.ndarray:
    """What a file of steps holds for counting, without loading its scenes."""
    stored = read_table(path, ["episode", "proposed", "executed", "actor", "asked", "reward", "crashed"])
    table = np.zeros(len(stored), STEP)
    fill_records(table, stored)
    return table


def _history_after(records: np.ndarray) -> np.ndarray:
    """The `past` of these EGO or OBJECT records one decision later."""
    latest = np.stack([records[name] for name in ("x", "y", "heading", "speed")], axis=-1)
    return np.concatenate([latest[..., None, :], records["past"][..., :-1, :]], axis=-2)


class Recorder:
    """Collects decisions from a batch of episodes in the order they happen, and sorts them into `Steps`."""

    def __init__(self) -> None:
        self._scenes: list[Scene] = []
        self._tables: list[np.ndarray] = []
        self.count = 0  # decisions so far

    def add(self, scene: Scene, columns: Mapping[str, np.ndarray | float]) -> None:
        """Record a decision in each moment of `scene`. `columns` are fields of STEP."""
        table = np.zeros(len(scene), STEP)
        table["risk"] = table["executed_risk"] = np.nan
        for name, values in columns.items():
            table[name] = values
        decided = table["executed"] != WAIT
        table["order"] = self.count + np.cumsum(decided) - decided
        self.count += int(decided.sum())
        self._scenes.append(scene)
        self._tables.append(table)

    def close(self, scene: Scene, episodes: np.ndarray) -> None:
        """Record the last scene of `episodes`."""
        self.add(scene, {"episode": episodes, "proposed": WAIT, "executed": WAIT})

    def copy(self) -> "Recorder":
        twin = Recorder()
        twin._scenes, twin._tables, twin.count = self._scenes.copy(), self._tables.copy(), self.count
        return twin

    def take(self, running: np.ndarray) -> Steps:
        """Hand over the closed episodes, and keep only those that are `running`."""
        steps = self.steps()
        kept = np.isin(steps.table["episode"], running)
        self._scenes, self._tables = [steps.scene[kept]], [steps.table[kept]]
        table = steps.table[~kept]
        table["order"] = np.searchsorted(np.sort(table["order"][table["executed"] != WAIT]), table["order"])
        return Steps(steps.scene[~kept], table)

    def steps(self) -> Steps:
        """What has been recorded. Close every episode first."""
        table = np.concatenate(self._tables, dtype=STEP)
        order = np.argsort(table["episode"], kind="stable")
        return Steps(Scene.concatenate(self._scenes)[order], table[order])
