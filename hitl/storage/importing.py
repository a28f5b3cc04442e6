"""`import_demonstrations`: a Minari dataset's episodes, played again to recover their whole scenes.

An observation leaves out most of a scene, such as the cars behind, and guessing them would teach the gate a road that
never was. So an episode is imported only if its seed and its actions give back what the dataset recorded.
"""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from hitl.agents.observation import observation_space, observe
from hitl.core.errors import HitlError
from hitl.core.progress import progress
from hitl.envs.backends import BATCH, make_simulator, resolve_backend
from hitl.envs.scenario import Scenario
from hitl.envs.simulator import WAIT, Simulator
from hitl.envs.steps import Recorder, Steps
from hitl.gating.metrics import counts
from hitl.storage.config import Config, merged, parse, preset_settings, read_toml
from hitl.storage.folder import Folder
from hitl.storage.minari_reader import Dataset, DatasetEpisode, read_dataset
from hitl.storage.opening import open_run
from hitl.storage.run import StoredRun, code_named_by
from hitl.storage.scenarios import make_scenario

log = logging.getLogger(__name__)

TOLERANCE = 1e-4  # of rewards and observations, which are stored in single precision
NO_SEED = "no seed was recorded"
OTHER_ACTIONS = "the actions are not this scenario's"
OTHER_START = "the first observation differs on replay"
OTHER_REWARDS = "the rewards differ on replay"

StartCheck = Callable[[DatasetEpisode, Steps], bool]


def import_demonstrations(
    path: Path | str,
    dataset: Path | str,
    *,
    preset: str | None = None,
    config: Path | str | Mapping[str, Any] | None = None,
    trust: bool = False,
) -> dict[str, Any]:
    """As `hitl import`. A new run takes the dataset's scenario, and has no simulated demonstrations."""
    tables = read_toml(Path(config)) if isinstance(config, Path | str) else config or {}
    settings, data = merged(preset_settings(preset or "default"), tables), read_dataset(dataset)
    if Folder.is_run(Path(path)):
        settings.pop("demonstration", None)
        chosen = open_run(StoredRun, Path(path), settings, trust).config
    else:
        settings = _new_settings(data, settings, trust)
        chosen = parse(settings)
    kept, skipped, checked = _verified(data, chosen)
    run = open_run(StoredRun, Path(path), settings, trust)
    run.upgrade()
    file = _store(kept, run.folder)
    figures = counts(Steps.concatenate(kept))
    told = {name: figures[name] for name in ("episodes", "steps", "crashes")}
    return told | {"file": file and str(file), "skipped": dict(skipped), "checked": checked}


def _new_settings(data: Dataset, given: Mapping[str, Any], trust: bool) -> dict[str, Any]:
    named = {} if "name" in given.get("scenario", {}) else {"scenario": data.scenario}
    if not trust and (code := code_named_by(parse(named))):
        raise HitlError(f"{data.path} names code to run: {', '.join(code)}. If you trust that code, add --trust.")
    return merged(named, given, {"demonstration": {"steps": 0}})


def _verified(data: Dataset, config: Config) -> tuple[list[Steps], Counter[str], list[str]]:
    """The episodes that replay as recorded, the reasons for leaving out the others, and what was compared."""
    scenario, kept, skipped = make_scenario(config.scenario), [], Counter[str]()
    playable = []
    for episode in data.episodes:
        actions = _action_numbers(episode, data, scenario)
        if episode.seed is None or actions is None:
            skipped[NO_SEED if episode.seed is None else OTHER_ACTIONS] += 1
        else:
            playable.append((episode, actions))
    starts_alike = _start_check(data, scenario)
    for episode, steps in _replayed(playable, scenario, config.scenario.backend):
        rewards = steps.table["reward"][:-1]
        if len(rewards) != len(episode.rewards) or not np.allclose(rewards, episode.rewards, atol=TOLERANCE):
            skipped[OTHER_REWARDS] += 1
        elif starts_alike and not starts_alike(episode, steps):
            skipped[OTHER_START] += 1
        else:
            kept.append(steps)
    reasons = "; ".join(f"in {count:,}, {reason}" for reason, count in skipped.items())
    if not kept:
        advice = (
            "Scenes are recovered by replay, which needs each episode's seed; Minari's DataCollector records it."
            if NO_SEED in skipped
            else f"Check that it was recorded on {config.scenario.name} with the run's settings and no reward wrapper."
        )
        raise HitlError(f"No episode of {data.path} can be imported: {reasons or 'it is empty'}. {advice}")
    if skipped:
        log.warning("Left out %d of %d episodes: %s.", skipped.total(), len(data.episodes), reasons)
    if not starts_alike:
        log.warning("The dataset's observations are of another kind than the run's, so only rewards were compared.")
    return kept, skipped, ["rewards", *["first observations"] * bool(starts_alike)]


