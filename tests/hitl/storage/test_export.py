import json
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from stable_baselines3 import DQN, PPO

import hitl
from hitl.agents.agent import Agent
from hitl.agents.extra_features import WORDS
from hitl.agents.observation import observe
from hitl.agents.sb3_export import save_for_sb3
from hitl.annotation.labels.records import Annotation
from hitl.storage.config import merged
from hitl.storage.export.verdicts import labels_by_decision

FORMULA = '=HYPERLINK("x")'


@pytest.fixture(scope="module")
def exported(quick_run, tmp_path_factory):
    run = hitl.load(shutil.copytree(quick_run, tmp_path_factory.mktemp("export") / "run"))
    run.labels.add("file", [Annotation(run.tasks()[0].sample_id, "bad", ("other",), FORMULA)])
    with chdir(run.path.parent):
        hitl.export_run("run", clips=1, clip_format="gif")
    return run


def test_minari_loads_the_dataset_and_its_environment_replays_it(exported, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(exported.path / "export" / "minari"))
    dataset = minari.load_dataset("exploration-v0")
    summary = json.loads((exported.path / "summary.json").read_text())["exploration"]
    episodes = list(dataset)
    assert dataset.total_steps == summary["steps"]
    assert sum((e.infos["proposed"] != e.infos["executed"]).sum() for e in episodes) == summary["overrides"]
    assert all((e.infos["executed"][1:] == e.actions).all() and e.infos["actor"][0] == -1 for e in episodes)
    assert all(e.terminations[-1] or e.truncations[-1] for e in episodes)
    assert any((e.infos["proposed_label"] >= 0).any() for e in episodes)
    episode, env = max(episodes, key=len), dataset.recover_environment()
    (told,) = dataset.storage.get_episode_metadata([episode.id])
    seen = [env.reset(seed=told["seed"])[0]]
    for action, reward, ended in zip(episode.actions, episode.rewards, episode.terminations, strict=True):
        observation, earned, terminated, _, _ = env.step(action)
        seen.append(observation)
        assert earned == pytest.approx(reward, abs=1e-5) and terminated == ended
    np.testing.assert_allclose(seen, episode.observations, atol=1e-3)


def test_the_export_of_a_run_of_0_2_0_replays_and_its_agent_drives(tmp_path):
    run = hitl.load(shutil.copytree(Path(__file__).parent / "stored_runs" / "format-1", tmp_path / "run"))
    files = hitl.export_run(run, only=["minari", "agent"])
    dataset = minari.MinariDataset(f"{files['minari'][1]}/data")
    assert_starts_alike(dataset, dataset.recover_environment())
    env = run.guard(run.observe(gym.make("highway-fast-v0")))
    env.step(PPO.load(files["agent"][0]).predict(env.reset(seed=0)[0], deterministic=True)[0])


def test_the_run_adds_what_its_agent_reads_in_descriptions_to_a_recovered_environment(tmp_path, tiny):
    run = hitl.train(tmp_path / "run", config=merged(tiny, {"scenario": {"name": "blind-spots"}}), until="clone")
    dataset = minari.MinariDataset(f"{hitl.export_run(run, only='minari')['minari'][0]}/data")
    assert dataset.recover_environment().observation_space.shape == (dataset.observation_space.shape[0] - WORDS,)
    assert_starts_alike(dataset, run.observe(dataset.recover_environment()))


def assert_starts_alike(dataset, env):
    episode, (told,) = dataset[0], dataset.storage.get_episode_metadata([0])
    seen = [env.reset(seed=told["seed"])[0], env.step(episode.actions[0])[0]]
    np.testing.assert_allclose(seen, episode.observations[:2], atol=1e-3)


def test_labels_find_their_decisions_even_after_rows_have_shifted(exported):
    samples, shown = exported.samples(), exported.demonstrations()
    recorded = samples[(samples.imagined_from == samples.judged_at) & [name[:3] == "r1-" for name in samples.ids]]
    earlier = exported.exploration()
    found = labels_by_decision(type(shown).concatenate([earlier, shown]), recorded, exported.labels.labels())
    expected = zip((recorded.rows + len(earlier.table)).tolist(), recorded.actions.tolist(), strict=True)
    assert {key: label.sample_id for key, label in found.items()} == dict(zip(expected, recorded.ids, strict=True))


def test_tables_agree_with_the_summary_and_hold_no_formula(exported):
    tables = {path.stem: pd.read_csv(path) for path in (exported.path / "export" / "tables").glob("*.csv")}
    summary = json.loads((exported.path / "summary.json").read_text())
    for phase, rows in tables["decisions"].groupby("phase"):
        assert (len(rows), rows["crashed"].sum()) == (summary[phase]["steps"], summary[phase]["crashes"])
    assert tables["episodes"]["return"].sum() == pytest.approx(tables["decisions"]["reward"].sum())
    assert len(tables["labels"]) == summary["labels"] and len(tables["evaluation"]) == len(summary["evaluation"])
    assert tables["labels"].query("not simulated")["explanation"].tolist() == [f"'{FORMULA}"]


def test_clips_are_animations_with_an_index(exported):
    folder = exported.path / "export" / "clips"
    names = pd.read_csv(folder / "clips.csv")["file"].tolist()
    assert {"override-1.gif", "episode.gif"} <= set(names)
    assert all(Image.open(folder / name).n_frames > 10 for name in names)


def test_stock_sb3_loads_the_agent(exported, tmp_path):
    scene = exported.exploration().scene[:300]
    other = Agent(exported.scenario.road, "dqn", 16, seed=3, extras=exported.agent.extras)
    save_for_sb3(other, tmp_path)
    for kind, agent, path in (
        (PPO, exported.agent, exported.path / "export/agent/ppo.zip"),
        (DQN, other, tmp_path / "dqn.zip"),
    ):
        model = kind.load(path, exported.observe(gym.make("highway-fast-v0")))
        assert (model.predict(agent.observe(scene), deterministic=True)[0] == agent.act(scene)).all()
        assert b"hitl" not in zipfile.ZipFile(path).read("data")


def test_an_export_is_repeatable_and_spares_other_files(exported, tmp_path):
    (tmp_path / "clips").mkdir()
    with pytest.raises(hitl.HitlError, match="no export made it"):
        hitl.export_run(exported, out=tmp_path)
    with pytest.raises(hitl.HitlError, match="Did you mean 'tables'"):
        hitl.export_run(exported, out=tmp_path, only=["tabels"])
    first = hitl.export_run(exported, out=tmp_path, only="tables")
    (tmp_path / "tables" / "notes.txt").write_text("mine")
    assert hitl.export_run(exported, out=tmp_path, only="tables") == first
    assert (tmp_path / "tables" / "notes.txt").read_text() == "mine"


def test_exported_demonstrations_import_as_they_were(exported, tmp_path):
    dataset = exported.path / "export" / "minari" / "demonstration-v0"
    result = hitl.import_demonstrations(tmp_path / "new", dataset)
    before, after = exported.demonstrations(), hitl.load(tmp_path / "new").demonstrations()
    assert not result["skipped"] and result["checked"] == ["rewards", "observations"]
    for name in ("episode", "executed", "reward", "crashed", "ended", "success"):
        np.testing.assert_array_equal(after.table[name], before.table[name])
    np.testing.assert_array_equal(observe(after.scene), observe(before.scene))
