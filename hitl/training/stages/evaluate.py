"""The run's own evaluation."""

from typing import Any

from hitl.core.progress import progress
from hitl.envs.backends import resolve_backend
from hitl.storage.folder import write_json
from hitl.storage.run import StoredRun
from hitl.training.evaluation import evaluate
from hitl.world_model.forecast_error import error_by_horizon

# The agent under every mode, then the baselines.
ROWS: list[tuple[str, Any]] = [("agent", mode) for mode in ("self", "intervention", "joint", "off")]
ROWS += [("cloned", "off"), ("random", "self"), ("random", "off"), ("slower", "off")]


def evaluate_last_round(run: StoredRun) -> None:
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
