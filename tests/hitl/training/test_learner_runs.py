"""Runs with other learners, and from other agents."""

import re
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import stable_baselines3
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hitl
from hitl.agents.sb3_export import save_for_sb3
from hitl.agents.sb3_import import ImportedPolicy
from hitl.envs.steps import ORACLE
from hitl.storage.config import merged
from hitl.storage.folder import read_json
from hitl.training import starting_agent

SMALL = {"labels": {"budget": 0}, "demonstration": {"steps": 60}, "exploration": {"imagined_steps": 0}}


@pytest.fixture
def train(tiny, tmp_path):
    def make(learner, until="explore", **settings):
        config = merged(tiny, SMALL, {"exploration": {"algorithm": learner}, "learning": {"cloning_updates": 5}})
        return hitl.train(tmp_path / "new", config=merged(config, settings), until=until)

    return make


def learned_files(run):
    return {path: path.read_bytes() for name in ("rounds/*/agent.*", "tensorboard/*") for path in run.path.glob(name)}


@pytest.mark.parametrize(
    ("learner", "mode"),
    [("ppo-lagrangian", "self"), ("pvp", "intervention"), ("hg-dagger", "joint"), ("thrifty-dagger", "self")],
)
def test_a_learner_resumes_exactly_with_its_curves_and_exports(train, learner, mode, tmp_path):
    run = train(learner, gate={"mode": mode, "oracle_budget": 20})
    unbroken, table = learned_files(run), run.exploration().table
    assert (learner == "ppo-lagrangian") == (table["asked"].sum() == 0) and table["asked"].sum() <= 20
    assert learner != "thrifty-dagger" or (table["actor"] == ORACLE).any()
    for name in ("agent.safetensors", "round.json"):
        (run.path / "rounds" / "002" / name).unlink()
    run.advance("explore")
    assert learned_files(run) == unbroken
    curves = EventAccumulator(str(run.path / "tensorboard")).Reload()
    assert [point.step for point in curves.Scalars("exploration/speed")] == [128, 256]
    assert curves.Scalars("exploration/oracle_queries")[-1].value == table["asked"].sum()
    assert any(re.fullmatch("exploration_learner/.*loss", tag) for tag in curves.Tags()["scalars"])
    path, scene = save_for_sb3(run.agent, tmp_path), run.exploration().scene
    exported = getattr(stable_baselines3, path.stem.upper()).load(path)
    np.testing.assert_array_equal(
        exported.predict(run.agent.observe(scene), deterministic=True)[0], run.agent.act(scene)
    )


def test_the_documented_learner_trains_from_its_file_and_needs_trust(train, tmp_path):
    page = (Path(__file__).parents[3] / "docs" / "own-learner.md").read_text()
    (source,) = [block for block in re.findall("```python\n(.*?)```", page, re.S) if "class ActorCritic" in block]
    (tmp_path / "mine.py").write_text(source)
    run = train(f"{tmp_path / 'mine.py'}:ActorCritic", exploration={"imagined_steps": 1, "rounds": 1})
    assert read_json(run.path / "summary.json")["exploration"]["imagined_steps"] == 16_384
    assert EventAccumulator(str(run.path / "tensorboard")).Reload().Scalars("practice_learner/loss")[-1].step == 16_384
    env = run.observe(gym.make("highway-fast-v0"))
    assert env.action_space.contains(run.agent.predict(env.reset(seed=0)[0])[0])
    with pytest.raises(hitl.HitlError, match=r"mine\.py:ActorCritic.*--trust"):
        hitl.load(run.path)


@pytest.mark.parametrize(
    ("learner", "start", "message"),
    [
        ("hgdagger", None, "Did you mean 'hg-dagger'"),
        ("empty.py:Empty", None, "no method act or imitate or learn"),
        ("ppo", "nowhere", "no run or SB3 file nowhere"),
        ("ppo", "empty.py", "not a Stable-Baselines3 model"),
    ],
)
def test_a_wrong_learner_or_start_is_refused_before_a_run_is_made(
    train, tmp_path, monkeypatch, learner, start, message
):
    monkeypatch.chdir(tmp_path)
    Path("empty.py").write_text("class Empty: ...")
    with pytest.raises(hitl.HitlError, match=message):
        train(learner, learning={"start_from": start})
    assert not Path("new").exists()


@pytest.mark.parametrize("source", ["run", "export", "other"])
def test_a_run_starts_as_the_agent_that_it_names(train, quick_run, tmp_path, monkeypatch, source):
    monkeypatch.setattr(starting_agent, "WORLDS", 32)
    monkeypatch.setattr(starting_agent, "UPDATES", 100)
    earlier = hitl.load(quick_run)
    teacher, path, scene = earlier.agent, quick_run, earlier.exploration().scene
    if source == "export":
        path = save_for_sb3(teacher, tmp_path)
    if source == "other":  # of another shape, on highway-env's own observation
        stable_baselines3.PPO("MlpPolicy", gym.make("highway-fast-v0"), seed=3).save(path := tmp_path / "theirs.zip")
        teacher = ImportedPolicy(path, earlier.scenario)
    run = train("ppo", "clone", learning={"start_from": str(path), "correction_rate": 1e-9}, exploration={"width": 128})
    wanted = teacher.act(scene)
    commonest = np.bincount(wanted).max() / len(wanted)
    assert (run.agent.act(scene) == wanted).mean() > ((commonest + 0.1) if source == "other" else 0.999)


def test_a_new_runs_export_is_taken_whole(train, tiny, tmp_path):
    first = train("ppo", "clone")
    learning = {"start_from": str(save_for_sb3(first.agent, tmp_path)), "correction_rate": 1e-9}
    second = hitl.train(tmp_path / "second", config=merged(tiny, SMALL, {"learning": learning}), until="clone")
    np.testing.assert_allclose(*(run.agent.network.action_net.weight.detach() for run in (first, second)), atol=1e-6)


def test_no_code_of_the_earlier_run_is_run(train, quick_run, tmp_path):
    earlier = shutil.copytree(quick_run, tmp_path / "earlier")
    manifest = earlier / "run.json"
    manifest.write_text(manifest.read_text().replace('"ppo"', '"theirs.py:Learner"'))
    with pytest.raises(hitl.HitlError, match=r"would run code that this run does not name: theirs\.py"):
        train("ppo", learning={"start_from": str(earlier)})
