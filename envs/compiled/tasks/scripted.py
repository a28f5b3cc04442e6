"""Tasks that start from a fixed list of vehicles, each jittered: merge, roundabout, two-way and u-turn."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from hitl.envs.compiled.tasks.routes import plan_routes, send
from hitl.envs.compiled.tasks.task import CompiledTask, linear_gains, randomise_behaviour, rescale
from hitl.envs.kernel.jit import Record, Records, kernel, part
from hitl.envs.kernel.lanes import heading_at, position
from hitl.envs.kernel.neighbours import rerank
from hitl.envs.kernel.random import integer, normal, uniform
from hitl.envs.kernel.state import COMMANDED, OBSTACLE, record
from hitl.envs.kernel.traffic import add, clear
from hitl.envs.road import Road
from hitl.envs.simulator import Outcome

EXACT, UNIFORM, NORMAL = range(3)
START = record(along="f8", speed="f8", along_spread="f8", speed_spread="f8", target_speed="f8", gains="5f8", kind="i4",
               lane="i4", lanes="i4", jitter="i4", destination="i4", destinations="i4", randomised="?",
               changes_lanes="?")  # fmt: skip


@dataclass(frozen=True)
class Start:
    """How one vehicle enters an episode."""

    lane: tuple[str, str, int]
    along: float
    speed: float
    kind: int | None = None  # None for the scenario's traffic
    jitter: int = EXACT
    spreads: tuple[float, float] = (2.0, 2.0)  # of `along` and `speed`
    lanes: int = 1  # it starts in one of this many lanes, from `lane` rightwards
    destinations: tuple[str, ...] = ()  # it heads for one of these nodes
    target_speed: float | None = None
    randomised: bool = False
    changes_lanes: bool = True


@part
def _jitter(world: Record, kind: int, spread: float) -> float:
    if kind == EXACT:
        return 0.0
    return uniform(world, -spread, spread) if kind == UNIFORM else normal(world) * spread


@kernel
def _spawn(
    lanes: Records,
    all_rules: Records,
    starts: Records,
    routes: Records,
    worlds: Records,
    cars: Records,
    chosen: Records,
) -> None:
    rules = all_rules[0]
    for row in range(len(worlds)):
        if not chosen[row]:
            continue
        world = worlds[row]
        clear(world)
        for start in starts:
            lane = lanes[start.lane + integer(world, start.lanes)]
            along = start.along + _jitter(world, start.jitter, start.along_spread)
            speed = start.speed + _jitter(world, start.jitter, start.speed_spread)
            x, y = position(lane, along, 0.0)
            car = add(lanes, rules, world, cars[row], start.kind, (x, y, heading_at(lane, along), speed))
            car.changes_lanes, car.target_speed = start.changes_lanes, start.target_speed or car.target_speed
            for k in range(len(start.gains)):
                car.gains[k] = start.gains[k]
            if start.destinations:
                send(lanes, routes, car, start.destination + integer(world, start.destinations))
            if start.randomised:
                randomise_behaviour(world, car)
        rerank(cars[row], world.count)


class Scripted(CompiledTask):
    def __init__(self, config: dict[str, Any], road: Road) -> None:
        super().__init__(config, road)
        starts = self.starts()
        self._starts = np.zeros(len(starts), START)
        nodes: list[str] = []
        for row, start in zip(self._starts, starts, strict=True):
            for name in ("along", "speed", "jitter", "lanes", "randomised", "changes_lanes"):
                row[name] = getattr(start, name)
            row["kind"] = self.traffic_kind if start.kind is None else start.kind
            row["lane"], row["target_speed"] = road.index[start.lane], start.target_speed or 0.0
            row["along_spread"], row["speed_spread"] = start.spreads
            row["destination"], row["destinations"] = len(nodes), len(start.destinations)
            nodes += start.destinations
        self._starts["gains"] = linear_gains(config)
        self._routes = plan_routes(road, nodes)

    @abstractmethod
    def starts(self) -> list[Start]:
        """The vehicles in highway-env's order, obstacles last."""

    @property
    def capacity(self) -> int:
        return len(self._starts)

    def spawn(self, worlds: np.ndarray, cars: np.ndarray, chosen: np.ndarray) -> None:
        _spawn(self.road.lanes, self.road.rules, self._starts, self._routes, worlds, cars, chosen)


def _is_lane_change(actions: np.ndarray) -> np.ndarray:
    """By number, as highway-env has it, whatever those actions mean in the chosen action set."""
    return (actions == 0) | (actions == 2)


