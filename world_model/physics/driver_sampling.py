"""Giving each driver of a sampled world one of the hidden states that its estimate leaves open."""

import math
from typing import Any, NamedTuple

from hitl.envs.kernel.drivers import HEADING_LAG, LANE_CHANGE_PERIOD, LATERAL_LAG
from hitl.envs.kernel.jit import Record, Records, part
from hitl.envs.kernel.neighbours import BEHIND, neighbour, rerank
from hitl.envs.kernel.random import keyed_normal, keyed_uniform, mix
from hitl.envs.kernel.right_of_way import enforce_right_of_way
from hitl.envs.kernel.state import DIRECT, LINEAR, OBSTACLE, SCRIPTED
from hitl.world_model.physics.driver_state import PARTS, Evidence
from hitl.world_model.physics.junctions import choose_route, reopen_turn, right_of_way_clock
from hitl.world_model.physics.margins import Margins

TARGET_DOUBT = 0.1  # of the target speed, in traffic that is wholly strange
POSITION_DOUBT, MOTION_DOUBT = 0.3, 0.3  # m and m/s, about what the sensor then reports
BOLDEST, MEEKEST = 0.35, 1.35  # the gaps that a strange driver wants, against the typical driver's
GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly over [0, 1)
WIDEST = 0.5  # of the speed limit: the most that a target speed is taken to exceed the least that fits
PHASES = 6  # of the cycle in which a driver thinks of changing lanes
BOUND = 0.3  # the chance that a driver's route holds it to its lane, where roads fork
# In one sample everyone with the slightest reason pulls out at once. That is the one move that the ego cannot answer
# when it changes lanes itself, so it is covered whatever the replay says.
EAGER, EAGER_GAIN = 2, 0.05
FLYING_PAST = 12.0  # m/s faster than a car
WARY = 0.5  # from this margin of strangeness on, the samples hold other kinds of driver too
# Those kinds, by a sample's place among ROLES. On a straight road, drivers in the odd ones heed nobody. Where paths
# cross that would leave no gap at all, and waiting has its own dangers, so there they only ignore the right of way.
ROLES, KEEPING_ON, UNYIELDING, LINEAR_ROLES = 8, 3, 5, (3, 4, 6, 7)
WRECK_BELIEF = 0.5
NEVER = -1_000_000  # ticks since the right of way was enforced
LINEAR_TIME_GAP, LINEAR_GAINS = 2.5, (0.3, 0.3, 2.0)  # s; on the speed wanted, the closing speed and the gap
BEARING_DOWN = 3.0  # m/s faster than the ego: a follower who should have braked for it, and has not, may never do so


class Draw(NamedTuple):
    """Which world this is. Sample 0 is the best guess."""

    key: Any  # uint64
    sample: int
    samples: int


@part
def _turn_in_deal(key: int, draw: Draw) -> int:
    """The sample's place in a shuffle of them all, so that each driver's choices meet every other's."""
    place, own = 0, keyed_uniform(key, draw.sample)
    for other in range(draw.samples):
        place += keyed_uniform(key, other) < own
    return place


@part
def _choose_timer(rules: Record, car: Record, state: Record, share: float) -> None:
    """A driver who let a better lane go did not think of it just then. The samples cover the other times evenly."""
    cycle, period, open_phases, count = LANE_CHANGE_PERIOD + rules.dt, rules.dt * rules.ticks, 0, 0
    if state.changed < cycle:  # one who took it shows exactly when
        car.timer = state.changed + (share - 0.5) * period / PARTS
        return
    for phase in range(PHASES):
        parts_ago = int((phase + 0.5) / PHASES * cycle / period * PARTS)
        if parts_ago >= PARTS or not state.tempted[PARTS - 1 - parts_ago]:
            open_phases, count = open_phases | 1 << phase, count + 1
    chosen, car.timer = int(share * count), share * cycle
    for phase in range(PHASES):
        chosen -= open_phases >> phase & 1
        if chosen < 0:
            car.timer = (phase + 0.5) / PHASES * cycle
            return


@part
def _number_of(moment: Evidence, car: Record) -> int:
    """Its place among the solid things in sight, which keys its draws so that no other kind of thing changes them."""
    number = 0
    for slot in range(car.id):
        number += not moment.objects[slot].intangible
    return number


