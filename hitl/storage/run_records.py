"""A run's settings, plug-ins, recorded driving and samples."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from hitl.annotation.flagging.samples import Samples
from hitl.annotation.labels.records import Task
from hitl.core.errors import HitlError
from hitl.core.user_code import is_plugin, load_class
from hitl.envs.backends import make_simulator
from hitl.envs.columns import read_table, write_table
from hitl.envs.scenario import Scenario
from hitl.envs.simulator import Simulator
from hitl.envs.steps import STEP, Steps, read_step_table
from hitl.storage.config import Config
from hitl.storage.folder import FORMAT, Folder, reading
from hitl.storage.format_1 import lacks_scenes, with_scenes
from hitl.storage.frame_index import FrameIndex
from hitl.storage.inventory import Inventory
from hitl.storage.plugins import built, require_parts
from hitl.storage.ratings import Ratings
from hitl.storage.scenarios import make_scenario, with_kept_tracks
from hitl.world_model.predictor.rated import RatingModel


def code_named_by(config: Config) -> list[str]:
    """The settings that name code from outside this package and highway-env."""
    traffic = str(config.scenario.config.get("other_vehicles_type", "highway_env.vehicle."))
    named = [spec for spec in config.plugins.model_dump().values() if spec]
    named += [name for name in (config.scenario.name, config.exploration.algorithm) if is_plugin(name)]
    if not traffic.startswith("highway_env.vehicle."):
        named.append(traffic)
    return named


def models_named_by(config: Config) -> list[str]:
    """The pretrained models that are not our defaults. A model's own files can name code."""
    ours, named = ([each.labels.encoder, each.embeddings.image_encoder] for each in (Config(), config))
    return [name for name in named if name not in ours]


class RunRecords:
    """Methods read the folder afresh; attributes keep what they first read."""

    def __init__(self, folder: Folder, trust: bool, parts: dict[str, Any]) -> None:
        self.folder, self.path = folder, folder.path
        self.labels, self.ratings = folder.labels, Ratings(folder.path)
        self._rating_models: dict[str, RatingModel | None] = {"": None}  # by the ratings' digest
        self.inventory = Inventory(folder, bool(parts.get("predictor") or self.config.plugins.predictor))
        self._trust, self._given = trust, parts
        self._parts: dict[str, Any] = {}
        self.require_trust("run code", code_named_by(self.config))
        require_parts(parts)

    @classmethod
    def at(cls, path: Path | str, *, trust: bool = False, **parts: Any) -> Self:
        return cls(Folder(path), trust, parts)

    @property
    def config(self) -> Config:
        return self.folder.config

    def require_trust(self, doing: str, named: list[str]) -> None:
        if named and not self._trust:
            raise HitlError(
                f"{self.path} would {doing} named in its settings: {', '.join(named)}. "
                "If you trust that, add --trust (in Python, trust=True)."
            )

    def _model(self, name: str) -> str:
        """The name of a pretrained model, once it may be loaded."""
        if name in models_named_by(self.config):
            self.require_trust("load a model", [name])
        return name

    @cached_property
    def scenario(self) -> Scenario:
        return make_scenario(with_kept_tracks(self.config.scenario, self.path))

    def part(self, name: str) -> Any:
        """The researcher's own object for one of `Plugins`, or None. A simulator stays a class."""
        if name not in self._parts:
            own, spec = self._given.get(name), getattr(self.config.plugins, name)
            own = load_class(spec) if own is None and spec else own
            self._parts[name] = own if own is None or name == "simulator" else built(name, own)
        return self._parts[name]

    def simulator(self, count: int) -> Simulator:
        if own := self.part("simulator"):
            return built("simulator", own, self.scenario, count)
        return make_simulator(self.scenario, count, self.config.scenario.backend)

    def steps(self, paths: Iterable[Path]) -> Steps | None:
        """The recorded driving in `paths`, joined, or None if there are none."""
        parts = []
        for path in paths:
            with reading(path):
                parts.append(Steps.load(path, self.scenario.road))
        return Steps.concatenate(parts) if parts else None

    def demonstrations(self) -> Steps | None:
        return self.steps(self.folder.demonstration_files())

    def first_driving(self) -> Steps | None:
        """What the run starts from: its demonstrations or, without any, its earliest exploration."""
        folder = self.folder
        return self.steps(folder.demonstration_files() or folder.untrained_files() or folder.explored_files()[:1])

    def step_table(self, paths: Iterable[Path]) -> np.ndarray:
        """The STEP records in `paths`, without their scenes."""
        parts = [np.zeros(0, STEP)]
        for path in paths:
            with reading(path):
                parts.append(read_step_table(path))
        return np.concatenate(parts, dtype=STEP)

    def seen_seeds(self) -> set[int]:
        """Imported demonstrations and guarded driving bring their own seeds, which evaluation must then leave out."""
        files = [file for file in self.folder.demonstration_files() if file.name.startswith("imported-")]
        files += self.folder.guarded_files() + self.folder.counted_files()
        return set(np.unique(self.step_table(files)["episode"]).tolist())

    def exploration(self) -> Steps | None:
        """Real driving: the agent's in finished rounds and in the cockpit, then other learners' behind the guard."""
        return self.steps(self.folder.explored_files() + self.folder.supervision_files() + self.folder.guarded_files())

    def driving(self) -> Steps:
        """The demonstrations and the exploration together."""
        recorded = [steps for steps in (self.demonstrations(), self.exploration()) if steps is not None]
        return Steps.concatenate(recorded) if recorded else Steps.empty(self.scenario.road)

    def samples(self, paths: Iterable[Path] | None = None) -> Samples | None:
        """Everything flagged so far, or what is in `paths`. Files of format 1 are completed in memory only."""
        paths = self.folder.sample_files() if paths is None else list(paths)
        upgraded, parts = self._upgraded_samples(paths), []
        for path in paths:
            with reading(path):
                stored = upgraded[path] if path in upgraded else read_table(path)
                parts.append(Samples.from_arrow(stored, self.scenario.road))
        return Samples.concatenate(parts) if parts else None

    def _upgraded_samples(self, paths: Iterable[Path]) -> dict[Path, pa.Table]:
        """Those of `paths` that are of format 1, as they would be written today."""
        old = {}
        for path in paths:
            with reading(path):
                if lacks_scenes(path):
                    old[path] = read_table(path)
        if not old:
            return {}
        driving = FrameIndex(self.steps(self.folder.driving_files()) or Steps.empty(self.scenario.road))
        return {path: with_scenes(stored, driving) for path, stored in old.items()}

    def upgrade(self) -> None:
        """Bring the folder to today's format. Call this before writing to it.

        Each file is replaced whole by one that holds all that it did, so the run opens at any moment of this.
        """
        if self.folder.manifest["format"] == FORMAT:
            return
        for path, stored in self._upgraded_samples(self.folder.sample_files()).items():
            write_table(path, stored)
        self.inventory.update()
        self.folder.mark_upgraded()

    def tasks(self) -> list[Task]:
        samples = self.samples()
        return [] if samples is None else list(samples.tasks())
