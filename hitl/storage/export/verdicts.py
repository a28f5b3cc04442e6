"""Which recorded decisions have been labelled."""

import numpy as np

from hitl.annotation.flagging.samples import Samples
from hitl.annotation.labels.records import Label
from hitl.envs.steps import Steps
from hitl.storage.frame_index import FrameIndex


def labels_by_decision(steps: Steps, samples: Samples | None, labels: list[Label]) -> dict[tuple[int, int], Label]:
    """The label of each (row, action) of `steps` that has one."""
    if samples is None:
        return {}
    index, by_id, found = FrameIndex(steps), {label.sample_id: label for label in labels}, {}
    for at in np.flatnonzero(samples.imagined_from == samples.judged_at):  # the others start from an imagined scene
        if samples.ids[at] in by_id:
            for row in index.rows(samples.poses[at][samples.judged_at[at]]):
                found[row, int(samples.actions[at])] = by_id[samples.ids[at]]
    return found
