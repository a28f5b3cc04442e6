"""The policies that are compared, each with the variants that tuning chooses among."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hitl.core.errors import HitlError, unknown
from hitl.core.user_code import load_class
from hitl.envs.steps import Steps
from hitl.storage.run import StoredRun
from hitl.takeover.foreseeing import Foreseeing, RiskAhead, Wary
from hitl.takeover.moment import Moment, TakeoverRule
from hitl.takeover.person import CHANCE, draws
from hitl.takeover.spacing import SafeDistance, TimeHeadway, TimeToCollision
from hitl.takeover.trial import Setup
from hitl.takeover.unfamiliar import Alone, Critic, EmbeddingNovelty, PolicyEnsemble, Rarity, Thrifty

OURS = "predictor"
SWEPT = (OURS, "time_to_collision", "time_headway", "rss", "ensemble", "novelty", "thrifty", "random")
FIXED = ("never", "always", "joint")
GATE_ALONE = "gate_alone"

Variants = dict[str, TakeoverRule]  # by a few words on each


class AtRandom:
    def score(self, moment: Moment) -> np.ndarray:
        ego = moment.scene.ego
        return draws(np.abs(ego["x"] * 1e6), ego["time"] * 1000, CHANCE)

    def reason(self, moment: Moment) -> str:
        return "Chosen at random."


def chosen_policies(names: tuple[str, ...] | None) -> list[str]:
    """Ours and the agent alone are always there: the others are measured against them."""
    wanted = [name.strip().lower().replace("-", "_") for name in (SWEPT + FIXED if names is None else names)]
    for name in wanted:
        if name not in SWEPT + FIXED:
            raise unknown("policy", name, SWEPT + FIXED)
    return [name for name in SWEPT + FIXED if name in (OURS, "never", *wanted)]


def own_rules(specs: tuple[str, ...]) -> dict[str, Variants]:
    """A researcher's rules, by class name."""
    rules: dict[str, Variants] = {}
    for spec in specs:
        kind, name = load_class(spec), spec.rpartition(":")[2]
        if not callable(getattr(kind, "score", None)):
            raise HitlError(f"{spec} needs a method score(self, moment) that gives a number for each scene.")
        if name in (*rules, *SWEPT, *FIXED, GATE_ALONE):
            raise HitlError(f"Two policies would be called {name}. Rename the class in {spec}.")
        try:
            rules[name] = {"as written": kind()}
        except Exception as error:
            raise HitlError(f"{spec} could not be made without arguments: {error!r}") from error
    return rules


@dataclass(frozen=True)
class Builder:
    """Makes the built-in rules. What they learn from is fitted on first use and shared."""

    run: StoredRun
    setup: Setup
    usual: Moment  # the agent alone among the hazards, on calibration seeds
    practice: Callable[[], Steps]  # the agent alone, among the kinds of hazard that are not held out
    seed: int

    def variants(self, name: str) -> Variants:
        return getattr(self, f"_{name}")()

    def _predictor(self) -> Variants:
        ahead, novelty = RiskAhead(self.setup, self.run.physics.effort), Rarity(self._embedding[10], self.usual)
        weights = [(0.15, 0.02), (0.15, 0.1), (0.4, 0.02), (0.4, 0.1)]
        return {
            f"later risk x{later:g}, novelty x{novel:g}": Wary(Foreseeing(ahead, novelty, later, novel))
            for later, novel in weights
        }

    def _time_to_collision(self) -> Variants:
        wide = {f"wide, {creep:g} m/s added": TimeToCollision(True, creep) for creep in (0, 1, 3)}
        return {"own lane": TimeToCollision(False)} | _wary(wide)

    def _time_headway(self) -> Variants:
        plain: Variants = {"own lane": TimeHeadway(False), "wide": TimeHeadway(True)}
        return plain | _wary(plain)

    def _rss(self) -> Variants:
        choices = [(0.0, 5.0), (0.2, 5.0), (0.2, 6.0), (1.0, 6.0)]
        return _wary({f"response {rho:g} s, leader brakes at {b:g} m/s^2": SafeDistance(rho, b) for rho, b in choices})

    def _ensemble(self) -> Variants:
        plain: Variants = {"policy ensemble": Alone(self._policy_ensemble, "The ensemble is unsure what to do")}
        if (model := self.run.learned_model()) is not None:
            plain["world-model ensemble"] = Alone(
                lambda now: model.disagreement(now.scene), "The world models disagree"
            )
        return plain | _wary(plain)

    def _novelty(self) -> Variants:
        words = "The scene is unlike the recorded driving"
        plain: Variants = {f"neighbour {k}": Alone(measure, words) for k, measure in self._embedding.items()}
        return plain | _wary(plain)

    def _thrifty(self) -> Variants:
        novelty, risk = (
            Rarity(each, self.usual) for each in (self._policy_ensemble, Critic(self.practice(), self.seed))
        )
        plain = {f"novelty x{weight:g}": Thrifty(novelty, risk, weight) for weight in (1, 0.3, 0.05)}
        return {"novelty x1": plain["novelty x1"]} | _wary(plain)

    def _random(self) -> Variants:
        return {"uniform": AtRandom()}

    @cached_property
    def _recorded(self) -> Steps:
        return Steps.concatenate([s for s in (self.run.demonstrations(), self.run.exploration()) if s is not None])

    @cached_property
    def _embedding(self) -> dict[int, EmbeddingNovelty]:
        return {k: EmbeddingNovelty(self._recorded, self.run.encoder, k) for k in (1, 10)}

    @cached_property
    def _policy_ensemble(self) -> PolicyEnsemble:
        return PolicyEnsemble(self._recorded, self.seed)


def _wary(variants: Mapping[str, TakeoverRule]) -> Variants:
    return {f"{words}, or when blind": Wary(rule) for words, rule in variants.items()}
