"""Preparing a study with people: its trials' hazards, and its conditions' takeover policies."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np

from hitl.agents.drivers import Policy
from hitl.agents.speed_range import BelowTrainedSpeeds
from hitl.core.errors import HitlError, unknown
from hitl.core.user_code import is_plugin
from hitl.envs import seeds
from hitl.envs.compiled.simulator import CompiledSimulator
from hitl.envs.hazards.catalogue import KINDS, MAX_RATE
from hitl.envs.hazards.director import QUIET_START, Director
from hitl.envs.scenario import Scenario
from hitl.envs.steps import GATE
from hitl.gating.gates import Assessment, Decision
from hitl.storage.run import StoredRun
from hitl.storage.study import design
from hitl.storage.study.design import Study, StudyCondition, Trial
from hitl.storage.study.records import StudyRecords
from hitl.storage.study.setup import RequestGate, StagedTrial, StudySetup
from hitl.takeover.compare import Comparison
from hitl.takeover.gates import fallback_actions
from hitl.takeover.rule_catalogue import SWEPT
from hitl.takeover.rules.moment import Moment, TakeoverRule, reason, scores
from hitl.takeover.scenario import stages_hazards, with_hazards
from hitl.takeover.settings import TakeoverSettings

CANDIDATES = 1000  # seeds among which a trial's is sought
HITS = 0.02  # the share of them that have all its hazards; so low a rate seldom gives one kind twice
TO_MEET = 8.0  # s that must be left after a hazard falls due, to reach it


@dataclass(frozen=True)
class RuleRequests:
    """A `RequestGate`: the agent drives until the rule's score passes its threshold, and then the fallback does."""

    rule: TakeoverRule
    threshold: float

    def decide(self, risks: Assessment, proposed: np.ndarray) -> Decision:
        decision = Decision.keeping(proposed)
        decision.asked[:] = scores(self.rule, Moment(risks, proposed)) > self.threshold
        asking = np.flatnonzero(decision.asked)
        decision.replace(asking, fallback_actions(risks, asking), GATE)
        return decision

    def reason(self, risks: Assessment, proposed: np.ndarray) -> str:
        return reason(self.rule, Moment(risks, proposed))


def prepare_study(run: StoredRun, study: Study) -> StudySetup:
    """Everything that can be refused is refused here, before anyone sits down."""
    asking = [condition for condition in study.conditions if condition.policy != design.GATE]
    settings = {condition.name: _tuning_settings(study, condition) for condition in asking}
    every = [*study.trials, *study.practice]
    hazardous = any(trial.hazards for trial in every)
    if hazardous and not stages_hazards(run):
        raise HitlError(
            f"Hazards are staged on the compiled straight highway, and this run drives {run.config.scenario.name}. "
            "Leave them out to study takeovers in its own traffic."
        )
    # Policies are tuned for a car that can stop. With it in every trial, none can be told by how the car handles.
    can_stop = stages_hazards(run) and bool(hazardous or asking)
    staged = [_stage(run, trial, place, can_stop) for place, trial in enumerate(every, 1)]
    agent: Policy | None = None
    for mode in {condition.mode for condition in study.conditions if condition.mode != "manual"}:
        agent = BelowTrainedSpeeds(run.agent, run.scenario.road) if can_stop else run.agent
        run.shield(mode, familiar=not can_stop)
    comparisons = {name: Comparison(run, each) for name, each in settings.items()}
    records = StudyRecords.open(run.folder, study)
    policies: dict[str, RequestGate] = {}
    made: dict[tuple[str, float], RuleRequests] = {}
    for condition in asking:
        # Conditions that differ in something else get the very same policy, under the first one's name.
        if (key := (condition.policy, condition.budget)) not in made:
            made[key] = _tuned(comparisons[condition.name], condition, records)
        policies[condition.name] = made[key]
    records.write_table()
    count = len(study.trials)
    return StudySetup(records, agent, not can_stop, staged[count:], staged[:count], policies)


