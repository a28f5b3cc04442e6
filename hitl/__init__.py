"""Human-in-the-loop safe exploration for driving. The public names, listed in `__init__.pyi`, load on first use."""

import lazy_loader

from hitl.core.after_import import after_import as _after_import
from hitl.envs.registration import register as _register

_after_import("gymnasium", _register)  # importing it here would double the time of `hitl --help`
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
