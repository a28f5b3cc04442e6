"""The Muon optimiser (Jordan et al. 2024)."""

from collections.abc import Iterable
from typing import Any

import torch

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

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float) -> None:
        every = list(parameters)
        self._momenta = {
            weight: torch.zeros_like(weight) for weight in every if weight.ndim == 2 and min(weight.shape) >= NARROW
        }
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
