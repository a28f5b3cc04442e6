"""The zones that a precaution may have: where about a thing the car must not be, or must not be fast."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from hitl.envs.kernel.state import record
from hitl.envs.road import Road
from hitl.world_model.language.rules import Condition, Rule

LANES = (0, 1, 2, math.inf)  # apart, at most
BEHIND = ((0, 0), (0, 1), (10, 0), (20, 0), (35, 0), (50, 0))  # m, and decisions since it was passed
AHEAD = (0, 10, 20, 30, 45, 60, 80, 110)  # m
LIMITS = (1, 3, 5, 7, 9, 12, 14, 17, 19, 22, 24, 27, 29, 32, 36)  # m/s
# People object before the car is there: by so many seconds of the speed that it would have to lose.
ANTICIPATION = {0: 0.4, 2: 0.2, 4: 0.2, 6: 0.2}
AT_ANY_SPEED = 0.5  # the chance that a zone has no speed limit
HEEDED = 0.5  # of people's anticipation, that an enforced zone has. The gate looks ahead for the rest
SECOND_RULE = 0.15  # of what the first rule adds, that a second must
CORE = 0.7  # of its length
MARGIN = 3.0  # m at each end, since the gate only has a forecast
LIKELIEST = 300  # zones that a precaution is chosen from

# The car as it stands to one thing: lanes apart, m that the thing is ahead, and m/s. Conditions are 0 of each away.
APPROACH = record(lanes="f4", lead="f4", gaining="f4", speed="f4")
_ZONE = record(lanes="f4", behind="f4", just_passed="f4", ahead="f4", anticipation="f4", speed="f4")


class Zones(NamedTuple):
    table: np.ndarray  # _ZONE. A `speed` of -inf is no limit
    log_priors: np.ndarray
    period: float
    speeds: np.ndarray  # one between each two limits

    @staticmethod
    def on(road: Road, seen: np.ndarray) -> "Zones":
        """With each limit that the car can keep and can break, and with none. `seen` are speeds that it has had."""
        held = road.target_speeds if road.controls is None else np.zeros(1)
        low, high = min(held.min(), seen.min()), max(held.max(), seen.max())
        # A car that holds a speed, or is about to reach it, is as likely to be a little over a limit there as under.
        limits = [limit for limit in LIMITS if low < limit < high and np.abs(held - limit).min() > 1.5]
        speeds = {-math.inf: AT_ANY_SPEED} | {limit: (1 - AT_ANY_SPEED) / len(limits) for limit in limits}
        edges = np.array([low, *limits, high])
        shapes = list(itertools.product(LANES, BEHIND, AHEAD, ANTICIPATION, speeds))
        table = np.array([(lanes, *behind, *rest) for lanes, behind, *rest in shapes], _ZONE)
        priors = np.array([ANTICIPATION[seconds] * speeds[limit] for *_, seconds, limit in shapes])
        return Zones(table, np.log(priors / priors.sum()), road.period, (edges[1:] + edges[:-1]) / 2)

    def hold(self, approaches: np.ndarray) -> np.ndarray:
        """(approaches, zones): whether each is in each."""
        return _hold(self.table, approaches, self.period)

    def at_the_core(self, approaches: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """(approaches,): the chance of being well inside a zone. At its edges, people are not of one mind."""
        cores, shares = self._likeliest(chances)
        for name in ("behind", "ahead", "anticipation"):
            cores[name] *= CORE
        return _hold(cores, approaches, self.period) @ shares

    def _likeliest(self, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A copy of those zones, and the share of each."""
        rows = np.argsort(-chances)[:LIKELIEST]
        return self.table[rows], chances[rows] / chances[rows].sum()

    def covering(self, chances: np.ndarray, seen: np.ndarray, of_a_thing: bool, leaning: float) -> list[Rule]:
        """One or two zones for the places that the zones with these `chances` cover with a chance over `leaning`."""
        places, (heeded, shares) = _places(seen, self.speeds, of_a_thing), self._likeliest(chances)
        heeded["anticipation"] *= HEEDED
        heeded["just_passed"] = 1  # or a car could speed up as it passes
        worth = _hold(heeded, places, self.period) @ shares - leaning
        plain = np.flatnonzero((self.table["anticipation"] == 0) & (self.table["just_passed"] == 0))
        inside, chosen, least = _hold(self.table[plain], places, self.period), [], 0.0
        for _ in range(2):
            gains = worth.astype(np.float32) @ inside
            # Of zones that are alike where the car has been, the last is the widest.
            best = np.flatnonzero(gains >= gains.max() - 1e-4)[-1]
            if gains[best] <= least:
                break
            chosen.append(_conditions(self.table[plain[best]], of_a_thing))
            worth[inside[:, best]], least = 0, SECOND_RULE * gains[best]
        return [conditions for conditions in chosen if conditions]


def _hold(zones: np.ndarray, approaches: np.ndarray, period: float) -> np.ndarray:
    lanes, lead, gaining, speed = (approaches[name][:, None] for name in ("lanes", "lead", "gaining", "speed"))
    reach = zones["ahead"] + zones["anticipation"] * np.minimum(gaining.clip(0), speed - zones["speed"])
    back = np.maximum(zones["behind"], zones["just_passed"] * gaining * period)
    return (lanes <= zones["lanes"]) & (speed > zones["speed"]) & (lead <= reach) & (lead >= -back)


def _places(seen: np.ndarray, speeds: np.ndarray, of_a_thing: bool) -> np.ndarray:
    """Approaches that are spread evenly, over these speeds and the lanes that were seen."""
    leads = np.arange(2.5 - BEHIND[-1][0], AHEAD[-1], 5) if of_a_thing else [0.0]
    its_speed = np.median(seen["speed"] - seen["gaining"])
    each = itertools.product(np.unique(seen["lanes"]), leads, speeds)
    return np.array([(lanes, lead, (speed - its_speed) * of_a_thing, speed) for lanes, lead, speed in each], APPROACH)


def _conditions(zone: np.void, of_a_thing: bool) -> Rule:
    found = [Condition("speed", float(zone["speed"]))] if zone["speed"] > -math.inf else []
    if of_a_thing:
        found.append(Condition("its_lead", -float(zone["behind"]) - MARGIN, float(zone["ahead"]) + MARGIN))
    if of_a_thing and zone["lanes"] < math.inf:
        found.append(Condition("lanes_apart", high=float(zone["lanes"]) + 1))
    return tuple(found)
