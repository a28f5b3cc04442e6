"""The set-difference paper's benchmark protocol: purity, concentration, a judge, and Acc@1 and Acc@5."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from hitl.annotation.images.models.generators import Generator
from hitl.annotation.images.pictures import Images, Picture, gather
from hitl.core.errors import HitlError

Item = TypeVar("Item")


@dataclass(frozen=True)
class SetPair:
    target: Images
    reference: Images
    description: str  # the true difference
    keywords: Sequence[str] = ()  # words that make a hypothesis right, for the keyword judge
    dilution: Images | None = None  # like both sets, and without the difference


@dataclass(frozen=True)
class Accuracy:
    at_1: float
    at_5: float


Judge = Callable[[SetPair, str], float]
Describer = Callable[[list[Picture], list[Picture]], Sequence[str]]  # hypotheses, best first


def keyword_judge(pair: SetPair, hypothesis: str) -> float:
    """1 for a hypothesis with one of the pair's keywords as a whole word, otherwise 0."""
    if not pair.keywords:
        raise HitlError(f"The pair '{pair.description}' has no keywords. Give some, or a model as the judge.")
    return float(any(re.search(rf"\b{re.escape(word)}\b", hypothesis, re.IGNORECASE) for word in pair.keywords))


def model_judge(generator: Generator) -> Judge:
    """The paper's judge: a language model scores 0, 0.5 or 1."""

    def judge(pair: SetPair, hypothesis: str) -> float:
        question = (
            f"A set of images was described as: {pair.description}\nA guess at that description is: {hypothesis}\n"
            "Score the guess. 1: it means the same, in any wording. 0.5: it is related, but broader, narrower or only "
            "partly right. 0: it is unrelated or opposite. Answer with the number alone."
        )
        reply = generator.generate([question], 512)
        if not (scores := re.findall(r"(?<![\d.])(0?\.50*|[01](?:\.0+)?)(?!\.?\d)", reply)):
            raise HitlError(
                f"The judge {generator.name} answered {reply[:100]!r}, not 0, 0.5 or 1. Use a larger model."
            )
        return float(scores[-1])

    return judge


def swap(
    target: Sequence[Item], reference: Sequence[Item], purity: float, rng: np.random.Generator
) -> tuple[list[Item], list[Item]]:
    """Exchange items between the sets: none at purity 1, and at purity 0 so many that both have the same mix."""
    first, second = _shuffled(target, rng), _shuffled(reference, rng)
    count = round((1 - purity) * len(first) * len(second) / (len(first) + len(second)))
    return second[:count] + first[count:], first[:count] + second[count:]


def dilute(
    sets: Sequence[Sequence[Item]], dilution: Sequence[Item], concentration: float, rng: np.random.Generator
) -> list[list[Item]] | None:
    """Add different dilution items to each set until its own make up `concentration` of it.

    When there are too few, a set keeps fewer of its own. None if not even one can be kept.
    """
    filler, diluted = _shuffled(dilution, rng), []
    ratio = (1 - concentration) / concentration
    for own, share in zip(sets, (filler[::2], filler[1::2]), strict=True):
        count = min(len(own), int(len(share) / ratio + 1e-9)) if ratio else len(own)
        if count == 0:
            return None
        diluted.append(_shuffled(own, rng)[:count] + share[: round(count * ratio)])
    return diluted


def accuracy(
    pairs: Iterable[SetPair],
    describe: Describer,
    judge: Judge = keyword_judge,
    *,
    purity: float = 1.0,
    concentration: float = 1.0,
    repeats: int = 3,
    seed: int = 0,
) -> Accuracy:
    """The judge's best score among the first hypothesis, and the first five, averaged over pairs and repeats."""
    if not (0 <= purity <= 1 and 0 < concentration <= 1 and repeats >= 1):
        raise HitlError("Purity must be from 0 to 1, concentration above 0 and at most 1, and repeats at least 1.")
    rng, best = np.random.default_rng(seed), []
    for pair in pairs:
        for _ in range(repeats):
            swapped = swap(gather(pair.target), gather(pair.reference), purity, rng)
            sets = dilute(swapped, gather(pair.dilution) if pair.dilution else [], concentration, rng)
            if sets is None:
                raise HitlError(f"'{pair.description}' has too few dilution images for concentration {concentration}.")
            scores = [judge(pair, text) for text in describe(*sets)[:5]] or [0.0]
            best.append((scores[0], max(scores)))
    if not best:
        raise HitlError("There are no set pairs to measure.")
    return Accuracy(*np.mean(best, axis=0).tolist())


def _shuffled(items: Sequence[Item], rng: np.random.Generator) -> list[Item]:
    return [items[index] for index in rng.permutation(len(items))]