class Merge(Scripted):
    """The ego passes an on-ramp from which another car joins."""

    RAMP_END = ("b", "c", 2)

    def starts(self) -> list[Start]:
        return [
            Start(("a", "b", 1), 30, 30, COMMANDED),
            *(
                Start(("a", "b", 0), along, speed, jitter=UNIFORM, spreads=(5, 1), lanes=2)
                for along, speed in ((90, 29), (70, 31), (5, 31.5))
            ),
            Start(("j", "k", 0), 110, 20, target_speed=30),
            Start(self.RAMP_END, self.road.lanes["length"][self.road.index[self.RAMP_END]], 0, OBSTACLE),
        ]

    def judge(self, worlds: np.ndarray, cars: np.ndarray, actions: np.ndarray) -> Outcome:
        config, ego = self.config, self.status(worlds, cars)
        wanted = cars["target_speed"]
        present = np.arange(cars.shape[1]) < worlds["count"][:, None]
        merging = present & (cars["lane"] == self.road.index[self.RAMP_END]) & (wanted > 0)
        held_up = np.divide(wanted - cars["speed"], wanted, out=np.zeros(cars.shape), where=merging).sum(axis=1)
        reward = (
            config["collision_reward"] * ego["crashed"]
            + config["right_lane_reward"] * self.road.lanes["number"][ego["lane"]]
            + config["high_speed_reward"] * rescale(ego["speed"], *config["reward_speed_range"])
            + config["lane_change_reward"] * _is_lane_change(actions)
            + config["merging_speed_reward"] * held_up
        )
        worst = config["collision_reward"] + config["merging_speed_reward"]
        reward = rescale(reward, worst, config["high_speed_reward"] + config["right_lane_reward"])
        return self.outcome(worlds, ego, reward, ego["crashed"] | (ego["x"] > 370))


class Roundabout(Scripted):
    """The ego enters from the south and leaves to the north."""

    EXITS = ("exr", "sxr", "nxr")

    def starts(self) -> list[Start]:
        fixed = self.config["incoming_vehicle_destination"]
        traffic = (
            (("we", "sx", 1), 5, self.EXITS if fixed is None else (self.EXITS[fixed],)),
            (("we", "sx", 0), 20, self.EXITS),
            (("we", "sx", 0), -20, self.EXITS),
            (("eer", "ees", 0), 50, self.EXITS),
        )
        return [
            Start(("ser", "ses", 0), 125, 8, COMMANDED, destinations=("nxs",)),
            *(Start(lane, along, 16, jitter=NORMAL, destinations=to, randomised=True) for lane, along, to in traffic),
        ]

    def judge(self, worlds: np.ndarray, cars: np.ndarray, actions: np.ndarray) -> Outcome:
        config, ego = self.config, self.status(worlds, cars)
        reward = (
            config["collision_reward"] * ego["crashed"]
            + config["high_speed_reward"] * np.searchsorted(self.road.target_speeds, ego["target_speed"]) / 2
            + config["lane_change_reward"] * _is_lane_change(actions)
            + self.on_road_pay(ego)
        )
        if config["normalize_reward"]:
            reward = rescale(reward, config["collision_reward"], config["high_speed_reward"])
        return self.outcome(worlds, ego, reward * ego["on_road"], ego["crashed"])


class TwoWay(Scripted):
    """The only lane to overtake in carries oncoming traffic."""

    def starts(self) -> list[Start]:
        slow = [(("a", "b", 1), along, 24, (10, 2)) for along in (70, 110, 150)]
        oncoming = [(("b", "a", 0), along, 20, (10, 5)) for along in (200, 300)]
        return [
            Start(("a", "b", 1), 30, 30, COMMANDED),
            *(
                Start(lane, along, speed, jitter=NORMAL, spreads=spreads, changes_lanes=False)
                for lane, along, speed, spreads in slow + oncoming
            ),
        ]

    def judge(self, worlds: np.ndarray, cars: np.ndarray, actions: np.ndarray) -> Outcome:
        config, ego, speeds = self.config, self.status(worlds, cars), self.road.target_speeds
        reward = config["high_speed_reward"] * np.searchsorted(speeds, ego["target_speed"]) / (len(speeds) - 1)
        reward += config["left_lane_reward"] * (1 - ego["target_lane"])
        return self.outcome(worlds, ego, reward, ego["crashed"])


class UTurn(Scripted):
    """A hairpin bend with slow traffic in both lanes."""

    def starts(self) -> list[Start]:
        traffic = (
            (("a", "b", 0), 25, 13.5),
            (("a", "b", 1), 56, 14.5),
            (("b", "c", 1), 0.5, 4.5),
            (("b", "c", 0), 17.5, 5.5),
            (("c", "d", 0), 1, 3.5),
            (("c", "d", 1), 30, 5.5),
        )
        return [
            Start(("a", "b", 0), 0, 16, COMMANDED, destinations=("d",)),
            *(
                Start(lane, along, speed, jitter=NORMAL, destinations=("d",), randomised=k == 0)
                for k, (lane, along, speed) in enumerate(traffic)
            ),
        ]

    def judge(self, worlds: np.ndarray, cars: np.ndarray, actions: np.ndarray) -> Outcome:
        config, ego = self.config, self.status(worlds, cars)
        reward = (
            config["collision_reward"] * ego["crashed"]
            + config["left_lane_reward"] * self.road.lanes["number"][ego["lane"]]
            + config["high_speed_reward"] * rescale(ego["speed"], *config["reward_speed_range"]).clip(0, 1)
            + self.on_road_pay(ego)
        )
        if config["normalize_reward"]:
            best = config["high_speed_reward"] + config["left_lane_reward"]
            reward = rescale(reward, config["collision_reward"], best)
        return self.outcome(worlds, ego, reward * ego["on_road"], ego["crashed"])
