import json
import shutil

import pytest

import hitl
from hitl.storage.folder import Round
from hitl.training.calibration import calibrate_gate, recalibrate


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
    last = run.folder.rounds()[-1]
    refit = Round(run.path, last.number + 1)
    refit.file("fit.json").parent.mkdir()
    for name in ("fit.json", "predictor.json"):
        shutil.copy(last.file(name), refit.file(name))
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


def test_imagined_calibration_costs_no_real_crash(own_run):
    result = calibrate_gate(hitl.load(own_run), 0.2, imagined=True)
    assert result["unsafe_episodes"] >= result["needed"]
    assert result["spent"] == {"episodes": 0, "crashes": 0}
