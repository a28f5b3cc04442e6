"""The minutes that a run's help would take a person, whether a person gave it or a simulated one did."""

from typing import Any

from hitl.annotation.flagging.samples import Samples
from hitl.storage.config import PersonTime
from hitl.storage.run import StoredRun


def person_minutes(run: StoredRun, samples: Samples | None, summary: dict[str, Any]) -> dict[str, float]:
    """By kind of help, and their `total`. `summary` has the counts of the run's phases."""
    costs, period, answers = run.config.person_time, run.scenario.road.period, run.labels.annotations()
    frames = {} if samples is None else dict(zip(samples.ids.tolist(), map(len, samples.poses), strict=True))
    watched = sum(frames.get(answer.sample_id, 1) - 1 for answer in answers) * period
    supervised = summary["supervision"]  # a person in the cockpit attends every decision, asked or not
    attended = summary["exploration"]["oracle_queries"] - supervised["oracle_queries"] + supervised["steps"]
    seconds = {
        "demonstrations": summary["demonstration"]["steps"] * period,
        "labels": watched + len(answers) * costs.answer,
        "explanations": sum(bool(answer.explanation) for answer in answers) * costs.explanation,
        "attended": attended * period,
    }
    return {kind: spent / 60 for kind, spent in ({"total": sum(seconds.values())} | seconds).items()}


def time_model_in_words(costs: PersonTime, period: float) -> str:
    return (
        f"Minutes are modelled, not timed: a demonstrated or attended decision takes its {period:g} s, a label the "
        f"length of its clip and {costs.answer:g} s to answer, and an explanation {costs.explanation:g} s more."
    )
