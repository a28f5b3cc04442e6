"""A linear probe on the embedding of a description, for verdicts that weigh many things and follow no sharp rule."""

from typing import NamedTuple

import numpy as np

from hitl.world_model.language.descriptions import CLAUSES, embed_clauses, said_clauses
from hitl.world_model.language.encoders import Encoder

FREEDOM = 10.0  # the inverse strength of the penalty on its weights
SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
WORTHWHILE = 0.9  # a share must bring the Brier score under this much of the rules' own


class Probe(NamedTuple):
    """A description's embedding is the sum of its clauses', so the probe folds into one number a clause."""

    bias: float
    weights: dict[str, float]  # log odds, by the clause's text

    def chance(self, facts: np.ndarray) -> np.ndarray:
        """Of a bad label, in the shape of `facts`."""
        return logistic(self.bias + said_clauses(facts) @ self._vector()).reshape(facts.shape)

    def worst_clause(self, facts_row: np.ndarray) -> str:
        worst = CLAUSES[int(np.where(said_clauses(facts_row)[0], self._vector(), -np.inf).argmax())]
        return worst.words_for(facts_row) or worst.text

    def _vector(self) -> np.ndarray:
        weights = [self.weights.get(clause.text, self.weights.get(clause.was, 0.0)) for clause in CLAUSES]
        return np.array(weights, np.float32)


def logistic(log_odds: np.ndarray) -> np.ndarray:
    """scipy's `expit`, without the time that importing it adds to every command."""
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def fit_probe(facts: np.ndarray, bad: np.ndarray, encoder: Encoder) -> Probe:
    if bad.all() or not bad.any():
        return Probe(-np.inf, {})
    from sklearn.linear_model import LogisticRegression

    # The clauses span few of the embedding's dimensions, and the fit within those is the same and quicker.
    directions, lengths, _ = np.linalg.svd(embed_clauses(encoder).astype(float), full_matrices=False)
    clauses = directions * lengths
    model = LogisticRegression(C=FREEDOM, solver="newton-cholesky").fit(said_clauses(facts) @ clauses, bad)
    weights = {clause.text: float(weight) for clause, weight in zip(CLAUSES, clauses @ model.coef_[0], strict=True)}
    return Probe(float(model.intercept_[0]), weights)


def blend(by_rules: np.ndarray, by_probe: np.ndarray, share: float) -> np.ndarray:
    return (1 - share) * by_rules + share * by_probe


def best_share(by_rules: np.ndarray, by_probe: np.ndarray, bad: np.ndarray) -> float:
    """The probe's say, from held-out chances. It has none unless it clearly helps, as rules are easier to check."""
    errors = np.array([((blend(by_rules, by_probe, share) - bad) ** 2).sum() for share in SHARES])
    return SHARES[int(errors.argmin())] if errors.min() < WORTHWHILE * errors[0] else 0.0
