"""Making the runs of a sweep of help. The rivals' come last, since they get the minutes that ours took."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from hitl.storage.folder import read_json, write_json
from hitl.storage.run import StoredRun
from hitl.sweep.arms import RIVALS, Help, Plan
from hitl.sweep.schedule import Workers, make_runs, outcome, sweep_folder

Compare = Callable[[Sequence[tuple[dict[str, Any], list[StoredRun]]], Path], dict[str, Any]]


def sweep_help(plan: Plan, out: Path | str, workers: Workers, compare: Compare) -> dict[str, Any]:
    """See `hitl.sweep_help`. `compare` writes the page, from each arm and amount with its runs."""
    places = [(help, seed) for seed in dict.fromkeys(plan.seeds) for help in plan.helps()]
    cells = {place: plan.cell(*place) for place in places}
    with sweep_folder(out, list(cells.values())) as folder:
        started = time.perf_counter()
        made, errors = make_runs([cells[each] for each in places if each[0].arm not in RIVALS], folder, workers)
        rivals = []
        for help, seed in (each for each in places if each[0].arm in RIVALS):
            if (ours := cells[replace(help, arm="all"), seed].name) in errors:
                errors[cells[help, seed].name] = f"It is given the minutes of {ours}, which failed."
            else:
                rivals.append(plan.cell(help, seed, _in_the_same_time(help, folder / ours)))
        more, failures = make_runs(rivals, folder, workers) if rivals else (0, {})
        errors |= failures
        result = {"folder": str(folder), "made": made + more, "seconds": time.perf_counter() - started}
        runs: dict[Help, list[StoredRun]] = {help: [] for help in plan.helps()}
        for (help, _), cell in cells.items():
            if cell.name not in errors:
                runs[help].append(StoredRun.at(folder / cell.name, trust=True))
        groups = [(_described(help), each) for help, each in runs.items() if each]
        result |= compare(groups, folder / "help.html") if groups else {"page": None, "arms": []}
        result |= {"runs": [outcome(cell, folder, errors.get(cell.name)) for cell in cells.values()]}
        result |= {"failed": len(errors)}
        write_json(folder / "help.json", result)
    return result


def _described(help: Help) -> dict[str, Any]:
    return {"name": help.name, **asdict(help), "rival": help.arm in RIVALS}


def _in_the_same_time(rival: Help, ours: Path) -> Help:
    """A rival has the demonstrations that the run `ours` had, and the rest of its minutes as queries."""
    minutes = read_json(ours / "summary.json")["person_minutes"]
    seconds = 60 * (minutes["total"] - minutes["demonstrations"])
    period = StoredRun.at(ours, trust=True).scenario.road.period
    return Help(rival.arm, rival.demonstrations, queries=round(seconds / period))
