"""Imagined drives away from recorded scenes. Drivers keep to their habits, so their own would leave much unasked."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.state import NONE
from hitl.envs.scene import Scene
from hitl.world_model.facts.moments import Moments
from hitl.world_model.facts.texts import SIDEWAYS
from hitl.world_model.futures import Futures, WorldModel, every_action
from hitl.world_model.planning.next_scene import moments_after

SECONDS, MOST_DECISIONS = 10.0, 10
HABIT = 0.5  # the chance that a random walker repeats their action
DOOMED = 0.3  # of `Futures.collision`: no walk goes on that way
PURPOSE = 0.85  # the chance that a walker with a target makes for it
PASSED = 20.0  # m behind, at which a target is done with
ASIDE = (0.0, 0.0, 0.0, 0.0, -4.0, 4.0)  # m from a target, to aim at


class Layer(NamedTuple):
    """Scenes that are so many imagined decisions from the recording, with what follows each action in them."""

    futures: Futures
    after: Moments  # row by row
    parents: np.ndarray  # (scenes,) rows of the layer before
    arrivals: np.ndarray  # (scenes,) the actions that led here from there


def first_layer(scene: Scene, actions: np.ndarray, world_model: WorldModel) -> Layer:
    futures = replace(world_model.predict(scene, actions), model=world_model)
    return Layer(futures, moments_after(futures), np.arange(len(scene)), np.zeros(len(scene), int))


def detours(
    layer: Layer, walkers: np.ndarray, targets: np.ndarray, world_model: WorldModel, random: np.random.Generator
) -> Iterator[Layer]:
    """Walk on from some rows of a layer: at random, or boldly up to the thing in the slot `targets`, if not NONE."""
    road, count = layer.futures.scene.road, layer.futures.actions.shape[1]
    choices, aside = random.integers(count, size=len(walkers)), random.choice(ASIDE, len(walkers))
    for _ in range(min(round(SECONDS / road.period), MOST_DECISIONS)):
        after, places = layer.after.scene, walkers[:, None] * count + np.arange(count)
        target, ego = after.objects[places, targets[:, None]], after.ego[places]
        ahead, doomed = target["x"] - ego["x"], layer.futures.collision[walkers] >= DOOMED
        away = np.abs(ahead) + SIDEWAYS * np.abs(target["y"] + aside[:, None] - ego["y"]) - ego["speed"] / 2
        choices = np.where(random.random(len(choices)) < HABIT, choices, random.permutation(choices))
        bold = (targets != NONE) & (random.random(len(choices)) < PURPOSE)
        choices = np.where(bold, np.where(doomed, np.inf, away).argmin(axis=1), choices)
        escapes = (doomed + random.random(doomed.shape)).argmin(axis=1)  # or few walks would last to have a history
        choices = np.where(doomed[np.arange(len(walkers)), choices] & (targets == NONE), escapes, choices)
        each = np.arange(len(walkers)), choices
        going = ~doomed[each] & ((targets == NONE) | (ahead[each] > -PASSED - target["speed"][each]))
        if not going.any():
            return
        scene, arrivals = after[places[each][going]], layer.futures.actions[walkers, choices][going]
        layer = first_layer(scene, every_action(scene), world_model)._replace(parents=walkers[going], arrivals=arrivals)
        walkers, choices, targets, aside = np.arange(len(scene)), choices[going], targets[going], aside[going]
        yield layer
