import json
import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind, ttest_rel

import hitl
from hitl.cli.results import export, report
from hitl.report.outcomes import OUTCOMES, outcome_differences


def group(crashes, first_seed=0):
    runs = [dict.fromkeys(OUTCOMES, 0.0) | {"exploration_crashes": count} for count in crashes]
    return dict(enumerate(runs, first_seed))


def crashes_of(first, second):
    return outcome_differences({"a": first, "b": second})[0]


def test_pairing_by_seed_finds_a_gap_that_the_seeds_spread_would_hide():
    first, second = [10, 50, 90, 130], [15, 56, 94, 135]
    row = crashes_of(group(first), dict(reversed(group([*second, 999]).items())))
    assert (row["paired"], row["seeds"], row["difference"], row["verdict"]) == (True, 4, 5, "higher")
    assert row["difference_interval"] == pytest.approx(ttest_rel(second, first).confidence_interval())
    row = crashes_of(group(first), group(second, first_seed=10))
    assert (row["paired"], row["verdict"]) == (False, "no difference shown")
    assert row["difference_interval"] == pytest.approx(ttest_ind(second, first, equal_var=False).confidence_interval())


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ([0], [57], "too few seeds"),
        ([0, 0], [57, 60], "too few seeds"),
        ([0, 0, 1, 0], [57], "too few seeds"),
        ([0, 0, 0], [0, 0, 0], "equal in every seed"),
        ([0, 1, 2], [1, 2, 3], "the same gap in every seed"),
    ],
)
def test_no_interval_is_made_up(first, second, verdict):
    row = crashes_of(group(first), group(second))
    assert (row["verdict"], row["difference_interval"]) == (verdict, None)


def test_groups_that_differ_only_by_chance_seldom_get_a_winner():
    random = np.random.default_rng(0)

    def noise():
        return {seed: dict(zip(OUTCOMES, random.normal(size=len(OUTCOMES)), strict=True)) for seed in range(3)}

    verdicts = [{row["verdict"] for row in outcome_differences({"a": noise(), "b": noise()})} for _ in range(60)]
    assert sum(bool(each & {"higher", "lower"}) for each in verdicts) <= 7


def rewrite(path, change):
    stored = json.loads(path.read_text())
    change(stored)
    path.write_text(json.dumps(stored))


@pytest.fixture(scope="module")
def runs(quick_run, tmp_path_factory):
    """Two groups of three seeds: about 57 crashes against none, at speeds 0.1 m/s apart."""
    folder = tmp_path_factory.mktemp("runs")
    for name, budget, crashes, speed in (("a", 300, (0, 0, 0), 28.0), ("b", 100, (54, 57, 60), 28.1)):
        for seed, count in enumerate(crashes):
            run = shutil.copytree(quick_run, folder / f"{name}{seed}")
            rewrite(run / "run.json", lambda m, s=seed, b=budget: m["settings"].update(seed=s, labels={"budget": b}))
            for at, file in enumerate(sorted(run.glob("rounds/*/round.json"))):
                rewrite(file, lambda stored, crashes=0 if at else count: stored.update(crashes=crashes))
            file = max(run.glob("rounds/*/evaluation.json"))
            rewrite(file, lambda stored, v=speed: [row.update(mean_speed=v) for row in stored["evaluation"]])
    return folder


def test_a_comparison_gives_each_outcomes_difference_on_honest_axes_and_for_a_paper(runs, show, capsys):
    report(runs)
    assert "49.5 to 64.5" in capsys.readouterr().out
    page = show(runs / "comparison.html")
    row = page.locator("tr", has_text="Crashes in exploration").inner_text()
    assert all(words in row for words in ("+57.0", "49.5 to 64.5", "higher"))
    assert "better" not in page.inner_text("main").partition("Terms")[0]
    ranges = page.eval_on_selector_all(".chart", "all => all.map(c => [c.layout.xaxis.range, c.layout.yaxis.range])")
    assert all(low <= 0 < high for chart in ranges for low, high in chart) and ranges[0] == ranges[1]
    export(runs)
    files = runs / "export" / "paper" / "comparison"
    assert len(list(files.glob("*.pdf"))) == len(list(files.glob("*.svg"))) == len(ranges)
    assert len(list(files.glob("*.tex"))) == page.locator("table").count()
    crashes = pd.read_csv(next(files.glob("a-labels-budget-100*.csv"))).iloc[0]
    assert crashes[["A minus B", "A minus B low", "A minus B high"]].tolist() == [57, 49.5, 64.5]


def test_one_seed_each_is_too_few(runs, tmp_path):
    result = hitl.report_runs(runs / "a0", runs / "b0", out=tmp_path / "page.html")
    assert {row["verdict"] for row in result["outcomes"]} == {"too few seeds"}
    assert "too few seeds to tell" in (tmp_path / "page.html").read_text(encoding="utf-8")
