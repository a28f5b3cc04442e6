"""The guard and our agent's observation for `make_vec`'s environments, compiled or not."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from hitl.agents.observation import Interface
from hitl.agents.observer import Observer
from hitl.core.errors import HitlError
from hitl.envs.vector import CompiledVectorEnv, require_next_step_resets, reset_mask
from hitl.gating.delivery import delivering, require_plain_actions
from hitl.gating.driving_log import DrivingLog, Keeper
from hitl.gating.escorts import CompiledEscort, StockEscort
from hitl.gating.shields import TOLD, Ruling, Shields
from hitl.gating.wrappers import Observe


class _Wrapper(VectorWrapper):
    """Gymnasium's own passes on none of these methods."""

    def __init__(self, envs: VectorEnv) -> None:
        base = envs.unwrapped
        if not isinstance(base, CompiledVectorEnv | SyncVectorEnv):
            raise HitlError(
                f"The environments inside {type(base).__name__} cannot be read from here. Use hitl.make_vec, or wrap "
                "each environment before they are batched."
            )
        require_next_step_resets(envs)
        super().__init__(envs)
        self._base = base

    def call(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        return self._base.call(name, *args, **kwargs)

    def get_attr(self, name: str) -> tuple[Any, ...]:
        return self._base.get_attr(name)

    def set_attr(self, name: str, values: Any) -> None:
        self._base.set_attr(name, values)


class _StockEscorts:
    """`CompiledEscort`'s methods for environments that are stepped one by one."""

    def __init__(self, envs: SyncVectorEnv, shields: Shields, log: DrivingLog | None) -> None:
        self._envs = envs
        self._each = [StockEscort(env, shields, log, row) for row, env in enumerate(envs.envs)]

    def follow_resets(self) -> None:
        for escort in self._each:
            escort.follow_resets()

    def rule(self, actions: np.ndarray) -> list[Ruling]:
        # Its own record of what it will restart, since a copy kept here could let an action by unjudged.
        return [self._each[row].rule(actions[row]) for row in np.flatnonzero(~self._envs._autoreset_envs)]

    @contextmanager
    def delivering(self, actions: np.ndarray) -> Iterator[None]:
        with ExitStack() as stack:
            for row in np.flatnonzero(~self._envs._autoreset_envs):
                stack.enter_context(self._each[row].delivering(actions[row]))
            stack.enter_context(delivering(self._envs, actions))
            yield

    def finish(self, ruling: Ruling, terminated: np.ndarray, truncated: np.ndarray) -> np.ndarray:
        return self._each[ruling.rows[0]].finish(ruling, terminated, truncated)


class VectorGuard(_Wrapper):
    """`Guard` for a batch: `info["hitl"]` holds arrays, and `info["_hitl"]` is false where a step only restarted."""

    def __init__(self, envs: VectorEnv, shields: Shields, reasons: bool = False, keeper: Keeper | None = None) -> None:
        super().__init__(envs)
        require_plain_actions(envs)
        self._reasons, self._log = reasons, DrivingLog(keeper, self.num_envs, self) if keeper else None
        self._escort: CompiledEscort | _StockEscorts
        if isinstance(self._base, CompiledVectorEnv):
            self._escort = CompiledEscort(self._base, shields, self._log)
        else:
            self._escort = _StockEscorts(self._base, shields, self._log)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result = self.env.reset(seed=seed, options=options)
        if isinstance(self._escort, _StockEscorts):
            self._escort.follow_resets()
        return result

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        proposed, count = self._checked(actions), self.num_envs
        rulings, executed, judged = self._escort.rule(proposed), proposed.copy(), np.zeros(count, bool)
        told = {name: np.full(count, "" if kind is object else 0, kind) for name, kind in TOLD.items()}
        for ruling in rulings:
            judged[ruling.rows], executed[ruling.rows[ruling.overridden]] = True, ruling.replacements()
            for name, values in ruling.told(self._reasons).items():
                told[name][ruling.rows] = values
        with self._escort.delivering(executed):
            observations, rewards, terminated, truncated, info = self.env.step(executed.copy())
        cost = np.zeros(count)
        for ruling in rulings:
            cost[ruling.rows] = self._escort.finish(ruling, terminated[ruling.rows], truncated[ruling.rows])
        own = {"hitl": {"proposed": proposed, "executed": executed, **told}, "_hitl": judged}
        return observations, rewards, terminated, truncated, {"cost": cost, "_cost": judged.copy(), **info, **own}

    def close(self, **kwargs: Any) -> None:
        if self._log is not None:
            self._log.close()
        super().close(**kwargs)

    def _checked(self, actions: Any) -> np.ndarray:
        given, space = np.asarray(actions), self.action_space
        if given.shape != space.shape or given.dtype.kind not in "fiu":
            raise HitlError(f"Expected an action for each environment, of shape {space.shape}, got {actions!r}.")
        return given.astype(np.result_type(given, space.dtype))


class VectorObserve(_Wrapper):
    """`Observe` for a batch."""

    def __init__(self, envs: VectorEnv, interface: Interface, observer: Observer) -> None:
        super().__init__(envs)
        if isinstance(self._base, CompiledVectorEnv):
            scenario, self._sensor = self._base.scenario, self._base.sensor()
            interface.require(scenario.road, scenario.env_id)
        else:
            self._each = [Observe(env, interface, observer) for env in self._base.envs]
        self._observer, space = observer, observer.observation_space
        self.single_observation_space, self.observation_space = space, batch_space(space, self.num_envs)
        self._latest = np.zeros((self.num_envs, *space.shape), np.float32)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        rows = np.flatnonzero(reset_mask(options, self.num_envs))  # first, as Gymnasium takes it out of `options`
        _, info = self.env.reset(seed=seed, options=options)
        return self._observe(rows), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        _, rewards, terminated, truncated, info = self.env.step(actions)
        return self._observe(slice(None)), rewards, terminated, truncated, info

    def _observe(self, moved: np.ndarray | slice) -> np.ndarray:
        if isinstance(self._base, CompiledVectorEnv):
            self._latest[moved] = self._observer.observe(self._sensor.scene[moved])
        else:
            for row in np.arange(self.num_envs)[moved]:
                self._latest[row] = self._each[row].observation(None)
        return self._latest.copy()
