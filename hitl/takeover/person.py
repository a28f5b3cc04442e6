"""The simulated person: how long they take to answer, whether they do, and how they drive."""

import math
from dataclasses import dataclass

import numpy as np

from hitl.agents.drivers import Policy
from hitl.envs.kernel.jit import Records, kernel
from hitl.envs.kernel.random import keyed_uniform, mix
from hitl.envs.scene import Scene
from hitl.world_model.facts.measures import pace
from hitl.world_model.futures import WorldModel, every_action

NEVER = 1 << 40  # ticks
REACTION, ANSWERS, ERRS, SLIP, CHANCE = range(100, 105)  # what a draw is for
CRUISING = 25.0  # m/s
TIME_GAP, UNEASY, SEEN_AHEAD = 1.5, 5.0, 4.0  # s: wanted behind a car, before a collision, and of visible road


@kernel
def _draw(keys: Records, ticks: Records, purpose: int, out: Records) -> None:
    for row in range(len(out)):
        out[row] = keyed_uniform(mix(keys[row], purpose), ticks[row])


def draws(keys: np.ndarray, ticks: np.ndarray, purpose: int) -> np.ndarray:
    """Numbers in [0, 1) that depend on the episode and the moment alone, so that all policies get the same luck."""
    out = np.empty(len(keys))
    _draw(np.ascontiguousarray(keys, np.uint64), np.ascontiguousarray(ticks, np.int64), purpose, out)
    return out


@dataclass(frozen=True)
class CarefulDriver:
    """Drives as someone does who has been called to the wheel: of the least risky actions, the one that keeps its
    distance and a moderate speed. The run's simulated expert races, and crashes among hazards as often as the agent."""

    model: WorldModel

    def act(self, scene: Scene) -> np.ndarray:
        futures = self.model.predict(scene, every_action(scene))
        facts, wanted = futures.facts, np.minimum(scene.ego["sight"][:, None] / SEEN_AHEAD, CRUISING)
        appeal = (  # in m/s
            np.minimum(facts["speed"], wanted)
            + np.minimum(pace(facts), wanted)
            - 0.1 * facts["speed"]
            - 30 * np.maximum(1 - facts["time_gap"] / TIME_GAP, 0)
            - 30 * np.maximum(1 - facts["time_to_collision"] / UNEASY, 0)
            - 1.5 * np.abs(facts["lane_shift"])
            + 1e-3 * (futures.actions == scene.road.actions.index("IDLE"))
        )
        return np.argmax(appeal - 3e4 * futures.collision.astype(float), axis=1)


@dataclass(frozen=True)
class SimulatedPerson:
    """`worlds` are WORLD records, of which only the key and the clock are read."""

    driver: Policy
    times: np.ndarray  # from `reaction_times`
    error_rate: float
    no_answer_rate: float

    def decisions_needed(self, period: float) -> int:
        return math.ceil(float(self.times.mean()) / period - 1e-9)

    def answers_at(self, worlds: np.ndarray, dt: float) -> np.ndarray:
        """The tick at which a request made now is answered: the first one after the reaction time, or NEVER."""
        now = worlds["seed"], worlds["ticks"]
        seconds = self.times[(draws(*now, REACTION) * len(self.times)).astype(int)]
        due = worlds["ticks"] + np.ceil(seconds / dt - 1e-9).astype(np.int64)
        return np.where(draws(*now, ANSWERS) < self.no_answer_rate, NEVER, due)

    def act(self, scene: Scene, worlds: np.ndarray) -> np.ndarray:
        if len(scene) == 0:
            return np.zeros(0, np.int64)
        now = worlds["seed"], worlds["ticks"]
        slips = (draws(*now, SLIP) * len(scene.road.actions)).astype(np.int64)
        return np.where(
            draws(*now, ERRS) < self.error_rate, slips, scene.road.checked(self.driver.act(scene), len(scene))
        )
