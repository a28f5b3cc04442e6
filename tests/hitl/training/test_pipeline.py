"""The whole loop and its settings."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import hitl
from hitl.envs import seeds
from hitl.storage.config import merged


def summary_of(path):
    return json.loads((path / "summary.json").read_text())


def test_a_quick_run_reports_every_phase_and_baseline(quick_run):
    summary = summary_of(quick_run)
    assert summary["labels"] == 300
    assert summary["demonstration"]["steps"] == 1000
    assert summary["exploration"]["crashes"] <= 2 < summary["exploration"]["steps"]
    rows = {(row["policy"], row["gate"], row["backend"]): row for row in summary["evaluation"]}
    assert (
        rows["random", "off", "compiled"]["crash_rate"] > 0.8 > 0.1 > rows["random", "self", "compiled"]["crash_rate"]
    )
    assert rows["agent", "off", "compiled"]["mean_return"] > rows["cloned", "off", "compiled"]["mean_return"]
    assert ("agent", "self", "stock") in rows


def test_training_never_plays_an_evaluation_seed(quick_run):
    run = hitl.load(quick_run)
    shown, explored = (set(steps.table["episode"].tolist()) for steps in (run.demonstrations(), run.exploration()))
    assert not shown & explored
    assert min(shown | explored) >= seeds.EVALUATION_SEEDS


def test_both_back_ends_evaluate_alike(quick_run):
    ours, stock = (hitl.load(quick_run).evaluate(episodes=2, seed=7, backend=name) for name in ("compiled", "stock"))
    assert ours["mean_return"] == pytest.approx(stock["mean_return"], abs=1e-6)


def test_the_cli_works_beside_a_researchers_own_folders_and_loads_their_class(quick_run, cli, tmp_path):
    for name in ("envs", "agents"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("SLOWER = 4")
    source = "from envs import SLOWER\nclass Timid:\n    def act(self, scene):\n        return [SLOWER] * len(scene)\n"
    (tmp_path / "timid.py").write_text(source)
    result = cli("evaluate", quick_run, "--policy", "timid.py:Timid", "--episodes", 4, "--json", cwd=tmp_path)
    assert json.loads(result.stdout)["mean_speed"] < 21


@pytest.mark.parametrize(("mode", "algorithm"), [("intervention", "dqn"), ("joint", "ppo")])
def test_oracle_queries_stay_within_their_budget(tmp_path, tiny, mode, algorithm):
    settings = {"gate": {"mode": mode, "oracle_budget": 5}, "exploration": {"algorithm": algorithm}}
    run = hitl.train(tmp_path / "run", config=merged(tiny, settings), until="explore")
    assert summary_of(run.path)["exploration"]["oracle_queries"] == run.exploration().table["asked"].sum() == 5


def test_a_finished_run_trains_no_further_and_keeps_its_settings(own_run):
    before = summary_of(own_run)
    assert summary_of(hitl.train(own_run).path) == before
    with pytest.raises(hitl.HitlError, match="seed is 0, not 4"):
        hitl.train(own_run, config={"seed": 4})
    settings = own_run / "config.toml"
    settings.write_text(settings.read_text().replace('mode = "self"', 'mode = "off"'))
    with pytest.raises(hitl.HitlError, match=r"gate\.mode is 'self', not 'off' in .*config\.toml"):
        hitl.train(own_run)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gate": {"treshold": 0.1}}, r"Did you mean 'gate\.threshold'"),
        ({"threshold": 0.1}, r"Did you mean gate\.threshold"),
        ({"labels": {"noise": 2}}, r"labels\.noise cannot be 2"),
        ({"scenario": {"name": "highway-fsat-v0"}}, "Did you mean 'highway-fast-v0'"),
        ({"scenario": {"config": {"lane_count": 2}}}, "Did you mean 'lanes_count'"),
        ({"scenario": {"config": {"policy_frequency": 10}}}, "at least policy_frequency"),
        ({"labels": {"encoder": "/no/such/model"}}, "/no/such/model"),
        ({"plugins": {"gate": "missing.py:Gate"}}, r"no file missing\.py"),
    ],
)
def test_a_bad_setting_is_named_before_any_work(tmp_path, settings, message):
    with pytest.raises(hitl.HitlError, match=message):
        hitl.train(tmp_path / "run", config=settings, until="demonstrate")
    assert not (tmp_path / "run").exists()


def test_a_folder_that_is_not_a_run_is_left_alone(tmp_path, cli):
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(hitl.HitlError, match="not empty"):
        hitl.train(tmp_path)
    result = cli("evaluate", tmp_path)
    assert result.returncode == 1
    assert "not a run folder" in result.stderr
    assert "Traceback" not in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_importing_hitl_and_asking_for_help_load_nothing_heavy():
    """Gymnasium is loaded, to register our environments with it."""
    code = "import sys, hitl, hitl.cli; print({'torch', 'numba', 'pydantic', 'highway_env'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def keys_in(document):
    if isinstance(document, list):
        return {key for item in document for key in keys_in(item)}
    return {*document, *keys_in(list(document.values()))} if isinstance(document, dict) else set()


def test_every_figure_is_defined(own_run):
    run = hitl.load(own_run)
    keys = keys_in([summary_of(own_run), run.evaluate(episodes=1), run.calibrate(episodes=4)])
    reference = (Path(__file__).parents[3] / "docs" / "metrics.md").read_text()
    assert [key for key in sorted(keys) if f"`{key}`" not in reference] == []


def test_a_label_cannot_steer_the_terminal(cli, tmp_path):
    (tmp_path / "labels.csv").write_text("sample_id,verdict,explanation\ns1,bad,\x1b[2J[red]gone")
    assert r"\x1b[2J[red]gone" in cli("label", "check", tmp_path / "labels.csv").stdout
