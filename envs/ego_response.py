"""What the ego is expected to do with an action, and fitting that to what it was seen to do."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.drivers import command_of, obey
from hitl.envs.kernel.jit import Record, Records, kernel
from hitl.envs.kernel.state import COMMANDED, VEHICLE, WORLD
from hitl.envs.kernel.traffic import add, clear, tick
from hitl.envs.road import Response, Road
from hitl.envs.scene import EGO
from hitl.envs.sensor import copy_own_state
from hitl.envs.simulator import Simulator

AGREEMENT = 0.05  # m/s or m, within which a decision went as expected
STEERING_SPEED = 2.0  # m/s, below which highway-env's steering is unstable
LEVER = 4.0  # m that an error of one radian counts for
# Where what was seen leaves a figure open, it takes the weak value here.
WEAK = Response(max_acceleration=2.0, max_braking=3.0, max_lateral_speed=1.3)
LONGITUDINAL = ("speed_gain", "max_acceleration", "max_braking")
LATERAL = ("lateral_gain", "heading_gain", "max_lateral_speed")
PRIOR = 0.003
MAX_MOVES = 2000
SPEED_TRIAL = ("SLOWER", "FASTER", "SLOWER")


class Moves(NamedTuple):
    """Decisions that ended with the car whole, each (moves,)."""

    before: np.ndarray  # EGO
    actions: np.ndarray
    after: np.ndarray  # EGO


@kernel
def _play_alone(lanes: Records, rules: Record, egos: Records, actions: Records, world: Record, cars: Records) -> None:
    for row in range(len(cars)):
        ego = egos[row]
        clear(world)
        copy_own_state(ego, add(lanes, rules, world, cars[row], COMMANDED, (ego.x, ego.y, ego.heading, ego.speed)))
        obey(lanes, rules, cars[row, 0], command_of(rules, actions[row]))
        for _ in range(rules.ticks):
            tick(lanes, rules, world, cars[row])


def expected(road: Road, moves: Moves) -> np.ndarray:
    """(moves,) VEHICLE: the ego after each action, had it responded as `road` says."""
    cars = np.zeros((len(moves.actions), 1), VEHICLE)
    _play_alone(road.lanes, road.rules[0], moves.before, moves.actions.astype(np.int64), np.zeros(1, WORLD)[0], cars)
    return cars[:, 0]


def errors(road: Road, moves: Moves) -> tuple[np.ndarray, np.ndarray]:
    """How far the ego ended from what was expected: in speed, (moves,) m/s, and in steering, (2 * moves,) m."""
    ought, was = expected(road, moves), moves.after
    aside = (was["y"] - ought["y"]) * ought["cos"] - (was["x"] - ought["x"]) * ought["sin"]
    steered = np.minimum(moves.before["speed"], was["speed"]) > STEERING_SPEED
    turned = LEVER * np.sin(was["heading"] - ought["heading"])
    return was["speed"] - ought["speed"], np.r_[aside * steered, turned * steered]


def fit_response(road: Road, moves: Moves) -> Response:
    """The road's own response where it explains the moves, and otherwise the weakest one that does."""
    if road.controls is not None or not len(moves.actions):
        return road.response
    moves = Moves(*(np.ascontiguousarray(each[:: 1 + len(each) // MAX_MOVES]) for each in moves))
    for kind, names in enumerate((LONGITUDINAL, LATERAL)):
        missed = np.abs(errors(road, moves)[kind])
        if missed.max() > AGREEMENT and np.quantile(missed, 0.99) > AGREEMENT:  # a guard asks at every step
            road = road.with_response(_fitted(road, moves, kind, names))
    return road.response


def try_out(simulator: Simulator, seed: int) -> Response:
    """How the ego of a simulator with one row responds, from the first decisions of one episode."""
    simulator.reset({0: seed})
    road, egos, actions = simulator.scene.road, [simulator.scene.ego], []
    for name in SPEED_TRIAL:
        if name not in road.actions or simulator.step(np.array([road.actions.index(name)])).ended[0]:
            break
        egos.append(simulator.scene.ego)
        actions.append(road.actions.index(name))
    seen = np.concatenate(egos, dtype=EGO)
    return fit_response(road, Moves(seen[:-1], np.array(actions, np.int64), seen[1:]))


def _fitted(road: Road, moves: Moves, kind: int, names: tuple[str, ...]) -> Response:
    from scipy.optimize import least_squares  # slow to import, and a stock car never gets here

    weak = np.log([getattr(WEAK, name) for name in names])

    def response(logs: np.ndarray) -> Response:
        return replace(road.response, **dict(zip(names, np.exp(logs).tolist(), strict=True)))

    def misfit(logs: np.ndarray) -> np.ndarray:
        return np.r_[errors(road.with_response(response(logs)), moves)[kind], PRIOR * (logs - weak)]

    # A limit that never binds has no slope, so the search also starts from a car that is weaker still.
    found = [least_squares(misfit, weak - shift, bounds=(weak - 4, weak + 3), diff_step=1e-4) for shift in (0, 1)]
    return response(min(found, key=lambda each: each.cost).x)
