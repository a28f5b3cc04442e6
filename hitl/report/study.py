"""The report's section on studies: each condition's figures, and paired comparisons between conditions."""

from collections import Counter, defaultdict
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from hitl.core.statistics import paired_means
from hitl.report.outcomes import add_adjusted_p_values
from hitl.storage.study.columns import MEASURES
from hitl.storage.study.records import Row, StudyRecords
from hitl.storage.study.schedule import condition_orders

SHARES = ("crashed", "person_share")


def study_results(run_path: Path) -> list[dict[str, Any]]:
    return [_results(records) for records in StudyRecords.of_run(run_path)]


def _results(records: StudyRecords) -> dict[str, Any]:
    study, everyone = records.study, records.participants()
    scripted = bool(everyone) and all(each.scripted for each in everyone)  # otherwise people's figures stand alone
    counted = [each for each in everyone if each.scripted == scripted]
    rows = [row for row in records.rows() if row["scripted"] == scripted]
    scales = [question for question in study.questions if question.kind == "scale" and question.after != "study"]
    titles = MEASURES | {question.name: question.text for question in scales}
    conditions = [condition.name for condition in study.conditions]
    means = _participant_means(rows, len(study.trials), list(titles))
    comparisons: list[dict[str, Any]] = [
        {"measure": measure, "first": first, "second": second} | compared
        for first, second in combinations(conditions, 2)
        for measure in titles
        if (compared := _compare(means[measure, first], means[measure, second]))
    ]
    add_adjusted_p_values(comparisons)
    return {
        "study": study,
        "table": records.table.relative_to(records.path.parent.parent).as_posix(),
        "scripted": scripted,
        "left_out": len(everyone) - len(counted),
        "begun": len(counted),
        "finished": sum(len(records.completed(each)) == len(each.steps) for each in counted),
        "orders": len(condition_orders(study)),
        "trials": Counter(row["condition"] for row in rows),
        "crashes": Counter(row["condition"] for row in rows if row["crashed"]),
        "repeated": sum(row["attempts"] > 1 for row in rows),
        "titles": titles,
        "shares": SHARES,
        "means": {key: float(np.mean(list(values.values()))) for key, values in means.items() if values},
        "comparisons": comparisons,
    }


def _participant_means(rows: list[Row], trials: int, measures: list[str]) -> dict[tuple[str, str], dict[str, float]]:
    """By measure and condition, then by participant. Only whole blocks count, so every mean is of the same trials."""
    blocks, means = defaultdict(list), defaultdict[tuple[str, str], dict[str, float]](dict)
    for row in rows:
        blocks[row["participant"], row["condition"]].append(row)
    for (participant, condition), block in blocks.items():
        for measure in measures:
            values = [row[measure] for row in block if row.get(measure) is not None]
            if values and len(block) == trials:
                means[measure, condition][participant] = float(np.mean(values))
    return means


def _compare(first: dict[str, float], second: dict[str, float]) -> dict[str, Any] | None:
    """The participant is the unit, since one person's trials are not independent."""
    both = [name for name in first if name in second]
    if not both:
        return None
    ours, theirs = (np.array([means[name] for name in both]) for means in (first, second))
    return {"participants": len(both), "means": [float(ours.mean()), float(theirs.mean())]} | paired_means(ours, theirs)
