"""The run's own evaluation."""

from typing import Any

from hitl.core.progress import progress
from hitl.envs.backends import resolve_backend
from hitl.storage.folder import write_json
from hitl.storage.run import StoredRun
from hitl.training.evaluation import evaluate
from hitl.training.forecasts import unseen_real_driving
from hitl.world_model.fitting import score_fits
from hitl.world_model.forecast_error import error_by_horizon
from hitl.world_model.futures import WorldModel

# The agent under every mode, then the baselines.
ROWS: list[tuple[str, Any]] = [("agent", mode) for mode in ("self", "intervention", "joint", "off")]
ROWS += [("cloned", "off"), ("random", "self"), ("random", "off"), ("slower", "off")]


def evaluate_last_round(run: StoredRun) -> None:
    """Evaluate the last round's agent on the first evaluation seeds."""
    rounds, settings = run.folder.rounds(), run.config.evaluation
    *earlier_rounds, last = rounds
    if last.file("evaluation.json").exists():
        return
    plan: list[dict[str, Any]] = [{"policy": name, "gate": mode, "episodes": settings.episodes} for name, mode in ROWS]
    if not rounds[0].file("cloned.safetensors").exists():
        plan = [row for row in plan if row["policy"] != "cloned"]
    if settings.stock_episodes and resolve_backend(run.scenario, run.config.scenario.backend) == "compiled":
        plan.append({"policy": "agent", "gate": "self", "episodes": settings.stock_episodes, "backend": "stock"})
    episodes = sum(row["episodes"] for row in plan) + len(earlier_rounds) * settings.episodes
    with progress("Evaluating", episodes) as advance:
        rows = [evaluate(run, advance=advance, **row) for row in plan]
        earlier = [run.load_agent(each.file("agent.safetensors")) for each in earlier_rounds]
        alone = [evaluate(run, settings.episodes, gate="off", policy=agent, advance=advance) for agent in earlier]
    alone += [row for row in rows if (row["policy"], row["gate"]) == ("agent", "off")]
    write_json(last.file("evaluation.json"), {"evaluation": rows, "agent_rounds": alone, **_world_model_figures(run)})


def _world_model_figures(run: StoredRun) -> dict[str, Any]:
    """Every round's model is scored on what none has seen: real drivers kept apart, or the last round."""
    rounds = run.folder.rounds()
    unseen, model = unseen_real_driving(run) or run.steps([rounds[-1].file("steps.parquet")]), run.world_model()
    assert unseen is not None
    models: dict[str, WorldModel] = {"physics": run.physics}
    if run.part("world_model"):
        return {"world_model_error": error_by_horizon(unseen, models | {"own": model})}
    fits = [run.fitted_model(each.number) for each in rounds]
    if fits[-1].is_corrected:
        models["learned"] = model
    return {"world_model_error": error_by_horizon(unseen, models), "world_model_rounds": score_fits(fits, unseen)}
