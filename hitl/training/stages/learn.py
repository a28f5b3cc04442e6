"""How the agent learns in a round: cloning, practice in the world model, real exploration, and corrections."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hitl.agents.agent import Agent
from hitl.agents.algorithms import Schedule
from hitl.agents.learners.imitation import imitate, only
from hitl.agents.learners.reinforcement import reinforce
from hitl.agents.learners.reward_shaping import left_road, progress_pay
from hitl.core.progress import progress
from hitl.envs import seeds
from hitl.envs.seeds import Purpose
from hitl.envs.steps import GATE, Steps
from hitl.gating.driving import UNGATED, Drive, Transition
from hitl.gating.metrics import counts
from hitl.storage.config import ORACLE_BUDGET
from hitl.storage.folder import Round, read_json, write_json
from hitl.storage.run import StoredRun
from hitl.world_model.facts.measures import observed_facts
from hitl.world_model.predictor.labelled import LabelledPredictor

CLONING_UPDATES, CLONING_RATE = 150, 1e-3
CORRECTION_UPDATES, CORRECTION_RATE = 20, 5e-5
PRACTICE_WORLDS, PRACTICE_RATES = 1024, (3e-3, 1e-4)  # from the first round's start to the last round's end
PRACTICE_ENTROPY = (0.01, 0.002)  # in the first round and the last
REAL_RATE = 1e-5
ROLLOUT = 16
CRASH_REWARD = -10.0  # rewards are scaled so that a crash pays this


class Charges(NamedTuple):
    """What learning is charged, where 1 is the difference between the demonstrator's worst and best step."""

    crash: float
    objection: float
    override: float = 1.0


IN_FORESEEN_TRAFFIC = Charges(crash=25.0, objection=1.0)
AMONG_SURPRISES = Charges(crash=100.0, objection=2.0)  # where drivers brake unforeseen, more room has to be kept


def clone(run: StoredRun, this: Round) -> None:
    """Imitate the demonstrations that earlier rounds have not, leaving out the driving that is judged bad."""
    files, path = run.folder.demonstration_files(), this.file("cloned.safetensors")
    known = read_json(this.previous.file("round.json"))["demonstrations"] if this.number > 1 else []
    steps = run.steps(file for file in files if file.name not in known)
    if steps is not None and not path.exists():
        agent, rows = run.latest_agent(), _good_decisions(run, steps)
        scene, seed = steps.scene[rows], seeds.derived(run.config.seed, Purpose.FITTING, this.number)
        # A trained agent is nudged, not started again.
        updates, rate = (CORRECTION_UPDATES, CORRECTION_RATE) if known else (CLONING_UPDATES, CLONING_RATE)
        imitate(agent, scene, only(steps.table["executed"][rows], scene), updates, seed, rate)
        agent.save(path)
    if not this.file("clone.json").exists():
        write_json(this.file("clone.json"), {"demonstrations": [file.name for file in files]})


def _good_decisions(run: StoredRun, steps: Steps) -> np.ndarray:
    rows = steps.decisions
    futures = run.world_model().predict(steps.scene[rows], steps.table["executed"][rows, None])
    safe = run.predictor().score(futures).score[:, 0] < max(run.config.gate.threshold, 0.1)
    return rows[safe & ~steps.table["crashed"][rows]]


def practise(run: StoredRun, this: Round) -> None:
    """Learn by RL in episodes that the world model imagines from recorded scenes."""
    schedule, path = _practice_schedule(run, this), this.file("practised.safetensors")
    if path.exists() or not schedule.steps:
        return
    purpose = run.config.seed, Purpose.PRACTICE, this.number
    drive = Drive(run.imagination(PRACTICE_WORLDS), UNGATED, seeds.episodes(*purpose), record=False)
    agent = run.latest_agent()
    with progress(f"Round {this.number}: practising", schedule.steps) as advance:
        drive.listeners.append(lambda turn: advance(len(turn.rows)))
        reinforce(agent, drive, learning_reward(run), schedule, seeds.derived(*purpose))
    agent.save(path)


def _practice_schedule(run: StoredRun, this: Round) -> Schedule:
    settings, rollout = run.config.exploration, PRACTICE_WORLDS * ROLLOUT
    steps = math.ceil(settings.imagined_steps / settings.rounds / rollout) * rollout
    number = min(this.number, settings.rounds)
    start, end = np.interp((number - 1, number), (0, settings.rounds), PRACTICE_RATES).tolist()
    entropy = float(np.interp(number, (1, max(settings.rounds, 2)), PRACTICE_ENTROPY))
    return Schedule(steps, (start, end), entropy, rollout=ROLLOUT, batch=2048, overlapped=True)


