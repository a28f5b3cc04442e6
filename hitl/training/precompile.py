"""While a first run compiles the simulator and the look-ahead, another process compiles what later stages will need."""

import os
import subprocess
import sys
from functools import cache

import numpy as np

from hitl.core.parent import when_parent_ends
from hitl.envs.kernel.jit import THREADS, is_kept
from hitl.world_model.planning.lookahead import judge_actions


@cache
def precompile_meanwhile() -> subprocess.Popen[bytes] | None:
    """It only fills the cache, so nothing waits for it, and it ends with this process."""
    if THREADS == 1 or is_kept(judge_actions):
        return None
    command = [sys.executable, "-P", "-m", __name__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def rehearse() -> None:
    """Call the kernels on an empty road, in the order in which a run comes to them."""
    from hitl.agents.observer import PlainObserver
    from hitl.envs.compiled.simulator import make_task
    from hitl.envs.road import read_road
    from hitl.envs.scenario import Scenario
    from hitl.envs.scene import Scene
    from hitl.world_model.facts.moments import Moments
    from hitl.world_model.futures import Futures
    from hitl.world_model.language.rules import Condition
    from hitl.world_model.physics.driver_state import estimate_drivers
    from hitl.world_model.planning.imagination import Imagination
    from hitl.world_model.planning.model import PhysicsModel
    from hitl.world_model.planning.next_scene import next_scene
    from hitl.world_model.predictor.conditions import conditions_for
    from hitl.world_model.predictor.induction import Induction
    from hitl.world_model.predictor.judgements import Judgements
    from hitl.world_model.predictor.rule_lookahead import look_ahead
    from hitl.world_model.predictor.rulebook import Rulebook, Senses

    scenario, actions, model = Scenario("highway-fast-v0"), np.ones(2, np.int64), PhysicsModel()
    scene, book = Scene.empty(read_road(scenario.template), 2), Rulebook([(Condition("speed", 25.0),)])
    scene.ego["speed"], scene.ego["length"] = (20, 30), 5
    estimate_drivers(scene)
    moments = Moments.after(scene, next_scene(scene, actions, model), actions)
    book.breaches(moments)
    induction = Induction(Judgements.of_labels(moments, [False, True]), conditions_for(moments, Senses()))
    induction.committee(np.arange(2), np.random.default_rng(0), chains=1, generations=1)
    look_ahead(Futures(scene, actions[:, None], np.zeros((2, 1)), moments.facts[:, None], model), book)
    PlainObserver(scene.road, past=True).observe(scene)
    imagination = Imagination(model, make_task(scenario), scene, 2)
    imagination.reset({0: 0, 1: 1})
    imagination.step(actions)


if __name__ == "__main__":
    import gc

    gc.disable()  # collecting takes a fifth of the time of compiling
    when_parent_ends(lambda: os._exit(0))
    rehearse()
