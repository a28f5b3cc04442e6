import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hitl
from hitl.storage.folder import Round
from hitl.training.guarantee import calibrate_gate, lowest_affordable, recalibrate


def begin_a_round(run):
    last = run.folder.rounds()[-1]
    refit = Round(run.path, last.number + 1)
    refit.folder.mkdir()
    for name in ("fit.json", "predictor.json", "world_model.json"):
        shutil.copy(last.file(name), refit.file(name))
    return refit


def test_the_threshold_is_stored_with_its_predictor_and_used_for_asking(own_run):
    run = hitl.load(own_run)
    assert run.shield("intervention").gate.ask_above is None
    result = run.calibrate(0.2)
    assert result["unsafe_episodes"] >= result["needed"] == 4
    stored = json.loads(run.folder.latest("predictor.json").with_name("calibration.json").read_text())
    assert hitl.load(own_run).shield("intervention").gate.ask_above == stored["threshold"] == result["threshold"]


def test_a_refit_drops_the_old_threshold_and_calibrates_for_the_same_rate(own_run):
    run = hitl.load(own_run)
    run.calibrate(0.2, episodes=128)
    refit = begin_a_round(run)
    assert run.calibration() == {} and run.shield("intervention").gate.ask_above is None
    recalibrate(run, refit)
    assert refit.file("calibration.json").exists() and run.calibration()["miss_rate"] == 0.2


def test_too_few_unsafe_episodes_are_said_to_be_so(own_run, caplog):
    run = hitl.load(own_run)
    result = run.calibrate(0.01, episodes=20)
    assert result["threshold"] is None and result["episodes"] == 20
    assert "needs 99 unsafe episodes" in caplog.text and "no guarantee" in caplog.text
    assert run.shield("intervention").gate.ask_above is None


def test_a_mode_that_asks_nobody_does_not_calibrate(quick_run):
    assert not list(quick_run.glob("rounds/*/calibration.json"))


def test_a_percentage_is_not_a_miss_rate(quick_run):
    with pytest.raises(hitl.HitlError, match=r"0\.01 for 1%"):
        hitl.load(quick_run).calibrate(1)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0, 0.009, 0.125]) | st.floats(0, 0.3), min_size=1), st.floats(0, 1.5))
def test_the_lowest_affordable_threshold_is_affordable_and_the_lowest(values, rate):
    risks = np.array(values)
    threshold = lowest_affordable(risks, rate, 0.2)
    asked, asked_if_lower = (((risks >= start) & (risks < 0.2)).sum() for start in (threshold, threshold - 0.00101))
    assert 0 <= threshold <= 0.2 and asked <= rate * len(risks)
    assert threshold == 0 or asked_if_lower > rate * len(risks)


class Hunch:
    """Risks that foretell nothing, all under the gate's threshold."""

    def score(self, futures):
        risk = 0.24 * (futures.scene.ego["x"][:, None] * 7.3 % 1) * np.ones(futures.actions.shape)
        return hitl.Risk(risk, lambda row, candidate: ("other", "A hunch."))


def test_a_run_gets_the_guarantee_that_a_third_of_its_queries_affords_for_no_real_crash(own_run):
    run = hitl.load(own_run, predictor=Hunch())
    gate = run.config.gate.model_copy(update={"mode": "intervention", "oracle_budget": 900})
    run.folder.config = run.config.model_copy(update={"gate": gate})
    begin_a_round(run)
    result = calibrate_gate(run, 0.1, imagined=True)
    assert result["threshold"] < result["affordable_from"] == result["ask_above"]
    assert 0.3 < result["guaranteed_miss_rate"] < 1 and "no guarantee" not in result["note"]
    assert "of imagined episodes" in result["note"] and "cannot afford" in result["note"]

    steps = run.exploration()
    scene = steps.scene[steps.decisions]
    risks = hitl.Assessment(scene, run.world_model(), run.predictor()).of(run.latest_agent().act(scene))
    assert 200 < (risks >= result["ask_above"]).mean() * run.config.exploration.steps < 1.15 * 300
    assert result["unsafe_episodes"] >= result["needed"]
    assert result["spent"] == {"episodes": 0, "crashes": 0}
