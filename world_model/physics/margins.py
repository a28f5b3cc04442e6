"""What the gate allows for beyond the likely: at first all that is physically possible, later what has been seen."""

import math
from typing import NamedTuple


class Margins(NamedTuple):
    """The defaults are those for traffic of which nothing is known."""

    braking: float = 7.0  # m/s^2 with which the vehicle ahead may start to brake, for no reason that shows
    speed_drop: float = math.inf  # m/s that it may lose so
    strangeness: float = 0.6  # from 0 to 1: how unlike the typical one any driver is taken to be, at the least
    standoff: float = 8.0  # m before a junction, within which the ego does not wait


CAUTIOUS = Margins()
NO_MARGINS = Margins(0.0, 0.0, 0.0, 0.0)
