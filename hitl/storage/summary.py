"""summary.json: a run as far as it has got."""

from typing import Any

from hitl.annotation.labels.records import digest
from hitl.envs.backends import resolve_backend
from hitl.gating.metrics import counts, table_counts
from hitl.storage.folder import read_json, write_json
from hitl.storage.inventory import AGENT_FILES, CALIBRATION, GATE_FILES
from hitl.storage.person_time import person_minutes
from hitl.storage.run import StoredRun


def summarise(run: StoredRun) -> dict[str, Any]:
    """Write summary.json for the run as far as it has got."""
    finished, config = run.folder.rounds(), run.config
    rounds = [read_json(each.file("round.json")) for each in finished]
    supervised = counts(run.steps(run.folder.supervision_files()))
    guarded = table_counts(run.step_table(run.folder.guarded_files() + run.folder.counted_files()))
    phases = [*(rounds or [table_counts(run.step_table(run.folder.untrained_files()))]), supervised, guarded]
    totals = {name: sum(each.get(name, 0) for each in phases) for name in (*supervised, "imagined_steps")}
    if lost := run.inventory.lost(*GATE_FILES, *AGENT_FILES):
        run.inventory.update()  # in format 1, the summary that this one replaces is the only record of them
    predictor = None if lost else run.part("predictor") or run.fitted_predictor()
    evaluated = not lost and finished and finished[-1].file("evaluation.json").exists()
    samples, labels = run.samples(), run.labels.labels()
    summary: dict[str, Any] = {
        "status": "finished" if evaluated else "unfinished",
        "scenario": config.scenario.name,
        "backend": resolve_backend(run.scenario, config.scenario.backend),
        "world_model": "learned" if not lost and run.fitted_model().is_corrected else "physics",
        "mode": config.gate.mode,
        "seed": config.seed,
        "flagged": 0 if samples is None else len(samples),
        "labels": len(labels),
        "bad_labels": sum(label.verdict == "bad" for label in labels),
        "label_sources": run.labels.sources(),
        "unlearned": unlearned(run),
        "predictor": getattr(predictor, "quality", None),
        "ratings": getattr(run.rating_model(), "quality", None),
        "demonstration": counts(run.demonstrations()),
        "exploration": totals,
        "supervision": supervised,  # the part of the exploration that people watched
        "guarded": guarded,  # and the part that other learners drove
        "calibration": _calibration(run),
        "rounds": rounds,
        **(read_json(finished[-1].file("evaluation.json")) if evaluated else {"evaluation": []}),
    }
    summary["person_minutes"] = person_minutes(run, samples, summary)
    write_json(run.path / "summary.json", summary)
    return summary


def unlearned(run: StoredRun) -> list[str]:
    """Which of `labels`, `ratings` and `demonstrations` have changed since the last finished round."""
    if not (finished := run.folder.rounds()):
        return []
    last = read_json(finished[-1].file("round.json"))
    changed = {
        "labels": last["label_digest"] != digest(run.labels.deciding_labels()),
        "ratings": last.get("rating_digest", "") != run.ratings.digest(),
        "demonstrations": last["demonstrations"] != [file.name for file in run.folder.demonstration_files()],
    }
    return [name for name, is_changed in changed.items() if is_changed]


def unlearned_in_words(summary: dict[str, Any]) -> str:
    """A warning to go with the run's results, or nothing."""
    if not summary["unlearned"]:
        return ""
    return (
        f"The {' and '.join(summary['unlearned'])} have changed since the agent was last trained, and no result here "
        "owes anything to the change. Continue with hitl run to learn from them."
    )


def guarantee_in_words(summary: dict[str, Any]) -> str:
    """What calibration promises of intervention mode's requests, which may be nothing."""
    latest = (summary["calibration"] or {}).get("latest")
    if not latest:
        return "The latest predictor is not calibrated, so there is no guarantee that the oracle is asked in time."
    return str(latest["note"])


def _calibration(run: StoredRun) -> dict[str, Any] | None:
    """The episodes and crashes of all calibration, which is a phase of its own, and the latest result."""
    spent = [read_json(path)["spent"] for path in run.path.glob(f"rounds/*/{CALIBRATION}")]
    totals = {name: sum(each[name] for each in spent) for name in ("episodes", "crashes")}
    return totals | {"latest": run.calibration()} if spent else None
