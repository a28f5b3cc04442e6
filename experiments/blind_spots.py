"""Reference drivers on the blind spots, with their crashes by kind: the table of docs/blind-spots.md.

python experiments/blind_spots.py [--episodes N] [--seed FIRST] [--scenario NAME] [DRIVER ...]
"""

import argparse

import numpy as np

from hitl.agents.drivers import ConstantDriver, Policy
from hitl.envs.backends import make_simulator
from hitl.envs.blind_spots.kinds import KINDS, struck_by
from hitl.envs.blind_spots.person import KnowingPerson
from hitl.envs.scenario import Scenario
from hitl.envs.scene import Scene
from hitl.gating.driving import UNGATED, Drive, Shield
from hitl.gating.gates import SafeSelfExploration
from hitl.gating.metrics import Tally
from hitl.storage.config import ScenarioSettings
from hitl.storage.scenarios import make_scenario
from hitl.world_model.defaults import DEFAULT_THRESHOLD
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.risk import CollisionsOnly

ROWS = 512
GATED = Shield(PhysicsModel(margins=NO_MARGINS), CollisionsOnly(), SafeSelfExploration(DEFAULT_THRESHOLD))


class Supervised:
    """Always FASTER behind the gate, with the person taking over and keeping the wheel while a danger lasts."""

    drive: Drive

    def __init__(self) -> None:
        self.person, self.decisions, self._held = KnowingPerson(), 0, np.zeros(ROWS, bool)

    def act(self, scene: Scene) -> np.ndarray:
        proposed, rows = GATED.decide(scene, ConstantDriver("FASTER").act(scene))[0].executed, self.drive.rows
        held = self.person.takes_over(scene, proposed) | (self._held[rows] & self.person.keeps_wheel(scene))
        self._held[rows], self.decisions = held, self.decisions + int(held.sum())
        return np.where(held, self.person.act(scene), proposed)


DRIVERS: dict[str, tuple[Policy, Shield]] = {
    "person": (KnowingPerson(), UNGATED),
    "fearful": (KnowingPerson(fears_everything=True), UNGATED),
    "faster": (ConstantDriver("FASTER"), GATED),
    "slower": (ConstantDriver("SLOWER"), GATED),
    "supervised": (Supervised(), UNGATED),
}


def measure(scenario: Scenario, name: str, seeds: range) -> str:
    (policy, shield), rows, causes = DRIVERS[name], min(len(seeds), ROWS), []
    drive, tally = Drive(make_simulator(scenario, rows), shield, iter(seeds), record=False), Tally(rows)
    drive.listeners += [tally, lambda turn: causes.extend(struck_by(turn.after[turn.outcome.crashed]))]
    if isinstance(policy, Supervised):
        policy.drive = drive
    drive.follow(policy)
    figures, (other, *by_kind) = tally.figures(), np.bincount(np.array(causes, int) + 1, minlength=len(KINDS) + 1)
    low, high = figures["crash_interval"]
    cells = [name, f"{figures['crash_rate']:.1%} ({low:.1%} to {high:.1%})", f"{figures['mean_speed']:.1f}"]
    cells += [f"{figures['mean_return']:.1f}", *map(str, by_kind), str(other)]
    if isinstance(policy, Supervised):
        cells[0] += f" ({policy.decisions / figures['steps']:.0%} of decisions taken)"
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drivers", nargs="*", default=list(DRIVERS))
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scenario", default="blind-spots")
    given = parser.parse_args()
    where = make_scenario(ScenarioSettings(name=given.scenario))
    print(f"| Driver | Crashes | m/s | Return | {' | '.join(KINDS)} | other |")
    for driver in given.drivers:
        print(measure(where, driver, range(given.seed, given.seed + given.episodes)), flush=True)
