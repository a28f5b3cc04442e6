"""The run's own evaluation, and its summary."""

from typing import Any

from hitl.envs.backends import resolve_backend
from hitl.envs.progress import progress
from hitl.evaluation import evaluate
from hitl.folder import read_json, write_json
from hitl.metrics import counts
from hitl.run import Run
from hitl.world_model.accuracy import error_by_horizon

# The agent under every mode, then the baselines.
ROWS: list[tuple[str, Any]] = [("agent", mode) for mode in ("self", "intervention", "joint", "off")]
ROWS += [("cloned", "off"), ("random", "self"), ("random", "off"), ("slower", "off")]


def assess(run: Run) -> None:
    """Evaluate the last round's agent on the first evaluation seeds."""
    last, settings = run.folder.rounds()[-1], run.config.evaluation
    if last.file("evaluation.json").exists():
        return
    plan: list[dict[str, Any]] = [{"policy": name, "gate": mode, "episodes": settings.episodes} for name, mode in ROWS]
    if settings.stock_episodes and resolve_backend(run.scenario, run.config.scenario.backend) == "compiled":
        plan.append({"policy": "agent", "gate": "self", "episodes": settings.stock_episodes, "backend": "stock"})
    with progress("Evaluating", sum(row["episodes"] for row in plan)) as advance:
        rows = [evaluate(run, advance=advance, **row) for row in plan]
    # The last round's driving came after the last fit, so the learned model has not seen it.
    unseen, models = run.steps([last.file("steps.parquet")]), {"physics": run.physics, "learned": run.learned_model()}
    assert unseen is not None
    errors = error_by_horizon(unseen, {name: model for name, model in models.items() if model is not None})
    write_json(last.file("evaluation.json"), {"evaluation": rows, "world_model_error": errors})


def summarise(run: Run) -> dict[str, Any]:
    """Write summary.json for the run as far as it has got."""
    finished, config = run.folder.rounds(), run.config
    rounds = [read_json(each.file("round.json")) for each in finished]
    supervised = counts(run.steps(run.folder.supervision_files()))
    phases = [*rounds, supervised]
    totals = {name: sum(each.get(name, 0) for each in phases) for name in (*supervised, "imagined_steps")}
    evaluated = finished and finished[-1].file("evaluation.json").exists()
    samples, labels = run.samples(), run.labels.labels()
    summary = {
        "status": "finished" if evaluated else "unfinished",
        "scenario": config.scenario.name,
        "backend": resolve_backend(run.scenario, config.scenario.backend),
        "world_model": "learned" if run.gates_on_learned_model else "physics",
        "mode": config.gate.mode,
        "seed": config.seed,
        "flagged": 0 if samples is None else len(samples),
        "labels": len(labels),
        "bad_labels": sum(label.verdict == "bad" for label in labels),
        "label_sources": run.labels.sources(),
        "predictor": getattr(run.predictor(), "quality", None),
        "demonstration": counts(run.demonstrations()),
        "exploration": totals,
        "supervision": supervised,  # the part of the exploration that people watched
        "calibration": _calibration(run),
        "rounds": rounds,
        **(read_json(finished[-1].file("evaluation.json")) if evaluated else {"evaluation": []}),
    }
    write_json(run.path / "summary.json", summary)
    return summary


def _calibration(run: Run) -> dict[str, Any] | None:
    """The episodes and crashes of all calibration, which is a phase of its own, and the latest result."""
    spent = [read_json(path)["spent"] for path in run.path.glob("rounds/*/calibration.json")]
    totals = {name: sum(each[name] for each in spent) for name in ("episodes", "crashes")}
    return totals | {"latest": run.calibration()} if spent else None
