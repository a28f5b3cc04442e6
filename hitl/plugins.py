"""Loading a researcher's own class from a file."""

import importlib.util
import sys
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

from hitl.envs.errors import HitlError, unknown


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


@cache
def _run_file(path: Path) -> ModuleType:
    name = f"hitl_plugin_{sha256(bytes(path)).hexdigest()[:12]}"
    spec: Any = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # so that it can import its neighbours, as a script can
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise HitlError(f"{path} failed to load: {error!r}") from error
    return module
