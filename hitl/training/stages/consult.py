"""Short drives beside an oracle who knows more than the gate, each followed by a fit.

A round's exploration would otherwise ask the same thing thousands of times before anything was learned from it.
"""

from hitl.agents.learners.catalogue import learner_class
from hitl.core.progress import progress
from hitl.envs import seeds
from hitl.envs.seeds import Purpose
from hitl.envs.steps import Steps
from hitl.gating.driving import Drive
from hitl.storage.config import ORACLE_BUDGET
from hitl.storage.folder import Round, read_json, write_json
from hitl.storage.run import StoredRun
from hitl.training.stages.label import refit_predictor

DRIVES, SIDE_BY_SIDE = 5, 8
SHARE = 0.16  # of the whole budget, at which a drive stops
RESERVE = 0.2  # of it, kept for exploration
SETTLED = 0.02  # the share of decisions asked about, under which no more drives are needed


def consult(run: StoredRun, this: Round) -> None:
    gate, settings = run.config.gate, run.config.exploration
    if gate.mode not in ("intervention", "joint") or gate.oracle == "person" or not run.oracle().knows_more:
        return
    if run.part("predictor") or run.part("gate") or hasattr(learner_class(settings.algorithm), "supervision"):
        return
    budget = ORACLE_BUDGET if gate.oracle_budget is None else gate.oracle_budget
    for number in range(1, DRIVES + 1):
        path = this.file(f"consulted-{number}.parquet")
        if not path.exists():
            allowed = min(SHARE * budget, run.queries_left() - RESERVE * budget)
            if allowed < 1 or this.file("agent.safetensors").exists():
                return
            _drive(run, this, number, allowed).save(path)
        if (fitted := read_json(this.file("fit.json"))).get("consulted", 0) < number:
            refit_predictor(run, this)
            write_json(this.file("fit.json"), fitted | {"consulted": number})
        table = run.step_table([path])
        if table["asked"].mean() < SETTLED:
            return


def _drive(run: StoredRun, this: Round, number: int, allowed: float) -> Steps:
    config, agent, oracle = run.config, run.latest_agent(), run.oracle(allowed)
    episodes = seeds.episodes(config.seed, Purpose.CONSULTATION, this.number * DRIVES + number)
    drive = Drive(run.simulator(SIDE_BY_SIDE), run.shield(config.gate.mode, oracle), episodes)
    most = min(config.exploration.steps / config.exploration.rounds, allowed / SETTLED / 8)
    with progress(f"Round {this.number}: consulting", int(allowed)) as advance:
        drive.listeners.append(lambda turn: advance(int(turn.decision.asked.sum())))
        for _ in range(max(int(most) // SIDE_BY_SIDE, 1)):
            drive.step(agent.act(drive.scene))
            if oracle.budget < min(SIDE_BY_SIDE, allowed):
                break
    return drive.finish()
