"""Our takeover rule: the risk over the time that the person needs, together with novelty."""

from dataclasses import dataclass, replace

import numpy as np

from hitl.envs.scene import SIGHT
from hitl.gates import Assessment
from hitl.takeover.moment import ALARMING, Moment, TakeoverRule, reason
from hitl.takeover.trial import Setup
from hitl.takeover.unfamiliar import Rarity
from hitl.world_model.lookahead import Lookahead
from hitl.world_model.onward import onward
from hitl.world_model.physics import PhysicsModel
from hitl.world_model.risk import CollisionsOnly

BLIND = 2.0  # s; a car that sees less of the road than it drives in these is blind


def is_blind(moment: Moment) -> np.ndarray:
    ego = moment.scene.ego
    return ego["sight"] < np.minimum(BLIND * ego["speed"], SIGHT)


class RiskAhead:
    """The highest risk of the agent's next proposals, if it drives on in the likeliest world until a person can act."""

    def __init__(self, setup: Setup, effort: Lookahead) -> None:
        self._agent, self._model = setup.agent, PhysicsModel(replace(effort, samples=1))
        self.decisions = setup.person.decisions_needed(setup.scenario.road.period)

    def __call__(self, moment: Moment) -> np.ndarray:
        scene, actions, worst = moment.scene, moment.proposed, np.zeros(len(moment.scene))
        for _ in range(self.decisions):
            scene = onward(scene, actions, self._model)
            actions = self._agent.act(scene)
            worst = np.maximum(worst, Assessment(scene, self._model, CollisionsOnly()).of(actions))
        return worst


@dataclass(frozen=True)
class Foreseeing:
    ahead: RiskAhead
    novelty: Rarity
    ahead_weight: float
    novelty_weight: float

    def _parts(self, moment: Moment) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return (
            moment.risk,
            self.ahead_weight * moment.once(self.ahead),
            self.novelty_weight * np.log10(self.novelty(moment)),
        )

    def score(self, moment: Moment) -> np.ndarray:
        now, ahead, novelty = self._parts(moment)
        return np.maximum(now, ahead) + novelty


@dataclass(frozen=True)
class Wary:
    """A rule that also asks whenever the car is blind."""

    rule: TakeoverRule

    def score(self, moment: Moment) -> np.ndarray:
        return np.where(is_blind(moment), ALARMING, self.rule.score(moment))

    def reason(self, moment: Moment) -> str:
        sight = moment.scene.ego["sight"][0]
        return f"The car sees only {sight:.0f} m." if is_blind(moment)[0] else reason(self.rule, moment)
