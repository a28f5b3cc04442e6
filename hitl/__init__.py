"""Human-in-the-loop safe exploration for driving. The public names, listed in `__init__.pyi`, load on first use."""

import lazy_loader

from hitl.envs.blind_spots import registration as _blind_spots
from hitl.envs.hazards import catalogue as _hazards
from hitl.envs.recorded import registration as _recorded

_blind_spots.register()
_hazards.register()
_recorded.register()
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
