"""The policies that are compared, each with the variants that tuning chooses among. A new one goes in `SWEPT`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hitl.core.errors import HitlError, unknown
from hitl.core.user_code import load_class
from hitl.envs.steps import Steps
from hitl.storage.plugins import built
from hitl.storage.run import StoredRun
from hitl.takeover.person import CHANCE, draws
from hitl.takeover.rules.distances import SafeDistanceRule, TimeHeadwayRule, TimeToCollisionRule
from hitl.takeover.rules.learned import AnyOfRule, Critic, EmbeddingNovelty, MeasureRule, PolicyEnsemble, Rarity
from hitl.takeover.rules.moment import Moment, OrWhenBlind, TakeoverRule
from hitl.takeover.rules.predicted_risk import BoxedIn, GateRiskRule, LikelyRisk, PredictedRiskRule, RiskAhead
from hitl.takeover.setup import Setup

OURS = "predictor"
GATE_RISK = "gate_risk"  # it rests on our world model too, and so is no rival
FIXED = ("never", "always", "joint")
GATE_ALONE = "gate_alone"
UNSURE = "The ensemble is unsure what to do"
UNFAMILIAR = "The scene is unlike the recorded driving"

Variants = dict[str, TakeoverRule]  # by a few words on each


class RandomRule:
    def score(self, moment: Moment) -> np.ndarray:
        ego = moment.scene.ego
        return draws(np.abs(ego["x"] * 1e6), ego["time"] * 1000, CHANCE)

    def reason(self, moment: Moment) -> str:
        return "Chosen at random."


@dataclass(frozen=True)
class RuleInputs:
    """What the built-in rules are made from. What they learn is fitted on first use and shared."""

    run: StoredRun
    setup: Setup
    usual: Moment  # the agent alone on calibration seeds, among the kinds of hazard that are not held out
    practice: Callable[[], Steps]  # more of the same
    seed: int

    @cached_property
    def recorded(self) -> Steps:
        return self.run.driving()

    @cached_property
    def novelty(self) -> dict[int, EmbeddingNovelty]:
        """By the neighbour whose distance counts."""
        return {k: EmbeddingNovelty(self.recorded, self.run.encoder, k) for k in (1, 10)}

    @cached_property
    def policy_ensemble(self) -> PolicyEnsemble:
        return PolicyEnsemble(self.recorded, self.seed)


def _predictor(inputs: RuleInputs) -> Variants:
    setup = inputs.setup
    ahead = RiskAhead(setup.agent, setup.shield.model, setup.person.decisions_needed(setup.scenario.road.period))
    likely, variants = LikelyRisk(setup.shield), {}
    for braking in (4, 6):
        boxed_in = BoxedIn(setup.shield.model, braking)
        for weight in (0.1, 0.3):
            words = f"boxed in x{weight:g} if the leader brakes at {braking:g} m/s^2"
            variants[words] = PredictedRiskRule(likely, ahead, boxed_in, weight)
    return _or_when_blind(variants)


def _gate_risk(_: RuleInputs) -> Variants:
    plain: Variants = {"as the gate scores": GateRiskRule()}
    return plain | _or_when_blind(plain)


def _combined(inputs: RuleInputs) -> Variants:
    rules: Variants = {
        "time to collision": TimeToCollisionRule(True, 1),
        "RSS": SafeDistanceRule(0.0, 5.0),
        "headway": TimeHeadwayRule(True),
        "novelty": MeasureRule(inputs.novelty[10], UNFAMILIAR),
    }
    rarities = [Rarity(rule, inputs.usual) for rule in rules.values()]
    variants = {}
    for weights in [(1, 1, 1, 1), (1, 1, 0.1, 0.1), (1, 0.3, 0.1, 0.3), (0.3, 1, 0.1, 0.3)]:
        words = ", ".join(f"{name} x{weight:g}" for name, weight in zip(rules, weights, strict=True))
        variants[words] = AnyOfRule(rarities, weights)
    return _or_when_blind(variants)


def _time_to_collision(_: RuleInputs) -> Variants:
    wide = {f"wide, {creep:g} m/s added": TimeToCollisionRule(True, creep) for creep in (0, 1, 3)}
    return {"own lane": TimeToCollisionRule(False)} | _or_when_blind(wide)


def _time_headway(_: RuleInputs) -> Variants:
    plain: Variants = {"own lane": TimeHeadwayRule(False), "wide": TimeHeadwayRule(True)}
    return plain | _or_when_blind(plain)


def _rss(_: RuleInputs) -> Variants:
    choices = [(0.0, 5.0), (0.2, 5.0), (0.2, 6.0), (1.0, 6.0)]
    return _or_when_blind(
        {f"response {rho:g} s, leader brakes at {b:g} m/s^2": SafeDistanceRule(rho, b) for rho, b in choices}
    )


def _ensemble(inputs: RuleInputs) -> Variants:
    plain: Variants = {"policy ensemble": MeasureRule(inputs.policy_ensemble, UNSURE)}
    return plain | _or_when_blind(plain)


def _novelty(inputs: RuleInputs) -> Variants:
    plain: Variants = {f"neighbour {k}": MeasureRule(measure, UNFAMILIAR) for k, measure in inputs.novelty.items()}
    return plain | _or_when_blind(plain)


def _thrifty(inputs: RuleInputs) -> Variants:
    """It asks when a moment is novel or risky. As in the paper, each threshold is a quantile of its own measure."""
    risk = MeasureRule(Critic(inputs.practice(), inputs.seed), "The critic expects the agent to fail")
    rarities = [Rarity(rule, inputs.usual) for rule in (risk, MeasureRule(inputs.policy_ensemble, UNSURE))]
    plain = {f"novelty x{weight:g}": AnyOfRule(rarities, (1, weight)) for weight in (1, 0.3, 0.05)}
    return {"novelty x1": plain["novelty x1"]} | _or_when_blind(plain)


def _or_when_blind(variants: Mapping[str, TakeoverRule]) -> Variants:
    return {f"{words}, or when blind": OrWhenBlind(rule) for words, rule in variants.items()}


SWEPT: dict[str, Callable[[RuleInputs], Variants]] = {
    OURS: _predictor,
    GATE_RISK: _gate_risk,
    "combined": _combined,
    "time_to_collision": _time_to_collision,
    "time_headway": _time_headway,
    "rss": _rss,
    "ensemble": _ensemble,
    "novelty": _novelty,
    "thrifty": _thrifty,
    "random": lambda _: {"uniform": RandomRule()},
}


def chosen_policies(names: tuple[str, ...] | None) -> list[str]:
    """Ours and the agent alone are always there: the others are measured against them."""
    known = [*SWEPT, *FIXED]
    wanted = [name.strip().lower().replace("-", "_") for name in (known if names is None else names)]
    for name in wanted:
        if name not in known:
            raise unknown("policy", name, known)
    return [name for name in known if name in (OURS, "never", *wanted)]


def own_rules(specs: tuple[str, ...]) -> dict[str, Variants]:
    """A researcher's rules, by class name."""
    rules: dict[str, Variants] = {}
    for spec in specs:
        rule, name = built("takeover rule", load_class(spec)), spec.rpartition(":")[2]
        if name in (*rules, *SWEPT, *FIXED, GATE_ALONE):
            raise HitlError(f"Two policies would be called {name}. Rename the class in {spec}.")
        rules[name] = {"as written": rule}
    return rules
