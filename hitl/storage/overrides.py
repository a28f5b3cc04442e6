"""Decisions in which the agent's proposal was replaced, with the reason and with clips of both outcomes."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from hitl.annotation.flagging.candidates import samples_of_decision
from hitl.envs.render.clips import Clip
from hitl.envs.steps import ACTORS
from hitl.gating.gates import Assessment
from hitl.storage.folder import Round, read_json
from hitl.storage.inventory import GATE_FILES
from hitl.storage.phases import Phase, of_kind
from hitl.storage.run import StoredRun
from hitl.world_model.futures import WorldModel
from hitl.world_model.risk import AnomalyPredictor, CollisionsOnly


@dataclass(frozen=True)
class Override:
    round: int
    proposed: str
    executed: str
    actor: str
    risk: float  # of the proposal, as recorded
    executed_risk: float | None
    category: str
    reason: str
    predicted: Clip  # what the proposal would have led to
    happened: Clip


def explained_overrides(run: StoredRun, phases: list[Phase], count: int) -> list[Override]:
    """Up to `count` overrides in exploration, each explained by the models that gated its round."""
    if run.inventory.lost(*GATE_FILES):
        return []
    chosen = _varied(of_kind(phases, "exploration"), count)
    numbers = {phase: phase.round.number for phase, _ in chosen if phase.round}
    judges = {phase: (run.world_model(number), _predictor(run, number)) for phase, number in numbers.items()}
    return [_explain(*judges[phase], phase, row) for phase, row in chosen]


def _predictor(run: StoredRun, number: int) -> AnomalyPredictor:
    if own := run.part("predictor"):
        return own
    fitted = run.fitted_predictor(number)
    rated = "rating_digest" in read_json(Round(run.path, number).file("fit.json"))
    return replace(fitted, ratings=run.rating_model() if rated else None) if fitted else CollisionsOnly()


def _varied(rounds: list[Phase], count: int) -> list[tuple[Phase, int]]:
    """By the risk averted. The best of each kind of swap comes before the second of any; an episode is shown once."""
    found = {}
    for phase in rounds:
        replaced = phase.table["executed"] != phase.table["proposed"]
        for row, step in zip(phase.rows[replaced].tolist(), phase.table[replaced], strict=True):
            found[phase, row] = step
    seen, kinds = set(), Counter[tuple]()
    ranked: list[tuple[int, int, int, Phase, int]] = []
    for (phase, row), step in sorted(found.items(), key=lambda item: -_averted(item[1])):
        if step["episode"] not in seen:
            swap = phase.steps.scene.road.nearest_listed(np.array([step["proposed"], step["executed"]]))
            kind = *swap.tolist(), step["actor"]
            seen.add(step["episode"])
            ranked.append((kinds[kind], kinds[kind[:1]], len(ranked), phase, row))
            kinds.update([kind, kind[:1]])
    return [(phase, row) for *_, phase, row in sorted(ranked)[:count]]


def _averted(step: np.void) -> float:
    return float(np.nan_to_num(step["risk"] - step["executed_risk"]))


def _explain(model: WorldModel, predictor: AnomalyPredictor, phase: Phase, row: int) -> Override:
    assert phase.round is not None
    step, scene, names = phase.steps.table[row], phase.steps.scene[row], phase.steps.scene.road.actions
    category, reason = Assessment(scene, model, predictor).explain(0, int(step["proposed"]))
    samples = samples_of_decision(phase.steps, row, (step["proposed"], step["executed"]), model)
    return Override(
        round=phase.round.number,
        proposed=names[step["proposed"]],
        executed=names[step["executed"]],
        actor=ACTORS[step["actor"]],
        risk=float(step["risk"]),
        executed_risk=None if np.isnan(step["executed_risk"]) else float(step["executed_risk"]),
        category=category,
        reason=reason,
        predicted=samples.clip(0),
        happened=samples.clip(1),
    )
