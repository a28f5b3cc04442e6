"""Loading a researcher's own class from a file."""

import importlib.util
import inspect
import sys
import traceback
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

from hitl.core.errors import HitlError, unknown

_MODULE = "hitl_plugin_"  # how the name of every loaded file begins


def is_plugin(name: str) -> bool:
    return ".py:" in name


def load_class(spec: str) -> Any:
    """The class that `path/to/file.py:Class` names. This runs the file."""
    if not is_plugin(spec):
        raise HitlError(f"Name your own class as path/to/file.py:Class, not '{spec}'.")
    file, _, name = spec.rpartition(":")
    if not Path(file).is_file():
        raise HitlError(f"There is no file {file} (looked from {Path.cwd()}).")
    module = _run_file(Path(file).resolve())
    if not hasattr(module, name):
        raise unknown(f"class in {file}", name, [key for key, value in vars(module).items() if isinstance(value, type)])
    return getattr(module, name)


def construct(kind: Any, *arguments: Any) -> Any:
    try:
        inspect.signature(kind).bind(*arguments)
    except TypeError as error:
        given = f"{len(arguments)} arguments" if arguments else "no arguments"
        raise HitlError(f"{getattr(kind, '__name__', kind)} is built with {given}, which fails: {error}.") from None
    return kind(*arguments)


def own_failure(error: Exception) -> str | None:
    """An exception with its calls from the first in a loaded file on, or None if it passed through no such file."""
    trace = error.__traceback__
    while trace and not trace.tb_frame.f_globals.get("__name__", "").startswith(_MODULE):
        trace = trace.tb_next
    return "".join(traceback.format_tb(trace) + traceback.format_exception_only(error)).rstrip() if trace else None


@cache
def _run_file(path: Path) -> ModuleType:
    name = f"{_MODULE}{sha256(bytes(path)).hexdigest()[:12]}"
    spec: Any = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # so that it can import its neighbours, as a script can
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise HitlError(f"{path} failed to load:\n{own_failure(error) or repr(error)}") from error
    return module