@part
def _choose_state(
    lanes: Records, rules: Record, draw: Draw, number: int, car: Record, state: Record, wary: bool
) -> None:
    """A `wary` sample doubts what the estimate says of wrecks and turns, as both rest on the typical driver."""
    shared = mix(draw.key, -1 - number)
    own = mix(shared, draw.sample)
    turn = _turn_in_deal(shared, draw) if state.way_count > 1 or not rules.parallel else 0
    car.checks_collisions, car.changes_lanes = not rules.parallel, rules.change_gain < math.inf
    car.crashed = keyed_uniform(own, 0) < state.wrecked * (WRECK_BELIEF if wary else 1.0)
    if state.way_count == 0:  # such as against the traffic: expect nothing of it but to carry on
        car.kind = DIRECT
        return
    car.target_lane = state.ways[turn % state.way_count if draw.sample else 0]
    if not rules.parallel:
        if wary:
            reopen_turn(lanes, car, turn)
        choose_route(lanes, car, shared, turn // state.way_count)
        if keyed_uniform(own, 2) < BOUND:
            car.route_lane = lanes[car.target_lane].number
    _choose_timer(rules, car, state, (keyed_uniform(shared, -2) + draw.sample / draw.samples) % 1)
    share = (_turn_in_deal(mix(shared, -1), draw) + 0.5) / draw.samples if draw.sample else 0.5
    fastest = min(state.fastest, state.slowest + WIDEST * lanes[car.lane].speed_limit)
    car.target_speed = state.slowest + (fastest - state.slowest) * share
    car.time_gap *= state.gap_share
    car.jam_distance *= state.gap_share
    car.push, car.max_lateral_speed = state.push, state.lateral_speed
    car.yielding = keyed_uniform(own, 1) < state.yielding
    if car.yielding:
        car.target_speed = 0.0


@part
def _vary(car: Record, draw: Draw, number: int, strangeness: float) -> None:
    """Neither the model of drivers nor the sensor is exact."""
    key = mix(mix(draw.key, number), draw.sample)
    shift = strangeness * POSITION_DOUBT * keyed_normal(key, 6)
    car.x, car.y = car.x + shift * car.cos, car.y + shift * car.sin
    car.speed += strangeness * MOTION_DOUBT * keyed_normal(key, 7)
    car.target_speed *= 1 + strangeness * TARGET_DOUBT * keyed_normal(key, 8)
    meekness = (keyed_uniform(draw.key, number) + draw.sample * GOLDEN) % 1
    wanted = 1 + strangeness * (BOLDEST + (MEEKEST - BOLDEST) * meekness - 1)
    car.time_gap *= wanted
    car.jam_distance *= math.sqrt(wanted)
    car.comfort_braking *= min(wanted + 0.1, 1.0)
    car.change_gain *= 1 + strangeness * (2 * keyed_uniform(key, 2) - 1.5)


@part
def notice_passing(me: Record, car: Record) -> None:
    """An EAGER driver thinks of its lane again as the ego flies past, since MOBIL sees no harm in what pulls away."""
    if car.change_gain == EAGER_GAIN and me.speed - car.speed > FLYING_PAST:
        car.timer = 2 * LANE_CHANGE_PERIOD


@part
def _make_linear(rules: Record, car: Record, key: int) -> None:
    """Another kind of follower (Helly's): slow to give way, and so abrupt behind others that it may roll back."""
    car.kind, car.time_gap, car.jam_distance, car.push = LINEAR, LINEAR_TIME_GAP, rules.jam_distance, 0.0
    for k in range(len(LINEAR_GAINS)):
        car.gains[k] = LINEAR_GAINS[k] * (0.5 + keyed_uniform(key, 10 + k))
    car.gains[3], car.gains[4] = 1 / HEADING_LAG, 1 / HEADING_LAG / LATERAL_LAG


@part
def _make_heedless(lanes: Records, car: Record, push: float) -> None:
    """It accelerates by `push`, up to the speed limit or down to a stop, whoever is in its way."""
    car.kind, car.yielding, car.push = SCRIPTED, False, push
    car.target_speed = max(lanes[car.lane].speed_limit, car.speed) if push > 0 else 0.0


@part
def _follows_ego(lanes: Records, rules: Record, world: Record, cars: Records, car: Record) -> bool:
    """Whether a car is in the ego's queue, and so has to keep its distance."""
    if rules.parallel:
        return car.lane == cars[0].lane and car.x < cars[0].x
    behind = neighbour(lanes, rules, cars, world.count, 0, cars[0].lane, BEHIND)
    return (
        behind > 0
        and car.lane == cars[behind].lane
        and (cars[0].x - car.x) * car.cos + (cars[0].y - car.y) * car.sin > 0
    )


@part
def sample_drivers(
    lanes: Records, rules: Record, margins: Margins, moment: Evidence, draw: Draw, world: Record, cars: Records
) -> None:
    """Give each placed driver a lane, route, speed and timer. Samples vary more, the stranger the traffic is."""
    wary, role = margins.strangeness >= WARY, draw.sample % ROLES
    for car in cars[1 : world.count]:
        if car.kind == OBSTACLE:
            break
        state, number = moment.drivers[car.id], _number_of(moment, car)
        _choose_state(lanes, rules, draw, number, car, state, wary and draw.sample > 0)
        if draw.sample == 0 or car.kind == DIRECT:
            continue
        strangeness = max(state.strangeness, margins.strangeness)
        if draw.sample != EAGER or not rules.parallel:
            _vary(car, draw, number, strangeness)
        if draw.sample == EAGER and car.changes_lanes:
            car.timer, car.change_gain = 2 * LANE_CHANGE_PERIOD, EAGER_GAIN
        if car.crashed:
            continue
        if wary and not rules.parallel and role in LINEAR_ROLES:
            _make_linear(rules, car, mix(mix(draw.key, number), draw.sample))
        elif role % 2 and _follows_ego(lanes, rules, world, cars, car):
            car.changes_lanes &= not wary
            if state.gap_share < 0.5 and car.speed > cars[0].speed + BEARING_DOWN:
                _make_heedless(lanes, car, 0.0)
        elif wary and role % 2 and rules.parallel:
            _make_heedless(lanes, car, state.acceleration * 1.0 if role == KEEPING_ON else 0.0)
        elif wary and role == UNYIELDING and not rules.right_of_way:
            _make_heedless(lanes, car, 0.0)
        elif wary and role == UNYIELDING and car.yielding:
            car.yielding, car.target_speed = False, lanes[car.lane].speed_limit
    world.since_right_of_way = NEVER if wary and role == UNYIELDING else right_of_way_clock(rules, moment.ego.time)[1]
    if rules.right_of_way and world.since_right_of_way == 0:  # too lately to have shown yet
        enforce_right_of_way(lanes, cars, world.count)
    rerank(cars, world.count)
