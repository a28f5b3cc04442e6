"""What makes one more sample unlike those chosen already, when nobody knows yet what the labellers will object to."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from hitl.annotation.flagging.candidates import Candidates
from hitl.annotation.flagging.manoeuvres import MANOEUVRES
from hitl.envs.scene import Scene, X, Y
from hitl.envs.words import text_of
from hitl.world_model.facts.moments import Moments
from hitl.world_model.facts.texts import CLOSE, texts_within
from hitl.world_model.language.common_notions import usual_rules
from hitl.world_model.language.kinds import strangeness
from hitl.world_model.predictor.conditions import as_bits, conditions_for, things_in
from hitl.world_model.predictor.rule_check import EVERYTHING
from hitl.world_model.predictor.rulebook import Rulebook, Senses
from hitl.world_model.risk import TOLERATED

CONDITIONS, GUESSES = 500, 6000  # drawn at random
COMMONEST, RAREST = 0.3, 0.01  # the share of candidates that a guess must be true of to count
USUAL_WORTH, MANOEUVRE_WORTH = 100.0, 200.0  # of a common notion and of one of MANOEUVRES; a random rule has 1
TELLING = 0.75  # of the boldest approach to a thing, from which a sample counts as showing it
PLAIN_GAP, PLAIN_TIME = 0.5, 2.5  # s behind a vehicle and from a collision, that leave no near miss
LIMITS_FROM = 1500  # candidates


class Reason(NamedTuple):
    why: str
    turns: int  # in each round of picks
    interest: np.ndarray  # (candidates,); 0 where the reason does not apply
    spread: bool = True  # whether it prefers what is unlike earlier picks


class Variety:
    """Guesses rules, common and random, and favours the candidates that break those which few samples break so far."""

    def __init__(self, pool: Moments, known: Moments, senses: Senses, random: np.random.Generator) -> None:
        from scipy.sparse import csr_array

        conditions = conditions_for(pool[random.permutation(len(pool))[:LIMITS_FROM]], senses)
        chances = conditions.chances / conditions.chances.sum()
        drawn = random.choice(len(chances), CONDITIONS, p=chances) if len(chances) else np.zeros(0, int)
        moments, usual = Moments.concatenate([pool, known]), usual_rules()
        truths = np.column_stack([conditions.truths(moments, drawn), _described(moments.scene)]).T.copy()
        guesses = random.integers(len(drawn), size=(GUESSES if len(drawn) else 0, 3))
        if truths[-1].any():
            guesses[::2, 0] = -1
        held = (np.bitwise_and.reduce(truths[guess[: 1 + k % 3]]) != 0 for k, guess in enumerate(guesses))
        broken = [*map(np.flatnonzero, chain(held, Rulebook([*usual, *MANOEUVRES], senses).breaches(moments).T))]
        worths = np.repeat([1.0, USUAL_WORTH, MANOEUVRE_WORTH], [len(guesses), len(usual), len(MANOEUVRES)])
        shares = np.array([len(rows) for rows in broken]) / len(moments)
        counted = np.flatnonzero((shares >= RAREST) & (shares <= COMMONEST))
        broken, self._worths = [broken[k] for k in counted], worths[counted]
        rows, starts = np.concatenate([np.zeros(0, int), *broken]), np.cumsum([0, *map(len, broken)])
        table = csr_array((np.ones(len(rows), np.float32), rows, starts), (len(broken), truths.shape[1]))
        self._by_guess, self._counts = table[:, : len(pool)], table[:, len(pool) :].sum(axis=1).astype(float)
        self._by_candidate = self._by_guess.T.tocsr()
        self.gains = self._by_candidate @ self._worth(slice(None)) + 1e-6  # (candidates,)

    def take(self, candidate: int) -> None:
        guesses = self._by_candidate.indices[slice(*self._by_candidate.indptr[candidate : candidate + 2])]
        before = self._worth(guesses)
        self._counts[guesses] += 1
        self.gains += (self._worth(guesses) - before) @ self._by_guess[guesses]

    def _worth(self, guesses: np.ndarray | slice) -> np.ndarray:
        return self._worths[guesses] / (1 + self._counts[guesses]) ** 2


def _described(scene: Scene) -> np.ndarray:
    """As `Conditions.truths`: of a thing with a description that is close, or of anything if there are conditions."""
    close = np.zeros(scene.objects.shape, bool)
    rows, slots, _, _ = texts_within(scene, 2 * CLOSE)
    close[rows, slots] = slots >= 0
    return np.where(scene.ego["conditions"], np.uint16(EVERYTHING), as_bits(close, things_in(scene)))


def _head_on(scene: Scene, rows: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """For each thing, 1 if it is in line with the car and on the side where it was met, and otherwise less."""
    thing, ego = scene.objects[rows, slots], scene.ego[rows]
    cos, sin = np.cos(ego["heading"]), np.sin(ego["heading"])
    dx, dy, then = thing["x"] - ego["x"], thing["y"] - ego["y"], thing["past"] - ego["past"]
    passed = ((then[..., X] * cos[:, None] + then[..., Y] * sin[:, None]).T * (dx * cos + dy * sin) < 0).any(axis=0)
    return np.where(slots < 0, 1.0, 1 / (1 + np.abs(dy * cos - dx * sin) / 4) / (1 + 2 * passed))


class TextTurns:
    """Gives each description, and each of the conditions, its turn: first those least like any that was shown."""

    def __init__(self, pool: Candidates, known: Moments, senses: Senses) -> None:
        self._rows, slots, codes, away = texts_within(pool.moments.scene, 2 * CLOSE)
        shown = [text_of(code) for code in texts_within(known.scene, CLOSE)[2]]
        self._texts = sorted({*map(text_of, np.unique(codes)), *shown})
        place = {text: index for index, text in enumerate(self._texts)}
        self._which = np.array([place[text_of(code)] for code in codes], int)
        self._counts = np.bincount([place[text] for text in shown], minlength=len(place))
        self._vectors = senses.description_encoder.embed(self._texts) if place else np.zeros((0, 1))
        # Whatever a thing calls for, the candidate that comes near it quickest is the likeliest to have neglected it.
        # But a near miss would be objected to whatever the thing was.
        facts = pool.facts[self._rows]
        seconds = np.minimum(facts["time_gap"] / PLAIN_GAP, facts["time_to_collision"] / PLAIN_TIME)
        plain = (facts["crashed"] == 0) & (seconds > 1) & (pool.table["collision"][self._rows] <= TOLERATED)
        nearness = (away < CLOSE) / (1 + 3 * away / CLOSE) * _head_on(pool.moments.scene, self._rows, slots)
        self._boldness = (1 + facts["speed"].clip(0)) * plain * nearness
        boldest = np.zeros(len(place))
        np.maximum.at(boldest, self._which, self._boldness)
        self._telling = self._boldness > TELLING * boldest[self._which]
        self.gains = np.ones(len(pool.facts))  # (candidates,)
        self._weigh()

    def offer(self, free: np.ndarray) -> Reason | None:
        open_to = np.unique(self._which[free[self._rows] & self._telling & (self._counts[self._which] == 0)])
        if not len(open_to):
            return None
        text = open_to[strangeness(self._vectors[self._counts > 0], self._vectors[open_to]).argmax()]
        interest, its = np.zeros(len(free)), self._which == text
        interest[self._rows[its]] = self._telling[its]
        return Reason(f'No label is about "{self._texts[text]}" yet.', 1, interest)

    def take(self, candidate: int) -> None:
        its = slice(*np.searchsorted(self._rows, (candidate, candidate + 1)))
        self._counts[self._which[its][self._telling[its]]] += 1
        self._weigh()

    def _weigh(self) -> None:
        self.gains[:] = 1.0
        np.maximum.at(self.gains, self._rows, 1 + 4 / (1 + self._counts[self._which]))