def _policy_name(condition: StudyCondition) -> str:
    """As `hitl takeover` calls it."""
    if is_plugin(condition.policy):
        return condition.policy.rpartition(":")[2]
    if condition.policy not in SWEPT:
        raise unknown("takeover policy", condition.policy, [design.GATE, *SWEPT])
    return condition.policy


def _tuning_settings(study: Study, condition: StudyCondition) -> TakeoverSettings:
    name, own = _policy_name(condition), is_plugin(condition.policy)
    return TakeoverSettings(
        tuning_episodes=study.tuning_episodes,
        budget=condition.budget,
        policies=() if own else (name,),
        rules=(condition.policy,) if own else (),
    )


def _tuned(comparison: Comparison, condition: StudyCondition, records: StudyRecords) -> RuleRequests:
    """Tuned once with a simulated person, as `hitl takeover` does, and then the same for every participant."""
    name = _policy_name(condition)
    variants, usual = comparison.fit_rules([name])
    if condition.name not in records.policies:
        logging.getLogger(__name__).info("Tuning the policy %s with a simulated person", name)
        search = comparison.tune(variants, usual)[0][name]
        records.keep_policy(condition.name, search.words, search.trigger(search.level_for(condition.budget)).threshold)
    kept = records.policies[condition.name]
    return RuleRequests(variants[name][kept["variant"]], kept["threshold"])


def _stage(run: StoredRun, trial: Trial, place: int, can_stop: bool) -> StagedTrial:
    scenario = run.scenario
    if trial.seconds is not None:
        if "duration" not in scenario.template.config or run.part("simulator"):
            raise HitlError(f"The length of an episode of {run.config.scenario.name} is fixed. Leave `seconds` out.")
        scenario = replace(scenario, config={**scenario.config, "duration": trial.seconds})
    first = CANDIDATES * place if trial.seed is None else trial.seed
    candidates = list(seeds.evaluation_episodes(first, CANDIDATES, run.seen_seeds()))
    latest = scenario.duration - TO_MEET
    if trial.hazards and latest <= QUIET_START:
        raise HitlError(f"A trial with hazards needs more than {QUIET_START + TO_MEET:g} seconds.")
    if can_stop:
        scenario = with_hazards(scenario, _rates(trial, latest - QUIET_START))
    scenario.require_an_end()
    if not trial.hazards:
        return StagedTrial(scenario, candidates[0])
    simulator = CompiledSimulator(scenario, CANDIDATES)
    simulator.reset(dict(enumerate(candidates)))
    worlds, period = simulator.state.worlds, scenario.road.period
    fitting = np.flatnonzero(_due_by(scenario, worlds, latest)[:, [KINDS.index(k) for k in trial.hazards]].all(axis=1))
    if len(fitting) == 0:
        raise HitlError(f"No episode has {' and '.join(trial.hazards)} in time. Raise their rates, or the seconds.")
    chosen = worlds[fitting[:1]]
    onset = next(time for time in np.arange(0, latest + period, period) if _due_by(scenario, chosen, time).any())
    return StagedTrial(scenario, candidates[fitting[0]], round(float(onset), 3))


def _rates(trial: Trial, seconds: float) -> dict[str, float]:
    """Onsets a minute. Kinds that are only named fall due within `seconds` in a few of the candidates."""
    if isinstance(trial.hazards, dict):
        return trial.hazards
    return {
        kind: min(-60 * math.log(1 - HITS ** (1 / len(trial.hazards))) / seconds, MAX_RATE) for kind in trial.hazards
    }


def _due_by(scenario: Scenario, worlds: np.ndarray, time: float) -> np.ndarray:
    """(worlds, KINDS): which have fallen due by `time`."""
    config = {**scenario.template.config, "duration": time + scenario.road.period}
    return Director(config, scenario.road).scheduled(worlds)
