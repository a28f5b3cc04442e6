"""Progress bars on stderr."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`. The bar shows when the `hitl` logger is at INFO, as it is under the CLI."""
    quiet = not logging.getLogger("hitl").isEnabledFor(logging.INFO)
    with Progress(console=Console(stderr=True), disable=quiet, redirect_stdout=False) as bars:
        bar = bars.add_task(title, total=total)
        yield lambda amount: bars.advance(bar, amount)
