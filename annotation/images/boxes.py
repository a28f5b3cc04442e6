"""Object-centric patches, from KITTI, COCO, YOLO or BDD annotations or from a detector."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from hitl.annotation.images.cache import Cache
from hitl.annotation.images.encoder import cannot_load
from hitl.annotation.images.pictures import Picture, Unreadable, walk
from hitl.annotation.images.subsets import FileIndex
from hitl.annotation.tables import read_text
from hitl.envs.errors import HitlError
from hitl.envs.progress import progress

DEFAULT_DETECTOR = "facebook/detr-resnet-50"
MARGIN = 0.5  # the paper's enlargement
CONFIDENCE = 0.8
_CLASS_FILES = ("classes.txt", "obj.names")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Object:
    category: str
    box: Sequence[float]  # left, top, right, bottom
    in_pixels: bool = True  # otherwise fractions of the image

    def __post_init__(self) -> None:
        if len(self.box) != 4 or not all(map(math.isfinite, self.box)):
            raise ValueError("a box needs four finite numbers")


def annotated_patches(pictures: Sequence[Picture], annotations: Path, outlined: bool) -> list[Picture]:
    """A patch for each object. `annotations` is a COCO or BDD file, or a folder of KITTI, YOLO or BDD files."""
    objects = read_annotations(annotations)
    index = FileIndex(objects, annotations)
    matches = [(picture, index.match(picture)) for picture in pictures]
    patches = [patch for picture, name in matches if name for patch in _cut(picture, objects[name], outlined)]
    if not patches:
        raise HitlError(f"{annotations} has no boxes for these images. They are matched by file name.")
    return patches


def detected_patches(pictures: Sequence[Picture], detector: str, outlined: bool) -> list[Picture]:
    """A patch for each object that a transformers detection model finds."""
    patches: list[Picture] = []
    with Cache() as kept, progress("Detecting objects", len(pictures)) as advance:
        for picture in pictures:
            try:
                found = kept.text(f"objects {detector}", picture, partial(_detect, detector, picture))
                patches += _cut(picture, [Object(*entry) for entry in json.loads(found)], outlined)
            except Unreadable:
                patches.append(picture)  # embedding names and skips it
            advance(1)
    if not patches:
        raise HitlError(f"{detector} found no objects in these images.")
    return patches


def read_annotations(path: Path) -> dict[str, list[Object]]:
    """The objects by the name of their image."""
    files = list(walk(path)) if path.is_dir() else [path]
    class_file = next((f for f in (*files, *(path.parent / n for n in _CLASS_FILES)) if _lists_classes(f)), None)
    classes = [line.strip() for line in read_text(class_file).splitlines() if line.strip()] if class_file else []
    objects = defaultdict(list)
    for file in files:
        if file.suffix.lower() == ".json":
            for name, found in _from_json(file):
                objects[name].append(found)
        elif file.suffix.lower() == ".txt" and not _lists_classes(file):
            objects[file.relative_to(path if path.is_dir() else path.parent).as_posix()] += _from_text(file, classes)
    if not path.exists() or not objects:
        raise HitlError(f"There are no KITTI, COCO, YOLO or BDD annotations at {path}.")
    return objects


def _lists_classes(file: Path) -> bool:
    return file.name.lower() in _CLASS_FILES and file.is_file()


def _from_text(file: Path, classes: Sequence[str]) -> Iterator[Object]:
    for number, line in enumerate(read_text(file).splitlines(), 1):
        fields = line.split()
        if not fields or fields[0].startswith("#") or fields[0].lower() == "dontcare":
            continue
        try:
            yield _yolo(fields, classes) if fields[0].isdigit() else _kitti(fields)
        except (ValueError, IndexError):
            raise HitlError(
                f"{file}, line {number}: expected KITTI's 15 fields, or YOLO's class number (one of classes.txt) "
                "and four fractions of the image, separated by spaces."
            ) from None


def _kitti(fields: Sequence[str]) -> Object:
    if len(fields) not in (15, 16):  # results add a score
        raise ValueError
    return Object(fields[0], [float(field) for field in fields[4:8]])


def _yolo(fields: Sequence[str], classes: Sequence[str]) -> Object:
    x, y, width, height = values = [float(field) for field in fields[1:5]]
    if len(fields) > 6 or max(values) > 1.01:  # the sixth is a confidence
        raise ValueError
    box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return Object(classes[int(fields[0])] if classes else fields[0], box, in_pixels=False)


def _from_json(file: Path) -> list[tuple[str, Object]]:
    try:
        document = json.loads(read_text(file))
        is_coco = isinstance(document, dict) and "annotations" in document
        return list(_coco(document) if is_coco else _bdd(document))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise HitlError(f"{file} is neither COCO nor BDD JSON: {problem}.") from None


def _coco(document: Any) -> Iterator[tuple[str, Object]]:
    names = {str(image["id"]): str(image["file_name"]) for image in document["images"]}
    categories = {str(category["id"]): str(category["name"]) for category in document["categories"]}
    for entry in document["annotations"]:
        if not int(entry.get("iscrowd") or 0):
            x, y, width, height = map(float, entry["bbox"])
            category = categories[str(entry["category_id"])]
            yield names[str(entry["image_id"])], Object(category, (x, y, x + width, y + height))


def _bdd(document: Any) -> Iterator[tuple[str, Object]]:
    """A list of frames, Scalabel's {"frames": ...}, or the 2018 release's file for one image."""
    for frame in document if isinstance(document, list) else document.get("frames", [document]):
        name = str(frame["name"] if "name" in frame or isinstance(document, list) else document["name"])
        for label in frame.get("labels") or frame.get("objects") or []:
            if box := label.get("box2d"):  # lanes and drivable areas have none
                yield name, Object(str(label["category"]), [float(box[edge]) for edge in ("x1", "y1", "x2", "y2")])


def _cut(picture: Picture, objects: Sequence[Object], outlined: bool) -> list[Picture]:
    try:
        size = picture.size() * 2
    except Unreadable:
        return [picture]  # embedding names and skips it
    patches = []
    for number, found in enumerate(objects):
        edges = [edge / length if found.in_pixels else edge for edge, length in zip(found.box, size, strict=True)]
        left, top, right, bottom = (min(max(edge, 0.0), 1.0) for edge in edges)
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

    from hitl.annotation.images.precision import device

    try:
        return pipeline("object-detection", detector, device=device(), model_kwargs={"use_safetensors": True})
    except (OSError, ValueError, ImportError) as error:
        raise cannot_load(detector, error) from None
