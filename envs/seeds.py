"""Seeds, split so that training, calibration and evaluation never share an episode."""

from collections.abc import Container, Iterator
from enum import IntEnum
from itertools import islice

import numpy as np

from hitl.core.errors import HitlError

EVALUATION_SEEDS = 1 << 56  # evaluation plays highway-env's seeds below this; every other purpose lies above


class Purpose(IntEnum):
    DEMONSTRATION = 1
    EXPLORATION = 2
    PRACTICE = 3
    CALIBRATION = 4
    FITTING = 5
    COCKPIT = 6
    FLAGGING = 7
    UNSEEDED = 8  # numbers for recorded episodes that no seed names
    CONSULTATION = 9


def derived(seed: int, purpose: Purpose, part: int = 0) -> int:
    """A 32-bit seed for one part, such as one round, of one purpose in a run."""
    return int(np.random.SeedSequence([seed, purpose, part]).generate_state(1)[0])


def episodes(seed: int, purpose: Purpose, part: int = 0) -> Iterator[int]:
    """Episode seeds for one part of one purpose."""
    first = purpose * EVALUATION_SEEDS + (derived(seed, purpose, part) << 24)
    return iter(range(first, (purpose + 1) * EVALUATION_SEEDS))


def seed_of(episode: int) -> int | None:
    """The seed that plays a recorded episode again, if there is one."""
    return None if episode // EVALUATION_SEEDS == Purpose.UNSEEDED else episode % 2**64


def evaluation_episodes(first: int, count: int, seen: Container[int] = ()) -> Iterator[int]:
    """`count` seeds from `first` on, passing over those that were `seen` in training."""
    if count < 1:
        raise HitlError(f"The number of episodes must be at least 1, not {count}.")
    if not 0 <= first <= EVALUATION_SEEDS - count:
        raise HitlError(f"Evaluation seeds run from 0 to {EVALUATION_SEEDS - 1}; higher ones are kept for training.")
    return islice((seed for seed in range(first, EVALUATION_SEEDS) if seed not in seen), count)
