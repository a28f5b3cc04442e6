"""Reads KITTI, COCO, YOLO and BDD annotations."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from hitl.annotation.images.pictures import walk
from hitl.core.errors import HitlError
from hitl.core.tables import read_text

_CLASS_FILES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")
_MAX_YAML = 100_000  # characters


@dataclass(frozen=True)
class Object:
    category: str
    box: Sequence[float]  # left, top, right, bottom
    size: tuple[float, float] | None = None  # of the image that the box was drawn on, if known

    def __post_init__(self) -> None:
        if len(self.box) != 4 or not all(map(math.isfinite, self.box)):
            raise ValueError("a box needs four finite numbers")

    def fractions(self, size: tuple[int, int]) -> list[float]:
        """The box as fractions of an upright image of this `size`, which may have been scaled since it was drawn."""
        # Some tools give the size before the image is turned upright.
        width, height = self.size if self.size and self.size != size[::-1] else size
        return [edge / length for edge, length in zip(self.box, (width, height, width, height), strict=True)]


def read_annotations(path: Path) -> dict[str, list[Object]]:
    """The objects by the name of their image. `path` is a file, or a folder of them."""
    files, root = (list(walk(path)), path) if path.is_dir() else ([path], path.parent)
    nearby = (folder / name for folder in path.absolute().parents[:2] for name in _CLASS_FILES)
    class_file = next(filter(_lists_classes, (*files, *nearby)), None)
    classes = _class_names(class_file) if any(file.suffix.lower() == ".txt" for file in files) else {}
    objects = defaultdict(list)
    for file in files:
        if file.suffix.lower() == ".json":
            for name, found in _from_json(file):
                objects[name].append(found)
        elif file.suffix.lower() == ".txt" and not _lists_classes(file):
            objects[file.relative_to(root).as_posix()] += _from_text(file, classes)
    if not objects:
        raise HitlError(f"There are no KITTI, COCO, YOLO or BDD annotations at {path}.")
    return objects


def _lists_classes(file: Path) -> bool:
    return file.name.lower() in _CLASS_FILES and file.is_file()


def _class_names(file: Path | None) -> dict[int, str]:
    """YOLO's, by number: one a line, or the `names` of an Ultralytics data set."""
    text = read_text(file) if file else ""
    if file is None or file.suffix.lower() != ".yaml":
        return dict(enumerate(line.strip() for line in text.splitlines() if line.strip()))
    if len(text) > _MAX_YAML:
        raise HitlError(f"{file} is longer than {_MAX_YAML:,} characters. List the class names in classes.txt instead.")
    try:
        names = yaml.load(text, yaml.BaseLoader)["names"]  # every value stays text, a class called 'on' included
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        return {int(number): name.strip() for number, name in numbered}
    except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise HitlError(f"{file} should be YAML with the classes under 'names'.") from None


def _from_text(file: Path, classes: Mapping[int, str]) -> Iterator[Object]:
    for number, line in enumerate(read_text(file).splitlines(), 1):
        fields = line.split()
        if not fields or fields[0].startswith("#") or fields[0].lower() == "dontcare":
            continue
        try:
            yield _yolo(fields, classes) if fields[0][0].isdigit() else _kitti(fields)
        except KeyError as error:
            raise HitlError(f"{file}, line {number}: class {error} is not among the {len(classes)} named.") from None
        except ValueError:
            raise HitlError(
                f"{file}, line {number}: expected KITTI's 15 fields, or YOLO's class number and four fractions of the "
                "image, separated by spaces."
            ) from None


def _kitti(fields: Sequence[str]) -> Object:
    if len(fields) not in (15, 16):  # results add a score
        raise ValueError
    return Object(fields[0], [float(field) for field in fields[4:8]])


def _yolo(fields: Sequence[str], classes: Mapping[int, str]) -> Object:
    number, *values = map(float, fields)
    x, y, width, height = values[:4]
    if len(values) > 5 or max(values[:4]) > 1.01 or not number.is_integer():  # a fifth value is a confidence
        raise ValueError
    box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return Object(classes[int(number)] if classes else str(int(number)), box, size=(1, 1))


def _from_json(file: Path) -> list[tuple[str, Object]]:
    try:
        document = json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise HitlError(f"{file} is not valid JSON: {error}.") from None
    with _reading(f"{file} is neither COCO nor BDD JSON"):
        is_coco = isinstance(document, dict) and "annotations" in document
        return list(_coco(document, file) if is_coco else _bdd(document, file))


@contextmanager
def _reading(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise HitlError(f"{place}: {f'it has no {error}' if isinstance(error, KeyError) else error}.") from None


def _coco(document: Any, file: Path) -> Iterator[tuple[str, Object]]:
    images = {str(image["id"]): image for image in document["images"]}
    categories = {str(category["id"]): _text(category, "name") for category in document["categories"]}
    for number, entry in enumerate(document["annotations"], 1):
        with _reading(f"{file}, annotation {number}"):
            if not int(entry.get("iscrowd") or 0):
                image, category = _named(images, entry, "image_id"), _named(categories, entry, "category_id")
                x, y, width, height = _numbers(entry["bbox"])
                size = float(image.get("width") or 0), float(image.get("height") or 0)
                box = x, y, x + width, y + height
                yield _text(image, "file_name"), Object(category, box, size if min(size) > 0 else None)


def _bdd(document: Any, file: Path) -> Iterator[tuple[str, Object]]:
    """A list of frames, Scalabel's {"frames": ...}, or the 2018 release's file for one image."""
    for frame in document if isinstance(document, list) else document.get("frames", [document]):
        name = _text(frame if "name" in frame or isinstance(document, list) else document, "name")
        with _reading(f"{file}, frame '{name}'"):
            for label in frame.get("labels") or frame.get("objects") or []:
                if box := label.get("box2d"):  # lanes and drivable areas have none
                    yield name, Object(_text(label, "category"), _numbers([box[e] for e in ("x1", "y1", "x2", "y2")]))


def _named(known: Mapping[str, Any], entry: Any, key: str) -> Any:
    if str(entry[key]) not in known:
        raise ValueError(f"nothing has its {key}, {entry[key]}")
    return known[str(entry[key])]


def _text(entry: Any, key: str) -> str:
    if entry[key] is None or not (text := str(entry[key]).strip()):
        raise ValueError(f"a '{key}' is empty")
    return text


def _numbers(box: Any) -> list[float]:
    try:
        first, second, third, fourth = map(float, box)
    except (ValueError, TypeError):
        raise ValueError("a box needs four finite numbers") from None
    return [first, second, third, fourth]
