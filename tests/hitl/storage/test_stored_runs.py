"""Runs that released versions wrote must open, whole, in every later one. Never regenerate these folders."""

import shutil
from pathlib import Path

import pytest

import hitl

STORED = Path(__file__).parent / "stored_runs"


@pytest.fixture
def format_1(tmp_path):
    return hitl.load(shutil.copytree(STORED / "format-1", tmp_path / "run"))


def test_format_1_opens_whole(format_1):
    assert len(format_1.demonstrations().decisions) == 60
    assert len(format_1.exploration().decisions) == 64
    assert [task.sample_id for task in format_1.tasks() if task.clip()] == list(format_1.samples().ids)
    assert len(format_1.labels.labels()) == 24
    assert format_1.learned_model() is not None
    assert format_1.evaluate(episodes=3)["crashes"] == 0


def test_format_1_trains_on(format_1):
    format_1.labels.add("file", [hitl.Annotation(format_1.tasks()[0].sample_id, "bad", ("other",), "Too bold.")])
    assert len(hitl.train(format_1.path, until="explore").folder.rounds()) == 2
