"""Opening the agent that `learning.start_from` names. No code runs but what the new run names itself."""

from pathlib import Path

import torch

from hitl.agents.agent import Agent
from hitl.agents.observation import Interface
from hitl.agents.sb3_import import ImportedPolicy
from hitl.core.errors import HitlError
from hitl.envs.scenario import Scenario
from hitl.storage.config import Config
from hitl.storage.folder import Folder
from hitl.storage.run import StoredRun
from hitl.storage.run_records import code_named_by, models_named_by


def earlier_agent(config: Config, scenario: Scenario, pupil: Agent) -> Agent | ImportedPolicy:
    path = Path(config.learning.start_from or "")
    teacher = _of_run(path, config, scenario) if path.is_dir() else _of_file(path, scenario, pupil)
    if pupil.continuous != (isinstance(teacher, Agent) and teacher.continuous):
        raise HitlError(f"{pupil.algorithm} cannot start from {path}: only one of them has continuous actions.")
    return teacher


def weights_for(pupil: Agent, teacher: Agent | ImportedPolicy) -> dict[str, torch.Tensor] | None:
    """The teacher's, if its network is the same as the pupil's."""
    if isinstance(teacher, Agent):
        weights = teacher.network.state_dict() if teacher.algorithm == pupil.algorithm else {}
    else:
        weights = teacher.weights if teacher.is_like_ours else {}
    shapes = [{name: value.shape for name, value in each.items()} for each in (weights, pupil.network.state_dict())]
    return weights if shapes[0] == shapes[1] else None


def _of_run(path: Path, config: Config, scenario: Scenario) -> Agent:
    folder = Folder(path)
    ours, theirs = ({*code_named_by(each), *models_named_by(each)} for each in (config, folder.config))
    if unnamed := set(code_named_by(folder.config)) - ours:
        raise HitlError(
            f"{path} would run code that this run does not name: {', '.join(sorted(unnamed))}. "
            f"Name the same, or start from the SB3 file that `hitl export {path} --trust` writes."
        )
    run = StoredRun(folder, theirs <= ours, {})
    if Interface.of(run.scenario.road) != Interface.of(scenario.road):
        raise HitlError(
            f"The agent of {path} cannot drive {scenario.env_id}, whose road or actions are of another kind."
        )
    return run.agent


def _of_file(path: Path, scenario: Scenario, pupil: Agent) -> ImportedPolicy:
    if not path.is_file():
        raise HitlError(f"There is no run or SB3 file {path} to start from (looked from {Path.cwd()}).")
    return ImportedPolicy(path, scenario, pupil)
