"""Spending a budget of labels: several reasons to ask take turns, and each prefers what is unlike the rest."""

import itertools

import numpy as np

from hitl.annotation.flagging.candidates import Candidates, gather_candidates
from hitl.annotation.flagging.samples import Samples
from hitl.annotation.flagging.variety import Reason, TextTurns, Variety
from hitl.core.errors import HitlError
from hitl.envs.steps import Steps
from hitl.world_model.futures import WorldModel
from hitl.world_model.language.descriptions import embed_descriptions, said_clauses
from hitl.world_model.language.encoders import Encoder
from hitl.world_model.predictor.frames import Camera
from hitl.world_model.predictor.labelled import LabelledPredictor
from hitl.world_model.predictor.rulebook import Senses
from hitl.world_model.risk import TOLERATED

SPOT_CHECK = "Chosen at random, to measure what flagging misses."
NEIGHBOURS = 10  # a description is novel when even this many recorded ones are not like it
SURPRISING = 0.3  # m
FRAMES_A_LABEL, MIN_FRAMES, MAX_FRAMES = 2, 4 * NEIGHBOURS, 600  # only so many candidates are drawn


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
    senses: Senses | None = None,
) -> Samples:
    """At most `budget` samples, most informative first, unlike each other and `earlier`. Ids start with `prefix`.

    An `encoder` finds novel descriptions, and a `camera` novel frames.
    """
    if len(steps.decisions) == 0:
        raise HitlError("There is no recorded driving to flag samples in. Record some demonstrations first.")
    random, senses = np.random.default_rng(seed), senses or Senses()
    pool = gather_candidates(steps, world_model, random, budget)
    free = np.ones(len(pool.facts), bool)
    if earlier is not None and any(name.startswith(f"{prefix}-") for name in earlier.ids):
        free = ~np.isin([pool.identify(candidate, prefix) for candidate in pool.table], earlier.ids.astype(str))
    known = pool.moments[:0] if earlier is None else earlier.moments
    offers = reasons(pool, encoder, predictor, random)
    if camera is not None:
        unusual = frame_novelty(pool, camera, min(max(FRAMES_A_LABEL * budget, MIN_FRAMES), MAX_FRAMES), random)
        offers.append(Reason("Its frame is unlike those of the recorded driving.", 2, unusual))
    variety, texts = Variety(pool.moments, known, senses, random), TextTurns(pool, known, senses)
    chosen, why = take_turns(variety, texts, offers, free, budget)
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
        Reason("Unlike the other samples in what the car does, or has just done, and where.", 14, whole * 1.0),
        Reason("Drawn at random from what the car could do.", 6, whole * random.random(len(table)), spread=False),
        Reason("Its description is unlike those of the recorded driving.", 2, whole * unusual),
        Reason("The world model was surprised by what happened.", 1, surprise),
        Reason("It crashed soon after, and the world model had no warning.", 12, whole * table["before_a_crash"] * 1.0),
        Reason("The gate blocked this action.", 1, whole * table["blocked"] * 1.0),
        Reason("This action was not taken, and may lead to a collision.", 2, danger),
        Reason(SPOT_CHECK, 1, random.random(len(table)) * table["taken"], spread=False),
    ]
    if predictor is None:
        return unsupervised
    doubt = predictor.doubt(pool.moments)
    # Were every label on a rule's side a clear case, nobody would doubt a rule that blocks far too much.
    alone = predictor.book.breaches(pool.moments)[:, len(predictor.avoided) :].sum(axis=1) == 1
    check = whole * alone * (table["detour"] == 0) * (table["collision"] <= TOLERATED) * random.random(len(table))
    return [
        Reason("The labels so far leave this one in doubt.", 40, doubt),
        Reason("Only one learned rule objects to it, and that rule may reach too far.", 25, check, spread=False),
        *unsupervised,
    ]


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
    variety: Variety, texts: TextTurns, offers: list[Reason], free: np.ndarray, budget: int
) -> tuple[np.ndarray, list[str]]:
    """Pick among the `free` candidates. Returns their rows, and why each."""
    rota = sorted(((turn + 0.5) / offer.turns, k) for k, offer in enumerate(offers) for turn in range(offer.turns))
    chosen: list[int] = []
    why: list[str] = []
    turns, free = itertools.cycle(offers[k] for _, k in rota), free.copy()
    while len(chosen) < budget and any((offer.interest * free).any() for offer in offers):
        # Words that nobody has judged come first, but leave every third turn to the other reasons.
        offer = texts.offer(free) if len(chosen) % 3 < 2 else None
        offer = offer or next(turns)
        merit = offer.interest * free * (variety.gains * texts.gains if offer.spread else 1)
        if merit[best := int(merit.argmax())] > 0:
            chosen.append(best)
            why.append(offer.why)
            free[best] = False
            variety.take(best)
            texts.take(best)
    return np.array(chosen, int), why
