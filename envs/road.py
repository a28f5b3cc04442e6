"""The road map and the ego's controls, read from a highway-env environment into plain data."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from highway_env.envs.common.action import ContinuousAction, DiscreteAction, DiscreteMetaAction
from highway_env.envs.exit_env import ExitEnv
from highway_env.envs.intersection_env import IntersectionEnv
from highway_env.envs.two_way_env import TwoWayEnv
from highway_env.road.regulation import RegulatedRoad

from hitl.core.errors import HitlError
from hitl.envs.controls import Controls, spelled
from hitl.envs.goals import ends_at_goal, goals_of
from hitl.envs.kernel.drivers import HEADING_LAG, LATERAL_LAG, SPEED_LAG
from hitl.envs.kernel.overlaps import find_overlaps
from hitl.envs.kernel.state import (
    CAR_LENGTH,
    CIRCULAR,
    COMMANDS,
    FIRST_SETTING,
    LANE,
    MAX_LINKS,
    MAX_SPEED,
    MAX_TARGET_SPEEDS,
    RESPONSE_FIELDS,
    RULES,
    SINE,
    STRAIGHT,
)
from hitl.envs.render.clips import Marking


@dataclass(frozen=True)
class Driver:
    """The constants of IDM and MOBIL. The defaults are highway-env's."""

    comfort_acceleration: float = 3.0  # m/s^2
    comfort_braking: float = 5.0  # m/s^2
    jam_distance: float = 10.0  # m, centre to centre
    time_gap: float = 1.5  # s
    change_gain: float = 0.2  # m/s^2


@dataclass(frozen=True)
class Response:
    """How the ego answers a meta-action. The defaults are highway-env's."""

    speed_gain: float = 1 / SPEED_LAG  # 1/s
    max_acceleration: float = math.inf  # m/s^2
    max_braking: float = math.inf  # m/s^2
    lateral_gain: float = 1 / LATERAL_LAG  # 1/s
    heading_gain: float = 1 / HEADING_LAG  # 1/s
    max_lateral_speed: float = math.inf  # m/s


@dataclass(frozen=True, eq=False)
class Road:
    """Everything about an episode that is public and does not move."""

    lanes: np.ndarray  # (lanes,) LANE
    rules: np.ndarray  # (1,) RULES
    names: tuple[tuple[str, str, int], ...]  # highway-env's index of each lane
    actions: tuple[str, ...]  # the name of each listed action; indexed by any other, it names that too
    markings: tuple[Marking, ...]
    controls: Controls | None = None  # what each action sets, where actions are continuous

    @cached_property
    def period(self) -> float:
        """Seconds between decisions."""
        return float(self.rules["dt"][0] * self.rules["ticks"][0])

    @cached_property
    def target_speeds(self) -> np.ndarray:
        return self.rules["target_speeds"][0, : self.rules["speeds"][0]]

    @cached_property
    def index(self) -> dict[tuple[str, str, int], int]:
        return {name: number for number, name in enumerate(self.names)}

    @cached_property
    def has_goal(self) -> bool:
        """Whether the task is to get somewhere. If not, it is to last."""
        return bool(np.isfinite(self.lanes["goal"]).any())

    @cached_property
    def lanes_from_goal(self) -> np.ndarray:
        """(lanes,): lane changes to the right that a goal beside the road still takes. NaN once it is missed."""
        lanes = self.lanes
        goals = lanes[np.isfinite(lanes["goal"])]
        beside = [goal for goal in goals if (goals["first"] == goal["first"]).sum() < goal["count"]]
        if not beside:
            return np.zeros(len(lanes))
        upstream = lanes["first"] == beside[0]["first"]
        for _ in lanes:
            upstream |= np.isin(lanes["end_node"], lanes["start_node"][upstream])
        changes = np.where(upstream, beside[0]["number"] - lanes["number"], np.nan)
        return np.where(np.isfinite(lanes["goal"]), 0.0, changes)

    @cached_property
    def meanings(self) -> tuple[str, ...]:
        """The meta-action that each listed action is, or is most like."""
        return self.actions if self.controls is None else self.controls.meanings()

    def checked(self, actions: np.ndarray, count: int, lowest: int = 0) -> np.ndarray:
        """`count` actions as int64, or an error: kernels check no index, and a plug-in may slip.

        Continuous ones may also be given as highway-env takes them, (count, 1 or 2).
        """
        given, top = np.asarray(actions), len(self.actions) - 1
        if self.controls is not None and given.ndim == 2 and len(given) == count:
            return self.controls.from_vectors(given)
        if given.shape == (count,) and given.dtype.kind in "iu" and self.has_actions(given, lowest):
            return given.astype(np.int64)
        vectors = "" if self.controls is None else f" or an array of shape {(count, self.controls.size)}"
        raise HitlError(f"Expected {count} whole-number action(s) from 0 to {top}{vectors}, got {actions!r}.")

    def has_actions(self, actions: np.ndarray, lowest: int = 0) -> bool:
        """Whether each of these whole numbers is an action here."""
        valid = (actions >= lowest) & (actions < len(self.actions))
        if self.controls is not None:
            valid |= actions.astype(np.int64) >= FIRST_SETTING
        return bool(valid.all())

    def nearest_listed(self, actions: np.ndarray) -> np.ndarray:
        """Each action's place in `actions`, or that of the one most like it."""
        return actions if self.controls is None else self.controls.nearest(actions)

    def to_stock(self, action: int) -> Any:
        """An action as highway-env takes it."""
        return int(action) if self.controls is None else self.controls.to_vectors(np.asarray(action))

    def with_controls(self, controls: Controls) -> "Road":
        """The same road with continuous actions."""
        rules = self.rules.copy()
        rules["continuous"], rules["control_ranges"], rules["pilot_ranges"] = True, controls.ranges, controls.reach
        rules["command"][0, : len(controls.settings)] = spelled(controls.settings)
        return replace(self, rules=rules, actions=controls.names(), controls=controls)

    @cached_property
    def response(self) -> Response:
        return Response(**{name: self.rules[name].item() for name in RESPONSE_FIELDS})

    def with_driver(self, driver: Driver) -> "Road":
        """The same road with another typical driver."""
        return self._with_rules(asdict(driver))

    def with_response(self, response: Response) -> "Road":
        """The same road with an ego that responds otherwise."""
        return self._with_rules(asdict(response))

    def _with_rules(self, changed: dict[str, Any]) -> "Road":
        rules = self.rules.copy()
        for name, value in changed.items():
            rules[name] = value
        return replace(self, rules=rules)


