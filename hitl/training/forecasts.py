"""How well a run's world model foresees real drivers, and how wide its intervals must be."""

from typing import Any

from hitl.envs.recorded.decisions import sample_drives, steps_of
from hitl.envs.scenario import Scenario
from hitl.envs.steps import Steps
from hitl.storage.run import StoredRun
from hitl.storage.scenarios import recording_of
from hitl.world_model.forecast_error import BASELINE, error_by_horizon

DECISIONS, MOMENTS, SECONDS = 6000, 2000, 5.0


def _real_driving(scenario: Scenario, stretch: str) -> Steps:
    recording, road = scenario.template.recording, scenario.road
    return steps_of(recording, road, sample_drives(recording, road, stretch, 6 * SECONDS, DECISIONS, seed=0))


def unseen_real_driving(run: StoredRun) -> Steps | None:
    """The recorded drivers of the stretch that the run keeps for evaluation, if it has one."""
    scenario = run.scenario
    kept_apart = recording_of(scenario) and scenario.template.config["stretch"] == "by_seed"
    return _real_driving(scenario, "evaluation") if kept_apart and scenario.road.controls is None else None


def forecast_radii(run: StoredRun) -> dict[float, float]:
    """By seconds ahead: the metres around a forecast that held 90% of real drivers whom the run has not trained on."""
    if (unseen := unseen_real_driving(run)) is None:
        return {}
    errors = error_by_horizon(unseen, {"model": run.world_model()}, SECONDS, MOMENTS)
    return dict(zip(errors["seconds"], errors["p90"]["model"], strict=True))


def forecast_figures(run: StoredRun, scenario: Scenario) -> list[dict[str, Any]]:
    """For each horizon, the mean errors in the recording of `scenario`, and how often the run's interval held."""
    radii = forecast_radii(run)
    errors = error_by_horizon(_real_driving(scenario, "all"), {"model": run.world_model()}, SECONDS, MOMENTS, radii)
    return [
        {
            "seconds": seconds,
            "vehicles": errors["vehicles"][k],
            "error": errors["mean"]["model"][k],
            BASELINE: errors["mean"][BASELINE][k],
            "radius": radii.get(seconds),
            "coverage": errors["coverage"]["model"][k],
        }
        for k, seconds in enumerate(errors["seconds"])
    ]
