"""The records that kernels work on. Units are metres, seconds and radians; y and lane numbers grow to the right."""

import numpy as np

NONE = -1  # no lane, no vehicle
MAX_ROUTE = 12  # roads in a route
MAX_LINKS = 12  # lanes that touch one lane end to end
SWEPT_LANES = 8  # on a straight road of up to so many, one pass finds every leader
STRETCHES = 16  # of a lane
MAX_TARGET_SPEEDS = 64
MAX_ACTIONS = 64

STRAIGHT, SINE, CIRCULAR = range(3)
LANE_LEFT, IDLE, LANE_RIGHT, FASTER, SLOWER = range(5)
COMMANDS = ("LANE_LEFT", "IDLE", "LANE_RIGHT", "FASTER", "SLOWER")
# From here on, an action or a command spells out a setting of pedal and wheel: see `controls.py`.
FIRST_SETTING = 1 << 62
SETTING_BITS = 31  # for each of the two

# Who drives. Only world models have SCRIPTED and LEARNED vehicles.
COMMANDED = 0  # meta-actions
IDM = 1  # the intelligent driver model
LINEAR = 2  # highway-env's linear model
SCRIPTED = 3  # keeps to its lanes, heeds nobody, and accelerates by its `push` until it has its target speed
LEARNED = 4  # the same, with a push and a target lane that a network sets at each decision
DIRECT = 5  # pedals and wheel
OBSTACLE = 6  # nobody

CAR_LENGTH = 5.0
CAR_WIDTH = 2.0
MAX_SPEED = 40.0


def record(**fields: str) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


LANE = record(
    x="f8",  # start, or the centre of a circular lane
    y="f8",
    cos="f8",  # of the heading, or of the angle at the middle of the arc
    sin="f8",
    heading="f8",
    length="f8",
    width="f8",
    speed_limit="f8",
    amplitude="f8",
    pulsation="f8",
    phase="f8",  # of the sine, or the angle at which the arc starts
    radius="f8",
    turn="f8",  # +1 clockwise, -1 anticlockwise
    sector="f8",  # cosine of the angle from the middle of the arc to a car's length past its end
    goal="f8",  # the ego's task is done from this far along; infinite in other lanes
    shape="i4",
    priority="i4",
    start_node="i4",
    end_node="i4",
    first="i4",  # lane 0 of this road; also the road's name in routes
    number="i4",  # 0 is leftmost
    count="i4",  # lanes on this road
    exits="i4",
    exit=f"{MAX_LINKS}i4",  # the roads that start where this one ends
    links="i4",
    link=f"{MAX_LINKS}i4",  # the lanes searched for neighbours, this one first
    link_offset=f"{MAX_LINKS}f8",
    overlaps=f"{STRETCHES}u8",  # bit (lane % 64) for each lane near each stretch of this one; 0 if that is not known
    forbidden="?",
)

DRIVER_FIELDS = {
    "comfort_acceleration": "f8",
    "comfort_braking": "f8",
    "jam_distance": "f8",  # centre to centre
    "time_gap": "f8",
    "change_gain": "f8",  # the least acceleration that makes a lane change worth it
}

# How the ego's controllers answer a meta-action.
RESPONSE_FIELDS = dict.fromkeys(
    ("speed_gain", "max_acceleration", "max_braking", "lateral_gain", "heading_gain", "max_lateral_speed"), "f8"
)

# What holds for a whole road, and how the ego is driven on it.
RULES = record(
    dt="f8",
    target_speeds=f"{MAX_TARGET_SPEEDS}f8",
    speeds="i4",
    ticks="i4",  # per decision
    command=f"{MAX_ACTIONS}i8",  # of each listed action; read it with `command_of`
    control_ranges="(2,2)f8",  # the acceleration and the steering angle at the settings -1 and 1
    pilot_ranges="(2,2)f8",  # the part of those that a continuation may count on
    continuous="?",  # the ego sets pedal and wheel once a decision
    parallel="?",  # one road of straight lanes along x, which allows faster searches
    right_of_way="?",  # traffic gives way by lane priority
    ends_at_goal="?",  # the ego leaves the road when it gets there
    **DRIVER_FIELDS,  # the typical driver here
    **RESPONSE_FIELDS,
)

POSE_FIELDS = {"x": "f8", "y": "f8", "heading": "f8", "speed": "f8", "length": "f8", "width": "f8"}
PLAN_FIELDS = {
    "target_speed": "f8",
    "lane": "i4",
    "target_lane": "i4",
    "route": f"{MAX_ROUTE}i2",
    "route_at": "i2",
    "route_end": "i2",
    "route_lane": "i2",  # the lane number asked for on the route's first road
}

VEHICLE = record(
    **POSE_FIELDS,
    cos="f8",
    sin="f8",
    acceleration="f8",
    slip="f8",  # sine of the angle between heading and velocity
    timer="f8",  # since it last thought of changing lanes
    exponent="f8",
    kind="i4",
    id="i4",
    rank="i4",  # this vehicle's place in order of x
    ranked="i4",  # the vehicle whose rank is this record's index
    impact_from="i4",
    leader="i4",  # the vehicle ahead in its lane when this tick began
    description="i4",  # see `words.py`
    intangible="?",  # an OBSTACLE that can be seen, and that nobody hits or brakes for
    crashed="?",
    checks_collisions="?",
    changes_lanes="?",
    yielding="?",
    **PLAN_FIELDS,
    **DRIVER_FIELDS,
    push="f4",  # m/s^2 beyond what its driver model gives
    max_lateral_speed="f4",
    overspeed="f4",  # m/s that it can do beyond MAX_SPEED, as real cars can
    earlier_speed="f4",  # for LEARNED vehicles to read: a decision ago,
    earlier_accelerations="2f4",  # and in the last two decisions
    impact_x="f8",
    impact_y="f8",
    near_lanes="u8",  # bit (lane % 64) is set for each lane it may be on
    on_arc="5f8",  # what `lanes.place_on` last worked out, and of what
    gains="5f8",  # of the linear model: three for acceleration, two for steering
    foreseen_from="f8",  # working space of the right-of-way rule
    foreseen_x="f8",
    foreseen_y="f8",
    foreseen_heading="f8",
)

WORLD = record(
    time="f8",
    ticks="i8",
    seed="u8",
    state_high="u8",  # the PCG64 generator
    state_low="u8",
    step_high="u8",
    step_low="u8",
    spare="u8",
    has_spare="?",
    count="i4",  # vehicles, obstacles last
    ego="i4",
    next_id="i4",
    conditions="i4",  # see `words.py`
    since_right_of_way="i4",  # ticks since it was last enforced
    hindmost=f"{SWEPT_LANES}i4",  # working space of `find_leaders`
)
