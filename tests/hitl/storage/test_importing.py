import json
import warnings
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import highway_env  # noqa: F401
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer

import hitl
from hitl.takeover.compare import Comparison
from hitl.takeover.settings import TakeoverSettings

CONFIG = {"lanes_count": 4, "duration": 5}
SEEDS = (0, 2, 2**64 - 5)  # Minari's own seeds have 64 bits


@pytest.fixture(scope="module")
def episodes():
    """Random driving on stock highway-env."""
    env, rng, recorded = gym.make("highway-fast-v0", config=CONFIG), np.random.default_rng(0), []
    for seed in SEEDS:
        start, turns = env.reset(seed=seed)[0], []
        while not (turns and any(turns[-1][3:])):
            action = int(rng.integers(5))
            turns.append((action, *env.step(action)[:4]))
        actions, seen, *rest = map(list, zip(*turns, strict=True))
        recorded.append(EpisodeBuffer(None, seed, None, [start, *seen], actions, *rest))
    return recorded


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))

    def create(buffers, name="drives-v0", **options):
        with warnings.catch_warnings(action="ignore"):
            minari.create_dataset_from_buffers(name, buffers, gym.make("highway-fast-v0", config=CONFIG), **options)
        return tmp_path / "minari" / name

    return create


def edit_metadata(dataset, change):
    file = dataset / "data" / "metadata.json"
    metadata = json.loads(file.read_text())
    change(metadata)
    file.write_text(json.dumps(metadata))


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_a_new_run_takes_the_datasets_scenario_and_episodes(episodes, store, tmp_path, data_format):
    store(episodes, data_format=data_format)
    result = hitl.import_demonstrations(tmp_path / "run", "drives-v0", preset="quick")
    run = hitl.train(tmp_path / "run", until="demonstrate")
    steps = run.demonstrations()
    assert run.config.scenario.config == CONFIG and result["episodes"] == len(steps.bounds) == len(SEEDS)
    np.testing.assert_allclose(steps.table["reward"][steps.decisions], [r for e in episodes for r in e.rewards], 1e-5)
    assert hitl.import_demonstrations(run.path, "drives-v0", preset="quick")["file"] is None
    assert len(run.folder.demonstration_files()) == 1


def test_evaluation_passes_over_imported_seeds(episodes, store, tmp_path):
    hitl.import_demonstrations(tmp_path / "run", store(episodes))
    run, options = hitl.load(tmp_path / "run"), {"policy": "faster", "gate": "off"}
    each = [run.evaluate(episodes=1, seed=seed, **options)["mean_return"] for seed in (1, 3, 4)]
    assert run.evaluate(episodes=3, seed=0, **options)["mean_return"] == pytest.approx(np.mean(each))


def test_takeovers_pass_over_imported_seeds(episodes, store, tmp_path):
    hitl.import_demonstrations(tmp_path / "run", store(episodes))
    run = hitl.load(tmp_path / "run")
    run.agent = run.latest_agent()  # an untrained one
    assert Comparison(run, TakeoverSettings(episodes=3)).seeds == [1, 3, 4]


def test_episodes_that_do_not_replay_are_left_out_with_the_reason(episodes, store, tmp_path):
    good = episodes[0]
    spoilt = [
        replace(good, seed=None),
        replace(good, rewards=[reward + 0.01 for reward in good.rewards]),
        replace(good, observations=episodes[1].observations[:1] + good.observations[1:]),
        replace(good, actions=[9] * len(good.actions)),
    ]
    result = hitl.import_demonstrations(tmp_path / "run", store([good, *spoilt]))
    assert result["episodes"] == 1 and list(result["skipped"].values()) == [1, 1, 1, 1]


def test_a_dataset_without_seeds_or_of_another_road_makes_no_run(episodes, store, tmp_path):
    with pytest.raises(hitl.HitlError, match="needs each episode's seed"):
        hitl.import_demonstrations(tmp_path / "run", store([replace(episode, seed=None) for episode in episodes]))
    with pytest.raises(hitl.HitlError, match="Check that it was recorded on merge"):
        hitl.import_demonstrations(tmp_path / "run", store(episodes, "b-v0"), config={"scenario": {"name": "merge"}})
    assert not (tmp_path / "run").exists()


def record(env, store_name, action, episodes=8):
    recorder = minari.DataCollector(env)
    for seed in range(episodes):
        recorder.reset(seed=seed)
        while not any(recorder.step(action)[2:4]):
            pass
    with warnings.catch_warnings(action="ignore"):
        recorder.create_dataset(store_name)
    return store_name


