"""The person's hands: which keys wait for the next decision, and whether they hold the wheel."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from hitl.envs.road import Road
from hitl.envs.scene import Scene
from hitl.envs.steps import PERSON
from hitl.gating.gates import NO_ANSWER, Assessment, Decision, Gate

CockpitMode = Literal["demonstrate", "intervention", "joint"]
HOLD_SECONDS = 3.0  # of driving without a key, after which a takeover ends


@dataclass
class Wheel:
    """A `Policy` for one car, whose answers are a person's keys. The last key before a decision counts."""

    road: Road
    mode: CockpitMode
    pressed: list[int] = field(default_factory=list)  # since the last decision
    steady: int | None = None  # the continuous action at which wheel and pedal are being held
    held_for: int = 0  # decisions left of a takeover

    @property
    def holding(self) -> bool:
        """Whether the person's action is executed, whatever its risk."""
        return self.mode == "demonstrate" or self.held_for > 0

    @property
    def keys(self) -> list[int]:
        """What has been pressed since the last decision, or else is still held."""
        return self.pressed or ([] if self.steady is None else [self.steady])

    @property
    def answer(self) -> int:
        if self.keys:
            return self.keys[-1]
        return self.road.actions.index("IDLE") if self.holding else NO_ANSWER

    def act(self, scene: Scene) -> np.ndarray:
        return np.full(len(scene), self.answer)

    def press(self, action: int) -> None:
        self.pressed.append(action)
        if self.mode == "intervention":
            self.held_for = 1 + round(HOLD_SECONDS / self.road.period)

    def hand_back(self) -> None:
        self.pressed, self.steady, self.held_for = [], None, 0

    def decided(self) -> None:
        self.pressed = []
        if self.steady is None:
            self.held_for = max(self.held_for - 1, 0)


@dataclass(frozen=True)
class ManualOverride:
    """A `Gate` around another, which a person who holds the wheel overrules whether or not it asked."""

    gate: Gate
    wheel: Wheel

    def decide(self, risks: Assessment, proposed: np.ndarray) -> Decision:
        decision = self.gate.decide(risks, proposed)
        if self.wheel.holding:
            decision.replace(np.arange(len(proposed)), self.wheel.act(risks.scene), PERSON)
            risks.of(decision.executed)  # so that the step records the risk of what the person did
        return decision
