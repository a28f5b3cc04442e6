"""YOLO's labels: rows of boxes, outlines, rotated boxes or poses, and the file that names their classes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from hitl.annotation.images.pictures import Box, walk
from hitl.core.errors import HitlError
from hitl.core.tables import read_text

YAML = (".yaml", ".yml")
USUAL_NAMES = ("classes.txt", "obj.names", "data.yaml", "dataset.yaml")
_SUFFIXES = (*YAML, ".names")
MAX_YAML = 1_000_000  # bytes
_OVERHANG = 0.5  # how far outside the image a rotated box's corner may lie, as a fraction of it


@dataclass(frozen=True)
class YoloDataset:
    classes: Mapping[int, str] = field(default_factory=dict)
    poses: bool = False  # each row is a box and then keypoints

    def read_row(self, fields: Sequence[str]) -> tuple[str, Box]:
        """The class, and the upright box around the object as fractions of the image. A confidence may end the row."""
        number, *values = map(float, fields)
        if not number.is_integer() or len(values) < 4 or not all(map(math.isfinite, values)):
            raise ValueError
        category = self.classes[int(number)] if self.classes else str(int(number))
        if len(values) <= 5 or self.poses or _has_keypoints(values):
            x, y, width, height = values[:4]
            if max(x, y, width, height) > 1.01:
                raise ValueError
            return category, (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        xs, ys = values[0:-1:2], values[1::2]
        if min(*xs, *ys) < -_OVERHANG or max(*xs, *ys) > 1 + _OVERHANG:
            raise ValueError
        return category, (min(xs), min(ys), max(xs), max(ys))


def read_dataset(file: Path) -> YoloDataset:
    """From a list with one class a line, or from the `names` of an Ultralytics data set."""
    if file.suffix.lower() not in YAML:
        return YoloDataset(dict(enumerate(line.strip() for line in read_text(file).splitlines() if line.strip())))
    settings = _settings(file)
    try:
        names = settings["names"]
        numbered = enumerate(names) if isinstance(names, list) else names.items()
        return YoloDataset({int(number): name.strip() for number, name in numbered}, "kpt_shape" in settings)
    except (ValueError, LookupError, AttributeError):
        raise HitlError(f"{file} should be YAML with the classes under 'names'.") from None


def dataset_near(labels: Path, files: Iterable[Path]) -> YoloDataset:
    """The classes that one of the labels' own `files` names, or else a file up to two folders above them."""
    above = (sorted(folder.glob("*.*")) for folder in labels.absolute().parents[:2])
    for nearby in (files, *above):
        lists = [file for file in nearby if file.name.lower() in USUAL_NAMES or file.suffix.lower() in _SUFFIXES]
        found = {}
        for file in filter(Path.is_file, lists):
            if file.name.lower() in USUAL_NAMES:
                found[file] = read_dataset(file)
            else:
                with suppress(HitlError):  # most YAML is about something else
                    found[file] = read_dataset(file)
        if found:
            (first, dataset), *others = found.items()
            for other, rival in others:
                if rival.classes != dataset.classes:
                    advice = "Give --boxes the data set's YAML, or put classes.txt among the labels."
                    raise HitlError(f"{first} and {other} name different classes. {advice}")
            return YoloDataset(dataset.classes, any(each.poses for each in found.values()))
    return YoloDataset()


def label_files(file: Path) -> dict[str, Path]:
    """The files in a data set's `labels` folders, by the name of the image that each is about."""
    stated = file.parent / str(_settings(file).get("path", ""))
    root = stated if stated.is_dir() else file.parent
    places = {label: label.relative_to(root).parts for label in walk(root) if label.suffix.lower() == ".txt"}
    labels = {
        "/".join("images" if part == "labels" else part for part in parts): label
        for label, parts in places.items()
        if "labels" in parts or root.resolve().name == "labels"
    }
    if not labels:
        raise HitlError(f"There is no 'labels' folder with .txt files under {root}. Give --boxes the labels' folder.")
    return labels


def _settings(file: Path) -> dict[str, Any]:
    if file.is_file() and file.stat().st_size > MAX_YAML:
        raise HitlError(f"{file} is larger than {MAX_YAML:,} bytes. List the class names in classes.txt instead.")
    with suppress(yaml.YAMLError, RecursionError):
        settings = yaml.load(read_text(file), yaml.BaseLoader)  # every value stays text, a class called 'on' included
        if isinstance(settings, dict):
            return settings
    raise HitlError(f"{file} should be YAML with the classes under 'names'.")


def _has_keypoints(values: Sequence[float]) -> bool:
    """Whether a box is followed by (x, y, visibility), with at least one point visible or none of them placed."""
    points, visibility = values[4:], set(values[6::3])
    return len(points) % 3 == 0 and visibility <= {0, 1, 2} and (2 in visibility or not any(points))
