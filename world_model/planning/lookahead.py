"""Judging candidate actions over sampled worlds. The physics and the learned model differ in who moves the traffic."""

import math
from dataclasses import dataclass

import numpy as np

from hitl.envs.kernel.drivers import obey
from hitl.envs.kernel.jit import Record, Records, kernel, part, spread
from hitl.envs.kernel.state import COMMANDS, DIRECT, IDM
from hitl.envs.road import Road
from hitl.envs.scene import MAX_OBJECTS, Scene
from hitl.world_model.facts.measures import FACTS, measure
from hitl.world_model.physics.driver_sampling import guess_intentions, strangeness
from hitl.world_model.physics.driver_state import evidence_of
from hitl.world_model.physics.lane_change_timers import replay, replay_space, set_timers
from hitl.world_model.planning.search import LIMITS, descend, least_danger, play, workspace
from hitl.world_model.reconstruction import place, scene_key


@dataclass(frozen=True)
class Lookahead:
    """How hard to look."""

    samples: int = 8  # worlds a decision; the first is the likeliest
    horizon: float = 6.0  # s
    budget: int = 80  # moves that one search may try, shared among its first moves
    margin_length: float = 1.0  # m
    margin_width: float = 0.35  # m
    seed: int = 0

    def limits(self, road: Road) -> np.ndarray:
        """(1,) LIMITS. Later actions are held for about a second, however often the ego decides."""
        decisions = max(1, round(1 / road.period))
        depth = max(2, round(self.horizon / (decisions * road.period)))
        allowed = [command in road.meanings for command in COMMANDS]
        hold, budget = decisions * road.rules["ticks"][0], self.budget // len(COMMANDS)
        return np.array([(depth, budget, hold, self.margin_length, self.margin_width, allowed)], LIMITS)


@part
def begin(road: Records, evidence: Record, horizon: float, draw: Record, tracks: Records, stack: Records) -> None:
    """Fill one sample's world at level 0 of the stack from `evidence`, (EGO, OBJECTs, CLUEs)."""
    (lanes, rules), moment = road, evidence[:2]
    world, cars = stack[0][0, draw[1]], stack[1][0, draw[1]]
    place(lanes, rules, moment, horizon, world, cars)
    cars[0].crashed = False  # the search starts from a whole car, whatever it is asked
    if len(tracks) == 0:
        strange = strangeness(lanes, moment[1], stack[0][0, 0], stack[1][0, 0]) if draw[1] else 0.0
        guess_intentions(road, evidence, draw, strange, world, cars)
    for index in range(world.count if len(tracks) else 0):
        if cars[index].kind == IDM:
            cars[index].kind = DIRECT


@part
def _sample_worlds(
    road: Records, limits: Record, evidence: Record, key: int, tracks: Records, stack: Records, replays: Records
) -> None:
    """Fill level 0 of the stack. Facts and forecasts come from sample 0, so it leaves no vehicle out."""
    (lanes, rules), (worlds, cars, dangers, _), moment = road, stack, evidence[:2]
    samples, horizon = dangers.shape[1], limits.depth * limits.hold * rules.dt
    for sample in range(samples):
        begin(road, evidence, horizon if sample else math.inf, (key, sample, samples), tracks[sample], stack)
    if rules.parallel and moment[0].time > 0 and tracks.shape[1] == 0:
        replay(road, moment, stack, replays)
        strange = strangeness(lanes, moment[1], worlds[0, 0], cars[0, 0])
        for sample in range(samples):
            set_timers(replays, (key, sample, samples), strange, worlds[0, sample], cars[0, sample])


