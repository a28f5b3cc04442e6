"""Running a transformer in half precision without moving its embeddings."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from hitl.core.threads import cpu_has_bf16


class CentredLinear(nn.Linear):
    """A linear layer that keeps the tokens' mean in fp32 and multiplies only their deviations in bf16.

    The tokens of a plain or blurred image are nearly equal, and bf16 alone rounds away what tells them apart.
    """

    def __init__(self, exact: nn.Linear) -> None:
        super().__init__(exact.in_features, exact.out_features, device="meta")
        self.weight, self.bias = exact.weight, exact.bias
        self.rounded = exact.weight.detach().bfloat16()

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        mean = tokens.mean(dim=-2, keepdim=True) if tokens.ndim > 2 else tokens
        deviations = nn.functional.linear((tokens - mean).bfloat16(), self.rounded)
        return deviations.float().add_(nn.functional.linear(mean, self.weight, self.bias))


def device() -> str:
    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"


@contextmanager
def quickly(tower: nn.Module) -> Iterator[None]:
    """Run `tower` for inference at the lowest precision that is both fast and faithful on this device."""
    if device() == "cpu" and cpu_has_bf16():
        for parent in list(tower.modules()):
            for name, child in parent.named_children():
                if type(child) is nn.Linear:
                    setattr(parent, name, CentredLinear(child))
    with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=device() == "cuda"):
        yield