def read_road(env: Any) -> Road:
    """Read the map, frequencies and action set of an unwrapped highway-env environment."""
    stock = env.road.network.lanes_dict()
    names = tuple(stock)
    lanes = np.zeros(len(names), LANE)
    for lane, source in zip(lanes, stock.values(), strict=True):
        _read_shape(lane, source)
    _connect(lanes, names, env.config["neighbour_vehicles_connected_lanes"])
    actions, rules = _read_controls(env)
    along_x = (lanes["shape"] == STRAIGHT) & (lanes["heading"] == 0) & (lanes["x"] == lanes["x"][0])
    spaced = np.diff(lanes["y"]) >= lanes["width"][1:] - 1e-9
    rules["parallel"] = along_x.all() and spaced.all() and (lanes["first"] == 0).all()
    if not rules["parallel"]:
        find_overlaps(lanes)
    rules["right_of_way"] = isinstance(env.road, RegulatedRoad)
    goals, rules["ends_at_goal"] = goals_of(env), ends_at_goal(env)
    lanes["goal"] = [goals.get(name, goals.get(name[:2], math.inf)) for name in names]
    markings = tuple(marking for source in stock.values() for marking in _markings(source))
    road = Road(lanes, rules, names, actions, markings).with_driver(local_driver(env, Driver()))
    road = road.with_response(Response())
    if actions:
        return road
    fastest = min(lanes["speed_limit"].max(), MAX_SPEED)
    return road.with_controls(Controls.read(env.action_type, fastest * road.period))


def local_driver(env: Any, driver: Driver) -> Driver:
    """`driver` as an environment changes it: traffic at an intersection is brisker and queues closer.

    At the exit and on the two-way road, it keeps to its lanes.
    """
    if isinstance(env, ExitEnv | TwoWayEnv):
        return replace(driver, change_gain=math.inf)
    if isinstance(env, IntersectionEnv):
        return replace(driver, jam_distance=7.0, comfort_acceleration=6.0, comfort_braking=3.0)
    return driver


