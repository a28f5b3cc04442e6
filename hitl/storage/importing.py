"""`import_demonstrations`: a Minari dataset's episodes as a run's demonstrations."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.steps import Steps
from hitl.gating.metrics import counts
from hitl.storage.config import given_tables, merged, parse, preset_settings
from hitl.storage.folder import Folder
from hitl.storage.minari_reader import Dataset, read_dataset
from hitl.storage.opening import open_run
from hitl.storage.replay import verify
from hitl.storage.run import StoredRun
from hitl.storage.run_records import code_named_by
from hitl.storage.scenarios import with_kept_tracks


def import_demonstrations(
    path: Path | str,
    dataset: Path | str,
    *,
    preset: str | None = None,
    config: Path | str | Mapping[str, Any] | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """As `hitl import`. A new run takes the dataset's scenario, and has no simulated demonstrations."""
    tables = given_tables(config)
    settings, data = merged(preset_settings(preset or "default"), tables), read_dataset(dataset)
    if Folder.is_run(Path(path)):
        settings.pop("demonstration", None)
        chosen = open_run(StoredRun, Path(path), settings, trust).config
    else:
        settings = _new_settings(data, settings, trust)
        chosen = parse(settings)
    verified = verify(
        data, with_kept_tracks(chosen.scenario, Path(path)) if Folder.is_run(Path(path)) else chosen.scenario
    )
    run = open_run(StoredRun, Path(path), settings, trust)
    run.upgrade()
    file = _store(verified.episodes, run.folder)
    figures = counts(Steps.concatenate(verified.episodes))
    told = {name: figures[name] for name in ("episodes", "steps", "crashes")}
    return told | {"file": file and str(file), "skipped": dict(verified.skipped), "checked": verified.checked}


def _new_settings(data: Dataset, given: Mapping[str, Any], trust: bool) -> dict[str, Any]:
    named = {} if "name" in given.get("scenario", {}) else {"scenario": data.scenario}
    if not trust and (code := code_named_by(parse(named))):
        raise HitlError(f"{data.path} names code to run: {', '.join(code)}. If you trust that code, add --trust.")
    return merged(named, given, {"demonstration": {"steps": 0}})


def _store(episodes: list[Steps], folder: Folder) -> Path | None:
    """Write the episodes that the run does not have yet. None if it has them all."""
    road = episodes[0].scene.road
    known = set()
    for steps in (Steps.load(path, road) for path in folder.demonstration_files()):
        known |= {_identity(steps.table[first:closing]) for first, closing in steps.bounds}
    new = {key: steps for steps in episodes if (key := _identity(steps.table[:-1])) not in known}
    if not new:
        return None
    path = folder.path / "demonstrations" / f"imported-{sha256(b''.join(new)).hexdigest()[:12]}.parquet"
    Steps.concatenate(list(new.values())).save(path)
    return path


def _identity(decisions: np.ndarray) -> bytes:
    return decisions["episode"][:1].tobytes() + decisions["executed"].tobytes()
