"""Our world model: the traffic kernel, run on what a scene shows and on guesses at the rest."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from hitl.envs.kernel.jit import spread
from hitl.envs.road import Response, Road
from hitl.envs.scene import MAX_OBJECTS, Scene
from hitl.world_model.facts.measures import FACTS
from hitl.world_model.futures import Futures, WorldModel
from hitl.world_model.learned.correction import NO_CORRECTION, network_space
from hitl.world_model.physics.driver_state import estimate_drivers
from hitl.world_model.physics.margins import CAUTIOUS, Margins
from hitl.world_model.planning.lookahead import SAMPLED, Lookahead, Search, forecast_poses, judge_actions, make_search
from hitl.world_model.planning.worlds import Dynamics, coarsened, no_tracks


@dataclass(frozen=True, eq=False)
class PhysicsModel:
    """A `WorldModel` that needs no training. As it comes it is cautious; a run fits the rest to its own driving."""

    effort: Lookahead = field(default_factory=Lookahead)
    margins: Margins = CAUTIOUS
    correction: np.ndarray = field(default_factory=NO_CORRECTION.copy)  # (1,) CORRECTION
    response: Response | None = None  # of the ego, where it was seen to differ from the road's

    def dynamics(self, road: Road) -> Dynamics:
        rules, coarse, _ = _on_road(self, road)
        return Dynamics(road.lanes, rules[0], coarse[0], self.margins, self.correction[0], network_space())

    def _search(self, road: Road, candidates: int) -> Search:
        return make_search(self.effort, _on_road(self, road)[2], candidates)

    def predict(self, scene: Scene, actions: np.ndarray) -> Futures:
        actions, evidence = _checked(scene, actions), estimate_drivers(scene)
        dangers, facts = np.zeros(actions.shape), np.zeros(actions.shape, FACTS)

        def work(rows: slice) -> None:
            dynamics, search = self.dynamics(scene.road), self._search(scene.road, actions.shape[1])
            judge_actions(dynamics, search, evidence.rows(rows), actions[rows], dangers[rows], facts[rows])

        spread(work, len(scene), grain=4)
        return Futures(scene, actions, dangers, facts, self)

    def forecast(self, scene: Scene, plans: np.ndarray) -> np.ndarray:
        plans, search = _checked(scene, plans), self._search(scene.road, 1)
        poses = np.full((len(scene), plans.shape[1] + 1, 1 + MAX_OBJECTS, 4), np.nan, np.float32)
        forecast_poses(self.dynamics(scene.road), search, estimate_drivers(scene), plans, poses)
        return poses


@lru_cache(maxsize=16)
def _on_road(model: PhysicsModel, road: Road) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """RULES, the same in long ticks, and LIMITS. Making them takes longer than most decisions."""
    road = road if model.response is None else road.with_response(model.response)
    limits, rules = model.effort.limits(road), road.rules[0]
    known = model.margins.strangeness == 0 and not model.correction["active"][0]
    if known and rules["parallel"] and not rules["continuous"] and "SLOWER" in road.actions:
        limits["bounded"][SAMPLED] = model.effort.shortcuts
    # Long ticks steer another line through a bend and miss the clock of the right of way. Cautious margins cover that,
    # but not where the ego has to find its own line.
    exact = not rules["parallel"] and (known or rules["continuous"])
    return road.rules, road.rules if exact else coarsened(road), limits


def margins_of(model: WorldModel) -> str:
    """Whether a model's margins are `cautious`, `earned` from a run's driving, or the researcher's `own`."""
    if not isinstance(model, PhysicsModel):
        return "own"
    return "cautious" if model.margins == CAUTIOUS else "earned"


def as_physics(model: WorldModel | None, scene: Scene, plans: np.ndarray) -> tuple[PhysicsModel, np.ndarray]:
    """Any world model in the terms of our kernels: the physics to play, and tracks for the traffic to follow."""
    if model is None or isinstance(model, PhysicsModel):
        return model or PhysicsModel(), no_tracks(len(scene))
    return PhysicsModel(), np.ascontiguousarray(model.forecast(scene, plans)[:, :, 1:, :2], np.float32)


def _checked(scene: Scene, actions: np.ndarray) -> np.ndarray:
    if scene.road.controls is not None and np.ndim(actions) == 3:
        actions = scene.road.controls.from_vectors(np.asarray(actions))
    actions = np.ascontiguousarray(actions, np.int64)
    if len(actions) != len(scene) or not scene.road.has_actions(actions):
        raise ValueError(f"Expected a row of actions below {len(scene.road.actions)} for each moment, got {actions}.")
    return actions