def _action_numbers(episode: DatasetEpisode, data: Dataset, scenario: Scenario) -> np.ndarray | None:
    """None unless every action is one of the road's. Continuous ones must lie on our agent's grid."""
    road = scenario.road
    if data.action_space != scenario.template.action_space or not len(episode.actions):
        return None
    known = np.array([road.to_stock(action) for action in range(len(road.actions))]).reshape(len(road.actions), -1)
    given = episode.actions.reshape(len(episode.actions), 1, -1)
    same: Any = np.isclose(given, known, atol=1e-6).all(axis=2) & (given.shape[2] == known.shape[1])
    return same.argmax(axis=1) if same.any(axis=1).all() else None


def _start_check(data: Dataset, scenario: Scenario) -> StartCheck | None:
    """Rewards say little about the traffic, so first observations are compared too, where they are of a known kind."""
    if data.version == 1 and scenario.road.rules["right_of_way"][0]:
        return None  # our agent has since come to see intersections differently
    if data.observation_space == observation_space(scenario.road):
        return lambda episode, steps: _alike(episode.start, observe(steps.scene[0])[0])
    stock = scenario.make_stock()
    same_options = data.scenario.get("config", {}).get("observation") == scenario.config.get("observation")
    if (
        same_options
        and isinstance(data.observation_space, gym.spaces.Box)
        and data.observation_space == stock.observation_space
    ):
        return lambda episode, _: _alike(episode.start, stock.reset(seed=episode.seed)[0])
    return None


def _alike(recorded: np.ndarray | None, replayed: np.ndarray) -> bool:
    return recorded is not None and recorded.shape == replayed.shape and np.allclose(recorded, replayed, atol=TOLERANCE)


def _replayed(
    episodes: list[tuple[DatasetEpisode, np.ndarray]], scenario: Scenario, backend: Any
) -> Iterator[tuple[DatasetEpisode, Steps]]:
    size = BATCH[resolve_backend(scenario, backend)]
    with progress("Replaying", len(episodes)) as advance:
        for start in range(0, len(episodes), size):
            batch = episodes[start : start + size]
            steps = _play(make_simulator(scenario, len(batch), backend), batch)
            for (episode, _), (first, closing) in zip(batch, steps.bounds, strict=True):
                table = steps.table[first : closing + 1].copy()
                table["episode"], table["order"] = np.uint64(episode.seed or 0).astype(np.int64), np.arange(len(table))
                yield episode, Steps(steps.scene[first : closing + 1], table)
            advance(len(batch))


def _play(simulator: Simulator, batch: list[tuple[DatasetEpisode, np.ndarray]]) -> Steps:
    """Play each episode's actions until they or the episode end. The result numbers episodes by their place."""
    simulator.reset({row: episode.seed or 0 for row, (episode, _) in enumerate(batch)})
    recorder, rows, lengths = Recorder(), np.arange(len(batch)), np.array([len(actions) for _, actions in batch])
    for time in range(lengths.max()):
        before, actions = simulator.scene[rows], np.full(len(batch), WAIT)
        actions[rows] = [batch[row][1][time] for row in rows]
        outcome = simulator.step(actions)
        columns = {"proposed": actions, "executed": actions, "reward": outcome.reward, "crashed": outcome.crashed}
        columns |= {"ended": outcome.ended, "success": outcome.success & outcome.ended}
        recorder.add(before, {"episode": rows} | {name: values[rows] for name, values in columns.items()})
        over = outcome.ended[rows] | (lengths[rows] == time + 1)
        recorder.close(simulator.scene[rows[over]], rows[over])
        if not len(rows := rows[~over]):
            break
    return recorder.steps()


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