@kernel
def _judge(given: Records, scene: Records, actions: Records, tracks: Records, stack: Records, out: Records) -> None:
    lanes, rules, limits, seed = given[0], given[1][0], given[2][0], given[3]
    road, (worlds, cars, _, _), (dangers, facts, aims, replays) = (lanes, rules), stack, out
    samples = dangers.shape[2]
    for row in range(len(actions)):
        ego = scene[0][row]
        _sample_worlds(
            road, limits, (ego, scene[1][row], scene[2][row]), scene_key(ego, seed), tracks[row], stack, replays
        )
        for k in range(actions.shape[1]):
            command = rules.command[actions[row, k]] + 0
            cars[1, 0, 0] = cars[0, 0, 0]
            obey(lanes, rules, cars[1, 0, 0], command)
            aims[k, 0], aims[k, 1], twin = cars[1, 0, 0].target_lane, cars[1, 0, 0].target_speed, 0
            while aims[twin, 0] != aims[k, 0] or aims[twin, 1] != aims[k, 1]:
                twin += 1
            if twin < k and not rules.continuous:  # such as LANE_LEFT in the leftmost lane, which is IDLE
                facts[row, k] = facts[row, twin]
                for sample in range(samples):
                    dangers[row, k, sample] = dangers[row, twin, sample]
                continue
            descend(road, limits, tracks[row], stack, (0, command), math.inf)
            measure(lanes, rules, ego, worlds[1, 0], cars[1, 0], facts[row, k])
            least_danger(road, limits, tracks[row], stack, dangers[row, k])


@kernel
def _forecast(given: Records, scene: Records, plans: Records, tracks: Records, stack: Records, out: Records) -> None:
    lanes, rules, limits = given[0], given[1][0], given[2][0]
    world, cars, (poses, replays) = stack[0][0, 0], stack[1][0, 0], out
    for row in range(len(plans)):
        evidence, key = (scene[0][row], scene[1][row], scene[2][row]), scene_key(scene[0][row], given[3])
        _sample_worlds((lanes, rules), limits, evidence, key, tracks[row], stack, replays)
        for step in range(plans.shape[1] + 1):
            if step:
                obey(lanes, rules, cars[0], rules.command[plans[row, step - 1]])
                play((lanes, rules), limits, tracks[row, 0], world, cars, rules.ticks)
            for index in range(world.count):
                car, pose = cars[index], poses[row, step, cars[index].id + 1]
                pose[0], pose[1], pose[2], pose[3] = car.x, car.y, car.heading, car.speed


def _prepare(scene: Scene, actions: np.ndarray, effort: Lookahead, tracks: np.ndarray | None) -> Records:
    actions = np.ascontiguousarray(actions, np.int64)
    if len(actions) != len(scene) or ((actions < 0) | (actions >= len(scene.road.actions))).any():
        raise ValueError(f"Expected a row of actions below {len(scene.road.actions)} for each moment, got {actions}.")
    if tracks is None:
        tracks = np.empty((len(scene), effort.samples, 0, MAX_OBJECTS, 2), np.float32)
    limits = effort.limits(scene.road)
    given = scene.road.lanes, scene.road.rules, limits, effort.seed
    return given, actions, np.ascontiguousarray(tracks, np.float32), int(limits["depth"][0])


def judge_actions(
    scene: Scene, actions: np.ndarray, effort: Lookahead, tracks: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The least danger after each action in each sampled world, (batch, candidates, samples), and the FACTS.

    With `tracks`, (batch, samples, decisions + 1, MAX_OBJECTS, 2), other vehicles follow those waypoints.
    """
    given, actions, paths, depth = _prepare(scene, actions, effort, tracks)
    dangers, facts = np.zeros((*actions.shape, paths.shape[1])), np.zeros(actions.shape, FACTS)

    def work(rows: slice) -> None:
        out = dangers[rows], facts[rows], np.empty((actions.shape[1], 2)), replay_space()
        stack = workspace(depth, paths.shape[1])
        _judge(given, evidence_of(scene[rows]), actions[rows], paths[rows], stack, out)

    spread(work, len(scene), grain=4)
    return dangers, facts


def forecast_poses(scene: Scene, plans: np.ndarray, tracks: np.ndarray | None = None, seed: int = 0) -> np.ndarray:
    """`WorldModel.forecast`, along the first sample of `tracks` if given."""
    given, plans, paths, depth = _prepare(scene, plans, Lookahead(seed=seed), tracks)
    poses = np.full((len(scene), plans.shape[1] + 1, 1 + MAX_OBJECTS, 4), np.nan, np.float32)
    _forecast(given, evidence_of(scene), plans, paths, workspace(depth, 1), (poses, replay_space()))
    return poses
