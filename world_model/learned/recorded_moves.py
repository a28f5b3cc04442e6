"""Other drivers' recorded driving, as one row for each vehicle in each scene."""

import math
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.jit import Record, Records, kernel
from hitl.envs.kernel.state import LEARNED, NONE
from hitl.envs.steps import Steps
from hitl.world_model.learned.correction import FEATURES, NO_CORRECTION, describe_driver, hand_to_network
from hitl.world_model.physics.driver_sampling import Draw, sample_drivers
from hitl.world_model.physics.driver_state import Evidence, estimate_drivers, moment_of
from hitl.world_model.physics.margins import NO_MARGINS, Margins
from hitl.world_model.reconstruction import blank_worlds, place

NEAR = 100.0  # m; further out, vehicles react to others that the ego cannot see
SITUATION = np.dtype([("features", "f4", FEATURES), ("physics", "f4"), ("lane", "i4"), ("aim", "i4"), ("driven", "?")])


class Sightings(NamedTuple):
    """Each is (sightings,)."""

    objects: np.ndarray  # OBJECT
    states: np.ndarray  # DRIVER_STATE
    situations: np.ndarray  # SITUATION: what the correction reads, and the lanes that the driver is in and aims for
    episodes: np.ndarray
    next: np.ndarray  # the same vehicle's sighting a decision later, or NONE
    moves: np.ndarray  # (moves,) the sightings of near drivers that have a next one

    def follow(self, decisions: int) -> np.ndarray:
        """(decisions + 1, moves): each move's sighting and its later ones. The last one seen is repeated."""
        chain = [self.moves]
        for _ in range(decisions):
            chain.append(np.where(self.next[chain[-1]] == NONE, chain[-1], self.next[chain[-1]]))
        return np.array(chain)


@kernel
def _describe(
    lanes: Records,
    rules: Record,
    margins: Margins,
    blank: Record,
    batch: Evidence,
    world: Record,
    cars: Records,
    out: Records,
) -> None:
    first = 0
    for row in range(len(batch.ego)):
        moment = moment_of(batch, row)
        place(lanes, rules, (moment.ego, moment.objects), math.inf, world, cars)
        sample_drivers(lanes, rules, margins, moment, Draw(np.uint64(0), 0, 1), world, cars)
        hand_to_network(rules, blank, moment, world, cars)
        for me in range(1, world.count):
            car, own = cars[me], out[first + cars[me].id]
            own.lane, own.aim, own.driven = car.lane, car.target_lane, car.kind == LEARNED and not car.crashed
            own.physics = describe_driver(lanes, rules, cars, world.count, me, own.features)
        first += moment.ego.objects


def sightings_of(steps: Steps) -> Sightings:
    """Decisions that end in a crash are not followed, as an impact is not driving."""
    scene, road = steps.scene, steps.scene.road
    evidence, rows, objects = estimate_drivers(scene), np.nonzero(scene.visible)[0], scene.objects[scene.visible]
    situations, (worlds, cars) = np.zeros(len(rows), SITUATION), blank_worlds()
    _describe(road.lanes, road.rules[0], NO_MARGINS, NO_CORRECTION[0], evidence, worlds[0], cars[0], situations)
    keys = (rows << 32) + objects["id"]
    _, earlier, later = np.intersect1d(keys + (1 << 32), keys, assume_unique=True, return_indices=True)
    whole = np.isin(rows[earlier], steps.decisions[~steps.table["crashed"][steps.decisions]])
    following = np.full(len(rows), NONE)
    following[earlier[whole]] = later[whole]
    near = np.hypot(objects["x"] - scene.ego["x"][rows], objects["y"] - scene.ego["y"][rows]) < NEAR
    moves = np.flatnonzero((following != NONE) & near & situations["driven"] & situations["driven"][following])
    states, episodes = evidence.drivers[scene.visible], steps.table["episode"][rows]
    return Sightings(objects, states, situations, episodes, following, moves)
