"""A dataset's episodes, played again to recover their whole scenes.

An observation leaves out most of a scene, such as the cars behind, and guessing them would teach the gate a road that
never was. So an episode counts only if its seed and its actions give back every observation and reward recorded.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from hitl.agents.extra_features import WORDS, Extras
from hitl.agents.observation import VERSION, observation_space, observe
from hitl.core.errors import HitlError
from hitl.core.progress import progress
from hitl.envs.backends import BATCH, Backend, make_simulator, resolve_backend
from hitl.envs.scenario import Scenario
from hitl.envs.simulator import WAIT
from hitl.envs.steps import Recorder, Steps
from hitl.storage.config import ScenarioSettings
from hitl.storage.minari_reader import Dataset, DatasetEpisode
from hitl.storage.scenarios import make_scenario

log = logging.getLogger(__name__)

TOLERANCE = 1e-4  # of rewards and observations, which are stored in single precision
JUNCTION_TOLERANCE = 1e-3  # rounding errors grow while a car stops in a bend
STRAY_SHARE = 0.05  # of episodes that may go otherwise, as damaged ones would, before the settings are in doubt

NO_SEED = "no seed was recorded"
OTHER_ACTIONS = "the actions are not this scenario's"
OTHER_START = "the first observation differs on replay"
OTHER_COURSE = "a later observation differs on replay"
OTHER_REWARDS = "the rewards differ on replay"
OVERRIDDEN = "the guard replaced an action, and the dataset holds the one proposed"

_OUTSIDE_GUARD = (
    "Behind a guard, record inside it, as run.guard(DataCollector(env)), so that executed actions are kept."
)
Observer = Literal["agent", "environment"]
Playable = tuple[DatasetEpisode, np.ndarray]  # with its actions as the road numbers them


@dataclass(frozen=True)
class Verified:
    episodes: list[Steps]
    skipped: Counter[str]  # by reason
    checked: list[str]  # what was compared


def verify(data: Dataset, settings: ScenarioSettings) -> Verified:
    """The episodes that replay as recorded, or an error if none can be trusted."""
    scenario, observer = _as_observed(data, settings)
    playable, kept, skipped = [], [], Counter[str]()
    for episode in data.episodes:
        actions = _action_numbers(episode, data, scenario)
        if episode.seed is None or actions is None:
            skipped[NO_SEED if episode.seed is None else OTHER_ACTIONS] += 1
        else:
            playable.append((episode, actions))
    for episode, steps, observations in _replayed(playable, scenario, settings.backend, observer):
        if reason := _difference(episode, steps, observations):
            skipped[OVERRIDDEN if data.guarded and reason == OTHER_COURSE else reason] += 1
        else:
            kept.append(steps)
    reasons = "; ".join(f"in {count:,}, {reason}" for reason, count in skipped.items())
    # Cars out of view show only now and then, so episodes that happen to agree prove nothing if many others do not.
    if not kept or skipped[OTHER_START] + skipped[OTHER_COURSE] > max(1, STRAY_SHARE * len(playable)):
        advice = _advice(skipped, settings.name)
        raise HitlError(f"No episode of {data.path} can be imported: {reasons or 'it is empty'}. {advice}")
    if skipped:
        log.warning("Left out %d of %d episodes: %s.", skipped.total(), len(data.episodes), reasons)
    return Verified(kept, skipped, ["rewards", "observations"] if observer else ["rewards"])


def _advice(skipped: Counter[str], name: str) -> str:
    settings = f"Check that it was recorded on {name} with the run's settings"
    if skipped[OTHER_COURSE]:
        return (
            f"The traffic or the executed actions were not these, so the cars out of view are unknown. {settings}; "
            f"those changed after gym.make are not in a dataset, so give them with --config. {_OUTSIDE_GUARD}"
        )
    if skipped[OVERRIDDEN]:
        return _OUTSIDE_GUARD
    if skipped[OTHER_REWARDS]:
        return f"{settings} and no reward wrapper."
    if skipped[NO_SEED]:
        return "Scenes are recovered by replay, which needs each episode's seed; Minari's DataCollector records it."
    return f"{settings}, and no wrapper that changes observations or actions."


def _as_observed(data: Dataset, settings: ScenarioSettings) -> tuple[Scenario, Observer | None]:
    """The scenario with the dataset's observation, and whose that is. Rewards alone say little about the traffic."""
    scenario = make_scenario(settings)
    if data.exported and data.version != VERSION:
        if ScenarioSettings.model_validate(data.scenario | {"backend": settings.backend}) != settings:
            raise HitlError(
                f"{data.path} holds an earlier agent's observations, so it can only go into a run with its own "
                "scenario settings. Export it again with this version."
            )
        return scenario, None
    past = Extras(past=True).on(scenario.road).size
    if data.observation_space in [observation_space(scenario.road, more) for more in (0, past, past + WORDS)]:
        return scenario, "agent"
    if recorded := data.scenario.get("config", {}).get("observation"):
        scenario = replace(scenario, config={**scenario.config, "observation": recorded})
    elif data.scenario and not _is_same_size(data, scenario):
        default = scenario.template.default_config()["observation"]
        scenario = replace(scenario, config={**scenario.config, "observation": default})
    if not _is_same_size(data, scenario):
        raise HitlError(
            f"The observations of {data.path} cannot be compared with a replay, so its traffic is unknown. Check that "
            f"it was recorded on {settings.name}, with an array for an observation and no wrapper that changes it."
        )
    return scenario, "environment"


