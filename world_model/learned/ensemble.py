"""A probabilistic recurrent ensemble that predicts one vehicle's next move, and its training."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from hitl.envs.kernel.state import NONE
from hitl.envs.steps import Steps
from hitl.world_model.learned.features import FEATURES, KEEP, MOVE, recorded_moves, surroundings

MEMBERS = 4
WIDTH = 64
MEMORY = 16

# A prediction holds, for each of the three manoeuvres, its log-probability and a Laplace distribution of the move.
LOG_CHANCE, MEAN, SCALE = 0, 1, 1 + MOVE
OUTPUTS = 1 + 2 * MOVE
LEAST_SCALE = 0.03

WINDOW = 4  # decisions of one vehicle that are trained on in a row
BATCH = 96  # windows a member an update
LEARNING_RATE = 0.025
WEIGHT_DECAY = 0.1
MANOEUVRE_WEIGHT = 12.0  # lane changes are about one move in fifty, and the cause of most crashes


class _Layers(nn.Module):
    """One linear layer for each member, applied in one batched product."""

    def __init__(self, inputs: int, outputs: int, generator: torch.Generator, gain: float = 1.0) -> None:
        super().__init__()
        weight = torch.randn(MEMBERS, inputs, outputs, generator=generator)
        self.weight = nn.Parameter(weight * gain / math.sqrt(inputs))
        self.bias = nn.Parameter(torch.zeros(MEMBERS, 1, outputs))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, inputs, self.weight)


class Ensemble(nn.Module):
    """Each member is a perceptron with a minimal gated memory. Untrained, it expects cars to keep lane and speed."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self.read = _Layers(FEATURES, WIDTH, generator)
        self.think = _Layers(WIDTH, WIDTH, generator)
        self.remember = _Layers(WIDTH, 2 * MEMORY, generator)
        self.answer = _Layers(WIDTH + MEMORY, 3 * OUTPUTS, generator, gain=0.05)
        with torch.no_grad():
            start = self.answer.bias.view(MEMBERS, 3, OUTPUTS)
            start[:, KEEP, LOG_CHANCE], start[:, :, SCALE:] = 4.0, -1.5

    def forward(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """(members, decisions, vehicles, FEATURES) and (members, vehicles, MEMORY) to predictions and new memory.

        Predictions are (members, decisions, vehicles, 3, OUTPUTS).
        """
        shape = features.shape[:3]
        thought = torch.relu(self.think(torch.relu(self.read(features.flatten(1, 2)))))
        gates, news = self.remember(thought).unflatten(1, shape[1:]).chunk(2, dim=3)
        memories = []
        for gate, new in zip(gates.sigmoid().unbind(1), news.unbind(1), strict=True):
            memory = torch.lerp(memory, new, gate)
            memories.append(memory)
        raw = self.answer(torch.cat([thought, torch.cat(memories, dim=1)], dim=2)).view(*shape, 3, OUTPUTS)
        logits, means, scales = raw.split([1, MOVE, MOVE], dim=4)
        return torch.cat([logits.log_softmax(3), means, functional.softplus(scales) + LEAST_SCALE], dim=4), memory

    def select(self, members: Tensor) -> "Ensemble":
        """A copy for predicting that holds these members, repeats allowed.

        It has double precision, so that how a product is blocked for a batch never shows in a single-precision result.
        """
        copy = Ensemble(0)
        for mine, theirs in zip(self.parameters(), copy.parameters(), strict=True):
            theirs.data = mine.data[members].double()
        return copy.requires_grad_(False)


def _loss(predictions: Tensor, manoeuvres: Tensor, moves: Tensor, known: Tensor) -> Tensor:
    """The negative log-likelihood of the `known` moves."""
    chosen = predictions.gather(3, manoeuvres[..., None, None].expand(-1, -1, -1, 1, OUTPUTS)).squeeze(3)
    log_chance, mean, scale = chosen.split([1, MOVE, MOVE], dim=3)
    # Weighting by the scale (beta-NLL) keeps easy cruising from drowning out the rare hard braking.
    surprise = (((moves - mean).abs() / scale + scale.log()) * scale.detach().sqrt()).sum(3)
    return ((surprise - MANOEUVRE_WEIGHT * log_chance.squeeze(3)) * known).mean()


def train(ensemble: Ensemble, steps: Steps, updates: int, seed: int) -> None:
    """Fit every member to its own random windows of single vehicles' recorded driving."""
    features, driven = surroundings(steps.scene)
    manoeuvres, moves, successors = recorded_moves(steps)
    successors[~driven] = NONE
    starts = np.flatnonzero(successors != NONE)
    if len(starts) == 0:
        return
    rng = np.random.default_rng(seed)
    optimiser = torch.optim.AdamW(ensemble.parameters(), betas=(0.9, 0.99), weight_decay=WEIGHT_DECAY, fused=True)
    for update in range(updates):
        window = [rng.choice(starts, (MEMBERS, BATCH))]
        for _ in range(WINDOW - 1):
            window.append(np.where(window[-1] == NONE, NONE, successors[window[-1]]))
        rows = np.stack(window, axis=1)
        known = (rows != NONE) & (successors[rows] != NONE)
        predictions, _ = ensemble(torch.from_numpy(features.take(rows, axis=0)), torch.zeros(MEMBERS, BATCH, MEMORY))
        loss = _loss(predictions, *map(torch.from_numpy, (manoeuvres[rows], moves.take(rows, axis=0), known)))
        optimiser.param_groups[0]["lr"] = LEARNING_RATE * min((update + 1) / 20, 1.0) * (1 - update / updates)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
