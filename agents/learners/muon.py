"""PPO for practice: it updates with Muon (Jordan et al. 2024) on a second core while it drives."""

import copy
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger

from hitl.core.threads import one_thread

MOMENTUM, SQUARES = 0.9, 0.99
QUINTIC = (3.4445, -4.7750, 2.0315)  # pushes singular values towards 1
ITERATIONS = 4
NARROW = 8  # an output layer has fewer rows than this


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with all its singular values near 1, by Newton-Schulz iteration."""
    a, b, c = QUINTIC
    x = matrix.T if matrix.shape[0] > matrix.shape[1] else matrix
    x = x / (x.norm() + 1e-12)
    for _ in range(ITERATIONS):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.T if matrix.shape[0] > matrix.shape[1] else x


class Muon(torch.optim.Adam):
    """Orthogonalised momentum for hidden layers, and Adam for the rest, with steps of a like size.

    torch's own Muon takes matrices only, and works in bfloat16, which many CPUs are very slow at.
    """

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float, **_: Any) -> None:
        every = list(parameters)
        self._momenta = {weight: torch.zeros_like(weight) for weight in every if min((*weight.shape, 1)[:2]) >= NARROW}
        rest = [weight for weight in every if weight not in self._momenta]
        super().__init__(rest, lr=lr, betas=(MOMENTUM, SQUARES), eps=1e-5, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for weight, momentum in self._momenta.items():
            if weight.grad is not None:
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                size = 0.2 * max(weight.shape) ** 0.5 * self.param_groups[0]["lr"]
                weight.sub_(orthogonalised(weight.grad.lerp(momentum, MOMENTUM)), alpha=size)
                weight.grad = None  # `zero_grad` only reaches Adam's share
        return super().step(closure)


class OverlappedPPO(PPO):
    """A twin learns from each rollout while the next is driven, with weights one update old.

    Driving draws from torch's generator and learning from NumPy's, so the result does not depend on their timing.
    """

    def learn(self, *arguments: Any, **options: Any) -> Any:
        self._twin = copy.copy(self)
        self._twin.policy, self._twin.rollout_buffer = copy.deepcopy((self.policy, self.rollout_buffer))
        self._twin.policy.optimizer = Muon(self._twin.policy.parameters(), lr=0.0)
        self._twin.set_logger(Logger(None, []))
        self._update: Future[None] | None = None
        with ThreadPoolExecutor(1) as self._worker:
            super().learn(*arguments, **options)
            self._catch_up()
        return self

    def train(self) -> None:
        self._catch_up()
        self._twin.rollout_buffer, self.rollout_buffer = self.rollout_buffer, self._twin.rollout_buffer
        self._twin._current_progress_remaining = self._current_progress_remaining
        self._update = self._worker.submit(one_thread()(PPO.train), self._twin)

    def _catch_up(self) -> None:
        if self._update is not None:
            self._update.result()
            self.logger.name_to_value.update(self._twin.logger.name_to_value)
        self.policy.load_state_dict(self._twin.policy.state_dict())
