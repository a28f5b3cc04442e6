"""Where roads bend and meet: a car's angle to its lane, the clock of the right of way, and a driver's turns."""

from hitl.envs.compiled.tasks.intersection import WARM_UP
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.lanes import coordinates, heading_at, wrap
from hitl.envs.kernel.random import keyed_uniform
from hitl.envs.kernel.right_of_way import check_interval
from hitl.envs.kernel.state import CIRCULAR, MAX_ROUTE

CREEPING = 1.5  # m/s
JUST_BEGUN = 5.0  # m into a turn
# The danger of standing at the standoff, at the junction's edge and inside it, where a crash is 1. It rises all the
# way, or a car that had to stop too close would see no harm in creeping on.
TOO_CLOSE, STRANDED, INSIDE = 0.012, 0.03, 0.045


@part
def standing_danger(lanes: Records, rules: Record, car: Record, standoff: float) -> float:
    """Of all but stopping in the crossing traffic, or just beyond, where those ahead may roll back.

    With a `standoff`, the last metres before the junction and a roundabout's ring count too.
    """
    lane = lanes[car.lane]
    if car.speed >= CREEPING or rules.parallel or rules.continuous:
        return 0.0
    if not rules.right_of_way:
        return STRANDED if standoff > 0 and lane.shape == CIRCULAR else 0.0
    along = coordinates(lane, car.x, car.y)[0]
    if standoff == 0:
        return STRANDED if lane.exits == 1 and along > car.length / 2 else 0.0
    if lane.exits == 1:
        return INSIDE
    left = (lane.length - along) / standoff
    return STRANDED + (TOO_CLOSE - STRANDED) * left if left < 1 else 0.0


@part
def course_error(lane: Record, car: Record, along: float) -> float:
    """The angle of a car's travel to its lane. In a bend, a car that holds its lane points a little outwards."""
    slip = lane.turn * car.length / 2 / lane.radius if lane.shape == CIRCULAR else 0.0
    return wrap(car.heading + slip - heading_at(lane, along))


@part
def right_of_way_clock(rules: Record, time: float) -> tuple[int, int]:
    """Ticks from one check of the right of way to the next, and since the last. The ego's own clock tells both."""
    interval = check_interval(rules)
    return interval, round((WARM_UP + time) / rules.dt) % interval


@part
def _could_be_on(lane: Record, aimed: Record, car: Record) -> bool:
    along, across = coordinates(lane, car.x, car.y)
    forks = lane.start_node == aimed.start_node and lane.number == aimed.number
    return forks and along < JUST_BEGUN and abs(across) < lane.width / 2


@part
def reopen_turn(lanes: Records, car: Record, turn: int) -> None:
    """Aim a car that is just past a fork for any branch that it is still on: so early, a little noise hides which."""
    aimed, count = lanes[car.target_lane], 0
    for lane in lanes:
        count += _could_be_on(lane, aimed, car)
    chosen = turn % max(count, 1)
    for index in range(len(lanes)):
        if _could_be_on(lanes[index], aimed, car):
            if chosen == 0:
                car.target_lane = index
            chosen -= 1


@part
def choose_route(lanes: Records, car: Record, key: int, turn: int) -> None:
    """A route on from the car's target lane. Successive turns take each fork's exits in order, so a few miss none."""
    car.route_at, car.route_end, road = 0, 0, lanes[car.target_lane].first
    while car.route_end < MAX_ROUTE:
        car.route[car.route_end] = road
        car.route_end += 1
        exits = lanes[road].exits
        if exits == 0:
            break
        road = lanes[road].exit[(int(keyed_uniform(key, -2 - road) * exits) + turn) % exits]
        turn //= exits
        if lanes[road].forbidden:  # only the lane that leads there does, and the road's end sees to that
            break
