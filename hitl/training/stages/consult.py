"""Short drives beside an oracle who knows more than the gate, each followed by a fit.

A round's exploration would otherwise ask the same thing thousands of times before anything was learned from it.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from hitl.agents.learners.catalogue import learner_class
from hitl.core.progress import progress
from hitl.envs import seeds
from hitl.envs.scene import Scene
from hitl.envs.seeds import Purpose
from hitl.envs.steps import Steps
from hitl.envs.words import code_of
from hitl.gating.driving import Drive
from hitl.gating.gates import Intervention
from hitl.storage.folder import Round, read_json, write_json
from hitl.storage.run import StoredRun
from hitl.training.stages.label import refit_predictor

DRIVES, SIDE_BY_SIDE = 4, 8
ROUND_SHARE = 0.6  # of the queries left, that a round may use if another follows: a changed agent raises new questions
FEWEST, MOST = 80, 500  # queries of a drive: fewer are not worth a fit
SETTLED = 0.02  # the share of decisions asked about, under which no more drives are needed


def _consults(run: StoredRun) -> bool:
    gate, learner = run.config.gate, learner_class(run.config.exploration.algorithm)
    if gate.mode not in ("intervention", "joint") or gate.oracle == "person" or not run.oracle().knows_more:
        return False
    return not (run.part("predictor") or run.part("gate") or hasattr(learner, "supervision"))


def round_allowance(run: StoredRun, this: Round) -> float:
    """The queries that are left to this round."""
    left, spent = run.queries_left(), int(run.step_table(this.early_driving())["asked"].sum())
    if not _consults(run) or this.number >= run.config.exploration.rounds:
        return left
    return max(ROUND_SHARE * (left + spent) - spent, 0)


def consult(run: StoredRun, this: Round) -> None:
    if not _consults(run):
        return
    learned = this.file("practised.safetensors"), this.file("agent.safetensors")
    for number in range(1, DRIVES + 1):
        path = this.file(f"consulted-{number}.parquet")
        if not path.exists():
            allowance = round_allowance(run, this)
            if allowance < FEWEST or any(map(Path.exists, learned)):
                return
            _drive(run, this, number, min(max(allowance / (DRIVES + 1.2 - number), FEWEST), MOST)).save(path)
        if (fitted := read_json(this.file("fit.json"))).get("consulted", 0) < number:
            refit_predictor(run, this)
            write_json(this.file("fit.json"), fitted | {"consulted": number})
        if run.step_table([path])["asked"].mean() < SETTLED:
            return


def _drive(run: StoredRun, this: Round, number: int, allowed: float) -> Steps:
    config, agent, oracle = run.config, run.latest_agent(), run.oracle(allowed)
    episodes = seeds.episodes(config.seed, Purpose.CONSULTATION, this.number * DRIVES + number)
    shield = run.shield(config.gate.mode, oracle)
    if isinstance(shield.gate, Intervention):
        shield = replace(shield, gate=replace(shield.gate, answered=None))
    # Joint execution asks at every decision, and its episodes must still have time to unfold.
    side_by_side = SIDE_BY_SIDE if config.gate.mode == "intervention" else 2
    drive = Drive(run.simulator(side_by_side), shield, episodes)
    fitted = run.fitted_predictor()
    known = [code_of(text) for rule in (fitted.rules if fitted else ()) for each in rule for text in each.like]
    most = min(config.exploration.steps / config.exploration.rounds, allowed / SETTLED / 8)
    with progress(f"Round {this.number}: consulting", int(allowed)) as advance:
        drive.listeners.append(lambda turn: advance(int(turn.decision.asked.sum())))
        for _ in range(max(int(most) // side_by_side, 1)):
            drive.step(agent.act(_as_far_as_known(drive.scene, known)))
            if oracle.budget < min(side_by_side, allowed):
                break
    return drive.finish()


def _as_far_as_known(scene: Scene, known: list[int]) -> Scene:
    """Without the texts that are only guessed at. An agent that shunned them would never have the guess checked."""
    shown = scene[np.arange(len(scene))]
    for codes in (shown.objects["description"], shown.ego["conditions"]):
        codes *= np.isin(codes, known)
    return shown
