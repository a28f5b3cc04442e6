"""Records and scenes as Parquet columns, read back by name, so that the records can grow without harm to old files."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hitl.core.files import replacing
from hitl.envs.road import Road
from hitl.envs.scene import OBJECT, Scene
from hitl.envs.words import code_of, text_of

# What a column holds where a file is older than it, or has fewer entries of it. Any other is 0, false or "".
NOT_RECORDED: dict[str, float | str] = {"ego_past": np.nan, "object_past": np.nan}

_WORDS = ("conditions", "description")  # codes in a record, and text in a file

# Every file ever written has these, so one that lacks any is damaged and not old.
_POSE = ("x", "y", "heading", "speed", "length", "width")
_ALWAYS_RECORDED = {
    *("episode", "proposed", "executed", "actor", "reward", "crashed"),
    *(f"ego_{name}" for name in (*_POSE, "lane", "target_lane", "target_speed", "time", "objects")),
    *(f"object_{name}" for name in (*_POSE, "id")),
}


def write_table(path: Path, table: pa.Table) -> None:
    with replacing(path) as partial:
        pq.write_table(table, partial, compression="zstd", write_page_checksum=True)


def read_table(path: Path, columns: list[str] | None = None) -> pa.Table:
    return pq.read_table(path, columns=columns, page_checksum_verification=True)


def record_columns(records: np.ndarray, prefix: str = "") -> dict[str, pa.Array]:
    """One column for each field of a flat array of records."""
    columns = {}
    for name in records.dtype.names or ():
        flat, width = pa.array(records[name].ravel()), int(np.prod(records.dtype[name].shape))
        if name in _WORDS:
            codes, places = np.unique(records[name], return_inverse=True)
            flat = pa.array([text_of(code) for code in codes], pa.string()).take(places)
        columns[prefix + name] = pa.FixedSizeListArray.from_arrays(flat, width) if width > 1 else flat
    return columns


def fill_records(records: np.ndarray, stored: pa.Table, prefix: str = "") -> None:
    """Set each field of the zeroed `records` from its column. Columns that are no longer fields are passed over."""
    for name in records.dtype.names or ():
        key = prefix + name
        if key in NOT_RECORDED:
            records[name] = NOT_RECORDED[key]
        if key not in stored.column_names:
            if key in _ALWAYS_RECORDED:
                raise ValueError(f"it has no column {key}")
            continue
        column = stored[key].combine_chunks()
        while pa.types.is_nested(column.type):
            column = column.flatten()
        if name in _WORDS:
            texts = column.dictionary_encode()
            column = pa.array([code_of(text) for text in texts.dictionary.to_pylist()], pa.int32()).take(texts.indices)
        values, shape = column.to_numpy(zero_copy_only=False), records.dtype[name].shape
        if not shape:
            records[name] = values.reshape(len(records))
        elif len(records):
            values = values.reshape(len(records), -1, *shape[1:])[:, : shape[0]]
            records[name][:, : values.shape[1]] = values


def scene_columns(scene: Scene) -> dict[str, pa.Array]:
    """`ego_*`, and `object_*` as one list a row."""
    offsets = np.r_[0, np.cumsum(scene.ego["objects"])].astype(np.int32)
    objects = record_columns(scene.objects[scene.visible], "object_")
    lists = {name: pa.ListArray.from_arrays(offsets, flat) for name, flat in objects.items()}
    return {**record_columns(scene.ego, "ego_"), **lists}


def read_scene(stored: pa.Table, road: Road) -> Scene:
    scene = Scene.empty(road, len(stored))
    fill_records(scene.ego, stored, "ego_")
    seen = np.zeros(scene.visible.sum(), OBJECT)
    fill_records(seen, stored, "object_")
    scene.objects[scene.visible] = seen
    scene.check()
    return scene