def _is_same_size(data: Dataset, scenario: Scenario) -> bool:
    recorded, ours = data.observation_space.shape, scenario.template.observation_space.shape
    return recorded is not None and ours is not None and math.prod(recorded) == math.prod(ours)


def _action_numbers(episode: DatasetEpisode, data: Dataset, scenario: Scenario) -> np.ndarray | None:
    """None unless every action is one of the road's."""
    road = scenario.road
    if data.action_space != scenario.template.action_space or not len(episode.actions):
        return None
    if road.controls is not None:
        vectors = episode.actions.reshape(len(episode.actions), -1)
        fit = vectors.shape[1] == road.controls.size and (np.abs(vectors) < np.inf).all()
        return road.controls.from_vectors(vectors) if fit else None
    known = np.array([road.to_stock(action) for action in range(len(road.actions))]).reshape(len(road.actions), -1)
    given = episode.actions.reshape(len(episode.actions), 1, -1)
    same: Any = np.isclose(given, known, atol=1e-6).all(axis=2) & (given.shape[2] == known.shape[1])
    return same.argmax(axis=1) if same.any(axis=1).all() else None


def _difference(episode: DatasetEpisode, steps: Steps, observations: np.ndarray | None) -> str | None:
    rewards = steps.table["reward"][:-1]
    if observations is not None:
        if episode.observations is None:
            return OTHER_START
        shared = min(len(observations), len(episode.observations))
        if steps.table["crashed"].any():  # rounding decides to which side cars that collide in line are pushed
            shared = min(shared, len(observations) - 1)
        # An agent's extra features depend on its run, so only the plain ones before them are compared.
        recorded = episode.observations[:shared].reshape(shared, -1)[:, : observations[0].size]
        replayed, recorded = observations[:shared], recorded.reshape(-1, *observations.shape[1:])
        tolerance = TOLERANCE
        if not steps.scene.road.rules["parallel"][0]:
            tolerance = JUNCTION_TOLERANCE
            if replayed.ndim == 3:  # rounding orders the rows of cars that are equally far ahead
                replayed, recorded = np.sort(replayed, axis=1), np.sort(recorded, axis=1)
        alike = np.isclose(recorded, replayed, atol=tolerance, equal_nan=True).reshape(shared, -1).all(axis=1)
        if not alike.all():
            return OTHER_COURSE if alike[0] else OTHER_START
    if len(rewards) != len(episode.rewards) or not np.allclose(rewards, episode.rewards, atol=TOLERANCE):
        return OTHER_REWARDS
    return None


def _replayed(
    episodes: list[Playable], scenario: Scenario, backend: Backend, observer: Observer | None
) -> Iterator[tuple[DatasetEpisode, Steps, np.ndarray | None]]:
    size = BATCH[resolve_backend(scenario, backend)]
    with progress("Replaying", len(episodes)) as advance:
        for start in range(0, len(episodes), size):
            batch = episodes[start : start + size]
            steps, shown = _play(batch, scenario, backend, observing=observer == "environment")
            for (episode, _), (first, closing), own in zip(batch, steps.bounds, shown, strict=True):
                scene, table = steps.scene[first : closing + 1], steps.table[first : closing + 1].copy()
                table["episode"], table["order"] = np.uint64(episode.seed or 0).astype(np.int64), np.arange(len(table))
                observations = observe(scene) if observer == "agent" else np.array(own) if own else None
                yield episode, Steps(scene, table), observations
            advance(len(batch))


def _play(
    batch: list[Playable], scenario: Scenario, backend: Backend, observing: bool
) -> tuple[Steps, list[list[np.ndarray]]]:
    """Play each episode's actions until they or the episode end. The result numbers episodes by their place."""
    simulator = make_simulator(scenario, len(batch), backend, observing)
    simulator.reset({row: episode.seed or 0 for row, (episode, _) in enumerate(batch)})
    recorder, rows, lengths = Recorder(), np.arange(len(batch)), np.array([len(actions) for _, actions in batch])
    shown = [[simulator.observations[row].copy()] if observing else [] for row in rows]
    for time in range(lengths.max()):
        before, actions = simulator.scene[rows], np.full(len(batch), WAIT)
        actions[rows] = [batch[row][1][time] for row in rows]
        outcome = simulator.step(actions)
        if observing:
            for row in rows:
                shown[row].append(simulator.observations[row].copy())
        columns = {"proposed": actions, "executed": actions, "reward": outcome.reward, "crashed": outcome.crashed}
        columns |= {"ended": outcome.ended, "success": outcome.success & outcome.ended}
        recorder.add(before, {"episode": rows} | {name: values[rows] for name, values in columns.items()})
        over = outcome.ended[rows] | (lengths[rows] == time + 1)
        recorder.close(simulator.scene[rows[over]], rows[over])
        if not len(rows := rows[~over]):
            break
    return recorder.steps(), shown
