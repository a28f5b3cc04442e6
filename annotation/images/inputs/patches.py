"""Object-centric patches, from annotations or from a detector."""

import json
import logging
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from hitl.annotation.images.inputs.box_files import LabelledBox, read_annotations
from hitl.annotation.images.inputs.matching import match_files
from hitl.annotation.images.models.cache_keys import picture_key
from hitl.annotation.images.pictures import Picture, Unreadable
from hitl.core.cache import Cache
from hitl.core.errors import HitlError
from hitl.core.hub import loading, model_identity
from hitl.core.progress import progress

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
MARGIN = 0.5  # the paper's enlargement
CONFIDENCE = 0.8

log = logging.getLogger(__name__)


def annotated_patches(pictures: Sequence[Picture], annotations: Path, outlined: bool) -> list[Picture]:
    """A patch for each object. `annotations` is a COCO or BDD file, or a folder of KITTI, YOLO or BDD files."""
    objects = read_annotations(annotations)
    matches = zip(pictures, match_files(pictures, objects, annotations), strict=True)
    patches = [patch for picture, name in matches if name for patch in _cut(picture, objects[name], outlined)]
    if not patches:
        raise HitlError(f"{annotations} has no boxes for these images. They are matched by file name.")
    return patches


def detected_patches(pictures: Sequence[Picture], detector: str, outlined: bool) -> list[Picture]:
    """A patch for each object that a transformers detection model finds."""
    patches: list[Picture] = []
    kept = Cache(f"objects {model_identity(detector)}")
    with progress("Detecting objects", len(pictures)) as advance:
        for picture in pictures:
            try:
                found = kept.text(picture_key(picture), partial(_detect, detector, picture))
                patches += _cut(picture, [LabelledBox(*entry) for entry in json.loads(found)], outlined)
            except Unreadable:
                patches.append(picture)  # embedding names and skips it
            advance(1)
    if not patches:
        raise HitlError(f"{detector} found no objects in these images.")
    return patches


def _cut(picture: Picture, objects: Sequence[LabelledBox], outlined: bool) -> list[Picture]:
    try:
        size = picture.size()
    except Unreadable:
        return [picture]  # embedding names and skips it
    patches = []
    for number, found in enumerate(objects):
        left, top, right, bottom = (min(max(edge, 0.0), 1.0) for edge in found.fractions(size))
        name = f"{picture.name}#{number}"
        if right > left and bottom > top:
            box = left, top, right, bottom
            patches.append(Picture(name, picture.source, box, MARGIN, outlined, found.category, group=picture.name))
        else:
            log.warning("Skipped %s: its box is empty or outside the image.", name)
    return patches


def _detect(detector: str, picture: Picture) -> str:
    image = picture.open()
    found = _pipeline(detector)(image, threshold=CONFIDENCE)
    return json.dumps([(f["label"], [f["box"][edge] for edge in ("xmin", "ymin", "xmax", "ymax")]) for f in found])


@cache
def _pipeline(detector: str) -> Any:
    log.info("Loading %s", detector)
    from transformers import pipeline

    from hitl.annotation.images.models.precision import device

    with loading(detector):
        return pipeline("object-detection", detector, device=device(), model_kwargs={"use_safetensors": True})
