"""How the agent learns in a round: cloning, practice in the world model, real exploration, and corrections."""

import math

import numpy as np

from hitl.agents.agent import Agent
from hitl.agents.learners.catalogue import practises
from hitl.agents.learners.protocol import Schedule
from hitl.core.progress import progress
from hitl.envs import seeds
from hitl.envs.seeds import Purpose
from hitl.envs.steps import Steps
from hitl.gating.driving import UNGATED, Drive
from hitl.gating.metrics import counts
from hitl.storage.folder import UNTRAINED, Round, read_json, write_json
from hitl.storage.run import StoredRun
from hitl.training.episodes import LearningEpisodes, good_driving
from hitl.training.learning_reward import learning_reward

CLONING_UPDATES, CORRECTION_UPDATES = 150, 20
PRACTICE_WORLDS = 1024
PRACTICE_ENTROPY = (0.01, 0.002)  # in the first round and the last
REAL_RATE, REAL_RATE_UNPRACTISED = 1e-5, 5e-4
ROLLOUT = 16


def clone(run: StoredRun, this: Round) -> None:
    """Imitate the demonstrations that earlier rounds have not, leaving out the driving that is judged bad."""
    files, path = run.folder.demonstration_files(), this.file("cloned.safetensors")
    known = read_json(this.previous.file("round.json"))["demonstrations"] if this.number > 1 else []
    steps = run.steps(file for file in files if file.name not in known)
    if steps is not None and not path.exists():
        agent, rates = run.latest_agent(), run.config.learning
        seed = seeds.derived(run.config.seed, Purpose.FITTING, this.number)
        # A trained agent is nudged, not started again.
        updates, rate = (CORRECTION_UPDATES, rates.correction_rate) if known else (CLONING_UPDATES, rates.cloning_rate)
        agent.imitate(good_driving(run, agent, steps), updates, rate, seed)
        agent.save(path)
    if not this.file("clone.json").exists():
        write_json(this.file("clone.json"), {"demonstrations": [file.name for file in files]})


def practise(run: StoredRun, this: Round) -> None:
    """Learn by RL in episodes that the world model imagines from recorded scenes."""
    schedule, path = _practice_schedule(run, this), this.file("practised.safetensors")
    if path.exists() or not schedule.steps:
        return
    episodes = seeds.episodes(run.config.seed, Purpose.PRACTICE, this.number)
    drive = Drive(run.imagination(PRACTICE_WORLDS), UNGATED, episodes, record=False)
    agent = run.latest_agent()
    with progress(f"Round {this.number}: practising", schedule.steps) as advance:
        drive.listeners.append(lambda turn: advance(len(turn.rows)))
        agent.learn(LearningEpisodes(drive, agent, learning_reward(run), run), schedule)
    agent.save(path)


def _practice_schedule(run: StoredRun, this: Round) -> Schedule:
    settings, rollout = run.config.exploration, PRACTICE_WORLDS * ROLLOUT
    wanted = settings.imagined_steps if practises(settings.algorithm) else 0
    steps = math.ceil(wanted / settings.rounds / rollout) * rollout
    number = min(this.number, settings.rounds)
    start, end = np.interp((number - 1, number), (0, settings.rounds), run.config.learning.practice_rates).tolist()
    entropy = float(np.interp(number, (1, max(settings.rounds, 2)), PRACTICE_ENTROPY))
    seed = seeds.derived(run.config.seed, Purpose.PRACTICE, this.number)
    return Schedule(steps, (start, end), entropy, rollout=ROLLOUT, batch=2048, overlapped=True, seed=seed)


def explore(run: StoredRun, this: Round) -> None:
    """Learn by RL in real episodes behind the gate, then from what the gate and the oracle did instead."""
    config, settings = run.config, run.config.exploration
    if not this.file("agent.safetensors").exists():
        rollout, practised = settings.environments * ROLLOUT, _practice_schedule(run, this).steps > 0
        total = math.ceil(settings.steps / settings.rounds / rollout) * rollout
        rate = config.learning.real_rate or (REAL_RATE if practised else REAL_RATE_UNPRACTISED)
        seed = seeds.derived(config.seed, Purpose.EXPLORATION, this.number)
        schedule = Schedule(total, (rate, rate), rollout=ROLLOUT, batch=256, epochs=2 if practised else 8, seed=seed)
        oracle, agent = run.oracle(run.queries_left()), run.latest_agent()
        episodes = seeds.episodes(config.seed, Purpose.EXPLORATION, this.number)
        drive = Drive(run.simulator(settings.environments), run.shield(config.gate.mode, oracle), episodes)
        with progress(f"Round {this.number}: exploring", total) as advance:
            drive.listeners.append(lambda turn: advance(len(turn.rows)))
            agent.learn(LearningEpisodes(drive, agent, learning_reward(run), run, oracle), schedule)
        steps = drive.finish()
        teach_corrections(run, agent, steps, seed)
        if (untrained := run.steps(this.folder.glob(UNTRAINED))) is not None:
            steps = Steps.concatenate([untrained, steps])
        steps.save(this.file("steps.parquet"))
        agent.save(this.file("agent.safetensors"))
    figures = counts(run.steps([this.file("steps.parquet")])) | {"imagined_steps": _practice_schedule(run, this).steps}
    write_json(this.file("round.json"), read_json(this.file("fit.json")) | read_json(this.file("clone.json")) | figures)


def teach_corrections(run: StoredRun, agent: Agent, steps: Steps, seed: int) -> None:
    """Have the agent imitate what the gate and the oracle did in its place."""
    agent.imitate(agent.experience(steps), CORRECTION_UPDATES, run.config.learning.correction_rate, seed)
