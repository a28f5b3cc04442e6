"""A run's plug-ins and settings count in takeover trials."""

from dataclasses import replace
from itertools import count
from types import SimpleNamespace as Part

import numpy as np
import pytest

import hitl
from hitl.envs.compiled.simulator import CompiledSimulator
from hitl.takeover.gates import NEVER_ASK, Trigger
from hitl.takeover.rule_catalogue import SWEPT
from hitl.takeover.rules.distances import TimeToCollisionRule
from hitl.takeover.rules.predicted_risk import DISCOUNT
from hitl.takeover.settings import HandBack, TakeoverSettings
from hitl.takeover.setup import make_setup
from hitl.takeover.simulation.plugin import Replayer
from hitl.takeover.trial import play_handovers, play_joint
from hitl.world_model.planning.model import PhysicsModel

SEEDS = list(range(8))
ALWAYS_ASK = Trigger(Part(score=lambda moment: np.ones(len(moment.scene))), 0.5, 0.5)


class Braking:
    def decide(self, risks, proposed):
        return hitl.Decision.keeping(np.full(len(proposed), risks.scene.road.actions.index("SLOWER")))


class Short(CompiledSimulator):
    """Every episode ends in a crash after five decisions."""

    def step(self, actions):
        outcome, over = super().step(actions), self.scene.ego["time"] >= 5
        return replace(outcome, crashed=outcome.crashed | over, terminated=outcome.terminated | over)


def speed(log):
    return log["metres"].sum() / log["seconds"].sum()


@pytest.mark.parametrize("no_answer_rate", [0, 1])
def test_a_gate_plugin_has_the_last_word_in_joint_execution_and_alone(quick_run, no_answer_rate):
    settings = TakeoverSettings(hazards={}, person={"no_answer_rate": no_answer_rate})
    ours, own = (make_setup(hitl.load(quick_run, gate=gate), settings) for gate in (None, Braking()))
    assert speed(play_joint(own, SEEDS[:2])) < 12 < 19 < speed(play_joint(ours, SEEDS[:2]))


def test_a_gate_plugin_drives_while_a_request_is_open(quick_run):
    setup = make_setup(hitl.load(quick_run, gate=Braking()), TakeoverSettings(hazards={}, person={"no_answer_rate": 1}))
    waiting, alone = play_handovers(setup, [ALWAYS_ASK, NEVER_ASK], HandBack(), SEEDS[:2])
    assert speed(waiting) < 12 < 19 < speed(alone)


def test_a_simulator_plugin_plays_every_episode(quick_run, tmp_path):
    run = hitl.load(quick_run, simulator=Short)
    result = run.takeover(tmp_path, episodes=3, policies=["always", "joint"])
    points = [point for policy in (*result["policies"], result["gate_alone"]) for point in policy["points"]]
    assert {point["crash_rate"] for point in points} == {1} and result["backend"] == "plugin"
    assert result["calibration"]["unsafe_episodes"] == result["calibration"]["episodes"]
    with pytest.raises(hitl.HitlError, match="a simulator of your own"):
        run.takeover(hazards={"debris": 1})


def test_replaying_a_plugin_gives_what_copying_worlds_gives(quick_run):
    person = {"reaction": "instant", "error_rate": 0, "no_answer_rate": 0}
    setup = make_setup(hitl.load(quick_run), TakeoverSettings(hazards={"stalled_car": 3}, person=person))
    own = replace(setup, replayer=Replayer(lambda rows: CompiledSimulator(setup.scenario, rows)))
    triggers = [NEVER_ASK, *(Trigger(TimeToCollisionRule(True), level, level) for level in (0.2, 0.4))]
    copied, replayed = (play_handovers(each, triggers, HandBack(), SEEDS) for each in (setup, own))
    assert copied["warnings"].any() and copied["crashed"].any()
    for name in ("crashed", "missed", "requests", "switches"):
        assert replayed[name].tolist() == copied[name].tolist(), name
    np.testing.assert_allclose(replayed["seconds"], copied["seconds"], atol=1.001)  # crashes are dated by the decision
    lost = copied["warnings"] - replayed["warnings"]  # a contact at the last tick of the 8 s is a crash only after it
    assert 0 <= lost.min() <= lost.sum() <= 1
    later = replayed["lead_seconds"] - (copied["lead_seconds"] - 8 * lost)
    assert (later > -1e-6).all() and (later <= replayed["warnings"] + 1e-6).all()


def test_a_simulator_that_ignores_its_seeds_is_refused(quick_run):
    class Unseeded(CompiledSimulator):
        fresh = count()

        def reset(self, seeds):
            super().reset({row: next(self.fresh) for row in seeds})

    setup = make_setup(hitl.load(quick_run, simulator=Unseeded), TakeoverSettings())
    with pytest.raises(hitl.HitlError, match="differently the second time"):
        play_handovers(setup, [ALWAYS_ASK, NEVER_ASK], HandBack(), SEEDS[:1])


def test_the_look_ahead_asks_the_runs_own_world_model(quick_run):
    class Doom(PhysicsModel):
        """Knows of a collision that only a later decision can see."""

        def predict(self, scene, actions):
            futures = super().predict(scene, actions)
            futures.collision[:] = scene.ego["time"][:, None] > 0
            return futures

    def score(**parts):
        setup = make_setup(hitl.load(quick_run, **parts), TakeoverSettings())
        moment = setup.moment(setup.start(SEEDS).scene)
        return next(iter(SWEPT["predictor"](Part(setup=setup)).values())).rule.ahead(moment)

    assert score().mean() < 0.2 and (score(world_model=Doom()) == DISCOUNT).all()
