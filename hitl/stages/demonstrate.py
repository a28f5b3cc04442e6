"""Demonstrations by the simulated driver."""

from hitl import seeds
from hitl.agents.drivers import LapsingDriver, SimulatedExpert
from hitl.driving import UNGATED, Drive
from hitl.envs.errors import HitlError
from hitl.envs.progress import progress
from hitl.run import Run
from hitl.seeds import Purpose

SIDE_BY_SIDE = 10  # few, so that most episodes are whole


def demonstrate(run: Run) -> None:
    config, path = run.config, run.path / "demonstrations" / "simulated.parquet"
    steps = config.demonstration.steps
    if steps and not path.exists():
        seed = seeds.derived(config.seed, Purpose.DEMONSTRATION)
        driver = run.part("demonstrator") or LapsingDriver(
            SimulatedExpert(run.physics), config.demonstration.lapse_rate, seed
        )
        simulator = run.simulator(min(SIDE_BY_SIDE, steps))
        drive = Drive(simulator, UNGATED, seeds.episodes(config.seed, Purpose.DEMONSTRATION))
        with progress("Demonstrating", steps) as advance:
            drive.listeners.append(lambda turn: advance(len(turn.rows)))
            drive.follow(driver, steps).finish().save(path)
    if not run.folder.demonstration_files():
        raise HitlError(f"{run.path} has no demonstrations. Record some with: hitl drive {run.path}")
