"""Who won a decision and why, in words for the person who watches."""

import math

from hitl.cockpit.wheel import Wheel
from hitl.envs.road import Road
from hitl.envs.steps import GATE, PERSON
from hitl.gating.gates import NO_ANSWER, Assessment, Decision

CAPTIONS = {
    "LANE_LEFT": "Lane left",
    "IDLE": "Hold",
    "LANE_RIGHT": "Lane right",
    "FASTER": "Faster",
    "SLOWER": "Slower",
}


def action_captions(road: Road) -> dict[str, str]:
    """Each action's name in the page."""
    if road.controls is None:
        return {name: CAPTIONS[name] for name in road.actions}
    return {name: _setting(*physical) for name, physical in zip(road.actions, road.controls.physical, strict=True)}


def _setting(acceleration: float, steering: float) -> str:
    wheel = f"{'Left' if steering < 0 else 'Right'} {abs(math.degrees(steering)):.1f}°" if steering else "Straight"
    return wheel + (", brake" if acceleration < 0 else ", accelerate" if acceleration else "")


def explain_decision(wheel: Wheel, proposed: int, decision: Decision, risks: Assessment) -> str:
    """Call it before the wheel is told that the decision has been made."""
    names = list(action_captions(wheel.road).values())

    def named(action: int) -> str:
        return f"“{names[action]}” (risk {risks.known[0, action]:.2f})"

    answer, executed, actor = wheel.answer, decision.executed[0], decision.actor[0]
    if wheel.mode == "demonstrate":
        return f"You chose “{names[answer]}”." if wheel.keys else f"No key, which means “{names[answer]}”."
    if wheel.holding:
        return f"You have the wheel: {named(executed)}. The agent proposes {named(proposed)}."
    if actor == GATE:
        blocked = f"The agent's {named(proposed)}" + (
            " is" if answer == NO_ANSWER else f" and your {named(answer)} are"
        )
        return f"{blocked} too risky, so the gate picks {named(executed)}."
    if actor == PERSON:
        return f"Your {named(answer)} is safer than the agent's {named(proposed)}."
    if answer == NO_ANSWER:
        return f"No key from you, so the agent's {named(proposed)} stands."
    if answer == proposed:
        return f"You and the agent agree on {named(proposed)}."
    return f"Your {named(answer)} is no safer than the agent's {named(proposed)}. Ties go to the agent."
