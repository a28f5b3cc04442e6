"""A part that fails is named, and lets nothing through as safe."""

from types import SimpleNamespace as Part

import gymnasium as gym
import numpy as np
import pytest

import hitl


def broken(*_):
    raise RuntimeError("broken")


def nothing(*_):
    return None


def scoring(scores):
    return Part(score=lambda futures: hitl.Risk(scores(futures.actions.shape), lambda *_: ("other", "")))


def unsure(scene, actions):
    futures = hitl.PhysicsModel().predict(scene, actions)
    futures.collision[:] = np.nan
    return futures


def guarded(run, mode="self", **parts):
    env = hitl.load(run, **parts).guard(gym.make("highway-fast-v0"), mode)
    env.reset(seed=0)
    return env


@pytest.mark.parametrize(
    ("parts", "error", "message"),
    [
        ({"predictor": Part(score=broken)}, RuntimeError, "broken"),
        ({"predictor": Part(score=nothing)}, hitl.HitlError, r"score must return a hitl\.Risk"),
        ({"predictor": scoring(lambda shape: np.zeros(shape[0]))}, hitl.HitlError, r"not Risk\(score: \(1,\)"),
        ({"world_model": Part(predict=broken, forecast=broken)}, RuntimeError, "broken"),
        ({"world_model": Part(predict=nothing, forecast=nothing)}, hitl.HitlError, r"must return a hitl\.Futures"),
        ({"gate": Part(decide=broken)}, RuntimeError, "broken"),
        ({"gate": Part(decide=lambda risks, proposed: proposed)}, hitl.HitlError, r"must return a hitl\.Decision"),
        ({"gate": Part(decide=lambda _, proposed: hitl.Decision.keeping(proposed + 9))}, hitl.HitlError, "0 to 4"),
        ({"oracle": Part(act=broken)}, RuntimeError, "broken"),
        ({"oracle": Part(act=nothing)}, hitl.HitlError, "whole-number action"),
    ],
)
def test_a_failing_part_stops_the_step_before_any_action(quick_run, parts, error, message):
    env = guarded(quick_run, "joint", **parts)
    with pytest.raises(error, match=message):
        env.step(3)
    assert env.unwrapped.time == 0


@pytest.mark.parametrize("mode", ["self", "intervention", "joint"])
@pytest.mark.parametrize(
    "parts",
    [
        {"predictor": scoring(lambda shape: np.full(shape, np.nan))},
        {"predictor": scoring(lambda shape: np.full(shape, -np.inf))},
        {"world_model": Part(predict=unsure, forecast=hitl.PhysicsModel().forecast)},
    ],
)
def test_with_no_number_and_a_silent_oracle_the_car_slows_at_the_highest_risk(quick_run, mode, parts):
    told = guarded(quick_run, mode, oracle=Part(act=lambda scene: [-1] * len(scene)), **parts).step(3)[4]["hitl"]
    assert (told["risk"], told["executed"], told["actor"]) == (1, 4, "gate")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda sample: (sample, "bad"), r"must be a hitl\.Annotation"),
        (lambda sample: hitl.Annotation(sample, "awful"), "not good or bad"),
        (lambda sample: hitl.Annotation(sample, "bad", "other"), "The categories for sample"),
        (lambda sample: hitl.Annotation(sample, "bad", explanation=np.nan), "The explanation for sample"),
        (lambda sample: hitl.Annotation("another", "bad"), "no sample of this run"),
    ],
)
def test_a_labellers_slip_never_reaches_the_labels(own_run, answer, message):
    from hitl.training.labellers import gather_labels

    before = hitl.load(own_run).labels.labels()
    labeller = Part(submit=nothing, collect=lambda: [answer(before[0].sample_id)])
    with pytest.raises(hitl.HitlError, match=message):
        gather_labels(hitl.load(own_run, labeller=labeller))
    assert hitl.load(own_run).labels.labels() == before


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"gaet": Part()}, "Did you mean 'gate'"),
        ({"gate": Part()}, "has no method decide"),
        ({"simulator": lambda: None}, "is built with 2 arguments"),
        ({"demonstrator": type("Needy", (), {"__init__": lambda self, speed: None, "act": nothing})}, "'speed'"),
        ({"encoder": Part(embed=lambda texts: np.full((len(texts), 8), np.nan))}, "finite numbers"),
        ({"world_model": Part(predict=unsure, forecast=nothing)}, "forecast must return an array of poses"),
    ],
)
def test_an_unfit_part_is_named(tmp_path, tiny, parts, message):
    with pytest.raises(hitl.HitlError, match=message):
        hitl.train(tmp_path / "run", config=tiny, until="flag", **parts)
