"""What people have shown that they think of moments, by labels or by taking over."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hitl.world_model.facts.moments import Moments

MISSED = 0.05  # the assumed chance that a broken rule is labelled good
SPURIOUS = 0.03  # and that a moment which breaks none is labelled bad
BAD_LABEL, GOOD_LABEL = math.log((1 - MISSED) / SPURIOUS), math.log(MISSED / (1 - SPURIOUS))
EXPLAINED = BAD_LABEL + math.log(10)  # someone who gives a reason has seldom pressed the wrong key


@dataclass(frozen=True, eq=False)
class Judgements:
    """Every array is (moments,)."""

    moments: Moments
    evidence: np.ndarray  # the log odds that each adds to some rule being broken
    categories: np.ndarray  # str
    explanations: np.ndarray  # str or None, of bad moments

    def __len__(self) -> int:
        return len(self.evidence)

    def __getitem__(self, rows: Any) -> "Judgements":
        return Judgements(self.moments[rows], self.evidence[rows], self.categories[rows], self.explanations[rows])

    @property
    def bad(self) -> np.ndarray:
        return self.evidence > 0

    @staticmethod
    def of_labels(
        moments: Moments,
        bad: Sequence[bool] | np.ndarray,
        categories: Sequence[Sequence[str]] | None = None,
        explanations: Sequence[str | None] | None = None,
    ) -> "Judgements":
        bad = np.asarray(bad, bool)
        first = np.array([[*each, "other"][0] for each in categories or [()] * len(bad)], object)
        said = np.where(bad, np.array(explanations or [None] * len(bad), object), None)  # type: ignore[call-overload]
        return Judgements(moments, np.select([said.astype(bool), bad], [EXPLAINED, BAD_LABEL], GOOD_LABEL), first, said)

    @staticmethod
    def unspoken(moments: Moments, evidence: np.ndarray | float, category: str = "other") -> "Judgements":
        count = len(moments)
        return Judgements(moments, np.full(count, evidence), np.full(count, category, object), np.full(count, None))

    @staticmethod
    def concatenate(parts: Sequence["Judgements"]) -> "Judgements":
        arrays = ([getattr(part, name) for part in parts] for name in ("evidence", "categories", "explanations"))
        return Judgements(Moments.concatenate([part.moments for part in parts]), *map(np.concatenate, arrays))
