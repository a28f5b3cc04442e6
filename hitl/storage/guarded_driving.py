"""Keeping what a guard drove for someone's own learner, as part of a run's exploration."""

import os
import secrets
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from hitl.core.errors import HitlError
from hitl.envs.columns import record_columns, write_table
from hitl.envs.highway.identity import same_traffic
from hitl.envs.sensor import Noise
from hitl.envs.steps import Steps
from hitl.storage.folder import COUNTED, GUARDED
from hitl.storage.run import StoredRun

# Decisions of one guard that keep their scenes. A scene takes 3 kB once loaded, and a learner may drive millions.
KEPT_WHOLE = 100_000


class GuardedDriving:
    """One guard's `Keeper`. Its files have names of their own, so guards and commands can work side by side."""

    def __init__(self, run: StoredRun) -> None:
        self._run, self._root, self.road = run, run.path.resolve(), run.scenario.road
        self._name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"
        self._files = self._decisions = 0
        if not os.access(self._root, os.W_OK):
            raise HitlError(f"Nothing can be recorded in {run.path}, which cannot be written. Record into a copy.")

    def require_suitable(self, stock: Any) -> None:
        """The run fits its world model and earns its margins on all of its driving, so that must be of one kind."""
        own, name = self._run.scenario, self._run.config.scenario.name
        if own.driver is not None or own.noise != Noise() or self._run.part("simulator"):
            raise HitlError(
                f"{self._run.path} has its own traffic constants, sensor noise or simulator, which a guarded "
                "environment lacks, so it cannot learn from that driving. Guard without record=True."
            )
        if not same_traffic(stock, own.template):
            raise HitlError(
                f"{self._run.path} records only in its own traffic, which is {name} with the settings in its "
                "config.toml. Make the environment with those, or guard it without record=True."
            )
        if own.template.config.get("stretch") == "by_seed" and stock.config["stretch"] != "training":
            raise HitlError(
                f"{self._run.path} keeps a stretch of its tracks for evaluation. To record, make the environment with "
                'the setting stretch = "training".'
            )
        self._run.upgrade()

    def save(self, steps: Steps) -> None:
        """Past KEPT_WHOLE, a falling share of episodes keep their scenes, crashes first. The others still count."""
        self._files, self._decisions = self._files + 1, self._decisions + len(steps.decisions)
        first, closing = steps.bounds.T
        order = np.lexsort(
            (np.random.default_rng(self._files).random(len(first)), ~steps.table["crashed"][closing - 1])
        )
        whole = np.zeros(len(first), bool)
        whole[order[: int(np.ceil(len(first) * KEPT_WHOLE / self._decisions))]] = True
        rows, name = np.repeat(whole, closing + 1 - first), f"{self._name}-{self._files:05}.parquet"
        Steps(steps.scene[rows], steps.table[rows]).save(self._root / GUARDED / name)
        if not rows.all():
            write_table(self._root / COUNTED / name, pa.table(record_columns(steps.table[~rows])))
