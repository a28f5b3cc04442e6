"""Tuning every policy alike: in the closed loop, on calibration seeds, for the fewest crashes within the budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from hitl.takeover.figures import human_share
from hitl.takeover.gates import NEVER_ASK, Trigger
from hitl.takeover.rule_catalogue import Variants
from hitl.takeover.rules.moment import Moment, TakeoverRule, scores

CHOSEN_AIM = 0.85  # of the budget, which leaves room for episodes that need more help than those of tuning
AIMS = (0.4, CHOSEN_AIM, 1.3)  # the shares of a sweep, in budgets. A trial's cost is mostly the time spent helping
FIRST_GUESS = 0.7  # alarms a decision, for each share of the time
HIGHEST_LEVEL = 0.9

Play = Callable[[Sequence[Trigger]], np.ndarray]  # triggers to (triggers, episodes) EPISODE


@dataclass
class ThresholdSearch:
    """A rule, set by its level: the share of the agent's usual decisions at which it raises the alarm."""

    words: str
    rule: TakeoverRule
    usual: np.ndarray  # its scores at those decisions
    margin: float
    tried: list[tuple[float, float, float]] = field(default_factory=list)  # level, human share, crash rate

    def trigger(self, level: float) -> Trigger:
        return self.trigger_at(self._score_at(level))

    def trigger_at(self, threshold: float) -> Trigger:
        level = float((self.usual > threshold).mean())
        return Trigger(self.rule, threshold, min(self._score_at(self.margin * level), threshold))

    def trigger_below(self, trigger: Trigger, factor: float) -> Trigger:
        """One that raises the alarm `factor` times as often."""
        level = max(float((self.usual > trigger.threshold).mean()), 1 / len(self.usual))
        return self.trigger(min(factor * level, HIGHEST_LEVEL))

    def level_for(self, share: float) -> float:
        """The level expected to give `share`, by a power law through the last two tries."""
        if not self.tried:
            return FIRST_GUESS * share
        levels, shares = np.log(np.maximum(np.array(self.tried)[-2:, :2], 1e-3)).T
        apart = levels[-1] - levels[0]
        slope = np.clip((shares[-1] - shares[0]) / apart, 0.6, 1.2) if abs(apart) > 0.3 else 0.9
        return float(min(np.exp(levels[-1] + (np.log(share) - shares[-1]) / slope), HIGHEST_LEVEL))

    def _score_at(self, level: float) -> float:
        """Under the highest score, so that a rule that says only yes or no is heard however often it says yes."""
        score, lower = np.quantile(self.usual, max(1 - level, 0), method="lower"), self.usual < self.usual.max()
        return float(min(score, self.usual[lower].max()) if lower.any() else score)


def crash_rate_at(budget: float, points: Sequence[tuple[float, float]]) -> float:
    """Interpolated between (human share, crash rate) points, as if a policy drew lots between two of its settings."""
    shares, rates = np.array(sorted(points)).T
    return float(np.interp(budget, shares, rates))


def tune(
    policies: dict[str, Variants], usual: Moment, budget: float, margin: float, play: Callable[[int], Play]
) -> tuple[dict[str, ThresholdSearch], list[dict[str, object]]]:
    """The best variant of each policy, and what each variant achieved. `play(n)` plays the n-th set of episodes.

    Every variant gets two tries to find the budget. The winners get a third, on new episodes, to place their sweeps.
    """
    searches = {
        name: [ThresholdSearch(words, rule, scores(rule, usual), margin) for words, rule in variants.items()]
        for name, variants in policies.items()
    }
    every = [search for own in searches.values() for search in own]
    _try(every, budget, play(0))
    alone = _try(every, budget, play(0))
    rates = {
        id(search): crash_rate_at(budget, [(0, alone), *(point[1:] for point in search.tried)]) for search in every
    }
    best = {name: min(own, key=lambda search: rates[id(search)]) for name, own in searches.items()}
    _try(list(best.values()), budget, play(1))
    return best, [
        {"policy": name, "variant": search.words, "crash_rate": rates[id(search)], "chosen": search is best[name]}
        for name, own in searches.items()
        for search in own
    ]


def _try(searches: list[ThresholdSearch], budget: float, play: Play) -> float:
    """Play each search at its best guess for the budget. Returns the crash rate of the agent alone."""
    levels = [search.level_for(budget) for search in searches]
    *logs, alone = play([*(search.trigger(level) for search, level in zip(searches, levels, strict=True)), NEVER_ASK])
    for search, level, log in zip(searches, levels, logs, strict=True):
        search.tried.append((level, human_share(log), log["crashed"].mean()))
    return float(alone["crashed"].mean())
