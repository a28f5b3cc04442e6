"""Rivals that judge distances: time to collision, time headway and RSS (Shalev-Shwartz et al., arXiv:1708.06374)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.drivers import LATERAL_LAG
from hitl.takeover.moment import Moment

IN_LANE = 2.8  # m from a lane's centre
TOUCHING = 0.1  # m; the least gap, so that ratios stay finite


class Pairs(NamedTuple):
    """The ego and each object that it has to mind, as follower and leader. Each (batch, objects)."""

    gap: np.ndarray  # m, bumper to bumper; inf for the rest
    follower: np.ndarray  # m/s along the road
    leader: np.ndarray


def pairs(moment: Moment, wide: bool) -> Pairs:
    """What is ahead in the ego's lane. A `wide` view adds cars drifting into it, and the lane the agent makes for."""
    scene, road = moment.scene, moment.scene.road
    ego, objects = scene.ego[:, None], scene.objects[:, : max(scene.ego["objects"].max(), 1)]
    ahead, y = objects["x"] >= ego["x"], objects["y"]
    minded = ahead & (np.abs(y - road.lanes["y"][ego["lane"]]) < IN_LANE)
    if wide:
        shift = np.array([(name == "LANE_RIGHT") - (name == "LANE_LEFT") for name in road.actions])[moment.proposed]
        aim = (ego["target_lane"] + shift[:, None]).clip(0, len(road.lanes) - 1)
        drifted = y + objects["speed"] * np.sin(objects["heading"]) * LATERAL_LAG
        there = np.minimum(*(np.abs(each - road.lanes["y"][aim]) for each in (y, drifted))) < IN_LANE
        minded |= there & (ahead | (aim != ego["lane"]))
    gap = np.maximum(np.abs(objects["x"] - ego["x"]) - (objects["length"] + ego["length"]) / 2, TOUCHING)
    theirs = objects["speed"] * np.cos(objects["heading"])
    gap = np.where(minded & scene.visible[:, : gap.shape[1]], gap, np.inf)
    return Pairs(gap, np.where(ahead, ego["speed"], theirs), np.where(ahead, theirs, ego["speed"]))


@dataclass(frozen=True)
class TimeToCollision:
    wide: bool
    creep: float = 0.0  # m/s added to every closing speed, so that a very small gap counts even if it is not closing

    def score(self, moment: Moment) -> np.ndarray:
        gap, follower, leader = pairs(moment, self.wide)
        return (np.maximum(follower - leader + self.creep, 0) / gap).max(axis=1)

    def reason(self, moment: Moment) -> str:
        return f"The time to collision is {1 / max(self.score(moment)[0], 1e-3):.1f} s."


@dataclass(frozen=True)
class TimeHeadway:
    wide: bool

    def score(self, moment: Moment) -> np.ndarray:
        gap, follower, _ = pairs(moment, self.wide)
        return (follower / gap).max(axis=1)

    def reason(self, moment: Moment) -> str:
        return f"The time headway is {1 / max(self.score(moment)[0], 1e-3):.1f} s."


@dataclass(frozen=True)
class SafeDistance:
    """RSS's safe following distance, as a multiple of the gap."""

    response: float  # s
    leader_braking: float  # m/s^2, at most
    braking: float = 5.0  # m/s^2 that the follower is sure of
    acceleration: float = 2.0  # m/s^2, at most, while it responds

    def score(self, moment: Moment) -> np.ndarray:
        gap, follower, leader = pairs(moment, wide=True)
        fastest = follower + self.response * self.acceleration
        stopping = (follower + fastest) / 2 * self.response + fastest**2 / (2 * self.braking)
        return (np.maximum(stopping - leader * np.abs(leader) / (2 * self.leader_braking), 0) / gap).max(axis=1)

    def reason(self, moment: Moment) -> str:
        return f"The safe distance is {self.score(moment)[0]:.1f} times the gap."
