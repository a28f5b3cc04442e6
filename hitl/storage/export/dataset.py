"""Recorded driving as a Minari dataset."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import minari
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from hitl.agents.extra_features import Extras
from hitl.agents.observation import VERSION
from hitl.annotation.labels.records import Label
from hitl.core.user_code import is_plugin
from hitl.envs.scenario import Scenario
from hitl.envs.seeds import seed_of
from hitl.envs.steps import ACTORS, Steps
from hitl.envs.track import scene_words
from hitl.storage.run import StoredRun

VERDICTS = ("good", "bad")
NONE = -1
SCENARIO_KEY = "hitl_scenario"  # in the dataset's metadata: all of a run's scenario settings, which an EnvSpec lacks
VERSION_KEY = "hitl_observation"


def write_dataset(
    run: StoredRun, steps: Steps, labelled: dict[tuple[int, int], Label], folder: Path, name: str, description: str
) -> None:
    """Write the dataset with the id `name` into `folder`, which must not exist. Observations are our agent's."""
    scenario, road, agent = run.scenario, run.scenario.road, run.latest_agent()
    folder.mkdir(parents=True)
    data = folder.resolve() / "data"  # Minari cannot write to a relative path
    storage = MinariStorage.new(data, agent.observation_space, scenario.template.action_space, _spec(run, agent.extras))
    names = {"action_names": road.actions, "actor_names": ACTORS, "label_names": VERDICTS}
    told = {"dataset_id": name, "minari_version": minari.__version__, "description": description}
    storage.update_metadata(told | names | {SCENARIO_KEY: run.config.settings()["scenario"], VERSION_KEY: VERSION})
    observations: Any = agent.observe(steps.scene)
    actions: Any = np.array([road.to_stock(action) for action in steps.table["executed"]], storage.action_space.dtype)
    infos, words = _infos(steps, labelled), scene_words(steps.scene)
    terminated, truncated = _endings(steps, scenario)
    storage.update_episodes(
        EpisodeBuffer(
            seed=seed_of(int(steps.table["episode"][first])),
            observations=observations[first : closing + 1],
            actions=actions[first:closing],
            rewards=steps.table["reward"][first:closing].tolist(),
            terminations=terminated[first:closing].tolist(),
            truncations=truncated[first:closing].tolist(),
            # Minari's first info is the reset's. The closing row, which holds no decision, serves as that.
            infos={key: values[np.r_[closing, first:closing]] for key, values in infos.items()}
            | {key: texts[first : closing + 1] for key, texts in words.items()},
        )
        for first, closing in steps.bounds.tolist()
        if closing > first
    )


def _spec(run: StoredRun, extras: Extras) -> EnvSpec | None:
    """What `recover_environment` makes. None where Gymnasium alone could not make the same episodes.

    It names no run, so it lacks the last features of an agent that reads descriptions.
    """
    scenario = run.scenario
    if scenario.driver is not None or is_plugin(run.config.scenario.name) or run.part("simulator"):
        return None
    spec = gym.spec(scenario.env_id)
    config = json.loads(json.dumps({**(spec.kwargs.get("config") or {}), **scenario.config}))
    observing = WrapperSpec("Observe", "hitl.wrappers:Observe", {"past": True} if extras.past else {})
    return replace(spec, kwargs=spec.kwargs | {"config": config}, additional_wrappers=(observing,))


def _infos(steps: Steps, labelled: dict[tuple[int, int], Label]) -> dict[str, Any]:
    table = steps.table
    infos = {name: table[name] for name in ("proposed", "executed", "asked", "risk", "executed_risk", "crashed")}
    infos["actor"] = np.where(table["executed"] == NONE, NONE, table["actor"])
    if (controls := steps.scene.road.controls) is not None:
        infos["proposed_action"] = controls.to_vectors(np.maximum(table["proposed"], 0))
    for key, action in (("label", "executed"), ("proposed_label", "proposed")):
        infos[key] = np.full(len(table), NONE, np.int8)
        for (row, judged), label in labelled.items():
            if judged == table[action][row]:
                infos[key][row] = VERDICTS.index(label.verdict)
    return infos


def _endings(steps: Steps, scenario: Scenario) -> tuple[np.ndarray, np.ndarray]:
    """(rows,) terminated and truncated. An episode that was still going when recording stopped is truncated."""
    decisions = gym.spec(scenario.env_id).max_episode_steps or math.inf
    limit = min(
        scenario.template.config.get("duration", math.inf), scenario.time_limit, decisions * scenario.road.period
    )
    table, last = steps.table, np.zeros(len(steps.table), bool)
    last[steps.bounds[:, 1] - 1] = True
    truncated = last & ((np.roll(steps.scene.ego["time"], -1) >= limit - 1e-9) | ~table["ended"])
    return table["ended"] & (table["crashed"] | ~truncated), truncated
