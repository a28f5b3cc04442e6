"""Fitting the learned correction to recorded driving."""

import math
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from hitl.core.threads import one_thread
from hitl.envs.road import Road
from hitl.world_model.learned.correction import (
    CHANGE,
    CORRECTION,
    FEATURES,
    HARDEST,
    LEVELS,
    MEAN,
    OUTPUTS,
    SURPRISE,
    SURPRISES,
    WIDTH,
)
from hitl.world_model.learned.recorded_moves import Sightings

BATCH, LEARNING_RATE, WEIGHT_DECAY = 1024, 0.02, 0.03
# So few moves would be learned by heart: weights decay faster, and features are blurred by a share of their spread.
FEW_MOVES, FEW_DECAY, FEW_JITTER = 2500, 0.5, 0.3
CHANGE_WEIGHT = 6.0  # lane changes are about one move in fifty, and the cause of most crashes
CONFIRMING_SECONDS = 4.0  # in which a car that seems to start a lane change must reach that lane
TYPICAL_LATERAL_SPEED = 1.5  # m/s, where no lane change was seen


def _lane_changes(seen: Sightings, road: Road) -> np.ndarray:
    """(moves,): 0, 1 or 2 where a driver started to move left, did not, or started to move right."""
    chain = seen.follow(math.ceil(CONFIRMING_SECONDS / road.period))
    lanes, (aim, next_aim) = seen.situations["lane"][chain], seen.situations["aim"][chain[:2]]
    beside = (np.abs(next_aim - aim) == 1) & (road.lanes["first"][aim] == road.lanes["first"][next_aim])
    return 1 + (next_aim - aim) * (beside & (aim == lanes[0]) & (lanes == next_aim).any(axis=0))


def _lateral_speed(seen: Sightings, road: Road) -> float:
    now, then = seen.situations["lane"][seen.follow(1)]
    crossing = seen.next[seen.moves[(now != then) & (road.lanes["first"][now] == road.lanes["first"][then])]]
    speeds = seen.states["lateral_speed"][crossing]
    return float(np.quantile(speeds, 0.5, method="lower")) if len(speeds) else TYPICAL_LATERAL_SPEED


def _wander(seen: Sightings, road: Road) -> float:
    """Two standard deviations of the offsets of those who stay in a lane. Simulated drivers keep to its centre."""
    chain = seen.follow(math.ceil(CONFIRMING_SECONDS / road.period))
    lanes = seen.situations["lane"][chain]
    kept = chain[-1][(lanes == lanes[0]).all(axis=0) & (chain[-1] != chain[-2])]
    offsets = np.abs(seen.objects["y"][kept] - road.lanes["y"][seen.situations["lane"][kept]])
    return 3 * float(np.median(offsets)) if len(kept) else 0.0


def _distinct(seen: Sightings) -> int:
    """In recorded traffic, every ego nearby sees the same move."""
    objects = seen.objects[seen.moves]
    return len(np.unique(np.column_stack([objects[name] for name in ("x", "y", "speed")]), axis=0))


@one_thread()
def train_correction(seen: Sightings, road: Road, updates: int, seed: int) -> np.ndarray:
    """(1,) CORRECTION. The same moves and seed give the same weights."""
    before, generator = seen.situations[seen.moves], np.random.default_rng(seed)
    beyond_physics = seen.states["acceleration"][seen.next[seen.moves]].clip(-HARDEST, HARDEST) - before["physics"]
    features, wanted = torch.from_numpy(before["features"].copy()), torch.from_numpy(beyond_physics)
    changes, edges = torch.from_numpy(_lane_changes(seen, road)).long(), torch.from_numpy(SURPRISES).float()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        hidden, output = torch.nn.Linear(FEATURES, WIDTH), torch.nn.Linear(WIDTH, WIDTH)
    with torch.no_grad():  # rare classes start as rare as they are
        output.weight *= 0.1
        output.bias[SURPRISE:CHANGE] = (torch.bucketize(wanted, edges).bincount(minlength=LEVELS) + 0.1).log()
        output.bias[CHANGE:OUTPUTS] = (changes.bincount(minlength=3) + 0.1).log()
    scarcity = min(FEW_MOVES / _distinct(seen), 1.0)
    jitter = FEW_JITTER * scarcity * features.std(dim=0, correction=0)
    groups: list[dict[str, Any]] = [
        {"params": [hidden.weight, output.weight], "weight_decay": max(WEIGHT_DECAY, FEW_DECAY * scarcity)},
        {"params": [hidden.bias, output.bias]},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.0, betas=(0.9, 0.99), fused=True)
    for update, rows in enumerate(generator.integers(len(features), size=(updates, BATCH))):
        blur = torch.from_numpy(generator.standard_normal((BATCH, FEATURES), np.float32)) * jitter
        out = output(hidden(features[rows] + blur).relu())
        surprises = torch.bucketize(wanted[rows] - out[:, MEAN].detach(), edges)
        loss = functional.huber_loss(out[:, MEAN], wanted[rows], delta=0.5)
        loss = 2 * loss + functional.cross_entropy(out[:, SURPRISE:CHANGE], surprises)
        loss = loss + CHANGE_WEIGHT * functional.cross_entropy(out[:, CHANGE:OUTPUTS], changes[rows])
        for group in optimiser.param_groups:
            group["lr"] = LEARNING_RATE * min((update + 1) / 20, 1.0) * (1 - update / updates)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    correction = np.zeros(1, CORRECTION)
    correction["active"], correction["lateral_speed"] = True, _lateral_speed(seen, road)
    correction["wander"] = _wander(seen, road)
    with torch.no_grad():
        correction["levels"] = _levels((wanted - output(hidden(features).relu())[:, MEAN]).numpy())
        correction["hidden_weights"], correction["hidden_bias"] = hidden.weight.T.numpy(), hidden.bias.numpy()
        correction["output_weights"], correction["output_bias"] = output.weight.T.numpy(), output.bias.numpy()
    return correction


def _levels(surprises: np.ndarray) -> np.ndarray:
    """The mean of each class. One value at its middle keeps an empty class in place."""
    middles = np.r_[SURPRISES[0] - 1, (SURPRISES[1:] + SURPRISES[:-1]) / 2, SURPRISES[-1] + 0.5]
    values = np.r_[surprises, middles]
    classes = np.searchsorted(SURPRISES, values)
    return np.bincount(classes, values) / np.bincount(classes)
