"""TensorBoard logs. They are derived from the run's files, so stopping and resuming leaves no trace in them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from hitl.core.files import replacing
from hitl.storage.folder import read_json
from hitl.storage.phases import Phase, learning_curves, of_kind
from hitl.storage.run import StoredRun

PER_ROUND = ("labels", "crashes", "overrides", "oracle_queries", "imagined_steps")
EVALUATED = ("crash_rate", "success_rate", "mean_return", "mean_speed", "override_rate")


def write_tensorboard(run: StoredRun, phases: list[Phase]) -> None:
    """Write every scalar against real exploration decisions. No clock time is stored."""
    with replacing(run.path / "tensorboard" / "events.out.tfevents.hitl") as partial, partial.open("wb") as file:
        records = RecordWriter(file)
        records.write(Event(file_version="brain.Event:2").SerializeToString())
        for tag, step, value in sorted(_scalars(phases), key=lambda scalar: scalar[1]):
            summary = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
            records.write(Event(step=step, summary=summary).SerializeToString())


def _scalars(phases: list[Phase]) -> Iterator[tuple[str, int, Any]]:
    for name, (steps, values) in learning_curves(phases).items():
        yield from ((f"exploration/{name}", *point) for point in zip(steps.tolist(), values.tolist(), strict=True))
    rounds = of_kind(phases, "exploration")
    for phase, step in zip(rounds, np.cumsum([len(phase.rows) for phase in rounds]).tolist(), strict=True):
        assert phase.round is not None
        figures, evaluation = read_json(phase.round.file("round.json")), phase.round.file("evaluation.json")
        yield from ((f"round/{name}", step, figures[name]) for name in PER_ROUND)
        for row in read_json(evaluation)["evaluation"] if evaluation.exists() else []:
            driver = f"{row['policy']}, gate {row['gate']}, {row['backend']}"
            yield from ((f"evaluation_{name}/{driver}", step, row[name]) for name in EVALUATED)
