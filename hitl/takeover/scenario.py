"""Where a run's agent is put to the test: its own road and, on the highway, hazards and an ego that can stop."""

from dataclasses import replace

import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.compiled.coverage import why_not_batched
from hitl.envs.compiled.simulator import make_task
from hitl.envs.compiled.tasks.hazards import HazardHighway
from hitl.envs.compiled.tasks.highway import FastHighway, Highway
from hitl.envs.hazards.catalogue import HELD_OUT, MAX_RATE, env_id
from hitl.envs.scenario import Scenario
from hitl.storage.run import StoredRun
from hitl.takeover.settings import TakeoverSettings

STOCK_EPISODES = 50  # by default; stock highway-env plays about a thousand times slower
STEERED_SECONDS = 30  # a simulated person at a wheel looks ahead from every listed setting, at every decision


def stages_hazards(run: StoredRun) -> bool:
    """Hazards are staged on the compiled straight highway, with meta-actions. Elsewhere, the traffic is the hazard."""
    if run.scenario.road.controls is not None:
        return False
    return _is_compiled(run) and type(make_task(run.scenario)) in (Highway, FastHighway, HazardHighway)


def _is_compiled(run: StoredRun) -> bool:
    return not run.part("simulator") and not why_not_batched(run.scenario)


def settings_for(run: StoredRun, settings: TakeoverSettings) -> TakeoverSettings:
    """`settings` with the defaults of this road and back end, or an error if they cannot be played on it."""
    scenario = run.scenario
    if stages_hazards(run):
        return settings
    if "hazards" in settings.model_fields_set and any(settings.hazards.values()):
        where = "a simulator of your own" if run.part("simulator") else scenario.env_id
        if scenario.road.controls is not None:
            where += " with continuous ones"
        raise HitlError(
            f"Hazards are staged on the compiled straight highway with meta-actions, and this run drives {where}. "
            "Leave [hazards] out to compare takeovers in its own traffic."
        )
    slow = (not _is_compiled(run) or scenario.road.controls is not None) and "episodes" not in settings.model_fields_set
    return settings.model_copy(update={"hazards": {}, "episodes": STOCK_EPISODES if slow else settings.episodes})


def shortened(scenario: Scenario) -> Scenario:
    """With continuous actions, episodes of at most STEERED_SECONDS."""
    if scenario.road.controls is None or scenario.template.config.get("duration", 0) <= STEERED_SECONDS:
        return scenario
    return replace(scenario, config={**scenario.config, "duration": STEERED_SECONDS})


def without_held_out(rates: dict[str, float]) -> dict[str, float]:
    """The other kinds, as frequent together as all were, so that a threshold tuned on them costs about as much."""
    known = {kind: rate for kind, rate in rates.items() if rate and kind not in HELD_OUT}
    return {kind: min(rate * sum(rates.values()) / sum(known.values()), MAX_RATE) for kind, rate in known.items()}


def with_hazards(trained_on: Scenario, rates: dict[str, float]) -> Scenario:
    """The same highway, traffic and sensor, with target speeds that go on down to 0 in steps of about the same size."""
    config, road = trained_on.template.config, trained_on.road
    slowest, top = road.target_speeds[[0, -1]]
    steps = round(top / (top - slowest) * (len(road.target_speeds) - 1))
    action = {**config["action"], "target_speeds": np.linspace(0, top, steps + 1).tolist()}
    settings = {**config, "action": action, "hazards": rates}
    return Scenario(env_id("hazards"), settings, trained_on.driver, trained_on.noise)
