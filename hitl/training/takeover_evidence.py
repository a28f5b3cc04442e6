"""What someone's taking over, or not, says of the agent's proposals."""

from dataclasses import replace

import numpy as np

from hitl.envs.steps import ORACLE, Steps
from hitl.storage.run import StoredRun
from hitl.world_model.facts.moments import Moments
from hitl.world_model.futures import WorldModel
from hitl.world_model.planning.next_scene import moments_after
from hitl.world_model.predictor.judgements import BAD_LABEL, Judgements
from hitl.world_model.risk import TOLERATED

# Log odds that the proposal broke a rule. People react late, so the decision before a takeover counts against it too.
TAKEOVER, DID_OTHERWISE, JUST_BEFORE, PASSED_OVER = BAD_LABEL - 0.5, 0.8, 0.5, 1.0
OWN_ACTION, PASSED_WHEN_ASKED, LEFT_ALONE = -1.5, -1.5, -0.5
MOST_GOOD, MOST_BAD = 1000, 600  # more would only slow the fit


def evidence_in(steps: Steps, watched: np.ndarray, by_own_judgement: bool) -> np.ndarray:
    """(rows,) log odds, 0 where there are none.

    One who takes over `by_own_judgement` objects to the proposal. One who drives when asked only prefers another.
    """
    table = steps.table
    driving = table["actor"] >= ORACLE
    differs = driving & (table["executed"] != table["proposed"])
    unasked = differs & ~table["asked"] & ~np.r_[False, driving[:-1]]
    takeover = table["objected"] | unasked
    evidence = np.where(watched & ~differs, np.where(table["asked"], PASSED_WHEN_ASKED, LEFT_ALONE), 0.0)
    evidence[differs] = 0.0 if by_own_judgement else DID_OTHERWISE
    same_episode = np.r_[table["episode"][1:] == table["episode"][:-1], False]
    evidence[np.r_[takeover[1:], False] & same_episode & ~driving] = JUST_BEFORE
    evidence[takeover] = TAKEOVER
    evidence[steps.bounds[:, 1]] = 0.0
    return np.where(table["crashed"] & (evidence < 0), 0.0, evidence)


def takeover_judgements(run: StoredRun, model: WorldModel, random: np.random.Generator) -> list[Judgements]:
    """From the cockpit, and from where an oracle that knows more than the gate was asked."""
    found, oracle = [], run.oracle()
    if (steps := run.steps(run.folder.supervision_files())) is not None:
        found.append(_judged(steps, evidence_in(steps, np.ones(len(steps.table), bool), False), model, random))
    files = run.folder.explored_files()
    if oracle.knows_more and run.step_table(files)["asked"].any() and (steps := run.steps(files)) is not None:
        found.append(_judged(steps, evidence_in(steps, steps.table["asked"], oracle.judges), model, random))
    return found


def _judged(steps: Steps, evidence: np.ndarray, model: WorldModel, random: np.random.Generator) -> Judgements:
    bad, good = (random.permutation(np.flatnonzero(side)) for side in (evidence > 0, evidence < 0))
    rows, table = np.sort(np.r_[bad[:MOST_BAD], good[:MOST_GOOD]]), steps.table
    takeovers = rows[(evidence[rows] == TAKEOVER) & ~table["crashed"][rows]]
    # What they did instead shows where the line is. If that was not to carry on, then carrying on would not have done.
    idle = steps.scene.road.actions.index("IDLE")
    acted = takeovers[(table["proposed"][takeovers] != idle) & (table["executed"][takeovers] != idle)]
    actions = np.r_[table["proposed"][rows], np.full(len(acted), idle)]
    futures = replace(model.predict(steps.scene[np.r_[rows, acted]], actions[:, None]), model=model)
    imagined = Judgements.unspoken(moments_after(futures), np.r_[evidence[rows], np.full(len(acted), PASSED_OVER)])
    done = Judgements.unspoken(Moments.of_steps(steps, takeovers), OWN_ACTION)
    # Why someone steps in before a collision is plain, and the world model already knows it.
    return Judgements.concatenate([imagined[futures.collision[:, 0] <= TOLERATED], done])
