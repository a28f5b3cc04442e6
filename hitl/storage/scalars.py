"""TensorBoard's event files."""

from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from hitl.storage.folder import Round

STAGES = ("practice", "exploration")


def live_log(this: Round, stage: str) -> Path:
    """Named so that they sort in the order of their writing, which is how TensorBoard follows them."""
    return this.root / "tensorboard" / f"events.out.tfevents.{this.number:03}.{STAGES.index(stage) + 1}-{stage}"


class ScalarWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._records = RecordWriter(file)
        self._records.write(Event(file_version="brain.Event:2").SerializeToString())

    def write(self, scalars: Iterable[tuple[str, int, float]]) -> None:
        """Each is a tag, a step and a value."""
        for tag, step, value in scalars:
            summary = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
            self._records.write(Event(step=step, summary=summary).SerializeToString())
        self._records.flush()
