"""The conditions that a learned rule may be made of, and how likely each is before any label."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hitl.envs.kernel.state import NONE
from hitl.envs.scene import HISTORY, Scene
from hitl.envs.words import NO_WORDS
from hitl.world_model.facts.moments import Moments
from hitl.world_model.language.grounding import Amount
from hitl.world_model.language.rules import Condition
from hitl.world_model.language.topics import topic_of
from hitl.world_model.predictor.rulebook import Rulebook, Senses, present_values

THINGS = 15  # of a moment that a rule is learned from, one bit each
STANDS_OUT = 3.0  # a thing that is described counts as this many times nearer
WINDOWS = (1, 2, 3, 4, HISTORY - 1)  # decisions
OF_THE_PRESENT = 0.6  # the chance that a condition on a remembered fact is
FINEST = {"now": 0.004, "throughout": 0.04, "earlier": 0.04}  # the least share of the values between two limits
NAMED = 3.0  # the weight of a limit that an explanation names, where all others together have 1

# People choose round limits. These are the leading digits, from the roundest.
_DIGITS = ((10, 20, 50), (15, 25, 30, 40, 60, 70, 80), (12, 18, 22, 28, 35, 45, 90), (*range(10, 40), 55, 65, 75))
_ODDS = (6.0, 4.0, 2.0, 1.0)
_ROUND = {0.0: _ODDS[0]} | {
    sign * digits * 10.0**power if power >= 0 else sign * digits / 10.0**-power: odds
    for tier, odds in reversed(list(zip(_DIGITS, _ODDS, strict=True)))
    for digits, power, sign in itertools.product(tier, range(-2, 4), (1, -1))
}


@dataclass(frozen=True, eq=False)
class Conditions:
    """Those on one fact lie together."""

    facts: list[str]
    all: list[Condition]
    starts: np.ndarray  # (facts + 1,)
    chances: np.ndarray  # of each, among those on its fact
    senses: Senses

    def truths(self, moments: Moments, chosen: np.ndarray | None = None) -> np.ndarray:
        """(moments, conditions): a bit for each of the `things_in` a moment that a condition holds of."""
        conditions = self.all if chosen is None else [self.all[index] for index in chosen]
        return Rulebook([(each,) for each in conditions], self.senses).truths(moments, things_in(moments.scene))


def as_bits(of_slots: np.ndarray, things: np.ndarray) -> np.ndarray:
    """(batch,): a bit for each of the `things_in` a scene that is marked in (batch, slots)."""
    marked = np.take_along_axis(of_slots, things, axis=1) & (things != NONE)
    return (marked @ (1 << np.arange(THINGS))).astype(np.uint16)


def things_in(scene: Scene) -> np.ndarray:
    """(batch, THINGS): the slots that rules are learned from, or NONE."""
    objects, described = scene.objects, scene.objects["description"] != NO_WORDS
    distance = np.hypot(objects["x"] - scene.ego["x"][:, None], objects["y"] - scene.ego["y"][:, None])
    counted = scene.visible & (described | ~objects["intangible"])
    slots = np.argsort(np.where(counted, distance / np.where(described, STANDS_OUT, 1), np.inf), kind="stable")
    return np.where(np.take_along_axis(counted, slots, axis=1), slots, NONE)[:, :THINGS].copy()


def conditions_for(moments: Moments, senses: Senses, named: Sequence[Amount] = ()) -> Conditions:
    """Every condition that tells some of these moments from others. Explanations may have `named` limits."""
    period = moments.scene.road.period
    by_fact: dict[str, dict[Condition, float]] = {}
    for fact, measured in present_values(moments, senses).items():
        values, topic = np.sort(measured[~np.isnan(measured)]), topic_of(fact)
        times: list = [("now", 0.0)]
        if topic.remembered:
            times += itertools.product(("throughout", "earlier"), [round(count * period, 6) for count in WINDOWS])
        limits = [amount.value for amount in named if amount.unit in ("", topic.unit)]
        spans = {when: list(_spans(fact, values, FINEST[when], limits)) for when, _ in times}
        by_fact[fact] = {}
        for (when, seconds), share in zip(times, _shares(len(times)), strict=True):
            total = sum(odds for _, odds in spans[when])
            for (low, high, negated), odds in spans[when]:
                by_fact[fact][Condition(fact, low, high, negated, when, seconds)] = share * odds / total
    found = {fact: conditions for fact, conditions in by_fact.items() if conditions}
    flat = {condition: chance for conditions in found.values() for condition, chance in conditions.items()}
    starts = np.cumsum([0, *map(len, found.values())])
    return Conditions(list(found), list(flat), starts, np.array(list(flat.values())), senses)


def _shares(count: int) -> list[float]:
    return [1.0] if count == 1 else [OF_THE_PRESENT, *[(1 - OF_THE_PRESENT) / (count - 1)] * (count - 1)]


def _spans(fact: str, values: np.ndarray, finest: float, named: list[float]) -> Iterator[tuple[tuple, float]]:
    """(low, high, negated) with its odds."""
    topic = topic_of(fact)
    if not len(values) or values[0] == values[-1]:
        return
    if topic.spans:
        yield from ((span[:3], 1.0) for span in topic.spans)
        return
    if topic.kind == "amount":
        limits = _limits(values, finest, named)
    else:
        limits = dict.fromkeys(np.unique(values)[1:].tolist(), 1.0)
    for limit, odds in limits.items():
        yield from (((-math.inf, limit, False), odds), ((limit, math.inf, False), odds))
    if topic.kind == "choice":
        for low, high in itertools.combinations(limits, 2):
            yield from (((low, high, negated), 1.0) for negated in (False, True))


def _limits(values: np.ndarray, finest: float, named: list[float]) -> dict[float, float]:
    """Round numbers within the sorted `values`. Of those that divide them alike, the roundest stands for all."""
    limits = np.array(sorted(_ROUND, key=lambda limit: (-_ROUND[limit], -abs(limit))), np.float32)
    # A value that cars hold exactly, such as a target speed, may belong to either side.
    held = limits[np.isin(limits, values)]
    odds = [_ROUND[round(float(limit), 4)] for limit in np.r_[limits, held]]
    limits = np.r_[limits, held + np.maximum(np.abs(held) / 1e4, 0.001)]
    below = np.searchsorted(values, limits) / len(values)
    # The rare ends are where the bad moments are, so they are divided more finely than the middle.
    bands = np.floor(np.arcsin(2 * below - 1) / (np.pi * finest))
    inside = np.flatnonzero((below > 0) & (below < 1) & (limits <= 2 * values[np.isfinite(values)].max(initial=1)))
    _, first = np.unique(bands[inside], return_index=True)
    kept = {float(f"{limits[k]:.7g}"): odds[k] for k in inside[first]}
    total = sum(kept.values())
    for limit in (sign * value for value in named for sign in (1, -1) if values[0] < sign * value <= values[-1]):
        kept[float(f"{limit:.6g}")] = kept.get(float(f"{limit:.6g}"), 0.0) + NAMED * total / math.sqrt(len(named))
    return dict(sorted(kept.items()))
