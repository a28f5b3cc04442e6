import json

import pytest

import hitl
from hitl.takeover.results_folder import RESULTS, ResultsFolder
from hitl.takeover.settings import TakeoverSettings


def store(run, out=None, crashes=0, **given):
    settings = TakeoverSettings(**given)
    document = {"settings": settings.as_json(), "crashes": crashes}
    folder = ResultsFolder(run, out, settings).claim(document)
    (folder / RESULTS).write_text(json.dumps(document | {"page": str(folder)}))
    return folder


def test_other_settings_or_figures_get_a_folder_of_their_own(tmp_path):
    folders = [store(tmp_path, **each) for each in ({}, {"episodes": 9}, {"crashes": 1}, {"episodes": 9}, {})]
    assert [folder.name for folder in folders] == ["alert-0", "alert-0-2", "alert-0-3", "alert-0-2", "alert-0"]


def test_a_named_folder_keeps_its_results(tmp_path):
    out = store(tmp_path, tmp_path / "out")
    first = (out / RESULTS).read_bytes()
    with pytest.raises(hitl.HitlError, match="other settings"):
        store(tmp_path, out, budget=0.2)
    assert store(tmp_path, out, crashes=1) == out / "2"
    assert store(tmp_path, out) == out and (out / RESULTS).read_bytes() == first
