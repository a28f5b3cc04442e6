"""Rivals that judge distances: time to collision, time headway and RSS (Shalev-Shwartz et al., arXiv:1708.06374).

Each measures along the ego's route. For traffic that crosses or joins it, each measures to the point where they meet.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.drivers import LATERAL_LAG
from hitl.envs.kernel.neighbours import SAME_WAY
from hitl.envs.kernel.state import CAR_LENGTH, CAR_WIDTH
from hitl.takeover.rules.moment import Moment
from hitl.takeover.rules.route_positions import IN_LANE, places_along

TOUCHING = 0.1  # m; the least gap, so that ratios stay finite
ROLLING = 0.1  # m/s; the least speed, likewise
# m to either side of a meeting point in which a car's centre blocks the other's way
ZONE = (CAR_LENGTH + CAR_WIDTH) / 2


class Pairs(NamedTuple):
    """The ego and each object that it has to mind, as follower and leader. Each (batch, pairs)."""

    gap: np.ndarray  # m, bumper to bumper; inf for the rest
    follower: np.ndarray  # m/s along the road
    leader: np.ndarray


class Meetings(NamedTuple):
    """The points where others' ways meet the ego's. Each (meetings,), or (2, meetings) with the ego first."""

    rows: np.ndarray
    distance: np.ndarray  # (2, meetings) m, from each car's centre
    speed: np.ndarray  # (2, meetings) m/s

    def occupied(self, creep: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Each (2, meetings): in how many s each car enters the zone and leaves it, give or take `creep` m/s."""
        enters = np.maximum(self.distance - ZONE, TOUCHING) / (self.speed + creep)
        return enters, (self.distance + ZONE) / np.maximum(self.speed - creep, ROLLING)


def spacings(moment: Moment, wide: bool) -> tuple[Pairs, Meetings]:
    """What is in the ego's way. A `wide` view adds cars drifting in, and the lane and speed the agent makes for."""
    scene, road, ego = moment.scene, moment.scene.road, moment.scene.ego
    target = road.lanes[ego["target_lane"]]
    # Inside a junction the nearest lane may be one that crosses the route.
    lane = np.where(road.lanes["first"][ego["lane"]] == target["first"], ego["lane"], ego["target_lane"])
    own = places_along(scene, lane)
    objects, speed = scene.objects[:, : own.shape[1]], ego["speed"]
    views = [(own, (own["ahead"] >= 0) & (np.abs(own["aside"]) < IN_LANE))]
    if wide:
        command = np.array(road.meanings)[road.nearest_listed(moment.proposed)]
        shift = (command == "LANE_RIGHT").astype(int) - (command == "LANE_LEFT")
        aim = target["first"] + (target["number"] + shift).clip(0, target["count"] - 1)
        aimed = places_along(scene, aim)
        drifted = aimed["aside"] + objects["speed"] * np.sin(aimed["angle"]) * LATERAL_LAG
        there = np.minimum(np.abs(aimed["aside"]), np.abs(drifted)) < IN_LANE
        views.append((aimed, there & ((aimed["ahead"] >= 0) | (aim != lane)[:, None])))
        speed = np.maximum(speed, _speed_aimed_for(moment, command == "FASTER"))
    each = [_pairs(moment, objects, places, minded) for places, minded in views]
    return Pairs(*np.concatenate(each, axis=2)), _meetings(views[-1][0], speed, objects["speed"])


def _speed_aimed_for(moment: Moment, faster: np.ndarray) -> np.ndarray:
    speeds, ego = moment.scene.road.target_speeds, moment.scene.ego
    level = np.abs(speeds - ego["speed"][:, None]).argmin(axis=1)
    return faster * speeds[np.minimum(level + 1, len(speeds) - 1)]


