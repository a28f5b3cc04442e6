"""Demonstrations by the simulated driver or, in recorded traffic, by the real ones."""

from hitl.agents.drivers import LapsingDriver, Policy, SimulatedExpert
from hitl.core.errors import HitlError
from hitl.core.progress import progress
from hitl.envs import seeds
from hitl.envs.blind_spots.person import KnowingPerson
from hitl.envs.compiled.tasks.highway import FastHighway
from hitl.envs.recorded.decisions import sample_drives, steps_of
from hitl.envs.seeds import Purpose
from hitl.envs.steps import Steps
from hitl.gating.driving import UNGATED, Drive
from hitl.storage.run import StoredRun
from hitl.storage.scenarios import has_blind_spots, recording_of
from hitl.world_model.reconstruction import reconstruct

SIDE_BY_SIDE = 10  # few, so that most episodes are whole


def demonstrate(run: StoredRun) -> None:
    config, path = run.config, run.path / "demonstrations" / "simulated.parquet"
    steps = config.demonstration.steps
    if steps and _has_real_drivers(run):
        if not (path := path.with_name("recorded.parquet")).exists():
            _real_driving(run, steps).save(path)
    elif steps and not path.exists():
        driver = run.part("demonstrator") or _simulated_driver(run)
        simulator = run.simulator(min(SIDE_BY_SIDE, steps))
        drive = Drive(simulator, UNGATED, seeds.episodes(config.seed, Purpose.DEMONSTRATION))
        with progress("Demonstrating", steps) as advance:
            drive.listeners.append(lambda turn: advance(len(turn.rows)))
            drive.follow(driver, steps).finish().save(path)


def _simulated_driver(run: StoredRun) -> Policy:
    seed, lapse_rate = run.config.seed, run.config.demonstration.lapse_rate
    if has_blind_spots(run.scenario):
        return KnowingPerson(seed, lapse_rate)
    return LapsingDriver(SimulatedExpert(run.physics), lapse_rate, seeds.derived(seed, Purpose.DEMONSTRATION))


def _has_real_drivers(run: StoredRun) -> bool:
    """Their decisions are meta-actions."""
    return bool(recording_of(run.scenario)) and run.scenario.road.controls is None and not run.part("demonstrator")


def _real_driving(run: StoredRun, decisions: int) -> Steps:
    """From the stretch that training has, and paid as the road would have paid them."""
    env, road, purpose = run.scenario.template, run.scenario.road, (run.config.seed, Purpose.DEMONSTRATION)
    stretch = "training" if env.config["stretch"] == "by_seed" else env.config["stretch"]
    drives = sample_drives(env.recording, road, stretch, env.config["duration"], decisions, seeds.derived(*purpose))
    steps = steps_of(env.recording, road, drives, to_imitate=True)
    if not len(steps.decisions):
        raise HitlError(
            f"No driver of {run.config.scenario.name} is seen for as long as a decision. Give longer tracks."
        )
    worlds, cars = reconstruct(steps.scene[steps.decisions + 1])
    paid = FastHighway(env.config, road).judge(worlds, cars, steps.table["executed"][steps.decisions])
    steps.table["reward"][steps.decisions] = paid.reward
    steps.table["episode"] += next(seeds.episodes(*purpose))
    return steps
