"""`hitl sweep-help`."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hitl.cli.output import Json, print_json, print_table
from hitl.cli.results import exit_if_runs_failed
from hitl.core.errors import HitlError
from hitl.core.terminal import plain

Several = Parameter(consume_multiple=True, negative="")


def sweep_help(
    *,
    out: Path = Path("runs/help"),
    arms: Annotated[list[str] | None, Several] = None,
    seeds: Annotated[list[int] | None, Several] = None,
    demonstrations: Annotated[list[int] | None, Several] = None,
    labels: Annotated[list[int] | None, Several] = None,
    queries: Annotated[list[int] | None, Several] = None,
    scenario: str | None = None,
    preset: str = "default",
    config: Path | None = None,
    overrides: Annotated[list[str] | None, Several, Parameter(name="--set")] = None,
    workers: int | None = None,
    scheduler: str | None = None,
    json: Json = False,
) -> None:
    """Vary each kind of help, from none at all, and plot safety against minutes of a person's time.

    Parameters
    ----------
    out
        The folder for the runs and the page. Runs that it already has are kept.
    arms
        By default control demonstrations labels explanations interventions joint all.
        The rivals pvp, hg-dagger and thrifty-dagger get the minutes that `all` took.
    seeds
        By default 0 1 2 3 4.
    demonstrations
        Amounts of demonstrated decisions; by default 300 1000.
    labels
        Amounts of labels, with explanations and without; by default 100 300.
    queries
        Budgets of decisions that the oracle attends; by default 300 1000.
    scenario
        By default blind-spots.
    preset
        `default`, or `quick` for a first look.
    config
        A TOML file of settings, laid over the preset.
    overrides
        Settings laid over those, as NAME=VALUE, or ARM:NAME=VALUE for one arm.
    workers
        Local worker processes; by default one a core, as far as memory allows.
    scheduler
        The address of an existing Dask cluster to use instead.
    """
    settings = dict(map(_setting, overrides or []))
    from hitl import run

    lists = {"arms": arms, "seeds": seeds, "demonstrations": demonstrations, "labels": labels, "queries": queries}
    given: dict[str, Any] = {name: values for name, values in lists.items() if values is not None}
    given |= {"scenario": scenario, "preset": preset, "config": config, "overrides": settings}
    result = run.sweep_help(out, workers=workers, scheduler=scheduler, **given)
    if json:
        print_json(result)
    elif result["arms"]:
        _print_arms(result)
    exit_if_runs_failed(result)


def _setting(text: str) -> tuple[str, Any]:
    """A value is read as in a settings file, except that a word needs no quotes."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise HitlError(f"--set takes NAME=VALUE, such as exploration.steps=4096, not '{text}'.")
    try:
        return name, tomllib.loads(f"value = {value}")["value"]
    except (ValueError, RecursionError):
        return name, value


def _print_arms(result: dict[str, Any]) -> None:
    from hitl.core.page import number, percent
    from hitl.report.help import CRASHES, ratio_in_words

    arms = result["arms"]
    means = [{key: measure["mean"] for key, measure in arm["measures"].items()} for arm in arms]
    rows = [
        (
            arm["title"],
            number(mean["minutes"], 1),
            number(mean["learning_crashes"], 1),
            percent(mean["gate_on_crash_rate"]),
            number(mean["gate_on_mean_speed"], 1),
            percent(mean["gate_off_crash_rate"]),
            f"{number(mean['first_round_queries'])}, {number(mean['last_round_queries'])}",
        )
        for arm, mean in zip(arms, means, strict=True)
    ]
    columns = ("Help", "Minutes", "Crashes learning", "Gate on", "m/s", "Gate off", "Queries first, last")
    print_table("Means over seeds", columns, rows)
    for key, title in (("to_control", "As a share of the control's"), ("all_to_this", "`all` as a share of a rival's")):
        ratios = [(arm["title"], *map(ratio_in_words, arm[key].values())) for arm in arms if arm[key]]
        if ratios:
            print_table(f"{title}, with 95% intervals", ("Help", *CRASHES.values()), ratios)
    print(*map(plain, [result["time_model"], *result["warnings"]]), f"Page: {result['page']}", sep="\n")
