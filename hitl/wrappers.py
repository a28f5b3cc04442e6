"""The wrappers as Gymnasium's specs name them. Exported datasets hold such specs, so these names stay here."""

from typing import Any

import gymnasium as gym

from hitl.agents.observation import Interface
from hitl.gating import wrappers
from hitl.gating.gates import Mode
from hitl.gating.wrappers import Observe as Observe
from hitl.storage.guarded_driving import GuardedDriving
from hitl.storage.run import StoredRun


class GuardedByRun(wrappers.Guard, gym.utils.RecordConstructorArgs):
    """`run.guard(env)`, in a form that `gym.make(env.spec)` can build again."""

    def __init__(
        self,
        env: gym.Env,
        path: str,
        mode: Mode,
        trust: bool,
        parts: dict[str, Any],
        reasons: bool = True,
        record: bool = False,
    ) -> None:
        # Without `record`: a spec travels in datasets, and whoever opens one must not write to the run.
        gym.utils.RecordConstructorArgs.__init__(
            self, path=path, mode=mode, trust=trust, parts=parts, reasons=reasons, _disable_deepcopy=True
        )
        run = StoredRun.at(path, trust=trust, **parts)
        wrappers.Guard.__init__(self, env, run.shields(mode), reasons, GuardedDriving(run) if record else None)


class ObservedByRun(Observe):
    """`run.observe(env)`, likewise."""

    def __init__(self, env: gym.Env, path: str, trust: bool, parts: dict[str, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, path=path, trust=trust, parts=parts, _disable_deepcopy=True)
        run = StoredRun.at(path, trust=trust, **parts)
        super().__init__(env, Interface.of(run.scenario.road), run.latest_agent())
