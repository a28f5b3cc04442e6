"""The simulated person: how long they take to answer, whether they do, and how they drive."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from hitl.agents.drivers import Policy
from hitl.core.errors import HitlError, unknown
from hitl.core.tables import read_table
from hitl.envs.kernel.jit import Records, kernel
from hitl.envs.kernel.random import keyed_uniform, mix
from hitl.envs.scene import Scene
from hitl.world_model.facts.measures import pace
from hitl.world_model.futures import WorldModel, every_action

MEAN_SECONDS = {"instant": 0.0, "alert": 0.83, "distracted": 2.7}
SPREAD = 0.45  # of the logarithm; the lognormal shape is an assumption
MAX_SECONDS = 60.0
NEVER = 1 << 40  # ticks
REACTION, ANSWERS, ERRS, SLIP, CHANCE = range(100, 105)  # what a draw is for
CRUISING = 25.0  # m/s
TIME_GAP, UNEASY, SEEN_AHEAD = 1.5, 5.0, 4.0  # s: wanted behind a car, before a collision, and of visible road

_PER_SECOND = {"seconds": 1, "milliseconds": 1000, "value": 1}  # a bare column of numbers is called value
_COLUMNS = dict.fromkeys(("s", "sec", "secs", "reaction", "reaction_time", "reaction_time_s"), "seconds")
_COLUMNS |= dict.fromkeys(("ms", "reaction_ms", "reaction_time_ms"), "milliseconds")


@kernel
def _draw(keys: Records, ticks: Records, purpose: int, out: Records) -> None:
    for row in range(len(out)):
        out[row] = keyed_uniform(mix(keys[row], purpose), ticks[row])


def draws(keys: np.ndarray, ticks: np.ndarray, purpose: int) -> np.ndarray:
    """Numbers in [0, 1) that depend on the episode and the moment alone, so that all policies get the same luck."""
    out = np.empty(len(keys))
    _draw(np.ascontiguousarray(keys, np.uint64), np.ascontiguousarray(ticks, np.int64), purpose, out)
    return out


def reaction_times(name: str, run: Path) -> np.ndarray:
    """Equally likely reaction times in s, ascending: a preset's, those `measured` in the run's cockpit, or a file's."""
    preset = name.strip().lower()
    if preset in MEAN_SECONDS:
        shape = np.exp(SPREAD * ndtri((np.arange(1000) + 0.5) / 1000))
        return MEAN_SECONDS[preset] * shape / shape.mean()
    path = run / "reaction_times.csv" if preset == "measured" else Path(name)
    if preset == "measured" and not path.exists():
        raise HitlError(f"{run} has no measured reaction times. Answer some takeover requests in: hitl drive {run}")
    if not path.suffix and not path.exists():
        raise unknown("person or reaction-time file", name, [*MEAN_SECONDS, "measured"])
    return _read_times(path)


def _read_times(path: Path) -> np.ndarray:
    table = read_table(path, aliases=_COLUMNS)
    column = next((name for name in _PER_SECOND if name in table.columns), None)
    if column is None:
        raise HitlError(f"{path} needs a column named seconds or milliseconds. It has: {', '.join(table.columns)}.")
    times = []
    for row, value in zip(table.rows, table.numbers(column), strict=True):
        if value is None:
            continue
        times.append(value / _PER_SECOND[column])
        if column == "milliseconds" and 0 < value < MAX_SECONDS:
            problem = f"{value:g} ms is too short for a reaction time."
            raise table.error(row, f"{problem} Write thousands without a separator, or name the column seconds.")
        if not 0 <= times[-1] <= MAX_SECONDS:
            advice = " If these are milliseconds, name the column so." * (value > 0 and column != "milliseconds")
            raise table.error(row, f"{times[-1]:g} s is not a reaction time from 0 to {MAX_SECONDS:g} s.{advice}")
    if not times:
        raise HitlError(f"{path} holds no reaction times. Give one a row, in a column named seconds.")
    return np.sort(times)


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
class Person:
    """A simulated one. `worlds` are WORLD records, of which only the key and the clock are read."""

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
