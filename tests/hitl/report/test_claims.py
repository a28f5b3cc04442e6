"""A run's page and the terminal say what the evidence shows, and no more."""

import json
import re
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

import hitl
from hitl.agents.drivers import RandomDriver
from hitl.annotation.labels.records import Annotation
from hitl.cli.results import report
from hitl.cli.run import _print_summary, evaluate
from hitl.core.page import span
from hitl.envs.backends import make_simulator
from hitl.envs.scenario import Scenario
from hitl.envs.words import code_of
from hitl.gating.driving import UNGATED, Drive
from hitl.storage.phases import Phase, learning_curves
from hitl.storage.summary import summarise
from hitl.training.guarantee import calibrate_gate
from hitl.world_model.facts.moments import Moments
from hitl.world_model.language.rules import Condition
from hitl.world_model.predictor.files import save_predictor
from hitl.world_model.predictor.judgements import Judgements
from hitl.world_model.predictor.learning import fit_predictor


def random_round(side_by_side, steps):
    drive = Drive(make_simulator(Scenario("highway-fast-v0"), side_by_side), UNGATED, count())
    driver = RandomDriver(0)
    for _ in range(steps):
        drive.step(driver.act(drive.scene))
    return Phase("exploration", "a round", drive.finish())


def test_a_driver_that_learns_nothing_has_flat_curves():
    short = learning_curves([random_round(256, 12)] * 2)
    assert len(short["return"][0]) == 0  # only the episodes that crashed early have one
    assert all(short[name][0].tolist() == [3072, 6144] and np.ptp(short[name][1]) == 0 for name in ("reward", "speed"))
    steps, returns = learning_curves([random_round(64, 400)])["return"]
    assert len(steps) >= 3 and np.ptp(returns) < 0.25 * returns.mean()


def test_the_learning_curve_is_each_rounds_return_and_the_page_explains_itself(own_run, show):
    summary = hitl.report_runs(own_run)
    page = show(own_run / "report.html")
    curve = json.loads(page.get_attribute("[aria-label^='Return against']", "data-figure"))["data"][1]
    assert curve["y"][1:] == [row["mean_return"] for row in summary["agent_rounds"]]
    assert curve["x"][-1] == summary["exploration"]["steps"]
    defined = page.locator("#terms + .card dt").all_inner_texts()
    assert {"Gate", "Oracle", *(f"Mode {row['gate']}" for row in summary["evaluation"])} <= set(defined)
    unlabelled = """cells => cells.filter(cell => /\\d%? to \\d/.test(cell.innerText)).map(
        cell => cell.closest("table").rows[0].cells[cell.parentElement.cellIndex].innerText)"""
    headings = page.eval_on_selector_all("td small", unlabelled)
    assert headings and all("95% interval" in heading for heading in headings)
    assert not re.search("less and less|more and more|nearly always|right is better|improves", page.inner_text("main"))
    table = page.locator(".card", has_text="Crashes with no safe action").inner_text()
    assert f"self\t{summary['evaluation'][0]['margins']}\t" in table


def test_new_labels_get_no_credit_until_the_agent_has_learned_them(own_run, show, capsys):
    run = hitl.load(own_run)
    run.labels.add("file:ann", [Annotation(task.sample_id, "bad", (), "Brand new words") for task in run.tasks()[:60]])
    report(own_run)
    assert "labels have changed" in capsys.readouterr().out
    page = show(own_run / "report.html")
    assert "labels have changed" in page.inner_text("header") and "set aside" not in page.inner_text("header")
    taught = page.locator(".lessons").text_content()
    assert "an earlier label" in taught and "Brand new words" not in taught and "In your words" not in taught
    assert "from people" not in page.inner_text(".tiles")
    assert hitl.report_runs(own_run)["unlearned"] == ["labels"]


def test_a_rule_says_what_taught_it_what_its_kind_is_like_and_why_it_is_not_enforced(own_run, show, capsys):
    run = hitl.load(own_run)
    steps = run.demonstrations()
    moments = Moments.of_steps(steps, steps.decisions[~steps.table["crashed"][steps.decisions]][:300])
    dog, bin_, fast = "a <b>dog</b> off its lead", "a litter bin", moments.facts["speed"] > 27
    moments.scene.objects["description"][:, 0] = np.where(
        with_dog := np.arange(300) % 2 == 0, code_of(dog), code_of(bin_)
    )
    takeovers = Judgements.unspoken(moments, np.where(fast & with_dog, 3.0, -1.5))
    fitted = fit_predictor(takeovers[:0], run.senses, unspoken=takeovers)
    doubt = {"rule": "speed under 5 m/s", "lacking": "too few moments that break it were judged", "bad": 1, "good": 0}
    quality = fitted.quality | {"unsettled": [doubt]}
    fitted = replace(fitted, unsettled=[(Condition("speed", high=5.0),)], quality=quality)
    save_predictor(fitted, run.folder.latest("predictor.json"))

    _print_summary(own_run, hitl.report_runs(own_run), json=False)
    for text in (capsys.readouterr().out, show(own_run / "report.html").inner_text(".lessons")):
        assert "Learned from takeovers (" in text and "crashes" not in text.partition("Learned from")[2][:80]
        assert dog in text and bin_ in text
        assert "speed under 5 m/s" in text and "Too few moments that break it were judged (1 bad, 0 good)" in text


@pytest.mark.parametrize("imagined", [False, True])
def test_calibrations_crashes_and_its_lack_of_a_guarantee_are_shown(own_run, capsys, imagined):
    spent = calibrate_gate(hitl.load(own_run), 0.5 if imagined else 0.001, 60, imagined)["spent"]
    _print_summary(own_run, hitl.report_runs(own_run), json=False)
    printed, page = capsys.readouterr().out, (own_run / "report.html").read_text(encoding="utf-8")
    limit = "does not cover real driving" if imagined else "no guarantee"
    assert limit in printed and limit in page and (spent["episodes"] == 0) == imagined
    assert f"{spent['episodes']} real episodes, {spent['crashes']} crash" in printed
    assert f"and {spent['crashes']} in calibration" in page


def test_an_evaluation_prints_its_seeds_margins_and_crashes_with_no_safe_action(own_run, capsys):
    evaluate(own_run, episodes=5, seed=1)
    printed = capsys.readouterr().out
    assert "seeds 1 to 5" in printed and "--seed 6" in printed and "margins were earned" in printed
    summary = summarise(hitl.load(own_run))
    summary["evaluation"][0] |= {"crashes": 3, "crashes_with_no_safe_action": 2, "margins": "cautious"}
    _print_summary(own_run, summary, json=False)
    printed = capsys.readouterr().out
    assert "2 of 3 crashes came when the gate had no safe action" in printed and "margins were cautious" in printed


def test_an_interval_never_reads_as_one_number_twice():
    assert [span(ends) for ends in ([0, 0], [0, 0.04], [-0.01, 2])] == ["", "0.00 to 0.04", "0.0 to 2.0"]