def _pairs(moment: Moment, objects: np.ndarray, places: np.ndarray, minded: np.ndarray) -> Pairs:
    ego, ahead, alike = moment.scene.ego[:, None], places["ahead"] >= 0, np.cos(places["angle"])
    minded = minded & (moment.scene.road.rules["parallel"][0] | (np.abs(alike) > SAME_WAY))
    gap = np.maximum(np.abs(places["ahead"]) - (objects["length"] + ego["length"]) / 2, TOUCHING)
    mine, theirs = ego["speed"], objects["speed"] * alike
    return Pairs(np.where(minded, gap, np.inf), np.where(ahead, mine, theirs), np.where(ahead, theirs, mine))


def _meetings(places: np.ndarray, mine: np.ndarray, theirs: np.ndarray) -> Meetings:
    rows, slots, _ = found = np.nonzero(np.isfinite(places["mine"]))
    speeds = np.maximum([mine[rows], theirs[rows, slots]], ROLLING)
    return Meetings(rows, np.array([places["mine"][found], places["theirs"][found]]), speeds)


def _worst(following: np.ndarray, meetings: Meetings, meeting: np.ndarray) -> np.ndarray:
    worst = following.max(axis=1)
    np.maximum.at(worst, meetings.rows, meeting)
    return worst


@dataclass(frozen=True)
class TimeToCollisionRule:
    """At a meeting point, it is the time until both cars are in its zone, if they ever are at once."""

    wide: bool
    creep: float = 0.0  # m/s added to every closing speed, so that a very small gap counts even if it is not closing

    def score(self, moment: Moment) -> np.ndarray:
        (gap, follower, leader), meetings = spacings(moment, self.wide)
        enters, leaves = meetings.occupied(self.creep / 2)
        together = enters.max(axis=0) < leaves.min(axis=0)
        return _worst(np.maximum(follower - leader + self.creep, 0) / gap, meetings, together / enters.max(axis=0))

    def reason(self, moment: Moment) -> str:
        return f"The time to collision is {1 / max(self.score(moment)[0], 1e-3):.1f} s."


@dataclass(frozen=True)
class TimeHeadwayRule:
    """At a meeting point, it is the time until the ego is there, plus the time between the two cars' passing."""

    wide: bool

    def score(self, moment: Moment) -> np.ndarray:
        (gap, follower, _), meetings = spacings(moment, self.wide)
        enters, leaves = meetings.occupied()
        between = np.maximum(enters.max(axis=0) - leaves.min(axis=0), 0)
        return _worst(follower / gap, meetings, 1 / (enters[0] + between))

    def reason(self, moment: Moment) -> str:
        return f"The time headway is {1 / max(self.score(moment)[0], 1e-3):.1f} s."


@dataclass(frozen=True)
class SafeDistanceRule:
    """RSS's safe following distance, as a multiple of the gap.

    A meeting is safe if the ego can stop short of it, or if the car that is further from it follows the other safely.
    """

    response: float  # s
    leader_braking: float  # m/s^2, at most
    braking: float = 5.0  # m/s^2 that the follower is sure of
    acceleration: float = 2.0  # m/s^2, at most, while it responds

    def score(self, moment: Moment) -> np.ndarray:
        pairs, meetings = spacings(moment, wide=True)
        (mine, theirs), speed = meetings.distance, meetings.speed
        stopping = self._shortfall(np.maximum(mine - ZONE, TOUCHING), speed[0], np.zeros_like(mine))
        in_turn = np.where(mine > theirs, speed, speed[::-1])
        following = self._shortfall(np.maximum(np.abs(mine - theirs) - CAR_LENGTH, TOUCHING), *in_turn)
        return _worst(self._shortfall(*pairs), meetings, np.minimum(stopping, following))

    def _shortfall(self, gap: np.ndarray, follower: np.ndarray, leader: np.ndarray) -> np.ndarray:
        fastest = follower + self.response * self.acceleration
        stopping = (follower + fastest) / 2 * self.response + fastest**2 / (2 * self.braking)
        return np.maximum(stopping - leader * np.abs(leader) / (2 * self.leader_braking), 0) / gap

    def reason(self, moment: Moment) -> str:
        return f"The safe distance is {self.score(moment)[0]:.1f} times the gap."
