"""Whether two environments have the same traffic, as far as their classes and settings tell."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np

# Settings that change neither the traffic nor the ego.
_PASSIVE = ("observation", "duration", "reward", "terminal", "screen", "scaling", "centering", "render", "show_")


def same_traffic(first: Any, second: Any) -> bool:
    """Of two unwrapped environments. A class is known by its file, as one file may be loaded under several names."""
    return _origin(type(first)) == _origin(type(second)) and _settings(first) == _settings(second)


def _origin(kind: type) -> Any:
    """A class made in a notebook has no file, and is only ever itself."""
    file = getattr(inspect.getmodule(kind), "__file__", None)
    return kind if file is None or "<locals>" in kind.__qualname__ else (Path(file).resolve(), kind.__qualname__)


def _settings(env: Any) -> dict[str, Any]:
    settings = env.config | getattr(env, "traffic_settings", {})
    return {name: _plain(value) for name, value in settings.items() if not any(word in name for word in _PASSIVE)}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(each) for name, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple | np.ndarray) else value
