"""One episode in the cockpit: a `Drive` of one car, saved after every decision."""

import secrets
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np

from hitl.agents.drivers import Policy
from hitl.cockpit import drawing
from hitl.cockpit.captions import explain_decision
from hitl.cockpit.wheel import CockpitMode, ManualOverride, Wheel
from hitl.envs import seeds
from hitl.envs.goals import is_on_road
from hitl.envs.seeds import Purpose
from hitl.envs.steps import ACTORS, PERSON, Steps
from hitl.gating.driving import UNGATED, Drive, Transition
from hitl.gating.gates import NO_ANSWER, Decision, Oracle
from hitl.storage.journal import Journal
from hitl.storage.run import StoredRun

ROW = np.zeros(1, int)  # the only car


class Episode:
    """`outlook` describes the coming decision, and `step` makes it. The agent is None in a demonstration."""

    def __init__(self, run: StoredRun, mode: CockpitMode, agent: Policy | None, session: int) -> None:
        self.wheel, self._agent, self._journal = Wheel(run.scenario.road, mode), agent, Journal(run.path)
        name = f"person-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}.parquet"
        self.file = f"{'demonstrations' if mode == 'demonstrate' else 'supervision'}/{name}"
        self.id = self._journal.add("episodes", {"session": session, "mode": mode, "file": self.file})
        self._path = run.path / self.file
        shield = UNGATED if mode == "demonstrate" else run.shield(mode, Oracle(self.wheel, actor=PERSON))
        seed = next(seeds.episodes(run.config.seed, Purpose.COCKPIT, self.id))
        self._drive = Drive(
            run.simulator(1), replace(shield, gate=ManualOverride(shield.gate, self.wheel)), iter([seed])
        )
        self.steps: Steps | None = None
        self.count = 0  # decisions made
        self.result: str | None = None  # once it is over
        self.motions = {-1: drawing.standstill(self._drive.scene)}  # the latest few, by decision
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
        scene, shield = self._drive.scene, self._drive.shield
        proposed = self._agent.act(scene)
        decision, risks = shield.decide(scene, proposed)
        self.outlook = self._choices(int(proposed[0]), decision) | {
            "risks": risks.of_all(ROW)[0].round(3).tolist(),
            "asked": bool(decision.asked[0]),
            "why": explain_decision(self.wheel, int(proposed[0]), decision, risks),
            "reason": risks.explain(0, int(proposed[0]))[1],
            "paths": drawing.predicted_paths(shield.model, scene, int(proposed[0])),
        }

    def step(self) -> None:
        """Make the decision. `save` must follow."""
        turn = self._drive.step((self._agent or self.wheel).act(self._drive.scene))
        proposed, names = int(turn.proposed[0]), self.wheel.road.actions
        self.last = self._choices(proposed, turn.decision) | {
            "step": self.count,
            "pressed": " ".join(names[action] for action in self.wheel.keys),
            "why": explain_decision(self.wheel, proposed, turn.decision, turn.risks),
        }
        self.wheel.decided()
        self.steps = self._drive.finish()
        self.motions = dict(list(self.motions.items())[-2:]) | {self.count: drawing.motion(self.steps, self.count)}
        self.count += 1
        if turn.outcome.ended[0]:
            self.result = _ending(turn)

    def save(self, speed: float) -> None:
        """Write the episode so far, and what the person did in its last decision."""
        assert self.steps is not None and self.last is not None
        self.steps.save(self._path)
        self._journal.add("decisions", self.last | {"episode": self.id, "speed": speed})

    def view(self) -> dict[str, Any]:
        """What the page shows."""
        wheel, shown = self.wheel, ("id", "file", "count", "result", "motions", "last", "outlook")
        pending = wheel.road.actions[wheel.keys[-1]] if wheel.keys else None
        steady = None if wheel.steady is None else wheel.road.actions[wheel.steady]
        hands = {"pending": pending, "steady": steady, "held_for": wheel.held_for}
        return {name: getattr(self, name) for name in shown} | hands

    def _choices(self, proposed: int, decision: Decision) -> dict[str, Any]:
        names, answer = self.wheel.road.actions, self.wheel.answer
        return {
            "person": None if answer == NO_ANSWER else names[answer],
            "agent": None if self._agent is None else names[proposed],
            "executed": names[decision.executed[0]],
            "actor": ACTORS[decision.actor[0]],
        }


def _ending(turn: Transition) -> str:
    if turn.outcome.crashed[0]:
        return "crashed"
    if turn.outcome.success[0]:
        return "success"
    return "unfinished" if is_on_road(turn.after.road.lanes, turn.after.ego)[0] else "off_road"
