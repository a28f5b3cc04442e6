"""The TensorBoard curves that need finished rounds. Those of `hitl.training.curves` are written as they happen."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hitl.core.files import replacing
from hitl.storage.folder import read_json
from hitl.storage.phases import Phase, learning_curves, of_kind
from hitl.storage.run import StoredRun
from hitl.storage.scalars import ScalarWriter, live_log

PER_ROUND = ("labels", "crashes", "overrides", "oracle_queries", "imagined_steps")
EVALUATED = ("crash_rate", "success_rate", "mean_return", "mean_speed", "override_rate")


def write_tensorboard(run: StoredRun, phases: list[Phase]) -> None:
    """Write every scalar against real exploration decisions. No clock time is stored."""
    with replacing(run.path / "tensorboard" / "events.out.tfevents.hitl") as partial, partial.open("wb") as file:
        ScalarWriter(file).write(sorted(_scalars(phases), key=lambda scalar: scalar[1]))


def _scalars(phases: list[Phase]) -> Iterator[tuple[str, int, Any]]:
    rounds, curves = of_kind(phases, "exploration"), learning_curves(phases)
    for phase, step in zip(rounds, np.cumsum([len(phase.rows) for phase in rounds]).tolist(), strict=True):
        assert phase.round is not None
        for name in ["return"] if live_log(phase.round, "exploration").exists() else curves:
            points = zip(*(each.tolist() for each in curves[name]), strict=True)
            yield from ((f"exploration/{name}", at, value) for at, value in points if 0 <= step - at < len(phase.rows))
        figures, evaluation = read_json(phase.round.file("round.json")), phase.round.file("evaluation.json")
        yield from ((f"round/{name}", step, figures[name]) for name in PER_ROUND)
        for row in read_json(evaluation)["evaluation"] if evaluation.exists() else []:
            driver = f"{row['policy']}, gate {row['gate']}, {row['backend']}"
            yield from ((f"evaluation_{name}/{driver}", step, row[name]) for name in EVALUATED)