def explore(run: StoredRun, this: Round) -> None:
    """Learn by RL in real episodes behind the gate, then from what the gate and the oracle did instead."""
    config, settings = run.config, run.config.exploration
    if not this.file("agent.safetensors").exists():
        rollout, practised = settings.environments * ROLLOUT, _practice_schedule(run, this).steps > 0
        total = math.ceil(settings.steps / settings.rounds / rollout) * rollout
        rate = REAL_RATE if practised else PRACTICE_RATES[0] / 6
        schedule = Schedule(total, (rate, rate), rollout=ROLLOUT, batch=256, epochs=2 if practised else 8)
        shield = run.shield(config.gate.mode, run.oracle(_queries_left(run)))
        episodes = seeds.episodes(config.seed, Purpose.EXPLORATION, this.number)
        drive, agent = Drive(run.simulator(settings.environments), shield, episodes), run.latest_agent()
        seed = seeds.derived(config.seed, Purpose.EXPLORATION, this.number)
        with progress(f"Round {this.number}: exploring", total) as advance:
            drive.listeners.append(lambda turn: advance(len(turn.rows)))
            reinforce(agent, drive, learning_reward(run), schedule, seed)
        steps = drive.finish()
        teach_corrections(agent, steps, seed)
        steps.save(this.file("steps.parquet"))
        agent.save(this.file("agent.safetensors"))
    figures = counts(run.steps([this.file("steps.parquet")])) | {"imagined_steps": _practice_schedule(run, this).steps}
    write_json(this.file("round.json"), read_json(this.file("fit.json")) | read_json(this.file("clone.json")) | figures)


def teach_corrections(agent: Agent, steps: Steps, seed: int) -> None:
    """Teach the oracle's action where it drove, and anything but the blocked action where the gate stepped in."""
    scene, table = steps.scene[steps.decisions], steps.table[steps.decisions]
    wanted = np.where((table["actor"] > GATE)[:, None], only(table["executed"], scene), True)
    wanted &= ~only(table["proposed"], scene) | (table["executed"] == table["proposed"])[:, None]
    imitate(agent, scene, wanted, CORRECTION_UPDATES, seed, CORRECTION_RATE)


def learning_reward(run: StoredRun) -> Callable[[Transition], np.ndarray]:
    """highway-env's reward in the demonstrations' own units, less charges. It is never reported as a return."""
    shown: Any = run.demonstrations()
    rewards = shown.table["reward"][shown.decisions][~shown.table["crashed"][shown.decisions]]
    typical, spread = (float(rewards.mean()), max(float(np.ptp(rewards)), 0.1)) if len(rewards) else (0.0, 1.0)
    predictor, threshold = run.predictor(), max(run.config.gate.threshold, 0.1)

    surprises = not run.part("world_model") and run.fitted_model().model.margins.braking > 0
    charges = AMONG_SURPRISES if surprises else IN_FORESEEN_TRAFFIC

    def reward(turn: Transition) -> np.ndarray:
        earned = (turn.outcome.reward - typical) / spread + progress_pay(turn.before, turn.after)
        earned -= charges.override * (turn.risks.known[np.arange(len(earned)), turn.proposed] >= threshold)
        if isinstance(predictor, LabelledPredictor):
            facts = observed_facts(turn.before, turn.after, turn.decision.executed)
            earned -= charges.objection * (predictor.disapproval(facts) >= 0.5)
            if predictor.ratings:
                earned -= charges.objection * (predictor.ratings.objection(turn.after) >= 0.5)
        return np.where(
            turn.outcome.crashed | left_road(turn.after), CRASH_REWARD, -CRASH_REWARD * earned / charges.crash
        )

    return reward


def _queries_left(run: StoredRun) -> float:
    gate = run.config.gate
    if gate.oracle == "person":  # who answers in the cockpit only, and has no simulated stand-in
        return 0
    default = ORACLE_BUDGET if gate.mode == "intervention" else math.inf
    asked = sum(read_json(finished.file("round.json"))["oracle_queries"] for finished in run.folder.rounds())
    return max((default if gate.oracle_budget is None else gate.oracle_budget) - asked, 0)
