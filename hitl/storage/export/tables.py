"""A run as CSV tables. An empty cell means that there is no value."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from hitl.annotation.labels.records import Label
from hitl.core.tables import write_csv
from hitl.envs.seeds import seed_of
from hitl.envs.steps import ACTORS, Steps
from hitl.envs.track import scene_words
from hitl.storage.config import flattened
from hitl.storage.phases import Phase
from hitl.storage.run import StoredRun
from hitl.storage.summary import summarise
from hitl.storage.trust_survey import trust_by_participant

EXPORTED_FACTS = ("lane", "speed", "gap_ahead", "time_to_collision")  # just after the decision

Row = dict[str, Any]
Labelled = Callable[[Steps], dict[tuple[int, int], Label]]


def write_tables(run: StoredRun, phases: list[Phase], labelled: Labelled, folder: Path) -> list[Path]:
    """Write each table that has rows."""
    tables: dict[str, Iterable[Row]] = {
        "decisions": (row for phase in phases for row in _decisions(phase, labelled(phase.steps))),
        "episodes": (row for phase in phases for row in _episodes(phase)),
        "labels": _labels(run),
        "evaluation": map(_split_intervals, summarise(run)["evaluation"]),
        "trust": map(flattened, trust_by_participant(run.path)),
    }
    return [folder / f"{name}.csv" for name, rows in tables.items() if write_rows(folder / f"{name}.csv", list(rows))]


def write_rows(path: Path, rows: list[Row]) -> bool:
    """False, and no file, if there are no rows."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    if rows:
        write_csv(path, columns, ([_cell(row.get(name)) for name in columns] for row in rows))
    return bool(rows)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else None
    return value


def _decisions(phase: Phase, labelled: dict[tuple[int, int], Label]) -> Iterator[Row]:
    steps, names = phase.steps, phase.steps.scene.road.actions
    words = scene_words(steps.scene)
    for at in phase.rows.argsort():
        row, step = int(phase.rows[at]), phase.table[at]
        verdicts = {key: labelled.get((row, int(step[key]))) for key in ("proposed", "executed")}
        yield {
            **_origin(phase, row),
            "time": steps.scene.ego["time"][row].item(),
            "proposed": names[step["proposed"]],
            "executed": names[step["executed"]],
            "actor": "demonstrator" if phase.kind == "demonstration" else ACTORS[step["actor"]],
            **{name: step[name].item() for name in ("asked", "risk", "executed_risk", "reward", "crashed")},
            **{name: phase.facts[name][at].item() for name in EXPORTED_FACTS},
            **{f"{key}_label": label and label.verdict for key, label in verdicts.items()},
            **{name: texts[row] for name, texts in words.items()},
        }


def _episodes(phase: Phase) -> Iterator[Row]:
    for first, closing in phase.steps.bounds.tolist():
        table = phase.steps.table[first:closing]
        yield {
            **_origin(phase, first),
            "decisions": len(table),
            "return": float(table["reward"].sum()),
            "mean_speed": float(phase.steps.scene.ego["speed"][first + 1 : closing + 1].mean()),
            "overrides": int((table["executed"] != table["proposed"]).sum()),
            **{name: bool(table[name].any()) for name in ("ended", "crashed", "success")},
        }


def _origin(phase: Phase, row: int) -> Row:
    seed = seed_of(int(phase.steps.table["episode"][row]))
    text = None if seed is None else str(seed)  # too long for a spreadsheet's numbers
    return {"phase": phase.kind, "source": phase.source, "seed": text}


def _labels(run: StoredRun) -> Iterator[Row]:
    tasks, by_people = {task.sample_id: task for task in run.tasks()}, run.labels.labelled_by_people()
    for label in run.labels.labels():
        row = {"sample_id": label.sample_id, "verdict": label.verdict, "categories": ", ".join(label.categories)}
        answer: Row = row | {"explanation": label.explanation, "simulated": label.sample_id not in by_people}
        if task := tasks.get(label.sample_id):
            answer |= {"action": task.action, "predicted": task.predicted, "summary": task.summary}
            answer |= {name: task.facts[name] for name in EXPORTED_FACTS}
            answer["track"] = json.dumps(task.track, ensure_ascii=False)
        yield answer


def _split_intervals(row: Row) -> Row:
    ends = {
        f"{name}_{end}": row[name][at] for name in row if "interval" in name for at, end in enumerate(("low", "high"))
    }
    return {name: value for name, value in row.items() if "interval" not in name} | ends
