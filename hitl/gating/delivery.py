"""Checking that the gate's action reaches the car, and that the car does with it what the gate expected."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorActionWrapper, VectorEnv, VectorWrapper

from hitl.core.errors import HitlError
from hitl.envs.ego_response import Moves, expected, fit_response
from hitl.envs.road import Road
from hitl.envs.scene import EGO, Scene
from hitl.envs.stock_ego import read_ego

OUTSIDE = "Put such a wrapper outside the guard: Wrapper(run.guard(env))."
# How far the car may end from where its fitted response puts it, in a decision of a second.
SPEED_TOLERANCE, SIDEWAYS_TOLERANCE, LENGTHWAYS_TOLERANCE = 2.5, 1.5, 3.0  # m/s, m and m
REMEMBERED = 200  # of an episode's moves


def require_plain_actions(env: gym.Env | VectorEnv) -> None:
    """Refuse wrappers that declare that they change actions. `delivering` catches the others."""
    while isinstance(env, gym.Wrapper | VectorWrapper):
        if isinstance(env, gym.ActionWrapper | VectorActionWrapper) or env.action_space != env.env.action_space:
            raise HitlError(f"{type(env).__name__} changes actions after the gate has judged them. {OUTSIDE}")
        env = env.env


@contextmanager
def delivering(env: gym.Env | VectorEnv, action: Any, then: Callable[..., None] | None = None) -> Iterator[None]:
    """Let `action`, and nothing else, reach the unwrapped environment exactly once.

    `then` is given the five results of that step, before any wrapper has changed them or restarted the episode.
    """
    stock: Any = env.unwrapped
    own, step, delivered = vars(stock).get("step"), stock.step, False

    def checked_step(arriving: Any) -> Any:
        nonlocal delivered
        if delivered:
            raise HitlError(f"A wrapper beneath the guard repeats actions, which the gate has not judged. {OUTSIDE}")
        if np.size(arriving) != np.size(action) or not np.allclose(np.ravel(arriving), np.ravel(action), atol=1e-6):
            raise HitlError(f"A wrapper beneath the guard changed the action {action} to {arriving}. {OUTSIDE}")
        delivered = True
        result = step(arriving)
        if then is not None:
            then(*result)
        return result

    stock.step = checked_step
    try:
        yield
    finally:
        del stock.step
        if own is not None:
            stock.step = own
    if not delivered:
        raise HitlError(f"A wrapper beneath the guard dropped the gate's action. {OUTSIDE}")


class EgoCheck:
    """Follows the ego through one episode. `road` has the response that it has shown so far."""

    def __init__(self, road: Road) -> None:
        self.road = road
        self._moves: list[Moves] = []

    def after_step(self, scene: Scene, action: int, vehicle: Any) -> None:
        """Learn from a weaker car, and refuse one that does something else than it was told."""
        if vehicle.crashed or vehicle.impact is not None:
            return
        move = Moves(scene.ego, np.array([action]), np.zeros(1, EGO))
        read_ego(vehicle, scene.road, move.after[0])
        road = scene.road
        if road.controls is None:
            self._moves = [*self._moves[-REMEMBERED:], move]
            _require_targets(road, move)
            if fit_response(road, move) != road.response:
                response = fit_response(road, Moves(*map(np.concatenate, zip(*self._moves, strict=True))))
                self.road = road = road.with_response(response)
        _require_pose(road, move, vehicle.MAX_SPEED)


def _require_targets(road: Road, move: Moves) -> None:
    ought, was, name = expected(road, move)[0], move.after[0], road.actions[move.actions[0]]
    lanes = road.lanes[[ought["target_lane"], was["target_lane"]]]
    other_lane = lanes["first"][0] == lanes["first"][1] and lanes["number"][0] != lanes["number"][1]
    if other_lane or abs(ought["target_speed"] - was["target_speed"]) > 1e-6:
        raise HitlError(
            f"After {name}, the car should aim for lane {lanes['number'][0]} at {ought['target_speed']:g} m/s, and it "
            f"aims for lane {lanes['number'][1]} at {was['target_speed']:g} m/s. The environment changes or ignores "
            "actions, so the gate cannot protect it."
        )


def _require_pose(road: Road, move: Moves, top_speed: float) -> None:
    ought, was = expected(road, move)[0], move.after[0]
    dx, dy, faster = was["x"] - ought["x"], was["y"] - ought["y"], was["speed"] - min(ought["speed"], top_speed)
    ahead, aside = dx * ought["cos"] + dy * ought["sin"], dy * ought["cos"] - dx * ought["sin"]
    scale = max(road.period, 0.5)
    errors = abs(faster) / SPEED_TOLERANCE, abs(aside) / SIDEWAYS_TOLERANCE, abs(ahead) / LENGTHWAYS_TOLERANCE
    if not max(errors) <= scale:
        raise HitlError(
            f"After {road.actions[move.actions[0]]}, the car is {ahead:+.1f} m along, {aside:+.1f} m across and "
            f"{faster:+.1f} m/s from what the gate expected. It is moved by something that the gate does not know, "
            "so the gate cannot protect it."
        )