def test_traffic_that_differed_out_of_view_is_refused_until_it_is_stated(store, tmp_path):
    env = gym.make("highway-fast-v0")
    env.unwrapped.config["vehicles_count"] = 5
    dataset = record(env, "thin-v0", action=4)
    with pytest.raises(hitl.HitlError, match="cars out of view are unknown"):
        hitl.import_demonstrations(tmp_path / "run", dataset)
    hitl.import_demonstrations(tmp_path / "run", dataset, config={"scenario": {"config": {"vehicles_count": 5}}})
    assert hitl.load(tmp_path / "run").demonstrations().scene.ego["objects"].max() == 5


def test_a_datasets_own_kind_of_observation_is_compared(store, tmp_path):
    env = gym.make("highway-fast-v0", config={"duration": 3, "observation": {"type": "OccupancyGrid"}})
    dataset = record(gym.wrappers.FlattenObservation(env), "grid-v0", action=1, episodes=2)
    config = {"scenario": {"name": "highway-fast", "config": {"duration": 3}}}
    result = hitl.import_demonstrations(tmp_path / "run", dataset, config=config)
    assert (result["episodes"], result["checked"]) == (2, ["rewards", "observations"])


def test_data_recorded_outside_the_guard_is_explained(quick_run, store, tmp_path):
    guarded = hitl.load(quick_run).guard(gym.make("highway-fast-v0", config={"lanes_count": 1}))
    dataset = record(guarded, "out-v0", action=3, episodes=2)
    with pytest.raises(hitl.HitlError, match=r"record inside it") as refusal:
        hitl.import_demonstrations(tmp_path / "run", dataset)
    assert "reward wrapper" not in str(refusal.value)


def test_a_datasets_code_never_runs(episodes, store, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    dataset = store(episodes)
    spec = json.loads(json.loads((dataset / "data" / "metadata.json").read_text())["env_spec"])

    def imported(run, **changes):
        edit_metadata(dataset, lambda metadata: metadata.update(env_spec=json.dumps(spec | changes)))
        return hitl.import_demonstrations(tmp_path / run, dataset)

    assert imported("a", entry_point="trap:Env")["episodes"] == len(SEEDS)
    for changes in ({"id": f"{tmp_path}/trap.py:Env"}, {"kwargs": {"config": {"other_vehicles_type": "trap.Car"}}}):
        with pytest.raises(hitl.HitlError, match="--trust"):
            imported("b", **changes)
    with pytest.raises(hitl.HitlError, match="Unknown scenario"):
        imported("b", id="trap:Env-v0")
    edit_metadata(dataset, lambda metadata: metadata.pop("action_space"))
    with pytest.raises(hitl.HitlError, match="would run its code"):
        imported("b", entry_point="trap:Env")
    assert not (tmp_path / "sprung").exists()


def test_what_is_no_dataset_is_refused(episodes, store, tmp_path):
    dataset = store(episodes)
    with pytest.raises(hitl.HitlError, match="is not a Minari dataset"):
        hitl.import_demonstrations(tmp_path / "run", "missing-v0")
    (dataset / "data" / "main_data.hdf5").write_bytes(b"cut short")
    with pytest.raises(hitl.HitlError, match="Cannot read the Minari dataset"):
        hitl.import_demonstrations(tmp_path / "run", dataset)
    edit_metadata(dataset, lambda metadata: metadata.update(total_steps=10**9))
    with pytest.raises(hitl.HitlError, match="limit of 1,000,000 steps"):
        hitl.import_demonstrations(tmp_path / "run", dataset)


def test_an_export_with_an_earlier_agents_observations_is_checked_by_its_rewards(tmp_path):
    config = {"scenario": {"name": "intersection"}, "demonstration": {"steps": 40}}
    run = hitl.train(tmp_path / "run", config=config, until="demonstrate")
    dataset = Path(hitl.export_run(run, only="minari")["minari"][0])
    assert hitl.import_demonstrations(tmp_path / "new", dataset)["checked"] == ["rewards", "observations"]
    edit_metadata(dataset, lambda metadata: metadata.pop("hitl_observation"))
    result = hitl.import_demonstrations(tmp_path / "old", dataset)
    assert (result["checked"], result["steps"]) == (["rewards"], 40)
