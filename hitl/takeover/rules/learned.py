"""Learned signals: embedding novelty, ensemble disagreement, and ThriftyDAgger (Hoque et al., arXiv:2109.08273)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from hitl.agents.learners.reward_shaping import left_road
from hitl.agents.observation import observe
from hitl.core.threads import one_thread
from hitl.envs.steps import Steps
from hitl.takeover.rules.moment import Moment, TakeoverRule, reason
from hitl.world_model.facts.measures import observed_facts
from hitl.world_model.language.descriptions import embed_clauses, said_clauses
from hitl.world_model.language.encoders import Encoder

REMEMBERED = 2000  # recorded moments that a new one is compared with
MEMBERS, WIDTH, BATCH = 5, 64, 256
CLONING_UPDATES, CRITIC_UPDATES = 150, 1000
DISCOUNT = 0.7  # a second, of a crash to come

Measure = Callable[[Moment], np.ndarray]


class EmbeddingNovelty:
    """The cosine distance from a moment's description to the nearest in the run's recorded driving."""

    def __init__(self, recorded: Steps, encoder: Encoder, neighbours: int) -> None:
        scene = recorded.scene[recorded.decisions[:: len(recorded.decisions) // REMEMBERED + 1]]
        clauses = embed_clauses(encoder)
        self._gram = clauses @ clauses.T  # a description is a sum of clauses, so this is all that matters of them
        self._known = self._gram @ self._unit(said_clauses(observed_facts(scene, scene))).T
        self._rank = min(neighbours, len(scene))

    def _unit(self, said: np.ndarray) -> np.ndarray:
        return said / np.sqrt(((said @ self._gram) * said).sum(axis=1, keepdims=True))

    def __call__(self, moment: Moment) -> np.ndarray:
        said = said_clauses(moment.facts)
        packed = np.packbits(said, axis=1)
        _, first, kind = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
        likeness = np.partition(self._unit(said[first]) @ self._known, -self._rank, axis=1)[:, -self._rank]
        return np.maximum(1 - likeness, 0).round(4)[kind]  # rounded, or the size of a batch would break ties


class PolicyEnsemble:
    """The variance among networks that each imitate a bootstrap sample of the run's recorded driving."""

    def __init__(self, recorded: Steps, seed: int) -> None:
        seen = observe(recorded.scene[recorded.decisions])
        taken = torch.from_numpy(recorded.scene.road.nearest_listed(recorded.table["executed"][recorded.decisions]))
        actions, random = len(recorded.scene.road.actions), np.random.default_rng(seed)

        def loss(logits: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
            return functional.cross_entropy(logits, taken[rows])

        samples = random.integers(len(seen), size=(MEMBERS, len(seen)))
        self._members = [_fit(seen, rows, actions, loss, CLONING_UPDATES, random) for rows in samples]

    def __call__(self, moment: Moment) -> np.ndarray:
        seen = torch.from_numpy(observe(moment.scene))
        with one_thread():
            return torch.stack([member(seen).softmax(1) for member in self._members]).var(0).sum(1).numpy()


class Critic:
    """ThriftyDAgger's risk: the discounted chance that the agent fails after an action, learned by its driving."""

    def __init__(self, alone: Steps, seed: int) -> None:
        rows, table, road = alone.decisions, alone.table, alone.scene.road
        last = alone.bounds[np.searchsorted(alone.bounds[:, 1], rows), 1] - 1
        failed = table["crashed"][last] | left_road(alone.scene[last + 1])
        risk = torch.from_numpy(failed * DISCOUNT ** ((last - rows) * road.period)).float()
        taken = road.nearest_listed(table["executed"][rows])

        def loss(logits: torch.Tensor, batch: np.ndarray) -> torch.Tensor:
            return functional.binary_cross_entropy_with_logits(logits[np.arange(BATCH), taken[batch]], risk[batch])

        seen, random = observe(alone.scene[rows]), np.random.default_rng(seed)
        self._network = _fit(seen, np.arange(len(rows)), len(road.actions), loss, CRITIC_UPDATES, random)

    def __call__(self, moment: Moment) -> np.ndarray:
        with one_thread():
            chances = self._network(torch.from_numpy(observe(moment.scene))).sigmoid().numpy()
        return chances[np.arange(len(chances)), moment.scene.road.nearest_listed(moment.proposed)]


def _fit(seen: np.ndarray, rows: np.ndarray, outputs: int, loss: Any, updates: int, random: Any) -> nn.Module:
    """A small perceptron, trained to lower `loss(outputs, rows)` on batches of `rows`."""
    with one_thread(), torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(int(random.integers(2**32)))
        hidden = nn.Linear(seen.shape[1], WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
        network = nn.Sequential(*hidden, nn.Linear(WIDTH, outputs))
        optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
        for update in range(updates):
            batch = random.choice(rows, BATCH)
            optimiser.param_groups[0]["lr"] = 5e-3 * (1 - update / updates)
            optimiser.zero_grad()
            loss(network(torch.from_numpy(seen[batch])), batch).backward()
            optimiser.step()
    return network.requires_grad_(False)


class Rarity:
    """A rule's score on a common scale: 1 over the share of the moments in `usual` that reach it."""

    def __init__(self, rule: TakeoverRule, usual: Moment) -> None:
        self.rule, self._usual = rule, np.sort(rule.score(usual))

    def __call__(self, moment: Moment) -> np.ndarray:
        reaching = len(self._usual) - np.searchsorted(self._usual, self.rule.score(moment))
        return (len(self._usual) + 1) / (reaching + 1)


@dataclass(frozen=True)
class MeasureRule:
    """One measure as a rule."""

    measure: Measure
    words: str

    def score(self, moment: Moment) -> np.ndarray:
        return moment.once(self.measure)

    def reason(self, moment: Moment) -> str:
        return f"{self.words} ({self.score(moment)[0]:.2g})."


@dataclass(frozen=True)
class AnyOfRule:
    """Asks when any of several rules does, each from a quantile of its own score."""

    rarities: Sequence[Rarity]
    weights: Sequence[float]  # how often each raises the alarm, in proportion

    def score(self, moment: Moment) -> np.ndarray:
        return np.max(self._parts(moment), axis=0)

    def reason(self, moment: Moment) -> str:
        return reason(self.rarities[int(np.argmax(self._parts(moment)))].rule, moment)

    def _parts(self, moment: Moment) -> list[np.ndarray]:
        return [weight * moment.once(rarity) for rarity, weight in zip(self.rarities, self.weights, strict=True)]
