"""Which recorded decisions have been labelled."""

from collections import defaultdict

import numpy as np

from hitl.annotation.flagging.samples import Samples
from hitl.annotation.labels.records import Label
from hitl.envs.steps import Steps


def labels_by_decision(steps: Steps, samples: Samples | None, labels: list[Label]) -> dict[tuple[int, int], Label]:
    """The label of each (row, action) of `steps` that has one.

    A sample is found by the scene it shows. Its row number would not do: rows shift as demonstrations are added.
    """
    if samples is None:
        return {}
    rows_at = defaultdict(list)
    for row, place in zip(steps.decisions.tolist(), _places(steps), strict=True):
        rows_at[place].append(row)
    by_id, found = {label.sample_id: label for label in labels}, {}
    for at in np.flatnonzero(samples.imagined_from == samples.judged_at):  # the others start from an imagined scene
        frame = samples.poses[at][samples.judged_at[at]]
        for row in rows_at[tuple(frame[0, :2].tolist())] if samples.ids[at] in by_id else []:
            if _shows(frame, steps, row):
                found[row, int(samples.actions[at])] = by_id[samples.ids[at]]
    return found


def _places(steps: Steps) -> list[tuple[float, float]]:
    ego = steps.scene.ego[steps.decisions]
    return list(zip(*(ego[axis].astype(np.float32).tolist() for axis in "xy"), strict=True))


def _shows(frame: np.ndarray, steps: Steps, row: int) -> bool:
    """On some roads the ego starts every episode in the same place, so the traffic must match too."""
    others, seen = frame[1:][np.isfinite(frame[1:, 0])], steps.scene.objects[row, : steps.scene.ego["objects"][row]]
    return bool(np.isin(others[:, 0], seen["x"]).all() and np.isin(others[:, 1], seen["y"]).all())
