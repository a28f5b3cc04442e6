import csv
import json
import shutil
from contextlib import chdir, redirect_stdout
from io import StringIO

import pytest
from playwright.sync_api import sync_playwright

import hitl
from hitl.cli import app

RULE = """
class Close:
    def score(self, moment):
        return moment.facts["gap_ahead"] < 12

class Broken:
    def score(self, moment):
        return 1.0
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("takeover")
    (path / "rule.py").write_text(RULE)
    return path


@pytest.fixture(scope="module")
def result(quick_run, folder):
    """The command, but in this process, which has its heavy imports already."""
    (folder / "<b>times.csv").write_text("seconds\n0.5\n1.1\n")
    (folder / "mix.toml").write_text("miss_rate = 0.2\n[hazards]\ndebris = 2\nwrong-way = 1\nfog = 0.5\n")
    options = "--episodes", "20", "--config", "mix.toml", "--person", "<b>times.csv", "--rule", "rule.py:Close"
    command, given, _ = app.parse_args(["takeover", str(quick_run), *options, "--out", "out"])
    with chdir(folder), redirect_stdout(StringIO()) as printed:
        command(*given.args, **given.kwargs)
    assert printed.getvalue().startswith("At equal human time")
    return json.loads((folder / "out/takeover.json").read_text())


def test_every_policy_is_swept_and_ours_helps(result):
    policies = {policy["name"]: policy["points"] for policy in result["policies"]}
    assert list(policies) == [
        *("predictor", "gate_risk", "combined", "time_to_collision", "time_headway", "rss", "ensemble", "novelty"),
        *("thrifty", "random", "Close", "never", "always", "joint"),
    ]
    assert all(point["episodes"] == 20 for points in policies.values() for point in points)
    assert policies["Close"][0]["requests_per_hour"] > 0
    assert policies["random"][0]["human_share"] < 0.1 < policies["random"][-1]["human_share"]
    (calibrated,) = (point for point in policies["predictor"] if point["calibrated"])
    assert calibrated["crash_rate"] < policies["never"][0]["crash_rate"]
    assert set(calibrated["by_hazard"]) <= {"debris", "wrong_way", "fog", "no_hazard"}
    assert result["person"]["mean_reaction_time"] == pytest.approx(0.8)


def test_the_ratio_is_against_the_rival_that_does_best_at_equal_human_time(result):
    crashes = {each["name"]: (each["at_budget"] or each["points"][0])["crashes"] for each in result["policies"]}
    ours, theirs = crashes.pop("predictor"), crashes[result["best_rival"]]
    assert theirs == min(count for name, count in crashes.items() if name not in ("gate_risk", "always", "joint"))
    assert result["ratio_interval"][0] <= result["ratio"] == ours / theirs < result["ratio_interval"][1]


def test_the_files_hold_the_same_figures(result, folder):
    with (folder / "out/points.csv").open(encoding="utf-8-sig") as file:
        rates = [float(row["crash_rate"]) for row in csv.DictReader(file) if row["hazard"] == "all"]
    assert rates == [p["crash_rate"] for each in (*result["policies"], result["gate_alone"]) for p in each["points"]]


def test_the_page_draws_its_charts_and_gives_reasons(result, folder):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        errors = []
        page.on("pageerror", errors.append)
        page.goto((folder / result["page"]).as_uri())
        assert page.locator(".chart.js-plotly-plot").count() == page.locator(".chart").count() > 10
        assert page.locator("figure > svg").count() and page.locator("dd", has_text="Request: ").count()
        assert "<b>times.csv" in page.inner_text("header") and not errors
        check_a_replay_has_a_clock_a_pause_and_a_sign_of_who_drives(page)


def check_a_replay_has_a_clock_a_pause_and_a_sign_of_who_drives(page):
    timelines = [json.loads(each.get_attribute("data-timeline")) for each in page.locator(".replay").all()]
    at, line, time, who = next(
        (at, line, time, who)
        for at, line in enumerate(timelines)
        for time, who in line["drivers"][1:]
        if line["start"] <= time <= line["start"] + line["seconds"] and time.is_integer()
    )
    player = page.locator(".replay").nth(at)
    player.get_by_role("button", name="Pause").click()
    assert player.locator("svg").first.evaluate("svg => svg.animationsPaused()")
    player.get_by_label("Time").fill(f"{time - line['start']:g}")
    assert player.locator(".clock").inner_text() == f"{time:.1f} s"
    assert player.locator(".driver").inner_text() == f"{who} drives"
    player.get_by_role("button", name="Play").click()
    assert not player.locator("svg").first.evaluate("svg => svg.animationsPaused()")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"episode": 3}, "Did you mean 'episodes'"),
        ({"miss_rate": 5}, "less than 1"),
        ({"hazards": {"ice": 1}}, "Unknown hazard"),
        ({"policies": ["rs"]}, "Did you mean 'rss'"),
        ({"person": {"reaction": "allert"}}, "Did you mean 'alert'"),
        ({"rules": ["rule.py:Broken"], "policies": [], "episodes": 8}, "one number a scene"),
    ],
)
def test_mistakes_are_named(quick_run, folder, monkeypatch, settings, message):
    monkeypatch.chdir(folder)
    with pytest.raises(hitl.HitlError, match=message):
        hitl.load(quick_run).takeover("unused", **settings)