def ticks_per_decision(config: dict[str, Any]) -> int:
    """Rounded down, as highway-env rounds it. Its clock still advances by 1 / policy_frequency."""
    simulation, policy = config["simulation_frequency"], config["policy_frequency"]
    if not 0 < policy <= simulation:
        raise HitlError(
            f"With policy_frequency = {policy} and simulation_frequency = {simulation}, highway-env simulates nothing "
            "between two decisions. simulation_frequency must be at least policy_frequency."
        )
    return int(simulation // policy)


def _read_controls(env: Any) -> tuple[tuple[str, ...], np.ndarray]:
    controls = env.action_type
    continuous = isinstance(controls, ContinuousAction) and not isinstance(controls, DiscreteAction)
    if not continuous and not isinstance(controls, DiscreteMetaAction):
        kind = type(controls).__name__
        raise HitlError(f"The gate needs the action type DiscreteMetaAction or ContinuousAction, not {kind}.")
    speeds = np.linspace(0, MAX_SPEED, 5) if continuous else np.asarray(controls.target_speeds, float)
    if not 2 <= len(speeds) <= MAX_TARGET_SPEEDS or not (np.isfinite(speeds).all() and (np.diff(speeds) > 0).all()):
        raise HitlError(f"target_speeds must be 2 to {MAX_TARGET_SPEEDS} rising speeds, not {speeds.tolist()}.")
    actions = () if continuous else tuple(controls.actions.values())  # `with_controls` adds continuous ones
    if strange := set(actions) - set(COMMANDS):
        raise HitlError(f"The gate knows the meta-actions {', '.join(COMMANDS)}, and not {strange.pop()}.")
    rules = np.zeros(1, RULES)
    rules["dt"] = 1 / env.config["simulation_frequency"]
    rules["ticks"] = ticks_per_decision(env.config)
    rules["speeds"] = len(speeds)
    rules["target_speeds"][0, : len(speeds)] = speeds
    rules["command"][0, : len(actions)] = [COMMANDS.index(name) for name in actions]
    return actions, rules


def _read_shape(lane: np.void, source: Any) -> None:
    lane["length"], lane["width"] = source.length, source.width_at(0)
    lane["speed_limit"] = math.inf if source.speed_limit is None else source.speed_limit
    lane["priority"], lane["forbidden"] = source.priority, source.forbidden
    if hasattr(source, "radius"):
        lane["shape"], lane["radius"], lane["phase"] = CIRCULAR, source.radius, source.start_phase
        (lane["x"], lane["y"]), lane["turn"] = source.center, source.direction
        middle = source.start_phase + source.direction * source.length / 2 / source.radius
        lane["cos"], lane["sin"] = math.cos(middle), math.sin(middle)
        lane["sector"] = math.cos(min((source.length / 2 + CAR_LENGTH) / source.radius + 1e-6, math.pi))
    elif hasattr(source, "start"):
        (lane["x"], lane["y"]), (lane["cos"], lane["sin"]) = source.start, source.direction
        lane["heading"] = source.heading
        if hasattr(source, "amplitude"):
            lane["shape"], lane["phase"] = SINE, source.phase
            lane["amplitude"], lane["pulsation"] = source.amplitude, source.pulsation
    else:
        raise HitlError(f"Lanes must be straight, sine or circular; this road has a {type(source).__name__}.")


def _connect(lanes: np.ndarray, names: tuple[tuple[str, str, int], ...], linked: bool) -> None:
    nodes = list(dict.fromkeys(node for name in names for node in name[:2]))
    roads: dict[tuple[str, str], list[int]] = {}
    for index, (start, end, _) in enumerate(names):
        roads.setdefault((start, end), []).append(index)
    for index, (start, end, number) in enumerate(names):
        lane = lanes[index]
        lane["start_node"], lane["end_node"] = nodes.index(start), nodes.index(end)
        lane["first"], lane["number"], lane["count"] = index - number, number, len(roads[start, end])
        after = [road for (node, _), road in roads.items() if node == end]
        before = [road for (_, node), road in roads.items() if node == start]
        if 1 + len(after) + len(before) > MAX_LINKS:
            raise HitlError(f"At most {MAX_LINKS - 1} roads may join one road; more join {start}-{end}.")
        joined = after + before if linked else []
        links = [index] + [road[number if number < len(road) else 0] for road in joined]
        offsets = [0.0] + [lane["length"]] * len(after) + [-lanes["length"][k] for k in links[1 + len(after) :]]
        lane["exits"], lane["links"] = len(after), len(links)
        lane["exit"][: len(after)] = [road[0] for road in after]
        lane["link"][: len(links)], lane["link_offset"][: len(links)] = links, offsets[: len(links)]


def _markings(source: Any) -> list[Marking]:
    straight = type(source).__name__ == "StraightLane"
    stations = np.linspace(0, source.length, 2 if straight else int(source.length / 2) + 2)
    return [
        Marking(np.array([source.position(s, side * source.width_at(s) / 2) for s in stations]), striped=line == 1)
        for side, line in zip((-1, 1), source.line_types or (), strict=False)
        if line
    ]
