"""Demonstrations by the simulated driver."""

from hitl.agents.drivers import LapsingDriver, SimulatedExpert
from hitl.core.errors import HitlError
from hitl.core.progress import progress
from hitl.envs import seeds
from hitl.envs.seeds import Purpose
from hitl.gating.driving import UNGATED, Drive
from hitl.storage.run import StoredRun

SIDE_BY_SIDE = 10  # few, so that most episodes are whole


def demonstrate(run: StoredRun) -> None:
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
