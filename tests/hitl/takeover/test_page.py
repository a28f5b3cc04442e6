import json
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import hitl
from hitl.cli.takeover import _print_comparison
from hitl.core.charts import colour_of
from hitl.takeover import tuning
from hitl.takeover.rule_catalogue import SWEPT

RULE = "class Close:\n    def score(self, moment):\n        return moment.facts['gap_ahead'] < 12\n"


@pytest.fixture(scope="module")
def shown(quick_run, tmp_path_factory):
    """Eight episodes, with thresholds so low that the predictor cannot keep to the budget."""
    folder = tmp_path_factory.mktemp("page")
    (folder / "rule.py").write_text(RULE)
    settings = {"episodes": 8, "policies": [], "rules": [f"{folder / 'rule.py'}:Close"], "miss_rate": 0.3}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning.ThresholdSearch, "level_for", lambda *_: 0.3)
        result = hitl.load(quick_run).takeover(folder, budget=0.001, **settings)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((folder / "takeover.html").as_uri())
        yield result, page


def chosen_row(page):
    return page.locator(".card", has_text="at its chosen threshold").locator("tr", has_text="predictor")


def test_a_missed_budget_is_shown_as_missed_over_charts_with_points(shown, capsys):
    result, page = shown
    assert not result["policies"][0]["within_budget"] and "missed the budget" in page.inner_text("header")
    row = chosen_row(page)
    assert row.get_attribute("class") == "faint" and "over the budget" in row.inner_text()
    figure = json.loads(page.locator(".chart").first.get_attribute("data-figure"))
    ours = next(trace for trace in figure["data"] if trace.get("name") == "predictor")
    assert 0 < min(ours["x"]) < figure["layout"]["xaxis"]["range"][1]
    assert json.loads(Path(result["page"]).with_suffix(".json").read_text()) == result
    _print_comparison(result)
    assert "(over" in capsys.readouterr().out


def test_eight_episodes_give_no_interval_without_width(shown):
    result, page = shown
    assert not re.search(r"(?<![\d.-])([\d.]+%?) to \1(?![\d.])", page.inner_text("main"))
    never = next(policy for policy in result["policies"] if policy["name"] == "never")["points"][0]
    assert never["requests_per_hour_interval"][1] > 0
    assert all(low < high for low, high in (row["difference_interval"] for row in result["paired"]))


def test_every_policy_has_its_own_colour_and_its_threshold_on_the_page(shown):
    result, page = shown
    assert len({colour_of(place) for place in range(100)}) == 100
    traces = json.loads(page.locator(".chart").first.get_attribute("data-figure"))["data"]
    colours = {trace["name"]: trace["line"]["color"] for trace in traces if "name" in trace}
    assert (colours["predictor"], colours["Close"]) == (colour_of(0), colour_of(len(SWEPT)))
    ours = result["policies"][0]
    cell = chosen_row(page).locator("td").nth(1)
    assert float(cell.inner_text()) == pytest.approx(ours["points"][ours["best"]]["threshold"], rel=0.01)
