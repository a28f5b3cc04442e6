"""Each manoeuvre in each plain situation. Most objections are to one such pair, so labels should meet them all."""

from hitl.world_model.language.rules import Condition, Rule

BRISKLY = 1.5  # m/s^2
LATELY = 3.0  # s
NEAR, OPEN, OPEN_BEHIND = 25.0, 45.0, 15.0  # m
LANES = 4

_MOVES = [
    Condition("acceleration", low=BRISKLY),
    Condition("acceleration", high=-BRISKLY),
    Condition("lane_change", low=1),
    Condition("lane_change", high=0),
]
_HOLDING_A_LANE = Condition("lane_change", 0, 1, when="throughout", seconds=LATELY)
_SITUATIONS: list[Rule] = [
    *((move._replace(when="earlier", seconds=LATELY),) for move in _MOVES),
    *(
        (Condition("its_side", side, side + 1), Condition("its_lead", lead, lead + NEAR))
        for side in (-1, 0, 1)
        for lead in (-NEAR, 0)
    ),
    *((Condition("lane", lane, lane + 1),) for lane in range(LANES)),
    *(
        (Condition(f"room_ahead_{side}", OPEN), Condition(f"room_behind_{side}", OPEN_BEHIND))
        for side in ("left", "right")
    ),
    (Condition("gap_ahead", OPEN),),
]
MANOEUVRES: list[Rule] = [(move, *situation) for move in (*_MOVES, _HOLDING_A_LANE) for situation in _SITUATIONS]
