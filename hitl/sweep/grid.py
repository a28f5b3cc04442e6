"""A sweep file: a run's settings, a `preset`, and a `[grid]` of settings to vary."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from itertools import product
from pathlib import Path
from typing import Any

from hitl.core.errors import HitlError
from hitl.storage.config import Config, flattened, merged, nested, parse, preset_settings, read_toml

MAX_RUNS = 10_000
MAX_DEPTH = 8  # of nested tables
MAX_NAME = 120  # characters of a run's folder
SHORT_NAMES = {"seed": "seed", "mode": "gate.mode", "scenario": "scenario.name", "budget": "labels.budget"}


@dataclass(frozen=True)
class Cell:
    """One run of a sweep."""

    name: str  # of its folder; it depends on the cell's own values only, so a grid can gain values later
    values: dict[str, Any]  # its place in the grid, by dotted setting
    config: Config


def read_grid(path: Path) -> list[Cell]:
    """Every combination, each checked as a run's settings are."""
    tables = read_toml(path)
    if _depth(tables) > MAX_DEPTH:
        raise HitlError(f"{path} nests tables more than {MAX_DEPTH} deep, which no setting does.")
    grid = tables.pop("grid", None)
    if not isinstance(grid, dict) or not flattened(grid):
        raise HitlError(f"{path} needs a [grid] table of settings to vary, with lines such as: seed = [0, 1, 2]")
    common, axes = merged(preset_settings(str(tables.pop("preset", "default")).lower()), tables), _axes(path, grid)
    if (size := math.prod(map(len, axes.values()))) > MAX_RUNS:
        raise HitlError(f"{path} describes {size:,} runs, and the limit is {MAX_RUNS:,}. Split the grid.")
    cells = [_cell(common, dict(zip(axes, values, strict=True))) for values in product(*axes.values())]
    name, count = Counter(cell.name for cell in cells).most_common(1)[0]
    if count > 1:
        raise HitlError(f"{path} lists a value twice, so the run {name} would be made twice. Remove one.")
    return cells


def _depth(tables: Mapping[str, Any]) -> int:
    depth, level = 0, [tables]
    while level and depth <= MAX_DEPTH:
        depth, level = depth + 1, [value for table in level for value in table.values() if isinstance(value, dict)]
    return depth


def _axes(path: Path, grid: Mapping[str, Any]) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for key, values in flattened(grid).items():
        name = SHORT_NAMES.get(key.lower().removesuffix("s"), key)
        if name in axes:
            raise HitlError(f"{path} varies {name} twice in its [grid]. Keep one line.")
        if values == []:
            raise HitlError(f"{path}: {key} in the [grid] is an empty list. Give it values, or remove it.")
        axes[name] = values if isinstance(values, list) else [values]
    return dict(sorted(axes.items(), key=lambda axis: (axis[0] == "seed", axis[0])))


def checked(settings: Mapping[str, Any]) -> Config:
    config = parse(settings)
    if config.labels.labeller != "simulated" and not config.plugins.labeller:
        raise HitlError("A sweep cannot wait for people to label. Use the simulated labeller, or a plug-in.")
    if config.gate.oracle == "person":
        raise HitlError("A sweep cannot wait for people to take over. Use the simulated oracle, or a plug-in.")
    return config


def _cell(common: Mapping[str, Any], values: dict[str, Any]) -> Cell:
    config = checked(merged(common, nested(values)))
    resolved = flattened(config.settings())
    values = {name: resolved.get(name, value) for name, value in values.items()}
    return Cell(_folder_name(values), values, config)


def _folder_name(values: Mapping[str, Any]) -> str:
    short = {name: key for key, name in SHORT_NAMES.items()}
    exact = ",".join(f"{short.get(name, name)}={value}" for name, value in values.items())
    safe = re.sub(r"[^a-z0-9_.,=-]+", "-", exact.lower())[:MAX_NAME]
    return safe if safe == exact else f"{safe}-{sha256(exact.encode()).hexdigest()[:8]}"
