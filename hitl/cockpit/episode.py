"""One episode in the cockpit: a `Drive` of one car, saved after every decision."""

import math
import secrets
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from hitl.agents.drivers import Policy
from hitl.cockpit import drawing
from hitl.cockpit.captions import explain_decision, listed_name, task_caption
from hitl.cockpit.persons_view import PersonsView
from hitl.cockpit.wheel import CockpitMode, ManualOverride, Wheel
from hitl.envs import seeds
from hitl.envs.backends import make_simulator
from hitl.envs.goals import has_arrived, is_on_road
from hitl.envs.scenario import Scenario
from hitl.envs.seeds import Purpose
from hitl.envs.steps import ACTORS, PERSON, Steps
from hitl.gating.driving import UNGATED, Drive, Transition
from hitl.gating.gates import NO_ANSWER, Decision, Mode, Oracle
from hitl.storage.journal import Journal
from hitl.storage.run import StoredRun
from hitl.storage.study.setup import RequestGate

ROW = np.zeros(1, int)  # the only car


@dataclass(frozen=True)
class Staging:
    """How an episode is played and where it is kept. The defaults are those of free driving; a study sets the rest."""

    folder: Path  # with the journal and the recording
    scenario: Scenario
    seed: int | None = None
    gate: Mode | None = None  # if it is not the cockpit's mode
    policy: RequestGate | None = None  # asks for help in the place of the run's gate
    familiar: bool = True
    reasons: bool = True  # whether risks, reasons and predicted paths are shown


class Episode:
    """`outlook` describes the coming decision, and `step` makes it. The agent is None in a demonstration."""

    def __init__(
        self, run: StoredRun, mode: CockpitMode, agent: Policy | None, session: int, staging: Staging | None = None
    ) -> None:
        self._staging = staging = staging or Staging(run.path, run.scenario)
        scenario = staging.scenario
        self.wheel, self._agent, self._journal = Wheel(scenario.road, mode), agent, Journal(staging.folder)
        shield = UNGATED
        if mode != "demonstrate":
            shield = run.shield(staging.gate or mode, Oracle(self.wheel, actor=PERSON), staging.familiar)
        name = f"person-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}.parquet"
        self.file = f"{'demonstrations' if mode == 'demonstrate' else 'supervision'}/{name}"
        self.id = self._journal.add("episodes", {"session": session, "mode": mode, "file": self.file})
        self.number = len(self._journal.driven_episodes()) + 1
        seed = next(seeds.episodes(run.config.seed, Purpose.COCKPIT, self.id)) if staging.seed is None else staging.seed
        simulator = run.simulator(1) if scenario is run.scenario else make_simulator(scenario, 1)
        gate = ManualOverride(staging.policy or shield.gate, self.wheel)
        self._drive = Drive(simulator, replace(shield, gate=gate), iter([seed]))
        self._seen = PersonsView(simulator)
        self.task = task_caption(scenario)
        self.time_limit = None if math.isinf(scenario.duration) else scenario.duration
        self.steps: Steps | None = None
        self.count = 0  # decisions made
        self.result: str | None = None  # once it is over
        self.hands_off = True  # no decision has had a key
        self.recent = {-1: self._picture(drawing.standstill(self._seen.scene))}  # the latest few decisions, by number
        self.last: dict[str, Any] | None = None
        self.outlook: dict[str, Any] | None = None
        self.look_ahead()

    @property
    def needs_help(self) -> bool:
        """Whether the gate asks for a takeover that the person has not begun."""
        asked = self.outlook is not None and self.outlook["asked"]
        return asked and self.wheel.mode == "intervention" and not self.wheel.holding

    def look_ahead(self) -> None:
        """Work out what the gate would do with the keys as they stand."""
        if self._agent is None or self.result:
            self.outlook = None
            return
        scene, shield, staging = self._drive.scene, self._drive.shield, self._staging
        proposed = self._agent.act(scene)
        (decision, risks), action = shield.decide(scene, proposed), int(proposed[0])
        self.outlook = self._choices(action, decision) | {"asked": bool(decision.asked[0]), "reason": ""}
        # What is hidden is never sent, so that no participant can find it in the page.
        if staging.reasons:
            by_policy = staging.policy if decision.asked[0] else None
            self.outlook |= {
                "risks": risks.of_all(ROW)[0].round(3).tolist(),
                "why": explain_decision(self.wheel, action, decision, risks),
                "reason": by_policy.reason(risks, proposed) if by_policy else risks.explain(0, action)[1],
                "paths": drawing.predicted_paths(shield.model, scene, action),
            }

    def step(self) -> None:
        """Make the decision. `save` must follow."""
        before = self._seen.scene
        turn = self._drive.step((self._agent or self.wheel).act(self._drive.scene))
        proposed, names = int(turn.proposed[0]), self.wheel.road.actions
        self.last = self._choices(proposed, turn.decision) | {
            "step": self.count,
            "pressed": " ".join(names[action] for action in self.wheel.keys),
            "why": explain_decision(self.wheel, proposed, turn.decision, turn.risks, self._staging.reasons),
        }
        self.hands_off &= not self.wheel.keys
        self.wheel.decided()
        self.steps = self._drive.finish()
        self._seen.look()
        picture = self._picture(drawing.motion(before, self._seen.scene))
        made = {name: self.last[name] for name in ("executed", "actor")}
        self.recent = dict(list(self.recent.items())[-2:]) | {self.count: picture | made}
        self.count += 1
        if turn.outcome.ended[0]:
            self.result = _ending(turn)

    def save(self, speed: float) -> None:
        """Write the episode so far, and what the person did in its last decision."""
        assert self.steps is not None and self.last is not None
        self.steps.save(self._staging.folder / self.file)
        self._journal.add("decisions", self.last | {"episode": self.id, "speed": speed})

    def stop(self) -> None:
        self.result, self.outlook = self.result or "stopped", None

    def view(self) -> dict[str, Any]:
        """What the page shows."""
        shown = ("id", "number", "file", "task", "time_limit", "count", "result", "hands_off", "recent", "last")
        wheel = self.wheel
        pending = wheel.road.actions[wheel.keys[-1]] if wheel.keys else None
        steady = None if wheel.steady is None else wheel.road.actions[wheel.steady]
        hands = {"pending": pending, "steady": steady, "held_for": wheel.held_for}
        return {name: getattr(self, name) for name in shown} | hands | {"outlook": self.outlook}

    def _picture(self, vehicles: list[dict[str, Any]]) -> dict[str, Any]:
        scene = self._seen.scene
        arrived = bool(has_arrived(scene.road.lanes, scene.ego)[0])
        return {"vehicles": vehicles, "arrived": arrived, "fog": self._seen.fog}

    def _choices(self, proposed: int, decision: Decision) -> dict[str, Any]:
        road, answer = self.wheel.road, self.wheel.answer
        return {
            "person": None if answer == NO_ANSWER else road.actions[answer],
            "agent": None if self._agent is None else listed_name(road, proposed),
            "executed": listed_name(road, decision.executed[0]),
            "actor": ACTORS[decision.actor[0]],
        }


def _ending(turn: Transition) -> str:
    if turn.outcome.crashed[0]:
        return "crashed"
    if turn.outcome.success[0]:
        return "success"
    return "unfinished" if is_on_road(turn.after.road.lanes, turn.after.ego)[0] else "off_road"
