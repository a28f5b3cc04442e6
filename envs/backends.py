"""Choosing between the two back ends."""

import logging
from functools import cache
from typing import Literal

from hitl.envs.compiled.simulator import CompiledSimulator, why_not_compiled
from hitl.envs.highway.simulator import StockSimulator
from hitl.envs.scenario import Scenario
from hitl.envs.simulator import Simulator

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


def make_simulator(scenario: Scenario, count: int, backend: Backend = "compiled") -> Simulator:
    compiled = resolve_backend(scenario, backend) == "compiled"
    return (CompiledSimulator if compiled else StockSimulator)(scenario, count)
