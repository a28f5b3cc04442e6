from dataclasses import replace

import numpy as np
import pytest

import hitl
from hitl.agents.drivers import ConstantDriver
from hitl.envs.compiled.simulator import CompiledSimulator
from hitl.envs.scenario import Scenario
from hitl.takeover.compare import make_setup
from hitl.takeover.course import with_hazards
from hitl.takeover.figures import figures, paired
from hitl.takeover.person import reaction_times
from hitl.takeover.settings import HandBack, TakeoverSettings
from hitl.takeover.sharing import ALWAYS_DRIVE, NEVER_ASK, Arm, Handover, Joint
from hitl.takeover.spacing import SafeDistance, TimeHeadway, TimeToCollision
from hitl.takeover.traffic import CompiledTraffic
from hitl.takeover.trial import run_trial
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
    return run_trial(setup, Handover(setup, [Arm(script, 0.6, release)], HandBack()), [0])[0, 0]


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
    ttc = TimeToCollision(True)
    arms = [Arm(ttc, 0.5, 0.4), Arm(ttc, 0.3, 0.2), Arm(TimeHeadway(False), 1.5, 1.0), NEVER_ASK]
    together = run_trial(setup, Handover(setup, arms, HandBack()), SEEDS[:10])
    for arm, shared in zip(arms, together, strict=True):
        assert run_trial(setup, Handover(setup, [arm], HandBack()), SEEDS[:10])[0].tolist() == shared.tolist()
    assert together["requests"][:3].sum(axis=1).all()


def test_never_asking_is_the_agent_alone_and_help_saves_crashes(setup):
    never, always = run_trial(setup, Handover(setup, [NEVER_ASK, ALWAYS_DRIVE], HandBack()), SEEDS)
    steps = drive_alone(CompiledSimulator(setup.scenario, len(SEEDS)), setup.agent, iter(SEEDS))
    crashed = steps.table["crashed"][steps.bounds[:, 1] - 1]
    assert (never["crashed"] >= crashed).all() and (never["crashed"] > crashed).sum() <= 1  # an impact at the very end
    assert (never["missed"] == never["crashed"]).all()
    assert [figures(log)["human_share"] for log in (never, always)] == [0, 1]
    joint = run_trial(setup, Joint(setup), SEEDS)[0]
    assert max(always["crashed"].sum(), joint["crashed"].sum()) < never["crashed"].sum()


def test_a_request_is_a_warning_only_if_the_agent_would_have_crashed(setup):
    setup = replace(setup, agent=ConstantDriver("IDLE"))
    never, asked = run_trial(setup, Handover(setup, [NEVER_ASK, Arm(Script(0, 0, 0, 1), 0.5, 0.5)], HandBack()), SEEDS)
    doomed = never["crashed"] & (never["seconds"] > 3) & (never["seconds"] <= 11)
    assert doomed.any() and (asked["warnings"] == doomed).all()
    np.testing.assert_allclose(asked["lead_seconds"][doomed], never["seconds"][doomed] - 3)


def test_without_hazards_the_agent_drives_as_it_was_trained(setup, quick_run):
    run = hitl.load(quick_run)
    home = drive_alone(CompiledSimulator(run.scenario, 8), run.agent, iter(range(8)))
    away = drive_alone(CompiledSimulator(with_hazards(run.scenario, {}), 8), setup.agent, iter(range(8)))
    np.testing.assert_allclose(away.scene.ego["x"], home.scene.ego["x"])


def test_crashes_are_blamed_and_rivals_measure_bumper_gaps(setup):
    traffic = CompiledTraffic.start(Scenario("hitl/hazards-v0", {"hazards": {}, "vehicles_count": 1}), [0, 0])
    me, other = traffic.cars[:, 0], traffic.cars[:, 1]
    other["x"], other["speed"], other["y"] = me["x"] + [15, -8], [5, 40], me["y"]
    other["lane"] = other["target_lane"] = me["lane"]
    other["changes_lanes"] = False
    traffic.worlds["time"] = 0.5
    moment = setup.moment(traffic.glance(np.arange(1), by_person=False))
    assert TimeToCollision(False).score(moment) == pytest.approx(20 / 10)
    assert TimeHeadway(False).score(moment) == pytest.approx(25 / 10)
    assert SafeDistance(0, 5).score(moment) == pytest.approx((25**2 - 5**2) / 10 / 10)
    watches = traffic.after(np.arange(2), np.ones(2)).watches
    assert watches["crashed"].all() and watches["from_behind"].tolist() == [False, True]


def test_paired_counts():
    result = paired(np.arange(100) < 5, (np.arange(100) >= 3) & (np.arange(100) < 23))
    assert (result["only_ours_crashed"], result["only_theirs_crashed"], result["ratio"]) == (3, 18, 0.25)
    assert result["p_value"] == pytest.approx(0.00149, abs=1e-5) and result["difference_interval"][1] < 0


@pytest.mark.parametrize(("name", "mean"), [("instant", 0), ("Alert", 0.83), ("distracted", 2.7)])
def test_presets_have_their_published_means(name, mean, tmp_path):
    assert reaction_times(name, tmp_path).mean() == pytest.approx(mean)


@pytest.mark.parametrize("text", ["1.5\n0.8\n", "Trial 1\n\nid;Seconds\na;0,8\nb;\nc;1,5\n", "ms\n800\n1500\n"])
def test_measured_times_are_read_as_people_save_them(text, tmp_path):
    (tmp_path / "reaction_times.csv").write_text(text)
    assert reaction_times("measured", tmp_path).tolist() == [0.8, 1.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seconds\n830\n", "milliseconds"),
        ("ms\n830\n1.250\n", "row 3: 1.25 ms"),
        ("seconds\n-1\n", "row 2"),
        ("a,b\n1,2\n", "named seconds"),
    ],
)
def test_doubtful_times_are_refused(text, message, tmp_path):
    (tmp_path / "times.csv").write_text(text)
    with pytest.raises(hitl.HitlError, match=message):
        reaction_times(str(tmp_path / "times.csv"), tmp_path)


def test_evaluating_among_hazards_keeps_the_agent_in_its_range(quick_run):
    result = hitl.load(quick_run).evaluate(episodes=8, scenario="fog", gate="off")
    assert result["backend"] == "compiled" and result["mean_speed"] > 19
