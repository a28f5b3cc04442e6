"""The last lines of a finished run: what it achieved, and what to try next."""

import shlex
from pathlib import Path
from typing import Any

from hitl.core.terminal import plain


def closing_lines(folder: Path, summary: dict[str, Any]) -> list[str]:
    return ["", *_achieved(summary), f"Report: {plain(folder / 'report.html')}", "", *_next_steps(folder, summary)]


def _achieved(summary: dict[str, Any]) -> list[str]:
    rows = [row for row in summary["evaluation"] if row["policy"] == "agent" and row["backend"] == summary["backend"]]
    lines = []
    for gate, driver in (("self", "Behind the gate, the trained agent"), ("off", "With the gate off, it")):
        for row in (row for row in rows if row["gate"] == gate):
            lines.append(
                f"{driver} crashed in {row['crashes']:,} of {row['episodes']:,} unseen episodes, "
                f"at {row['mean_speed']:.1f} m/s."
            )
    phases = {name: summary[name] for name in ("demonstration", "exploration", "calibration")}
    crashes = ", ".join(f"{phase['crashes']:,} in {name}" for name, phase in phases.items() if phase)
    return [*lines, f"Crashes on the way there: {crashes}."]


def _next_steps(folder: Path, summary: dict[str, Any]) -> list[str]:
    run = plain(shlex.quote(folder.as_posix()))
    steps = {}
    if summary["flagged"]:
        steps[f"hitl label studio {run}"] = "judge the flagged moments yourself"
    steps[f"hitl drive {run}"] = "watch it drive, and take over"
    steps[f"hitl run {run} --rounds {len(summary['rounds']) + 1}"] = "train for another round"
    width = max(map(len, steps))
    return ["Next, try:", *(f"  {command:{width}}  # {purpose}" for command, purpose in steps.items())]
