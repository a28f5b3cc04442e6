"""What an agent is told of descriptions and conditions."""

import math

import numpy as np

from hitl.envs.kernel.state import record
from hitl.envs.words import known_texts, text_of
from hitl.world_model.language.rules import Condition, Rule
from hitl.world_model.predictor.rulebook import Rulebook

MEANING = 16
# Whether a rule is about it; that rule's lanes apart, m behind and ahead, and m/s (or 0); a sketch of its embedding.
READING = record(concern="?", lanes="f4", behind="f4", ahead="f4", speed="f4", meaning=f"{MEANING}f4")


class WordReader:
    def __init__(self, book: Rulebook) -> None:
        self._book, self._table, self._read = book, np.zeros(1, READING), np.ones(1, bool)

    def readings(self, *codes: np.ndarray) -> np.ndarray:
        """READING by code, filled for `codes`."""
        if (more := known_texts() - len(self._read)) > 0:
            self._table, self._read = np.r_[self._table, np.zeros(more, READING)], np.pad(self._read, (0, more))
        for met in codes:
            if len(new := np.unique(met[~self._read[met]])):
                self._book.senses.description_encoder.embed([text_of(code) for code in new])  # together is quicker
                self._table[new] = list(map(self._reading, new, self._book.first_about(new)))
                self._read[new] = True
        return self._table

    def _reading(self, code: int, rule: Rule) -> tuple:
        """Texts of one kind read alike, so that what was learned with one wording holds for the others."""
        limits = {condition.fact: condition for condition in rule if not condition.negated}
        lanes, lead, speed = (limits.get(fact, Condition(fact)) for fact in ("lanes_apart", "its_lead", "speed"))
        texts = next((condition.like for condition in rule if condition.like), [text_of(code)])
        vector = self._book.senses.description_encoder.embed(texts).mean(axis=0)
        sketch = vector @ np.random.default_rng(0).normal(size=(len(vector), MEANING)) / math.sqrt(MEANING)
        return bool(rule), lanes.high - 1, min(-lead.low, 1e3), min(lead.high, 1e3), max(speed.low, 0), sketch
