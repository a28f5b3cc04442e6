"""Reaching Dask workers: those of an existing cluster, or processes started here."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from hitl.core.errors import HitlError, missing_extra

LOOPBACK = "127.0.0.1"


@contextmanager
def dask_client(scheduler: Any, workers: int = 1) -> Iterator[Any]:
    """A client of `scheduler`, an address or a Dask cluster object, or with None of `workers` processes on loopback."""
    distributed = _distributed()
    with ExitStack() as stack:
        if scheduler is None:
            # Dask serves HTTP even with its dashboard off, and does so on every interface unless it is given one.
            private = {"dashboard_address": f"{LOOPBACK}:0", "dashboard": False}
            sizes = {"n_workers": workers, "threads_per_worker": 1, "memory_limit": 0}
            local = distributed.LocalCluster(
                host=LOOPBACK, scheduler_kwargs=private, silence_logs=logging.ERROR, **sizes
            )
            scheduler = stack.enter_context(local).scheduler_address
        try:
            client = distributed.Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError):
            raise HitlError(
                f"No Dask scheduler answers at '{scheduler}'. Start one, or leave --scheduler out."
            ) from None
        yield stack.enter_context(client)


def room_for(memory: int) -> int:
    """How many workers that need `memory` bytes and a core this machine, or its container, can hold."""
    limit = _distributed().system.MEMORY_LIMIT
    from dask.system import CPU_COUNT

    return max(min(CPU_COUNT, limit // memory), 1)


def _distributed() -> Any:
    try:
        import distributed
    except ImportError:
        raise missing_extra("cluster") from None
    return distributed
