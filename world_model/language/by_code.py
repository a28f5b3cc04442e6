"""A table with a row for each description or conditions, which kernels index by its code."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hitl.envs.words import known_texts


class ByCode:
    """A row is worked out when its code is first met. That of no words stays `blank`."""

    def __init__(self, blank: np.ndarray, work_out: Callable[[np.ndarray], Any]) -> None:
        self._table, self._done, self._work_out = blank[None].copy(), np.ones(1, bool), work_out

    def filled_for(self, *codes: np.ndarray) -> np.ndarray:
        if (more := known_texts() - len(self._done)) > 0:
            self._table = np.concatenate([self._table, np.zeros((more, *self._table.shape[1:]), self._table.dtype)])
            self._done = np.pad(self._done, (0, more))
        for met in codes:
            if len(new := np.unique(met[~self._done[met]])):
                self._table[new], self._done[new] = self._work_out(new), True
        return self._table
