"""Choosing between the two back ends."""

import logging
from functools import cache, partial
from typing import Literal

from hitl.envs.compiled.coverage import why_not_batched, why_not_compiled
from hitl.envs.compiled.dynamics import with_compiled_dynamics
from hitl.envs.compiled.simulator import CompiledSimulator, why_not_observed
from hitl.envs.highway.simulator import StockSimulator
from hitl.envs.scenario import Scenario

Backend = Literal["compiled", "stock"]
BATCH = {"compiled": 512, "stock": 8}  # episodes side by side


@cache
def say_stock(reason: str) -> None:
    """Say, once, why the slow back end is in use."""
    logging.getLogger(__name__).warning("Running on stock highway-env: %s is not compiled.", reason)


def resolve_backend(scenario: Scenario, wanted: Backend) -> Backend:
    """The back end that will play `scenario`."""
    if wanted == "compiled" and (reason := why_not_compiled(scenario)):
        say_stock(reason)
        return "stock"
    return wanted


def make_simulator(
    scenario: Scenario, count: int, backend: Backend = "compiled", observing: bool = False
) -> CompiledSimulator | StockSimulator:
    """If `observing`, the simulator's `observations` holds highway-env's own observation for each row."""
    scenario.require_an_end()
    if resolve_backend(scenario, backend) == "stock":
        return StockSimulator(scenario, count, observing)
    if why_not_batched(scenario) or (observing and why_not_observed(scenario)):
        return StockSimulator(scenario, count, observing, partial(with_compiled_dynamics, scenario, observing))
    return CompiledSimulator(scenario, count, observing)
