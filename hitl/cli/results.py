"""`hitl sweep`, `hitl report`, `hitl export` and `hitl import`."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from hitl.cli.output import Json, print_json, print_table
from hitl.cli.run import Settings, Trust
from hitl.core.terminal import plain

Part = Literal["minari", "tables", "clips", "agent", "paper"]


def sweep(
    file: Path,
    /,
    *,
    out: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    json: Json = False,
) -> None:
    """Make a run for every combination in a grid of settings, or continue doing so.

    Parameters
    ----------
    file
        A TOML file of settings, with a `[grid]` table of lists.
    out
        The folder for the runs; by default runs/ and the file's name.
    workers
        Local worker processes; by default one a core, as far as memory allows.
    scheduler
        The address of an existing Dask cluster to use instead.
    """
    from hitl.run import run_sweep

    result = run_sweep(file, out=out, workers=workers, scheduler=scheduler)
    if json:
        print_json(result)
    elif result["comparison"]:
        _print_comparison(result["comparison"])
    exit_if_runs_failed(result)


def exit_if_runs_failed(result: dict[str, Any]) -> None:
    if result["failed"]:
        failures = "".join(f"\n  {run['name']}: {run['error']}" for run in result["runs"] if run["error"])
        sys.exit(
            f"Error: {result['failed']} of {len(result['runs'])} runs failed.{failures}\n"
            f"Their logs are in {Path(result['folder'], 'failures')}. The same command tries them again."
        )


def report(
    *folders: Annotated[Path, Parameter(name="RUN")], out: Path | None = None, trust: Trust = False, json: Json = False
) -> None:
    """Write one run's report again, or a page that compares several runs.

    Parameters
    ----------
    folders
        Run folders, or a folder of runs such as a sweep's.
    out
        The page to write; by default the run's report.html, or comparison.html.
    """
    from hitl.report.comparison import report_runs
    from hitl.storage.summary import unlearned_in_words

    result = report_runs(*folders, out=out, trust=trust)
    if json:
        print_json(result)
    elif "groups" in result:
        _print_comparison(result)
    else:
        if warning := unlearned_in_words(result):
            print(warning)
        print(f"Report: {result['page']}")


def export(
    folder: Annotated[Path, Parameter(name="RUN")],
    /,
    *,
    out: Path | None = None,
    only: Annotated[list[Part] | None, Parameter(negative="")] = None,
    clips: int = 3,
    clip_format: Literal["mp4", "gif", "webm", "webp"] = "mp4",
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Write a run's driving as Minari datasets, tables and clips, its agent for Stable-Baselines3, and its figures.

    Parameters
    ----------
    folder
        The run folder. Or a page, such as comparison.html, for its charts as PDF and SVG and tables as CSV and LaTeX.
    out
        Where to write; by default RUN/export.
    only
        Write just this part. May be repeated.
    clips
        How many overrides to draw, and how many crashes.
    clip_format
        The clips' format.
    """
    from hitl.report.export import export_run
    from hitl.storage.export.bundle import PARTS

    result = export_run(folder, out=out, only=only or PARTS, clips=clips, clip_format=clip_format, trust=trust)
    if json:
        print_json(result)
    else:
        print(*(path for part in PARTS for path in result.get(part, [])), sep="\n")


def import_(
    folder: Annotated[Path, Parameter(name="RUN")],
    dataset: str,
    /,
    *,
    settings: Settings | None = None,
    trust: Trust = False,
    json: Json = False,
) -> None:
    """Add a Minari dataset's episodes to a run's demonstrations.

    Parameters
    ----------
    folder
        The run folder, new or existing.
    dataset
        The dataset's folder, or its id in Minari's local store.
    """
    from hitl.storage.importing import import_demonstrations

    result = import_demonstrations(folder, dataset, config=(settings or Settings()).tables(), trust=trust)
    if json:
        print_json(result)
        return
    print("Replayed {episodes:,} episodes: {steps:,} decisions, {crashes:,} crashes.".format(**result))
    print(f"Learn from them with: hitl run {folder}" if result["file"] else "The run already had them all.")


def _print_comparison(comparison: dict[str, Any]) -> None:
    from hitl.core.page import number, percent, span
    from hitl.report.outcomes import OUTCOMES, difference_in_words

    rows = []
    for place, group in enumerate(comparison["groups"], 1):
        print(f"Group {place}: {group['name']}")
        measures = group["measures"]
        for gate in ("on", "off"):
            rate, done, earned, speed = (
                measures[f"gate_{gate}_{key}"] for key in ("crash_rate", "success_rate", "mean_return", "mean_speed")
            )
            about = (place, len(group["seeds"])) if gate == "on" else ("", "")
            crashes = f"{percent(rate['mean'])} ({span(rate['widest_interval'], '%')})"
            others = percent(done["mean"], 0), number(earned["mean"], 1), number(speed["mean"], 1)
            rows.append((*about, gate, crashes, *others))
    columns = ("Group", "Seeds", "Gate", "Crash rate (95% interval)", "Done", "Return", "m/s")
    print_table("Trained agents on unseen episodes", columns, rows)
    places = {group["name"]: place for place, group in enumerate(comparison["groups"], 1)}
    differences = [
        (
            f"{places[row['group']]} - {places[row['reference']]}",
            OUTCOMES[row["outcome"]],
            *difference_in_words(row),
            row["verdict"],
        )
        for row in comparison["outcomes"]
    ]
    if differences:
        print_table(
            "Differences over seeds", ("Groups", "Outcome", "Difference", "95% interval", "Verdict"), differences
        )
    print(*map(plain, comparison["warnings"]), f"Comparison: {comparison['page']}", sep="\n")
