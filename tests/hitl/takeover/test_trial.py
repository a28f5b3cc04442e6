from dataclasses import replace

import numpy as np
import pytest

import hitl
from hitl.agents.drivers import ConstantDriver
from hitl.envs.compiled.simulator import CompiledSimulator
from hitl.envs.scenario import Scenario
from hitl.takeover.figures import figures, paired
from hitl.takeover.gates import ALWAYS_DRIVE, NEVER_ASK, Trigger
from hitl.takeover.rules.distances import SafeDistanceRule, TimeHeadwayRule, TimeToCollisionRule
from hitl.takeover.scenario import with_hazards
from hitl.takeover.settings import HandBack, TakeoverSettings
from hitl.takeover.setup import make_setup
from hitl.takeover.simulation.compiled import CompiledSnapshot
from hitl.takeover.trial import play_handovers, play_joint
from hitl.training.calibration import drive_alone

SEEDS = list(range(24))


@pytest.fixture(scope="module")
def setup(quick_run):
    return make_setup(hitl.load(quick_run), TakeoverSettings())


class Script:
    """Scores by the clock."""

    def __init__(self, *scores):
        self.scores = np.array([*scores, *[0] * 40], float)

    def score(self, moment):
        return self.scores[moment.scene.ego["time"].round().astype(int)]


def on_an_empty_road(setup, script, seconds, no_answer_rate=0.0, release=0.3):
    scenario = Scenario("hitl/hazards-v0", {"hazards": {}, "vehicles_count": 0})
    person = replace(setup.person, times=np.array([seconds]), no_answer_rate=no_answer_rate)
    setup = replace(setup, scenario=scenario, person=person)
    return play_handovers(setup, [Trigger(script, 0.6, release)], HandBack(), [0])[0, 0]


@pytest.mark.parametrize(("seconds", "waited", "driven"), [(0, 0, 2), (0.3, 0.4, 2.6), (0.83, 1, 2), (2.7, 2.8, 2.2)])
def test_the_person_takes_over_at_the_first_tick_after_reacting(setup, seconds, waited, driven):
    log = on_an_empty_road(setup, Script(0, 1), seconds)
    assert (log["fallback_seconds"], log["person_seconds"]) == pytest.approx((waited, driven))
    assert (log["requests"], log["warnings"], log["switches"]) == (1, 0, 2)


def test_an_unanswered_request_stays_on_the_fallback(setup):
    log = on_an_empty_road(setup, Script(0, *[1] * 9), 0.83, no_answer_rate=1.0)
    assert (log["fallback_seconds"], log["person_seconds"], log["requests"]) == pytest.approx((9, 0, 1))


def test_a_wavering_signal_does_not_make_control_chatter(setup):
    wavering = Script(0, *[0.7, 0.5, 0.5] * 6)
    assert on_an_empty_road(setup, wavering, 0)["switches"] == 2
    assert on_an_empty_road(setup, wavering, 0, release=0.6)["switches"] == 12


def test_sharing_worlds_changes_nothing(setup):
    ttc = TimeToCollisionRule(True)
    triggers = [Trigger(ttc, 0.5, 0.4), Trigger(ttc, 0.3, 0.2), Trigger(TimeHeadwayRule(False), 1.5, 1.0), NEVER_ASK]
    together = play_handovers(setup, triggers, HandBack(), SEEDS[:10])
    for trigger, shared in zip(triggers, together, strict=True):
        assert play_handovers(setup, [trigger], HandBack(), SEEDS[:10])[0].tolist() == shared.tolist()
    assert together["requests"][:3].sum(axis=1).all()


def test_never_asking_is_the_agent_alone_and_help_saves_crashes(setup):
    never, always = play_handovers(setup, [NEVER_ASK, ALWAYS_DRIVE], HandBack(), SEEDS)
    steps = drive_alone(CompiledSimulator(setup.scenario, len(SEEDS)), setup.agent, iter(SEEDS))
    crashed = steps.table["crashed"][steps.bounds[:, 1] - 1]
    assert (never["crashed"] >= crashed).all() and (never["crashed"] > crashed).sum() <= 1  # an impact at the very end
    assert (never["missed"] == never["crashed"]).all()
    assert [figures(log)["human_share"] for log in (never, always)] == [0, 1]
    joint = play_joint(setup, SEEDS)
    assert max(always["crashed"].sum(), joint["crashed"].sum()) < never["crashed"].sum()


def test_a_request_is_a_warning_only_if_the_agent_would_have_crashed(setup):
    setup = replace(setup, agent=ConstantDriver("IDLE"))
    never, asked = play_handovers(setup, [NEVER_ASK, Trigger(Script(0, 0, 0, 1), 0.5, 0.5)], HandBack(), SEEDS)
    doomed = never["crashed"] & (never["seconds"] > 3) & (never["seconds"] <= 11)
    assert doomed.any() and (asked["warnings"] == doomed).all()
    np.testing.assert_allclose(asked["lead_seconds"][doomed], never["seconds"][doomed] - 3)


def test_without_hazards_the_agent_drives_as_it_was_trained(setup, quick_run):
    run = hitl.load(quick_run)
    home = drive_alone(CompiledSimulator(run.scenario, 8), run.agent, iter(range(8)))
    away = drive_alone(CompiledSimulator(with_hazards(run.scenario, {}), 8), setup.agent, iter(range(8)))
    np.testing.assert_allclose(away.scene.ego["x"], home.scene.ego["x"])


def test_crashes_are_blamed_and_rivals_measure_bumper_gaps(setup):
    snapshot = CompiledSnapshot.start(Scenario("hitl/hazards-v0", {"hazards": {}, "vehicles_count": 1}), [0, 0])
    me, other = snapshot.cars[:, 0], snapshot.cars[:, 1]
    other["x"], other["speed"], other["y"] = me["x"] + [15, -8], [5, 40], me["y"]
    other["lane"] = other["target_lane"] = me["lane"]
    other["changes_lanes"] = False
    snapshot.worlds["time"] = 0.5
    moment = setup.moment(snapshot.glance(np.arange(1), by_person=False))
    assert TimeToCollisionRule(False).score(moment) == pytest.approx(20 / 10)
    assert TimeHeadwayRule(False).score(moment) == pytest.approx(25 / 10)
    assert SafeDistanceRule(0, 5).score(moment) == pytest.approx((25**2 - 5**2) / 10 / 10)
    events = snapshot.after(np.arange(2), np.ones(2)).events
    assert events["crashed"].all() and events["from_behind"].tolist() == [False, True]


def test_paired_counts():
    result = paired(np.arange(100) < 5, (np.arange(100) >= 3) & (np.arange(100) < 23))
    assert (result["only_ours_crashed"], result["only_theirs_crashed"], result["ratio"]) == (3, 18, 0.25)
    assert result["p_value"] == pytest.approx(0.00149, abs=1e-5) and result["difference_interval"][1] < 0


def test_evaluating_among_hazards_keeps_the_agent_in_its_range(quick_run):
    result = hitl.load(quick_run).evaluate(episodes=8, scenario="fog", gate="off")
    assert result["backend"] == "compiled" and result["mean_speed"] > 19
