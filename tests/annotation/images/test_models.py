"""The real networks, on a few images each."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import hitl
from hitl.annotation.images.models.embedding import unit
from hitl.annotation.images.models.encoder import OpenClip
from hitl.annotation.images.models.generators import LocalGenerator
from hitl.annotation.images.pictures import gather

open_clip = pytest.importorskip("open_clip")


def test_a_local_model_gives_what_stock_open_clip_gives(small_clip, paint):
    import torch

    images, ours = paint("red", 1) + paint("blue", 1), OpenClip(small_clip)
    stock, preprocess = open_clip.create_model_from_pretrained(f"local-dir:{small_clip}")
    with torch.no_grad():
        seen = stock.encode_image(torch.stack([preprocess(image) for image in images]), normalize=True).numpy()
        read = stock.encode_text(open_clip.tokenize(["a car"]), normalize=True).numpy()
    assert (unit(ours.images(images)[0]) * seen).sum(axis=1).min() > 0.999
    assert (unit(ours.phrases(["a car"])) * read).sum() > 0.999


def test_workers_embed_from_bytes(tmp_path, monkeypatch, small_clip, paint):
    distributed = pytest.importorskip("distributed")
    for index, image in enumerate(paint("red", 70)):
        image.save(tmp_path / f"{index}.png")
    (tmp_path / "broken.png").touch()
    monkeypatch.setenv("HITL_CACHE", str(tmp_path / "here"))
    here = hitl.embed_images(tmp_path, small_clip)
    monkeypatch.setenv("HITL_CACHE", str(tmp_path / "there"))
    settings = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **settings) as cluster:
        there = hitl.embed_images(tmp_path, small_clip, cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count == 5
    assert np.allclose(here.meaning, there.meaning, atol=1e-3)
    assert here.skipped == there.skipped != []


def test_the_default_model_on_real_images(tmp_path, data):
    pool = next(p for p in json.loads((data / "manifest.json").read_text())["novelty_pools"] if p["name"] == "dusk+day")
    dusk, day = [data / name for name in pool["base"][::5]], [data / name for name in pool["planted"][:6]]
    assert hitl.find_novel([*dusk, day[0]]).images[0].path == str(day[0])
    with Image.open(data / pool["base"][2]) as street:
        assert hitl.find_novel([*dusk, street.rotate(180)]).images[0].explanation == "an upside-down photo"
    found = hitl.describe_differences(dusk, day).hypotheses[:5]
    assert any(h.significant and {"dusk", "dark", "night"} & set(h.text.split()) for h in found)

    given = hitl.describe_differences(dusk, day, hypotheses=["an elephant", "a submarine", "dusk"]).hypotheses
    assert [h.text for h in given if h.significant] == ["dusk"]

    for name, paths in (("dusk", dusk), ("day", day)):
        (tmp_path / name).mkdir()
        for path in paths:
            (tmp_path / name / path.name).symlink_to(path)
    (tmp_path / "dusk" / "broken.jpg").write_text("no")
    command = [sys.executable, "-m", "hitl", "diff", "dusk", "day", "--json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["hypotheses"][0]["text"] == found[0].text
    assert "Skipped dusk/broken.jpg" in done.stderr
    assert found[0].text in (tmp_path / "diff.html").read_text()


def test_a_local_generator_sees_images_and_differences_of_features(paint):
    generator, (red,), (blue,) = (
        LocalGenerator("HuggingFaceTB/SmolVLM-256M-Instruct"),
        paint("red", 1),
        paint("blue", 1),
    )
    assert "red" in generator.generate([red, "What colour is this? One word."], 4).lower()
    assert generator.describe_shift([blue], [red], "What colour is this? One word.", 4)


def test_a_detector_finds_the_annotated_pedestrian(data):
    image = gather(data / "boxes/image_2/000000.jpg")
    (annotated,) = hitl.select_images(image, boxes=data / "boxes/label_2")
    detected = hitl.select_images(image, detector="facebook/detr-resnet-50", where=["class=person"])
    assert any(np.allclose(patch.box, annotated.box, atol=0.05) for patch in detected)


def test_the_default_model_is_completed_when_only_its_weights_are_here(tmp_path, monkeypatch):
    whole = OpenClip().folder
    copy = tmp_path / whole.relative_to(whole.parents[2])
    copy.mkdir(parents=True)
    (copy / "open_clip_model.safetensors").symlink_to(whole / "open_clip_model.safetensors")
    shutil.copytree(whole.parents[1] / "refs", copy.parents[1] / "refs")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    OpenClip().check()
    assert (copy / "tokenizer.json").is_file()
