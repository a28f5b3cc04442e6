"""How PyTorch uses the processor."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def cpu_has_bf16() -> bool:
    """Without these instructions bf16 is emulated, and slower than fp32."""
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def one_thread() -> Iterator[None]:
    """These products are too small to gain from threads, and sums must not depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
