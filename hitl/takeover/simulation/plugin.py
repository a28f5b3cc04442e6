"""Snapshots of a researcher's own `Simulator`. It cannot be copied, so a fork is its episode played again."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from hitl.core.errors import HitlError
from hitl.envs.kernel.state import NONE, POSE_FIELDS, VEHICLE, WORLD
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.envs.simulator import WAIT, Outcome, Simulator
from hitl.takeover.simulation.events import no_events, note_all_events
from hitl.takeover.simulation.snapshot import Interruption, Snapshot

History = tuple[int, ...]  # an episode's seed, and then its actions so far


class Replayer:
    """Brings rows of a simulator to the end of given histories. A row that is already there is not played again."""

    def __init__(self, make_simulator: Callable[[int], Simulator]) -> None:
        self._make = make_simulator
        self._at: dict[int, History] = {}  # by row, the longest unused first

    def reach(self, histories: list[History]) -> tuple[list[int], Scene]:
        """A row of its own for each history, and the scenes there."""
        if len(self._at) < 2 * len(histories):  # with room to spare, a side branch displaces no running episode
            self._at = dict.fromkeys(range(3 * len(histories)), ())
            self._simulator = self._make(len(self._at))
        ready = {history: row for row, history in self._at.items()}
        found = [ready.pop(history, None) for history in histories]
        kept = set(found)
        spare = (row for row in self._at if row not in kept)
        rows = [next(spare) if row is None else row for row in found]
        behind = {row: history for row, history in zip(rows, histories, strict=True) if row not in kept}
        if behind:
            self._simulator.reset({row: history[0] for row, history in behind.items()})
            self._at |= {row: history[:1] for row, history in behind.items()}
            for decision in range(1, len(histories[0])):
                self.step(list(behind), [history[decision] for history in behind.values()])
        return rows, self._simulator.scene[rows]

    def step(self, rows: list[int], actions: list[int]) -> tuple[Outcome, Scene]:
        """The outcomes and scenes of all the simulator's rows."""
        everyone = np.full(len(self._at), WAIT)
        everyone[rows] = actions
        for row, action in zip(rows, actions, strict=True):
            self._at[row] = (*self._at.pop(row), action)
        return self._simulator.step(everyone), self._simulator.scene


@dataclass
class PluginSnapshot(Snapshot):
    """The protocol shows only decisions, so each is one tick, and a person sees what the car sees."""

    replayer: Replayer
    histories: list[History]

    @staticmethod
    def start(replayer: Replayer, scenario: Scenario, seeds: list[int]) -> "PluginSnapshot":
        histories: list[History] = [(seed,) for seed in seeds]
        worlds, scene = np.zeros(len(seeds), WORLD), replayer.reach(histories)[1]
        worlds["seed"] = seeds
        return PluginSnapshot(scenario, worlds, np.empty(0), no_events(len(seeds)), scene, scene, replayer, histories)

    @property
    def ticks_per_decision(self) -> int:
        return 1

    def after(self, rows: np.ndarray, actions: np.ndarray, late: Interruption | None = None) -> "PluginSnapshot":
        forks, parents = self._fork(rows), [self.histories[row] for row in rows]
        playing, replayed = self.replayer.reach(parents)
        if not np.allclose(_positions(replayed), _positions(forks.scene), rtol=0, atol=1e-3):
            raise HitlError(
                "Your simulator played an episode differently the second time, with the same seed and actions. "
                "Takeover policies are compared on the same episodes, so draw all its randomness from the seed."
            )
        outcome, scenes = self.replayer.step(playing, actions.tolist())
        forks.scene = forks.persons_scene = scenes[playing]
        forks.worlds["ticks"] += 1
        forks.worlds["time"] += self.road.period
        forks._note_contacts(outcome.crashed[playing])
        forks._note_outcome(Outcome(**{name: values[playing] for name, values in vars(outcome).items()}))
        return replace(forks, histories=[(*parent, act) for parent, act in zip(parents, actions.tolist(), strict=True)])

    def _note_contacts(self, crashed: np.ndarray) -> None:
        ego, objects = self.scene.ego, self.scene.objects
        cars = np.zeros((len(ego), 1 + objects.shape[1]), VEHICLE)
        for name in POSE_FIELDS:
            cars[name] = np.column_stack([ego[name], objects[name]])
        cars["cos"], cars["sin"], cars["impact_from"] = np.cos(cars["heading"]), np.sin(cars["heading"]), NONE
        cars["crashed"][:, 0], cars["lane"][:, 0], cars["target_lane"][:, 0] = crashed, ego["lane"], ego["target_lane"]
        cars["intangible"][:, 1:] = objects["intangible"]
        self.worlds["count"] = 1 + ego["objects"]
        note_all_events(self.road.lanes, self.road.rules, self.worlds, cars, self.events)


def _positions(scene: Scene) -> np.ndarray:
    """Of the ego and the nearest thing that it sees."""
    nearest = (np.where(scene.visible[:, 0], scene.objects[axis][:, 0], 0) for axis in "xy")
    return np.array([scene.ego["x"], scene.ego["y"], *nearest])
