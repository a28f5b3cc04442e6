"""A person as the oracle: calling them to the cockpit, and teaching the agent what happened there."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from hitl.envs import seeds
from hitl.envs.seeds import Purpose
from hitl.gating.metrics import counts
from hitl.storage.folder import Round, read_json, write_json
from hitl.storage.run import StoredRun
from hitl.training.stages.label import refit_predictor
from hitl.training.supervision_request import SupervisionDesk, SupervisionRequest

if TYPE_CHECKING:
    from hitl.agents.agent import Agent

TAUGHT = "supervise.json"  # in a round: the supervised episodes that its agent has been taught


def supervise(run: StoredRun, this: Round, desk: SupervisionDesk) -> None:
    """Wait for the person if they are the oracle, then teach the corrections of every new supervised episode."""
    if this.file(TAUGHT).exists() or this.file("agent.safetensors").exists():
        return
    gate, rounds, path = run.config.gate, run.config.exploration.rounds, this.file("supervised.safetensors")
    if gate.oracle == "person" and this.number <= rounds and not path.exists():
        left = gate.person_steps - counts(run.steps(untaught(run, this.previous.file(TAUGHT))))["steps"]
        mode: Literal["intervention", "joint"] = "joint" if gate.mode == "joint" else "intervention"
        if left > 0:
            desk.wait_for(SupervisionRequest(this.number, mode, left, last=this.number == rounds))
    if files := run.folder.supervision_files():
        if not path.exists():
            if not run.part("predictor") and untaught(run, this.previous.file(TAUGHT)) and gate.oracle == "person":
                refit_predictor(run, this)  # the round's own fit came before the person drove
            corrected_agent(run).save(path)
        write_json(this.file(TAUGHT), [file.name for file in files])


def untaught(run: StoredRun, record: Path | None) -> list[Path]:
    """The supervised episodes that a round's `TAUGHT` file does not list."""
    known = read_json(record) if record is not None and record.exists() else []
    return [file for file in run.folder.supervision_files() if file.name not in known]


def corrected_agent(run: StoredRun) -> "Agent":
    """The latest agent, taught what the gate and people have corrected in the cockpit since."""
    from hitl.training.stages.learn import teach_corrections  # Stable-Baselines3 takes seconds to import

    agent, steps = run.latest_agent(), run.steps(untaught(run, run.folder.latest(TAUGHT)))
    if steps is not None:
        teach_corrections(run, agent, steps, seeds.derived(run.config.seed, Purpose.COCKPIT))
    return agent
