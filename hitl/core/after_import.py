"""Acting on a module once it is imported, without being the one to import it."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def after_import(name: str, action: Callable[[ModuleType], None]) -> None:
    """Call `action` with the module now if it is loaded, and otherwise as soon as anyone imports it."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Watcher(name, action))


class _Watcher:
    """A finder that lets the others find the module, and adds the action to its loading."""

    def __init__(self, name: str, action: Callable[[ModuleType], None]) -> None:
        self.name, self.action = name, action
        self.searching = False  # other finders may in turn ask all the rest

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self.name or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = find_spec(name)
        finally:
            self.searching = False
        if spec is not None:
            load = spec.loader.exec_module

            def load_and_act(module: ModuleType) -> None:
                load(module)
                if module.__name__ == name:
                    sys.meta_path.remove(self)
                    self.action(module)

            spec.loader.exec_module = load_and_act
        return spec
