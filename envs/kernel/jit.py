"""How kernels are compiled, cached and spread over cores."""

import hashlib
import logging
import os
import pickle
import re
import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, codegen, compiler, event, serialize

from hitl.core.files import cache_folder

F = TypeVar("F", bound=Callable[..., Any])

# Records and arrays of records (see `state.py`) have no static type of their own.
Record = Any
Records = Any

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
THREADS = max(1, int(os.environ.get("HITL_THREADS", CORES)))


@cache
def _digest(module: str) -> str:
    """Hash a module with everything of ours that it imports: numba's own cache misses edits to callees."""
    source = Path(sys.modules[module].__file__ or "").read_text(encoding="utf-8")
    imported = re.findall(r"^from (hitl\.[\w.]+) import", source, re.MULTILINE)
    return hashlib.sha256((source + "".join(map(_digest, imported))).encode()).hexdigest()[:16]


class _Locator(caching.UserProvidedCacheLocator):
    """Our cache folder, even if it is read-only. numba would turn to a folder that `_digest` does not name."""

    def __init__(self, function: Any, file: str) -> None:
        super().__init__(function, file)
        self._stamp = _digest(function.__module__)
        self._cache_path = str(cache_folder() / "kernels" / self._stamp)

    def get_source_stamp(self) -> str:
        """The source's contents and not its place or date, so that a second install compiles nothing."""
        return self._stamp

    @classmethod
    def from_function(cls, function: Any, file: str) -> "_Locator":
        return cls(function, file)


class _Entry(caching.CompileResultCacheImpl):
    """Machine code behind zlib's checksum, so that damaged code is never run."""

    _locator_classes = (_Locator,)

    def reduce(self, compiled: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(compiled)), level=0)

    def rebuild(self, context: Any, stored: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(stored)))


class _Cache(caching.FunctionCache):
    """A cache only saves time: what cannot be read is compiled again, and what cannot be written is not kept."""

    _impl_class = _Entry

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception:  # it reads the index first, which may be both damaged and read-only
            _say_once(f"Cannot keep kernels in {cache_folder()}. Set HITL_CACHE to a folder that can be written.")


@cache
def _say_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def _compile(function: Any, **options: Any) -> Any:
    # Kernels never allocate, so reference counting (`_nrt`), which costs more than their arithmetic, is off.
    return numba.njit(_nrt=False, error_model="numpy", no_cfunc_wrapper=True, **options)(function)


class _Unbuilt(codegen.JITCodeLibrary):
    """Code that only goes into kernels. numba would optimise it and build machine code again at every level of call."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _PartCompiler(compiler.Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *rest: Any) -> None:
        super().__init__(typing, target, _Unbuilt(_WithoutEngine(target.codegen()), "part"), *rest)


class _WithoutEngine:
    """A part has no address at which its environment could be set."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


def _widened(kind: Any) -> Any:
    types: Any = numba.types  # its stubs lack these
    if isinstance(kind, types.BaseAnonymousTuple):
        return types.Tuple([_widened(each) for each in kind])
    return types.int64 if isinstance(kind, types.Integer) and kind.signed else types.unliteral(kind)


def _for_any_constant(dispatcher: Any) -> Any:
    """numba would compile a function again for each constant, and each width of integer, that it is called with."""
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template(tuple(map(_widened, kinds)), named)
    return dispatcher


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL."""
    dispatcher = _compile(function, nogil=True)
    dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def is_kept(compiled: Any) -> bool:
    """Whether the cache has a `kernel`."""
    return Path(compiled._cache._cache_file._index_path).exists()


def part(function: F, **options: Any) -> F:
    """Compile a function that only other compiled functions call."""
    return _for_any_constant(_compile(function, no_cpython_wrapper=True, pipeline_class=_PartCompiler, **options))


def inlined(function: F) -> F:
    """A `part` on the hottest path, where the call would cost as much as the body."""
    return part(function, forceinline=True)


def fused(function: F) -> F:
    """An `inlined` part whose products need not be rounded before they are added."""
    return part(function, forceinline=True, fastmath={"contract"})


class _CompileNotice(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("hitl."):
            _say_once("Compiling kernels. This happens once per install.")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool a process: a forked child inherits no threads."""
    return ThreadPoolExecutor(THREADS, thread_name_prefix="hitl")


def spread(work: Callable[[slice], Any], rows: int, grain: int) -> None:
    """Call `work` on slices that cover `rows`, on all cores. A slice under `grain` rows is not worth a thread."""
    shares = max(1, min(THREADS, rows // grain))
    slices = [slice(rows * k // shares, rows * (k + 1) // shares) for k in range(shares)]
    others = [_pool(os.getpid()).submit(work, share) for share in slices[1:]]
    try:
        work(slices[0])
    finally:
        for other in others:
            other.result()
