"""What a researcher has changed about highway-env's classes, by subclassing them or by assigning to them."""

import builtins
import importlib.util
from abc import ABC
from functools import cache
from types import FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

_LIBRARY_BASES = {*gym.Env.__mro__, ABC}
_BOOKKEEPING = {"_abc_impl", "_is_protocol", "metadata", "color"}  # Python's own, and what only drawing reads


def changes(kind: type, base: type | None = None) -> dict[str, type]:
    """The attributes in which `kind` differs from `base` as it was shipped, each with the class that holds it.

    `base` is a class that `kind` is or inherits from, by default the nearest of highway-env's own.
    """
    inherited = base.__mro__ if base else [owner for owner in kind.__mro__ if _is_stock(owner)]
    return {
        name: owner
        for owner in reversed(kind.__mro__)
        if owner not in _LIBRARY_BASES
        for name in (assigned(owner) if owner in inherited else _attributes(owner))
    }


def shadowed(instance: Any) -> set[str]:
    """The methods and constants of its class that an instance has its own version of."""
    held = {name: getattr(type(instance), name, None) for name in vars(instance)}
    return {name for name, value in held.items() if callable(value) or (name.isupper() and value is not None)}


def shipped(kind: type) -> type:
    """A private copy of one of highway-env's classes. The class itself may have been changed before hitl loaded."""
    return getattr(_private_copy(kind.__module__), kind.__name__)


@cache
def _private_copy(module_name: str) -> ModuleType:
    spec: Any = importlib.util.find_spec(module_name)
    module = importlib.util.module_from_spec(spec)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import_private_vehicles}
    spec.loader.exec_module(module)
    return module


def _import_private_vehicles(name: str, *context: Any) -> ModuleType:
    """Some constants are derived from those of a vehicle class, which must be as shipped too."""
    return _private_copy(name) if name.startswith("highway_env.vehicle.") else __import__(name, *context)


def _is_stock(owner: type) -> bool:
    return owner.__module__.startswith("highway_env.")


def _attributes(owner: type) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(owner).items()
        if name not in _BOOKKEEPING and (not name.startswith("__") or isinstance(value, FunctionType))
    }


def assigned(owner: type) -> list[str]:
    """What has been assigned on one of highway-env's classes itself."""
    if not _is_stock(owner):
        return []
    original = vars(shipped(owner))
    return [name for name, now in _attributes(owner).items() if name not in original or not _same(now, original[name])]


def _same(now: Any, original: Any) -> bool:
    if isinstance(original, property):
        return isinstance(now, property) and _same(now.fget, original.fget) and _same(now.fset, original.fset)
    if isinstance(original, classmethod | staticmethod):
        return type(now) is type(original) and _same(now.__func__, original.__func__)
    if isinstance(original, FunctionType):
        return getattr(now, "__code__", None) == original.__code__
    if isinstance(original, float) and isinstance(now, float):
        return now == original
    return now is original or np.array_equal(now, original)
