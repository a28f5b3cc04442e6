"""The set-difference paper's proposers: each shows a generator samples of two sets and collects its hypotheses."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from hitl.annotation.images.models.generators import Generator, LocalGenerator, caption
from hitl.annotation.images.pictures import Picture
from hitl.core.errors import HitlError
from hitl.core.progress import progress

HYPOTHESES = 10  # a round
_LONGEST = 200  # characters
_TASK = (
    f"List {HYPOTHESES} things that are more often true of group A than of group B. Write each on its own line as a "
    "short caption that could describe one image of group A. Do not mention the groups."
)

Proposer = Callable[[Generator, Sequence[Picture], Sequence[Picture]], str]


def image_based(generator: Generator, target: Sequence[Picture], reference: Sequence[Picture]) -> str:
    return generator.generate([*_groups(target, reference), _TASK], 200)


def caption_based(generator: Generator, target: Sequence[Picture], reference: Sequence[Picture]) -> str:
    first, second = ("\n".join(f"- {caption(generator, p)}" for p in pictures) for pictures in (target, reference))
    return generator.generate([f"Captions of group A:\n{first}\n\nCaptions of group B:\n{second}\n\n{_TASK}"], 200)


def feature_based(generator: Generator, target: Sequence[Picture], reference: Sequence[Picture]) -> str:
    if not isinstance(generator, LocalGenerator):
        raise HitlError("The features proposer works inside the model, so it needs a local one. Leave --endpoint out.")
    question = f"List {HYPOTHESES} short captions for this image, each on its own line."
    return generator.describe_shift([p.open() for p in target], [p.open() for p in reference], question, 200)


def single_stage(generator: Generator, target: Sequence[Picture], reference: Sequence[Picture]) -> str:
    """The generator's own order is the ranking."""
    return generator.generate([*_groups(target, reference), f"{_TASK} Put the strongest difference first."], 200)


PROPOSERS: dict[str, Proposer] = {
    "images": image_based,
    "captions": caption_based,
    "features": feature_based,
    "single-stage": single_stage,
}


def propose(
    proposer: Proposer,
    generator: Generator,
    sets: Sequence[Sequence[Picture]],
    rounds: int,
    sample: int,
    rng: np.random.Generator,
) -> list[str]:
    """The distinct hypotheses from `rounds` samples of the two `sets`, in the order given."""
    found: list[str] = []
    with progress("Proposing differences", rounds) as advance:
        for _ in range(rounds):
            target, reference = ([pictures[i] for i in rng.permutation(len(pictures))[:sample]] for pictures in sets)
            found += statements(proposer(generator, target, reference))[:HYPOTHESES]
            advance(1)
    return list(dict.fromkeys(found))


def statements(reply: str) -> list[str]:
    """The items of a generator's list, or the sentences of its prose, without numbers, bullets and headings."""
    items = (re.sub(r"^\s*(\d+[.)]|[-*\u2022#]+)\s+", "", line) for line in reply.replace("**", "").splitlines())
    sentences = (sentence.strip(" .\"'`") for item in items for sentence in re.split(r"(?<=\w\w[.!?])\s+", item))
    return [text[:_LONGEST] for text in sentences if re.search(r"[^\W\d]{2}", text) and not text.endswith(":")]


def _groups(target: Sequence[Picture], reference: Sequence[Picture]) -> list[str | Image.Image]:
    return ["Group A:", *(p.open() for p in target), "Group B:", *(p.open() for p in reference)]
