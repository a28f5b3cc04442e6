"""The real hub client, on private copies of a real model's cache."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import constants

from hitl import HitlError
from hitl.core.hub import model_folder
from hitl.world_model.defaults import TEXT_MODEL
from hitl.world_model.language.encoders import SentenceEncoder

TEXTS = ["too close to the lorry", "an empty road"]


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    whole = model_folder(TEXT_MODEL, "model.safetensors")
    copy = tmp_path / "hub" / whole.parents[1].name
    shutil.copytree(whole.parents[1], copy, symlinks=True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HITL_CACHE", str(tmp_path / "cache"))
    return copy / "snapshots" / whole.name


def remove(snapshot: Path, *patterns: str) -> None:
    for file in [file for pattern in patterns for file in snapshot.glob(pattern)]:
        file.unlink()


@pytest.fixture(params=["listed", "unlisted"])
def listing(request, snapshot):
    """A copy made file by file, or by an older client, has no list of the repository's files."""
    if request.param == "unlisted":
        shutil.rmtree(snapshot.parents[1] / "trees")


def tells_texts_apart(encoder):
    return np.dot(*encoder.embed(TEXTS)) < 0.8


def test_a_whole_copy_needs_no_network(listing, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert tells_texts_apart(SentenceEncoder())


def test_weights_alone_are_refused_offline_and_completed_online(snapshot, listing, monkeypatch):
    remove(snapshot, "*token*", "vocab.txt")
    with monkeypatch.context() as offline, pytest.raises(HitlError, match="token"):
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        SentenceEncoder().embed(TEXTS)
    assert tells_texts_apart(SentenceEncoder())


@pytest.mark.parametrize("name", ["vocab.txt", "model.safetensors", "config.json"])
def test_a_folder_with_an_empty_file_is_refused(snapshot, name):
    remove(snapshot, "tokenizer.json", name)
    (snapshot / name).touch()
    with pytest.raises(HitlError, match="Cannot load"):
        SentenceEncoder(str(snapshot)).embed(TEXTS)
