"""What an agent is told of descriptions and conditions."""

import math

import numpy as np

from hitl.envs.kernel.state import record
from hitl.envs.words import text_of
from hitl.world_model.language.by_code import ByCode
from hitl.world_model.language.rules import Condition, Rule
from hitl.world_model.predictor.rulebook import Rulebook

MEANING = 16
# Whether a rule is about it; that rule's lanes apart, m behind and ahead, and m/s (or 0); a sketch of its embedding.
READING = record(concern="?", lanes="f4", behind="f4", ahead="f4", speed="f4", meaning=f"{MEANING}f4")


class WordReader:
    def __init__(self, book: Rulebook) -> None:
        self._book, self._table = book, ByCode(np.zeros((), READING), self._read)

    def readings(self, *codes: np.ndarray) -> np.ndarray:
        """READING by code, filled for `codes`."""
        return self._table.filled_for(*codes)

    def _read(self, codes: np.ndarray) -> list[tuple]:
        self._book.senses.description_encoder.embed([text_of(code) for code in codes])  # together is quicker
        return list(map(self._reading, codes, self._book.first_about(codes)))

    def _reading(self, code: int, rule: Rule) -> tuple:
        """Texts of one kind read alike, so that what was learned with one wording holds for the others."""
        limits = {condition.fact: condition for condition in rule if not condition.negated}
        lanes, lead, speed = (limits.get(fact, Condition(fact)) for fact in ("lanes_apart", "its_lead", "speed"))
        texts = next((condition.like for condition in rule if condition.like), [text_of(code)])
        vector = self._book.senses.description_encoder.embed(texts).mean(axis=0)
        sketch = vector @ np.random.default_rng(0).normal(size=(len(vector), MEANING)) / math.sqrt(MEANING)
        return bool(rule), lanes.high - 1, min(-lead.low, 1e3), min(lead.high, 1e3), max(speed.low, 0), sketch
