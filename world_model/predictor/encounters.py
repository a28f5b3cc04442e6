"""The described things and the conditions in judged moments: how the car stood to each, and what was said of it."""

from dataclasses import dataclass

import numpy as np

from hitl.envs.words import text_of
from hitl.world_model.facts.relations import MOVING
from hitl.world_model.facts.texts import texts_within
from hitl.world_model.predictor.grouping import NEVER
from hitl.world_model.predictor.judgements import Judgements
from hitl.world_model.predictor.rulebook import Senses, relations_in
from hitl.world_model.predictor.zones import APPROACH, Zones

REACH = 200.0  # m
MAX_TEXTS, MAX_SIGHTINGS = 1000, 50_000  # the commonest are learned from
PLENTY = 1000  # sightings of one text, such as "car", which are enough for the search of all rules
RECOVERING = -2.5  # m/s². To approve of such braking is not to approve of where the car is
ON_THE_SUBJECT, BY_COSINE, MOST_SAID = 0.2, 10.0, 2.5  # an explanation's cosine to a text, and the log odds it adds
BY_LIKENESS = 30.0  # log odds of two texts being of one kind, for each unit of cosine
UNLIKE_THINGS = 4.0  # log odds against that if one stands and the other moves, or one is 7 times as long


@dataclass(frozen=True)
class Encounters:
    """Each text in each judged moment, in order of text and then of moment."""

    texts: list[str]
    vectors: np.ndarray
    of_things: np.ndarray  # (texts,) or else of conditions
    affinity: np.ndarray  # (texts, texts) log odds of being of one kind
    approaches: np.ndarray  # APPROACH, of every thing
    starts: np.ndarray  # (encounters + 1,) of each one's approaches: several things may have one text
    text: np.ndarray  # (encounters,)
    moment: np.ndarray
    said: np.ndarray  # the log odds that an explanation adds to its being the cause

    def of(self, text: int) -> slice:
        return slice(*np.searchsorted(self.text, (text, text + 1)))

    def approaches_of(self, text: int) -> np.ndarray:
        return self.approaches[self.starts[self.of(text).start] : self.starts[self.of(text).stop]]

    def within(self, zones: Zones, text: int) -> np.ndarray:
        """(its encounters, zones)"""
        starts = self.starts[self.of(text)]
        return np.logical_or.reduceat(zones.hold(self.approaches_of(text)), starts - starts[0])


def encounters_in(judged: Judgements, senses: Senses) -> Encounters | None:
    scene, facts = judged.moments.scene, judged.moments.facts
    rows, slots, codes, _ = texts_within(scene, REACH)
    telling = judged.bad[rows] | (facts["acceleration"][rows] > RECOVERING)
    keys, which, counts = np.unique(2 * codes[telling] + (slots[telling] >= 0), return_inverse=True, return_counts=True)
    commonest = sorted(np.flatnonzero(counts <= PLENTY), key=lambda k: (-counts[k], text_of(keys[k] // 2), keys[k] % 2))
    kept = commonest[: min(MAX_TEXTS, int(np.searchsorted(counts[commonest].cumsum(), MAX_SIGHTINGS)))]
    if not kept:
        return None
    place = np.full(len(keys), len(kept))
    place[kept] = np.arange(len(kept))
    order = np.argsort(place[which], kind="stable")[: counts[kept].sum()]
    rows, slots, text = rows[telling][order], slots[telling][order], place[which][order]

    approaches, related = np.zeros(len(rows), APPROACH), relations_in(judged.moments)[rows, slots]
    for name, fact in {"lanes": "lanes_apart", "lead": "its_lead", "gaining": "gaining"}.items():
        approaches[name] = np.where(slots >= 0, related[fact], 0.0)
    approaches["speed"] = facts["speed"][rows]

    texts, of_things = [text_of(key // 2) for key in keys[kept]], keys[kept] % 2 == 1
    vectors = senses.description_encoder.embed(texts)
    looks = related["its_speed"] > MOVING, np.log(related["its_length"].clip(0.1)) / 2
    usual = np.array([np.bincount(text, each * (slots >= 0)) / np.bincount(text) for each in looks])
    affinity = _affinity(vectors, np.vstack([UNLIKE_THINGS * usual, NEVER * of_things]))

    first = np.flatnonzero(np.diff(text * len(judged) + rows, prepend=-1))
    said, sentences = np.zeros(len(first)), judged.explanations[rows[first]]
    if (explained := sentences.astype(bool)).any():
        meant = senses.description_encoder.embed(sentences[explained].tolist())
        cosines = (meant * vectors[text[first][explained]]).sum(axis=1)
        said[explained] = (BY_COSINE * (cosines - ON_THE_SUBJECT)).clip(-MOST_SAID, MOST_SAID)
    return Encounters(
        texts, vectors, of_things, affinity, approaches, np.r_[first, len(rows)], text[first], rows[first], said
    )


def _affinity(vectors: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """Words for vehicles are all rather alike, so texts are compared with the others of things that look the same."""
    unlike, cosines = np.abs(looks[:, :, None] - looks[:, None]).sum(axis=0), (vectors @ vectors.T).astype(float)
    peers = np.exp(-unlike) * ~np.eye(len(vectors), dtype=bool) + 1e-12
    usual = (cosines * peers).sum(axis=1) / peers.sum(axis=1)
    return (BY_LIKENESS * (cosines - (usual[:, None] + usual) / 2) - unlike) * ~np.eye(len(vectors), dtype=bool)
