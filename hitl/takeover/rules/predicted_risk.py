"""Our takeover rule: the risk over the time that the person needs, together with novelty."""

from dataclasses import dataclass, replace

import numpy as np

from hitl.agents.drivers import Policy
from hitl.gating.gates import Assessment
from hitl.takeover.rules.learned import Rarity
from hitl.takeover.rules.moment import Moment
from hitl.world_model.facts.measures import observed_facts
from hitl.world_model.futures import WorldModel
from hitl.world_model.planning.model import PhysicsModel
from hitl.world_model.planning.next_scene import next_scene
from hitl.world_model.risk import CollisionsOnly

SURPRISE = 3.0  # m/s that the car ahead might lose unforeseen


class RiskAhead:
    """The worst that follows if the agent drives on, in the likeliest world, until a person can act.

    It is the risk of its proposals or, if that is more, how fast it closes on what is ahead. Most moments have no
    predicted collision at all, and the closing ranks those by how little room they leave for a surprise.
    """

    def __init__(self, agent: Policy, model: WorldModel, decisions: int) -> None:
        if isinstance(model, PhysicsModel):  # its first sample is the likeliest world, and the others only cost time
            model = replace(model, effort=replace(model.effort, samples=1))
        self._agent, self._model, self._decisions = agent, model, max(decisions, 1)

    def __call__(self, moment: Moment) -> np.ndarray:
        scene, actions, worst = moment.scene, moment.proposed, np.zeros(len(moment.scene))
        for _ in range(self._decisions):
            scene = next_scene(scene, actions, self._model)
            actions = self._agent.act(scene)
            facts, risk = observed_facts(scene, scene), Assessment(scene, self._model, CollisionsOnly()).of(actions)
            closing = np.tanh((facts["closing_speed"] + SURPRISE) / (facts["gap_ahead"] + 1))
            worst = np.maximum.reduce([worst, risk, closing])
        return worst


@dataclass(frozen=True)
class PredictedRiskRule:
    """The present risk, plus some of the coming risk, plus a little for novelty."""

    ahead: RiskAhead
    novelty: Rarity
    ahead_weight: float  # under 1, as the fallback starts at once and a forecast of the agent may be wrong
    novelty_weight: float  # for each tenfold rise in rarity

    def score(self, moment: Moment) -> np.ndarray:
        return np.sum(self._parts(moment), axis=0)

    def reason(self, moment: Moment) -> str:
        return (
            f"Predicted after the agent's action: {moment.explain_risk()}",
            "If the agent drives on, it will have little room left by the time a person could take over.",
            "The scene is unlike the recorded driving.",
        )[int(np.argmax(self._parts(moment)))]

    def _parts(self, moment: Moment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ahead, novelty = moment.once(self.ahead), np.log10(self.novelty(moment))
        return moment.risk, self.ahead_weight * ahead, self.novelty_weight * novelty
