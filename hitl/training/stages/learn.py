"""How the agent learns in a round: cloning, practice in the world model, real exploration, and corrections."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from hitl.agents.agent import Agent, saved_with
from hitl.agents.learners.catalogue import learner_class
from hitl.agents.learners.protocol import Schedule
from hitl.core.errors import HitlError
from hitl.core.progress import progress
from hitl.envs import seeds
from hitl.envs.seeds import Purpose
from hitl.envs.steps import Steps
from hitl.gating.driving import UNGATED, Drive
from hitl.gating.gates import Oracle
from hitl.gating.metrics import counts, table_counts
from hitl.storage.config import ORACLE_BUDGET
from hitl.storage.folder import Round, read_json, write_json
from hitl.storage.run import StoredRun
from hitl.training.curves import LearningStage, live_curves
from hitl.training.episodes import LearningEpisodes, good_driving
from hitl.training.learning_reward import learning_reward
from hitl.training.stages.consult import round_allowance
from hitl.training.starting_agent import starting_agent

CLONING_UPDATES, CORRECTION_UPDATES = 150, 20
PRACTICE_WORLDS = 1024
PRACTICE_RATES = (3e-3, 1e-4)
PRACTICE_ENTROPY = (0.01, 0.002)  # in the first round and the last
REAL_RATE, REAL_RATE_UNPRACTISED = 1e-5, 5e-4
ROLLOUT = 16


def clone(run: StoredRun, this: Round) -> None:
    """Imitate the demonstrations that earlier rounds have not, leaving out the driving that is judged bad."""
    files, path = run.folder.demonstration_files(), this.file("cloned.safetensors")
    known = read_json(this.previous.file("round.json"))["demonstrations"] if this.number > 1 else []
    steps, settings = run.steps(file for file in files if file.name not in known), run.config.learning
    inherits = this.number == 1 and settings.start_from is not None
    if (inherits or steps is not None) and not path.exists():
        agent, imagined = starting_agent(run) if inherits else (run.latest_agent(), 0)
        if steps is not None:
            shown, seed = good_driving(run, agent, steps), seeds.derived(run.config.seed, Purpose.FITTING, this.number)
            if inherits or known:  # a trained agent is nudged, not started again
                agent.imitate(shown, CORRECTION_UPDATES, settings.correction_rate, seed)
            else:
                updates = settings.cloning_updates or _learners_own(run, "cloning_updates", CLONING_UPDATES)
                agent.imitate(shown, updates, settings.cloning_rate, seed)
        agent.save(path, imagined)
    if not this.file("clone.json").exists():
        write_json(this.file("clone.json"), {"demonstrations": [file.name for file in files]})


def practise(run: StoredRun, this: Round) -> None:
    """Learn by RL in episodes that the world model imagines from recorded scenes."""
    schedule, path = _practice_schedule(run, this), this.file("practised.safetensors")
    if path.exists() or not schedule.steps:
        return
    episodes = seeds.episodes(run.config.seed, Purpose.PRACTICE, this.number)
    fitted = run.fitted_predictor()
    imagination = run.imagination(PRACTICE_WORLDS, fitted.book.of_a_kind if fitted and fitted.judged else None)
    drive = Drive(imagination, UNGATED, episodes, record=False)
    agent = run.latest_agent()
    agent.save(path, _learn(run, this, "practice", agent, drive, schedule))


def _practice_schedule(run: StoredRun, this: Round) -> Schedule:
    settings, learning, rollout = run.config.exploration, run.config.learning, PRACTICE_WORLDS * ROLLOUT
    wanted = settings.imagined_steps if _learners_own(run, "practises", True) else 0
    rates = learning.practice_rates or _learners_own(run, "practice_rates", PRACTICE_RATES)
    number = min(this.number, settings.rounds)
    start, end = np.interp((number - 1, number), (0, settings.rounds), rates).tolist()
    return Schedule(
        steps=math.ceil(wanted / settings.rounds / rollout) * rollout,
        rates=(start, end),
        entropy=float(np.interp(number, (1, max(settings.rounds, 2)), PRACTICE_ENTROPY)),
        rollout=ROLLOUT,
        batch=2048,
        overlapped=True,
        seed=seeds.derived(run.config.seed, Purpose.PRACTICE, this.number),
        cost_limit=learning.cost_limit,
    )


def explore(run: StoredRun, this: Round) -> None:
    """Learn in real episodes behind the gate, then from what the gate and the oracle did instead."""
    config = run.config
    if not this.file("agent.safetensors").exists():
        schedule, oracle, agent = _real_schedule(run, this), run.oracle(round_allowance(run, this)), run.latest_agent()
        if (supervision := _learners_own(run, "supervision", None)) is not None:
            oracle = replace(oracle, budget=schedule.queries, attends=supervision)
        episodes = seeds.episodes(config.seed, Purpose.EXPLORATION, this.number)
        drive = Drive(run.simulator(config.exploration.environments), run.shield(config.gate.mode, oracle), episodes)
        _learn(run, this, "exploration", agent, drive, schedule, oracle)
        steps = drive.finish()
        teach_corrections(run, agent, steps, schedule.seed)
        if (earlier := run.steps(this.early_driving())) is not None:
            steps = Steps.concatenate([earlier, steps])
        steps.save(this.file("steps.parquet"))
        agent.save(this.file("agent.safetensors"))
    figures = counts(run.steps([this.file("steps.parquet")])) | {"imagined_steps": _imagined_steps(run, this)}
    write_json(this.file("round.json"), read_json(this.file("fit.json")) | read_json(this.file("clone.json")) | figures)


def _real_schedule(run: StoredRun, this: Round) -> Schedule:
    settings, learning = run.config.exploration, run.config.learning
    rollout, practised = settings.environments * ROLLOUT, _practice_schedule(run, this).steps > 0
    rate = learning.real_rate or _learners_own(run, "real_rate", REAL_RATE if practised else REAL_RATE_UNPRACTISED)
    left, rounds_left = run.queries_left(), max(settings.rounds - this.number + 1, 1)
    return Schedule(
        steps=math.ceil(settings.steps / settings.rounds / rollout) * rollout,
        rates=(rate, rate),
        rollout=ROLLOUT,
        batch=256,
        epochs=2 if practised else 8,
        seed=seeds.derived(run.config.seed, Purpose.EXPLORATION, this.number),
        queries=left / rounds_left if math.isfinite(left) else ORACLE_BUDGET / settings.rounds,
        cost_limit=learning.cost_limit,
    )


def _learn(
    run: StoredRun,
    this: Round,
    stage: LearningStage,
    agent: Agent,
    drive: Drive,
    schedule: Schedule,
    oracle: Oracle | None = None,
) -> int:
    """Returns the number of decisions that the learner drove."""
    doing = f"Round {this.number}: {'practising' if stage == 'practice' else 'exploring'}"
    with progress(doing, schedule.steps) as advance, live_curves(this, stage, **_so_far(run, stage)) as curves:
        drive.listeners += [lambda turn: advance(len(turn.rows)), curves]
        episodes = LearningEpisodes(drive, agent, learning_reward(run), run, oracle, curves.log)
        agent.learn(episodes, schedule)
    if not episodes.decisions:
        raise HitlError(f"The `learn` of {agent.algorithm} drove no decision. It must call episodes.step.")
    return episodes.decisions


def _so_far(run: StoredRun, stage: LearningStage) -> dict[str, int]:
    if stage == "practice":
        return {"step": sum(read_json(each.file("round.json"))["imagined_steps"] for each in run.folder.rounds())}
    counted = table_counts(run.step_table(run.folder.explored_files()))
    return {"step": counted["steps"], "crashes": counted["crashes"], "oracle_queries": counted["oracle_queries"]}


def _imagined_steps(run: StoredRun, this: Round) -> int:
    """Weights of format 1 do not say, but their learners kept to the schedule."""
    planned = {"cloned.safetensors": 0, "practised.safetensors": _practice_schedule(run, this).steps}
    stored = {name: saved_with(this.file(name)) for name in planned if this.file(name).exists()}
    return sum(told.get("imagined_steps", planned[name]) for name, told in stored.items())


def teach_corrections(run: StoredRun, agent: Agent, steps: Steps, seed: int) -> None:
    """Have the agent imitate what the gate and the oracle did in its place."""
    agent.imitate(agent.experience(steps), CORRECTION_UPDATES, run.config.learning.correction_rate, seed)


def _learners_own(run: StoredRun, name: str, usual: Any) -> Any:
    """One of the class attributes that a `Learner` may have."""
    return getattr(learner_class(run.config.exploration.algorithm), name, usual)
