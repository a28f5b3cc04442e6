"""Reading someone else's Minari dataset. Its environment is never made, so none of its code runs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from minari.dataset.minari_storage import MinariStorage
from minari.storage import get_dataset_path

from hitl.core.errors import HitlError
from hitl.storage.export.dataset import SCENARIO_KEY, VERSION_KEY

MAX_STEPS = 1_000_000
MAX_METADATA = 10**7  # bytes


@dataclass(frozen=True, eq=False)
class DatasetEpisode:
    number: int
    seed: int | None
    actions: np.ndarray
    rewards: np.ndarray
    observations: np.ndarray | None  # one more than the actions; None unless they are arrays


@dataclass(frozen=True)
class Dataset:
    path: Path
    scenario: dict[str, Any]  # as a run's [scenario] table; empty if the dataset does not name its environment
    observation_space: gym.Space
    action_space: gym.Space
    episodes: list[DatasetEpisode]
    exported: bool  # by hitl, so that `scenario` is all that it was recorded with
    version: object  # of our agent's observation, in such a dataset
    guarded: bool  # recorded outside `guard`


def read_dataset(source: Path | str) -> Dataset:
    """`source` is a dataset's folder, or its id in Minari's local store. Nothing is downloaded."""
    data = _find(source)
    with _as_dataset(data):
        if (data / "metadata.json").stat().st_size > MAX_METADATA:
            raise ValueError(f"its metadata.json is over {MAX_METADATA:,} bytes")
        metadata = MinariStorage.read_raw_metadata(data)
        if not {"observation_space", "action_space"} <= set(metadata):
            raise ValueError("it does not state its spaces, and Minari would run its code to find them")
        if max(metadata["total_steps"], metadata["total_episodes"]) > MAX_STEPS:
            raise ValueError(f"it has more than the limit of {MAX_STEPS:,} steps")
        storage = MinariStorage.read(data)
        spaces, episodes = (storage.observation_space, storage.action_space), list(_episodes(storage))
        origin = SCENARIO_KEY in metadata, metadata.get(VERSION_KEY), "hitl.wrappers" in metadata.get("env_spec", "")
        return Dataset(data.parent, _scenario(metadata), *spaces, episodes, *origin)


def _find(source: Path | str) -> Path:
    places = [Path(source, "data"), Path(source)] if Path(source).exists() else [get_dataset_path(str(source)) / "data"]
    for place in places:
        if (place / "metadata.json").is_file():
            return place
    raise HitlError(
        f"{source} is not a Minari dataset. Name the folder that holds data/metadata.json, or an id that "
        "`minari list local` shows."
    )


@contextmanager
def _as_dataset(data: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise HitlError(f"Cannot read the Minari dataset in {data}: {str(error)[:200] or repr(error)}.") from error


def _episodes(storage: MinariStorage) -> Iterator[DatasetEpisode]:
    numbers, steps = range(storage.total_episodes), 0
    for told, stored in zip(storage.get_episode_metadata(numbers), storage.get_episodes(numbers), strict=True):
        actions, rewards = np.asarray(stored["actions"], float), np.asarray(stored["rewards"], float).ravel()
        steps += len(rewards)
        if steps > MAX_STEPS or len(actions) != len(rewards):
            raise ValueError(f"episode {stored['id']} does not have the length that it states")
        seed, seen = told.get("seed"), stored["observations"]
        usable = isinstance(seed, int) and 0 <= seed < 2**64
        observations = seen.astype(np.float32) if isinstance(seen, np.ndarray) else None
        yield DatasetEpisode(stored["id"], seed if usable else None, actions, rewards, observations)


def _scenario(metadata: dict[str, Any]) -> dict[str, Any]:
    if SCENARIO_KEY in metadata:
        told = metadata[SCENARIO_KEY]
        return {**told, "name": str(told["name"]), "config": dict(told["config"])}
    if "env_spec" not in metadata:
        return {}
    spec = json.loads(metadata["env_spec"])
    return {"name": str(spec["id"]), "config": dict((spec.get("kwargs") or {}).get("config") or {})}
