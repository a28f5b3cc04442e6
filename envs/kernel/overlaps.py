"""Which lanes come near each stretch of a lane, so that finding a car's lane seldom has to look at them all."""

import math

from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import NEIGHBOUR_MARGIN, ON_COURSE, coordinates, lane_bit, position
from hitl.envs.kernel.state import CAR_LENGTH, CIRCULAR, STRETCHES

STEP = 0.4  # m between the points that are tried


@part
def _slope(lane: Record) -> float:
    return 1 + abs(lane.amplitude * lane.pulsation)


@part
def _comes_near(lane: Record, x: float, y: float, doubt: float) -> bool:
    """Whether a car within `doubt` metres of the point could touch `lane`."""
    along, across = coordinates(lane, x, y)
    reach = lane.width / 2 + NEIGHBOUR_MARGIN + doubt * _slope(lane)
    if lane.shape == CIRCULAR:  # its metres are shorter on the inside, and `along` jumps opposite its start
        doubt *= lane.radius / max(lane.radius - reach - doubt, 1e-9)
        doubt = math.inf if lane.length + CAR_LENGTH + doubt >= math.pi * lane.radius else doubt
    return abs(across) <= reach and -CAR_LENGTH - doubt <= along <= lane.length + CAR_LENGTH + doubt


@kernel
def find_overlaps(lanes: Records) -> None:
    """Fill every lane's `overlaps`."""
    for lane in lanes:
        length, doubt = lane.length / STRETCHES, (ON_COURSE + STEP / 2) * _slope(lane)
        steps = math.ceil(length / STEP)
        for stretch in range(STRETCHES):
            for step in range(steps + 1):
                x, y = position(lane, (stretch + step / steps) * length, 0.0)
                for index in range(len(lanes)):
                    if _comes_near(lanes[index], x, y, doubt):
                        lane.overlaps[stretch] |= lane_bit(index)
