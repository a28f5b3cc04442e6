"""Our takeover rule: the risk over the time that the person needs, together with novelty."""

from dataclasses import dataclass, replace

import numpy as np

from hitl.gates import Assessment
from hitl.takeover.moment import ALARMING, Moment, TakeoverRule, is_blind, reason
from hitl.takeover.trial import Setup
from hitl.takeover.unfamiliar import Rarity
from hitl.world_model.lookahead import Lookahead
from hitl.world_model.onward import onward
from hitl.world_model.physics import PhysicsModel
from hitl.world_model.risk import CollisionsOnly


class RiskAhead:
    """The highest risk of the agent's next proposals, if it drives on in the likeliest world until a person can act."""

    def __init__(self, setup: Setup, effort: Lookahead) -> None:
        self._agent, self._model = setup.agent, PhysicsModel(replace(effort, samples=1))
        self._decisions = setup.person.decisions_needed(setup.scenario.road.period)

    def __call__(self, moment: Moment) -> np.ndarray:
        scene, actions, worst = moment.scene, moment.proposed, np.zeros(len(moment.scene))
        for _ in range(self._decisions):
            scene = onward(scene, actions, self._model)
            actions = self._agent.act(scene)
            worst = np.maximum(worst, Assessment(scene, self._model, CollisionsOnly()).of(actions))
        return worst


@dataclass(frozen=True)
class Foreseeing:
    """The higher of the present and the coming risk, plus a little for novelty."""

    ahead: RiskAhead
    novelty: Rarity
    ahead_weight: float  # under 1, as the fallback starts at once and a forecast of the agent may be wrong
    novelty_weight: float  # for each tenfold rise in rarity

    def score(self, moment: Moment) -> np.ndarray:
        now, ahead, novelty = self._parts(moment)
        return np.maximum(now, ahead) + novelty

    def reason(self, moment: Moment) -> str:
        return (
            moment.explain_risk(),
            "If the agent drives on, it may be unable to avoid a collision before a person could take over.",
            "The scene is unlike the recorded driving.",
        )[int(np.argmax(self._parts(moment)))]

    def _parts(self, moment: Moment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        ahead, novelty = moment.once(self.ahead), np.log10(self.novelty(moment))
        return moment.risk, self.ahead_weight * ahead, self.novelty_weight * novelty


@dataclass(frozen=True)
class Wary:
    """A rule that also asks whenever the car is blind."""

    rule: TakeoverRule

    def score(self, moment: Moment) -> np.ndarray:
        return np.where(is_blind(moment.scene), ALARMING, self.rule.score(moment))

    def reason(self, moment: Moment) -> str:
        sight = moment.scene.ego["sight"][0]
        return f"The car sees only {sight:.0f} m." if is_blind(moment.scene)[0] else reason(self.rule, moment)
