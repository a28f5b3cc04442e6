"""Which descriptions call for the same precaution, by what they mean and by the zones that their judgements fit."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

OF_CONCERN = 0.5  # the chance that a text which is like a kind's is of that kind
HINT = 0.5  # log odds from which a text might call for a precaution
ENOUGH = 6.0  # log odds for a kind's precaution, against there being none
MIGHT_BE = 0.15  # the chance of a text's being of a kind, from which it gets that kind's precaution
POWER = 0.75  # of a group's size, with which its words' say grows
OUTWEIGHED = 4.0  # log odds of having one zone, from which groups are merged whatever their words
NEVER = -1e3  # an affinity
_TINY = 1e-300


class Grouping(NamedTuple):
    chances: np.ndarray  # (kinds, zones)
    odds: np.ndarray  # (texts, kinds) log, from the text's own judgements
    affinity: np.ndarray  # (texts, kinds) log odds, from its meaning and looks

    @property
    def shares(self) -> np.ndarray:
        """(texts, kinds): the chance that a text is of each kind, where its judgements are for that."""
        return softmax(self.odds + self.affinity, axis=1) * (self.odds > HINT) * (self.affinity > NEVER / 2)


def group(fits: np.ndarray, log_priors: np.ndarray, affinity: np.ndarray) -> Grouping | None:
    """`fits` are (texts, zones): the log odds that a text's judgements give of its having each zone."""
    groups, found = np.eye(len(fits))[fits.max(axis=1) > HINT], None
    counted = np.logaddexp(fits + math.log(OF_CONCERN), math.log(1 - OF_CONCERN))
    for _ in range(2):  # merging never undoes a step, so texts then move to the kinds that they fit
        if not len(groups := _merged(groups[groups.any(axis=1)], counted, log_priors, affinity)):
            return None
        found = _sorted_into(groups.T, fits, counted, log_priors, affinity)
        groups = (found.shares.T > 0.5).astype(float)
    return found


def _merged(groups: np.ndarray, counted: np.ndarray, log_priors: np.ndarray, of_texts: np.ndarray) -> np.ndarray:
    """Bayesian hierarchical clustering. `groups` are (groups, texts), with 1 for a member."""
    totals, sizes, priors = groups @ counted, groups.sum(axis=1), np.exp(log_priors)
    affinity, chances = groups @ of_texts @ groups.T / np.outer(sizes, sizes), softmax(totals + log_priors, axis=1)
    agreement = np.log(chances @ (chances / priors).T + _TINY)
    while np.count_nonzero(sizes) > 1:
        by_words = np.maximum(affinity * np.minimum(sizes[:, None], sizes) ** POWER, np.minimum(affinity, -OUTWEIGHED))
        merits = agreement + by_words
        merits[np.eye(len(sizes), dtype=bool) | (sizes[:, None] * sizes == 0)] = -np.inf
        one, other = np.unravel_index(merits.argmax(), merits.shape)
        if merits[one, other] <= 0:
            break
        affinity[one] = affinity[:, one] = np.average(affinity[[one, other]], axis=0, weights=sizes[[one, other]])
        groups[one] += groups[other]
        totals[one] += totals[other]
        sizes[one], sizes[other], chances[one] = groups[one].sum(), 0, softmax(totals[one] + log_priors)
        agreement[one] = agreement[:, one] = np.log(chances @ (chances[one] / priors) + _TINY)
    return groups[sizes > 0][logsumexp(totals[sizes > 0] + log_priors, axis=1) > ENOUGH]


def _sorted_into(
    shares: np.ndarray, fits: np.ndarray, counted: np.ndarray, log_priors: np.ndarray, affinity: np.ndarray
) -> Grouping:
    """From these first (texts, kinds) `shares`, by turns: each kind's zones, and each text's kinds."""
    scale = fits.max(axis=1, keepdims=True)
    relative = np.exp(fits - scale)
    for _ in range(3):
        chances = softmax(shares.T @ counted + log_priors, axis=1)
        ratios = relative @ chances.T + _TINY
        for text, kind in np.argwhere(shares > MIGHT_BE):  # a text must not vouch for the zone that it is judged by
            without = chances[kind] * np.exp(-shares[text, kind] * counted[text])
            ratios[text, kind] = (without @ relative[text] + _TINY) / (without.sum() + _TINY)
        found = Grouping(chances, np.log(ratios) + scale, affinity @ (shares + 1e-9) / (shares + 1e-9).sum(axis=0))
        shares = found.shares
    return found
