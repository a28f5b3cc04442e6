"""The task, and who won a decision and why, in words for the person who watches."""

import math

import numpy as np

from hitl.cockpit.wheel import Wheel
from hitl.envs.road import Road
from hitl.envs.scenario import Scenario
from hitl.envs.steps import ACTORS, GATE, PERSON
from hitl.gating.gates import NO_ANSWER, Assessment, Decision

CAPTIONS = {
    "LANE_LEFT": "Lane left",
    "IDLE": "Hold",
    "LANE_RIGHT": "Lane right",
    "FASTER": "Faster",
    "SLOWER": "Slower",
}
GOALS = {  # by highway-env's class
    "MergeEnv": "Get past the merging traffic",
    "RoundaboutEnv": "Cross the roundabout",
    "IntersectionEnv": "Cross the junction",
    "TwoWayEnv": "Drive on past the slow traffic",
    "UTurnEnv": "Follow the U-turn",
    "ExitEnv": "Take the exit on the right",
}


def action_captions(road: Road) -> dict[str, str]:
    """Each action's name in the page."""
    return {name: _caption(road, action) for action, name in enumerate(road.actions)}


def listed_name(road: Road, action: int) -> str:
    """The page shows a continuous action as the listed one most like it."""
    return road.actions[int(road.nearest_listed(np.asarray([action]))[0])]


def _caption(road: Road, action: int) -> str:
    if road.controls is None:
        return CAPTIONS[road.actions[action]]
    acceleration, steering = road.controls.physical(np.asarray(action))
    wheel = f"{'Left' if steering < 0 else 'Right'} {abs(math.degrees(steering)):.1f}°" if steering else "Straight"
    return wheel + (", brake" if acceleration < 0 else ", accelerate" if acceleration else "")


def task_caption(scenario: Scenario) -> str:
    """What an episode asks of its driver, and in what time."""
    road, env, limited = scenario.road, scenario.template, math.isfinite(scenario.duration)
    if not road.has_goal:
        task = "Drive without a crash" if road.controls is None else "Stay on the road without a crash"
        return f"{task} for {scenario.duration:g} s." if limited else f"{task}."
    kinds = [] if hasattr(env, "goal_lanes") else [kind.__name__ for kind in type(env).__mro__]
    task = next((f"{GOALS[kind]}, to" for kind in kinds if kind in GOALS), "Get to")
    return f"{task} the pale stretch of road" + (f", within {scenario.duration:g} s." if limited else ".")


def explain_decision(wheel: Wheel, proposed: int, decision: Decision, risks: Assessment, reasons: bool = True) -> str:
    """Call it before the wheel is told that the decision has been made. Without `reasons`, it only says who chose."""
    answer, executed, actor = wheel.answer, decision.executed[0], decision.actor[0]
    names = {action: _caption(wheel.road, action) for action in (proposed, answer, executed)}

    def risk(action: int) -> float:
        return float(risks.of(np.array([action]))[0])

    def named(action: int) -> str:
        return f"“{names[action]}” (risk {risk(action):.2f})"

    if wheel.mode == "demonstrate":
        return f"You chose “{names[answer]}”." if wheel.keys else f"No key, which means “{names[answer]}”."
    if not reasons:
        return f"{'You' if actor == PERSON else 'The ' + ACTORS[actor]} chose “{names[executed]}”."
    if wheel.holding:
        return f"You have the wheel: {named(executed)}. The agent proposes {named(proposed)}."
    if actor == GATE and wheel.mode == "intervention" and decision.asked[0]:
        return f"The agent proposes {named(proposed)}. Until you answer, the gate picks {named(executed)}."
    if actor == GATE:
        blocked = f"The agent's {named(proposed)}" + (
            " is" if answer == NO_ANSWER else f" and your {named(answer)} are"
        )
        return f"{blocked} too risky, so the gate picks {named(executed)}."
    if answer == NO_ANSWER:
        return f"No key from you, so the agent's {named(proposed)} stands."
    if answer == proposed:
        return f"You and the agent agree on {named(proposed)}."
    yours, agents = risk(answer), risk(proposed)
    winner = "Yours wins." if actor == PERSON else "Ties go to the agent." if yours == agents else "The agent's stands."
    return f"Your {named(answer)} is {_compared(yours, agents)} the agent's {named(proposed)}. {winner}"


def _compared(risk: float, other: float) -> str:
    if risk == other:
        return "as risky as"
    hardly = "slightly " if f"{risk:.2f}" == f"{other:.2f}" else ""
    return f"{hardly}{'safer' if risk < other else 'riskier'} than"
