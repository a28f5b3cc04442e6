"""A committee that votes with sets of rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from hitl.envs.kernel.jit import Records, kernel, part
from hitl.world_model.language.descriptions import NAMES, as_matrix
from hitl.world_model.language.rules import Rule, broken, in_words

MAX_MEMBERS = 64  # one bit each


@dataclass(frozen=True)
class Committee:
    """Up to MAX_MEMBERS sets of rules, each of which fits the labels. Where they differ, the labels leave doubt."""

    members: Sequence[Sequence[Rule]]

    @cached_property
    def holders(self) -> dict[Rule, int]:
        """Each distinct rule, with a bit set for each member that holds it."""
        holders: dict[Rule, int] = {}
        for place, member in enumerate(self.members):
            for rule in member:
                holders[rule] = holders.get(rule, 0) | 1 << place
        return holders

    def vote(self, facts: np.ndarray) -> np.ndarray:
        """The share of members that object, in the shape of `facts`."""
        objections = np.zeros(facts.size)
        _vote(self.packed, as_matrix(facts), objections)
        return objections.reshape(facts.shape)

    def summary(self, facts: np.ndarray) -> list[dict[str, Any]]:
        """The rules of the member that is most like the whole committee on `facts`, and how many rows break each."""
        votes = self.vote(facts)
        typical = min(
            self.members, key=lambda rules: (np.abs(Committee([rules]).vote(facts) - votes).sum(), sum(map(len, rules)))
        )
        rules = [{"rule": in_words(rule), "samples": int(broken(rule, facts).sum())} for rule in typical]
        return sorted(rules, key=itemgetter("samples"), reverse=True)

    @cached_property
    def packed(self) -> Records:
        """For kernels: each condition's fact and negation, its bounds, where each rule starts, holders, members."""
        conditions = [condition for rule in self.holders for condition in rule]
        return (
            np.array([(NAMES.index(c.fact), c.negated) for c in conditions], np.int64).reshape(-1, 2),
            np.array([(c.low, c.high) for c in conditions], np.float32).reshape(-1, 2),
            np.cumsum([0, *map(len, self.holders)]),
            np.array(list(self.holders.values()), np.uint64),
            len(self.members),
        )


@part
def objectors(committee: Records, values: Records) -> int:
    """How many members of a `packed` committee object to one row of `as_matrix`."""
    about, bounds, starts, holders, _ = committee
    members, count = np.uint64(0), 0
    for rule in range(len(holders)):
        for k in range(starts[rule], starts[rule + 1]):
            value = values[about[k, 0]]
            if (value >= bounds[k, 0] and (value < bounds[k, 1] or bounds[k, 1] == math.inf)) == about[k, 1]:
                break
        else:
            members |= holders[rule]
    while members:
        members &= members - np.uint64(1)
        count += 1
    return count


@kernel
def _vote(committee: Records, values: Records, out: Records) -> None:
    for row in range(len(values)):
        out[row] = objectors(committee, values[row]) / committee[-1]
