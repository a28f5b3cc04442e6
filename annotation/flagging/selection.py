"""Spending a budget of labels: several reasons to ask take turns, and each prefers what is unlike the rest."""

import itertools
from typing import NamedTuple

import numpy as np

from hitl.annotation.flagging.candidates import Candidates, gather_candidates
from hitl.annotation.flagging.samples import Samples
from hitl.core.errors import HitlError
from hitl.envs.steps import Steps
from hitl.world_model.futures import WorldModel
from hitl.world_model.language.descriptions import SUBJECTS, as_matrix, embed_descriptions, said_clauses
from hitl.world_model.language.encoders import Encoder
from hitl.world_model.predictor.frames import Camera
from hitl.world_model.predictor.labelled import LabelledPredictor

SPOT_CHECK = "Chosen at random, to measure what flagging misses."
NEIGHBOURS = 10  # a description is novel when even this many recorded ones are not like it
SURPRISING = 0.3  # m
FRAMES_A_LABEL, MIN_FRAMES, MAX_FRAMES = 2, 4 * NEIGHBOURS, 600  # only so many candidates are drawn


class Reason(NamedTuple):
    why: str
    turns: int  # in each round of picks
    interest: np.ndarray  # (candidates,); 0 where the reason does not apply
    spread: bool = True  # whether it prefers what is unlike earlier picks


def choose_samples(
    steps: Steps,
    world_model: WorldModel,
    encoder: Encoder | None,
    budget: int,
    *,
    prefix: str,
    seed: int,
    predictor: LabelledPredictor | None = None,
    earlier: Samples | None = None,
    camera: Camera | None = None,
) -> Samples:
    """At most `budget` samples, most informative first, unlike each other and `earlier`. Ids start with `prefix`.

    An `encoder` finds novel descriptions, and a `camera` novel frames.
    """
    if len(steps.decisions) == 0:
        raise HitlError("There is no recorded driving to flag samples in. Record some demonstrations first.")
    random = np.random.default_rng(seed)
    pool = gather_candidates(steps, world_model, random, budget)
    free = np.ones(len(pool.facts), bool)
    if earlier is not None and any(name.startswith(f"{prefix}-") for name in earlier.ids):
        free = ~np.isin([pool.identify(candidate, prefix) for candidate in pool.table], earlier.ids.astype(str))
    known = pool.facts[:0] if earlier is None else earlier.facts
    offers = reasons(pool, encoder, predictor, random)
    if camera is not None:
        unusual = frame_novelty(pool, camera, min(max(FRAMES_A_LABEL * budget, MIN_FRAMES), MAX_FRAMES), random)
        offers.append(Reason("Its frame is unlike those of the recorded driving.", 2, unusual))
    chosen, why = take_turns(pool.facts, offers, known, free, budget)
    return pool.samples(chosen, why, prefix, world_model)


def reasons(
    pool: Candidates, encoder: Encoder | None, predictor: LabelledPredictor | None, random: np.random.Generator
) -> list[Reason]:
    table = pool.table
    whole = pool.facts["crashed"] == 0  # everyone objects to a crash, so its label teaches little
    surprise = np.where(table["surprise"] > SURPRISING, np.sqrt(table["surprise"]), 0)
    danger = whole * table["collision"] * ~table["taken"]
    unusual = np.zeros(len(table)) if encoder is None else novelty(pool, encoder)
    unsupervised = [
        Reason("Unlike the other samples in lane, speed, gaps or action.", 20, whole * 1.0),
        Reason("Its description is unlike those of the recorded driving.", 2, whole * unusual),
        Reason("The world model was surprised by what happened.", 1, surprise),
        Reason("The gate blocked this action.", 1, whole * table["blocked"] * 1.0),
        Reason("This action was not taken, and may lead to a collision.", 2, danger),
        Reason(SPOT_CHECK, 1, random.random(len(table)) * table["taken"], spread=False),
    ]
    if predictor is None:
        return unsupervised
    disapproval = predictor.disapproval(pool.facts)
    doubt = whole * np.sqrt(disapproval * (1 - disapproval))
    return [Reason("The labels so far leave this one in doubt.", 40, doubt), *unsupervised]


def novelty(pool: Candidates, encoder: Encoder) -> np.ndarray:
    """(candidates,): the cosine distance from each description to its NEIGHBOURS-th nearest among the actions taken."""
    patterns = np.packbits(said_clauses(pool.facts), axis=1)
    _, first, kind = np.unique(patterns, axis=0, return_index=True, return_inverse=True)
    vectors = embed_descriptions(pool.facts[first], encoder).astype(np.float32)
    return _isolation(vectors, vectors[kind[pool.table["taken"]]])[kind]


def frame_novelty(pool: Candidates, camera: Camera, count: int, random: np.random.Generator) -> np.ndarray:
    """(candidates,): the same for the frames of `count` random candidates, a third of them taken; 0 for the others."""
    order, taken = random.permutation(len(pool.table)), pool.table["taken"]
    usual, others = order[taken[order]][: count // 3], order[~taken[order] & (pool.facts["crashed"][order] == 0)]
    drawn = np.r_[usual, others][:count]
    vectors = camera.foresee(pool.scene[pool.table["moment"][drawn]], pool.table["action"][drawn])
    distances = np.zeros(len(pool.table))
    distances[drawn] = _isolation(vectors, vectors[: len(usual)])
    return distances


def _isolation(vectors: np.ndarray, usual: np.ndarray) -> np.ndarray:
    rank = min(NEIGHBOURS, len(usual)) - 1
    return np.partition(1 - vectors @ usual.T, rank, axis=1)[:, rank].clip(0)


def take_turns(
    facts: np.ndarray, offers: list[Reason], known: np.ndarray, free: np.ndarray, budget: int
) -> tuple[np.ndarray, list[str]]:
    """Pick among the `free` rows of `facts`, given the FACTS `known` already. Returns the rows, and why each."""
    places = _places(np.concatenate([facts, known]))
    pool, free = np.ascontiguousarray(places[: len(facts)].T), free.copy()
    distance = np.full(len(facts), 1e4, np.float32)  # to the nearest pick

    def settle(place: np.ndarray) -> None:
        np.minimum(distance, np.abs(pool - place[:, None]).sum(axis=0), out=distance)

    for place in places[len(facts) :]:
        settle(place)
    rota = sorted(((turn + 0.5) / offer.turns, k) for k, offer in enumerate(offers) for turn in range(offer.turns))
    chosen: list[int] = []
    why: list[str] = []
    turns = itertools.cycle(offers[k] for _, k in rota)
    while len(chosen) < budget and any((offer.interest * free).any() for offer in offers):
        offer = next(turns)
        merit = offer.interest * free * (distance + 1e-6 if offer.spread else 1)
        if merit[best := int(merit.argmax())] > 0:
            chosen.append(best)
            why.append(offer.why)
            free[best] = False
            settle(places[best])
    return np.array(chosen, int), why


def _places(facts: np.ndarray) -> np.ndarray:
    """(rows, axes): where each row lies, for telling how unlike two are. Weightier facts get longer axes."""
    axes = []
    for subject, values in zip(SUBJECTS, as_matrix(facts).T, strict=True):
        levels, level = np.unique(values, return_inverse=True)
        length = subject.weight**3  # steep, or the many minor facts would drown the few that rules are mostly about
        if subject.kind == "choice":
            axes += [length / 3 * (level == k) for k in range(len(levels))]
        else:
            along = level if subject.alike_past is None else np.minimum(values, subject.alike_past)
            if np.ptp(along):
                axes.append(length * along / np.ptp(along))
    return np.column_stack(axes).astype(np.float32)
