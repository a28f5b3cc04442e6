"""Our takeover rule: what the world model foresees. It holds no rival's measure.

In unfamiliar traffic the gate's own risk objects to whatever the worst case would punish. This rule ranks the decisions
after which a collision is likely above those, and looks ahead for as long as the person needs to react.
"""

from dataclasses import dataclass, replace

import numpy as np

from hitl.agents.drivers import Policy
from hitl.envs.kernel.neighbours import SAME_WAY
from hitl.gating.driving import Shield
from hitl.gating.gates import Assessment
from hitl.takeover.rules.moment import Moment
from hitl.takeover.rules.route_positions import IN_LANE, places_along
from hitl.world_model.futures import WorldModel, every_action
from hitl.world_model.physics.driver_state import estimated
from hitl.world_model.physics.margins import NO_MARGINS
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.planning.next_scene import next_scene
from hitl.world_model.risk import CollisionsOnly

DISCOUNT = 0.7  # a second, as the fallback starts at once and a forecast of the agent may be wrong


def _likeliest(model: WorldModel) -> WorldModel:
    """With its likeliest world alone, and no margins. Another's model stays as it is."""
    if not isinstance(model, PhysicsModel):
        return model
    return replace(model, effort=replace(model.effort, samples=1), margins=NO_MARGINS)


class LikelyRisk:
    """The run's predictor's score of the proposal in the sampled worlds, without the worst case."""

    def __init__(self, shield: Shield) -> None:
        self._model, self._predictor = shield.model, shield.predictor
        if isinstance(self._model, PhysicsModel):
            self._model = replace(self._model, margins=self._model.margins._replace(braking=0.0))

    def __call__(self, moment: Moment) -> np.ndarray:
        return Assessment(moment.scene, self._model, self._predictor).of(moment.proposed)

    def explain(self, moment: Moment) -> str:
        return Assessment(moment.scene, self._model, self._predictor).explain(0, int(moment.proposed[0]))[1]


class RiskAhead:
    """The highest risk of the agent's next proposals, if it drives on in the likeliest world until a person can act."""

    def __init__(self, agent: Policy, model: WorldModel, decisions: int) -> None:
        self._agent, self._model, self._decisions = agent, _likeliest(model), max(decisions, 1)

    def __call__(self, moment: Moment) -> np.ndarray:
        scene, actions, worst = moment.scene, moment.proposed, np.zeros(len(moment.scene))
        for step in range(1, self._decisions + 1):
            scene = estimated(next_scene(scene, actions, self._model))
            actions = self._agent.act(scene)
            risk = Assessment(scene, self._model, CollisionsOnly()).of(actions)
            worst = np.maximum(worst, DISCOUNT ** (step * scene.road.period) * risk)
        return worst


class BoxedIn:
    """The danger on the best way out at the next decision, if by then the vehicle ahead has begun to brake hard."""

    def __init__(self, model: WorldModel, braking: float) -> None:
        self._model, self._braking = _likeliest(model), braking

    def __call__(self, moment: Moment) -> np.ndarray:
        scene, danger = next_scene(moment.scene, moment.proposed, self._model), np.zeros(len(moment.scene))
        places, period = places_along(scene, scene.ego["target_lane"]), scene.road.period
        in_line = (places["ahead"] > 0) & (np.abs(places["aside"]) < IN_LANE) & (np.cos(places["angle"]) > SAME_WAY)
        rows = np.flatnonzero(in_line.any(axis=1))
        if len(rows):
            slots = np.where(in_line, places["ahead"], np.inf)[rows].argmin(axis=1)
            leaders = scene.objects[rows, slots]
            lost = leaders["speed"].clip(0, self._braking * period)
            leaders["speed"] -= lost
            leaders["x"] -= np.cos(leaders["heading"]) * lost * period / 2
            leaders["y"] -= np.sin(leaders["heading"]) * lost * period / 2
            scene.objects[rows, slots] = leaders
            danger[rows] = self._model.predict(scene[rows], every_action(scene)[rows]).collision.min(axis=1)
        return danger


@dataclass(frozen=True)
class PredictedRiskRule:
    """A likely collision, now or soon, ranks first. What is left of the person's time goes to being boxed in."""

    likely: LikelyRisk
    ahead: RiskAhead
    boxed_in: BoxedIn
    weight: float  # of being boxed in; under a half, which is where a likely collision begins

    def score(self, moment: Moment) -> np.ndarray:
        return np.sum(self._parts(moment), axis=0)

    def reason(self, moment: Moment) -> str:
        return (
            f"Predicted after the agent's action: {self.likely.explain(moment)}",
            "If the agent drives on, it will risk a collision by the time a person could take over.",
            "If the traffic ahead brakes after the agent's action, there will be no way out.",
        )[int(np.argmax(self._parts(moment)))]

    def _parts(self, moment: Moment) -> list[np.ndarray]:
        return [moment.once(self.likely), moment.once(self.ahead), self.weight * moment.once(self.boxed_in)]


class GateRiskRule:
    """The gate's risk of the proposal, and nothing else."""

    def score(self, moment: Moment) -> np.ndarray:
        return moment.risk

    def reason(self, moment: Moment) -> str:
        return f"Predicted after the agent's action: {moment.explain_risk()}"
