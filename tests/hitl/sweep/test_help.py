import json

import numpy as np
import pytest

import hitl
from hitl.cli.sweep_help import _setting, sweep_help
from hitl.core.statistics import count_ratio_interval
from hitl.report.export import _page_at
from hitl.storage.config import flattened
from hitl.storage.summary import summarise
from hitl.sweep import schedule
from hitl.sweep.arms import ARMS, Plan
from hitl.training.stages.evaluate import evaluate_last_round

TINY = {
    "world_model": {"kind": "physics", "samples": 2},
    "gate.calibration_episodes": 0,
    "exploration": {"steps": 64, "imagined_steps": 0, "rounds": 1, "environments": 4, "width": 16},
    "learning.cloning_updates": 2,
    "evaluation.episodes": 2,
    "person_time.answer": 20,
    "scenario.config.duration": 20,
}
SWEEP = {"arms": ["control", "pvp"], "seeds": [0], "demonstrations": [60], "labels": [6], "queries": [10]}


def in_this_process(jobs, folder, workers):
    """test_sweep.py has the workers, each of whose runs starts a process."""
    for job in jobs:
        (settings := folder / "settings.toml").write_text(job.settings)
        evaluate_last_round(run := hitl.train(folder / job.name, config=settings, until="explore"))
        summarise(run)
    return []


def test_each_arm_gets_its_help_and_a_rival_gets_our_minutes(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(schedule, "_run_jobs", in_this_process)
    result = hitl.sweep_help(tmp_path, overrides=TINY | {"pvp:learning.real_rate": 0.001}, **SWEEP)
    assert (result["made"], result["failed"]) == (3, 0) and json.loads((tmp_path / "help.json").read_text()) == result
    control, ours, rival = result["arms"]
    _, run, rivals_run = (hitl.load(each["path"]) for each in result["runs"])
    assert control["by_seed"]["minutes"] == [0] and control["to_control"] is None

    summary = json.loads((run.path / "summary.json").read_text())
    seconds = {kind: 60 * minutes for kind, minutes in summary["person_minutes"].items()}
    assert seconds["demonstrations"] == 60 and seconds["attended"] == summary["exploration"]["oracle_queries"] <= 10
    assert 6 * (20 + 1) <= seconds["labels"] <= 6 * (20 + 2 + 6)  # an answer, the lead-up and the look-ahead
    assert seconds["explanations"] == 10 * sum(bool(label.explanation) for label in run.labels.labels())
    assert 60 + rivals_run.config.gate.oracle_budget == round(seconds["total"])
    assert rival["by_seed"]["minutes"] <= [(60 + 64) / 60] < ours["by_seed"]["minutes"]  # it drove only so long
    assert "well under the minutes that they were allowed: PVP" in " ".join(result["warnings"])
    assert (run.config.learning.real_rate, rivals_run.config.learning.real_rate) == (None, 0.001)

    crashes = summary["demonstration"]["crashes"] + summary["exploration"]["crashes"]
    assert ours["to_control"]["learning_crashes"]["ratio"] == crashes / control["by_seed"]["learning_crashes"][0]
    assert rival["all_to_this"] is not None and ours["all_to_this"] is None

    overrides = [f"{name}={json.dumps(value)}" for name, value in flattened(TINY).items()]
    monkeypatch.delattr(schedule, "_run_jobs")  # every run is kept
    sweep_help(out=tmp_path, overrides=overrides, **SWEEP | {"arms": ["control", "all"]})
    assert "No human" in capsys.readouterr().out and "PVP, as" not in (tmp_path / "help.html").read_text(
        encoding="utf-8"
    )
    assert _page_at(tmp_path) == tmp_path / "help.html"


def test_a_kind_alone_differs_from_the_control_only_in_that_kind():
    plan = Plan(ARMS, [0], [0], [100, 300], [1000], {}, {})
    settings = {help.name: flattened(plan.cell(help, 0).config.settings()) for help in plan.helps()}
    control = settings.pop("control")
    changed = {name: {key: n for key, n in each.items() if n != control[key]} for name, each in settings.items()}
    asks = {"gate.mode": "intervention", "gate.oracle_budget": 1000}
    assert changed == {
        **{f"labels,labels={n}": {"labels.budget": n, "labels.explained_share": 0} for n in (100, 300)},
        **{f"explanations,labels={n}": {"labels.budget": n} for n in (100, 300)},
        "interventions,queries=1000": asks,
        "joint,queries=1000": asks | {"gate.mode": "joint"},
        **{f"all,labels={n},queries=1000": asks | {"labels.budget": n} for n in (100, 300)},
    }


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"arms": ["lables"]}, "Did you mean 'labels'"),
        ({"overrides": {"pvq:learning.real_rate": 0.1}}, "Did you mean 'pvp'"),
        ({"overrides": {"labels": {"budget": 5}}}, "The sweep itself sets labels.budget"),
        ({"overrides": {"exploration.step": 5}}, "Did you mean 'exploration.steps'"),
        ({"labels": [-1]}, "whole numbers from 0"),
        ({"seeds": []}, "one or more"),
        ({"seeds": range(1000)}, "the limit is 10,000"),
        ({"arms": ["labels"], "labels": [0]}, "nothing to run"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_made(tmp_path, options, complaint):
    with pytest.raises(hitl.HitlError, match=complaint):
        hitl.sweep_help(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_value_is_read_as_toml_or_else_as_a_word():
    assert [_setting(f"a.b = {text}")[1] for text in ("1e-3", "[1, 2]", "stock")] == [0.001, [1, 2], "stock"]
    with pytest.raises(hitl.HitlError, match="NAME=VALUE"):
        _setting("exploration.steps")


@pytest.mark.parametrize(("ours", "spread"), [(0.3, 0.0), (20, 0.0), (20, 0.5)])
def test_the_interval_of_a_ratio_covers_it_for_rare_crashes_and_for_seeds_that_differ(ours, spread):
    random = np.random.default_rng(0)
    above, below = (random.poisson(mean * random.lognormal(0, spread, (400, 5))) for mean in (ours, 100))
    low, high = np.array([count_ratio_interval(*pair) for pair in zip(above, below, strict=True)]).T
    assert ((low <= ours / 100) & (ours / 100 <= high)).mean() > 0.92 and np.median(high) < 0.5
