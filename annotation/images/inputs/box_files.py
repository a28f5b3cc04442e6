"""Reads KITTI, COCO, YOLO and BDD annotations."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from hitl.annotation.images.inputs import yolo
from hitl.annotation.images.pictures import walk
from hitl.core.errors import HitlError
from hitl.core.tables import read_text

MAX_JSON = 2 * 2**30  # bytes; COCO's train2017 has 0.5 GB, and BDD's training set 1.4
_OUTLINES = ("segmentation", "poly2d", "rle", "keypoints")  # most of a large file, and not used
_REGIONS = ("iscrowd", "crowd", "ignore", "ignored")  # flags of a box that is not around one object


@dataclass(frozen=True)
class LabelledBox:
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


def read_annotations(path: Path) -> dict[str, list[LabelledBox]]:
    """The objects by the name of their image. `path` is a file, a folder of them, or a YOLO data set's YAML."""
    if path.suffix.lower() in yolo.YAML and not path.is_dir():
        files, dataset = yolo.label_files(path), cache(partial(yolo.read_dataset, path))
    else:
        found, root = (list(walk(path)), path) if path.is_dir() else ([path], path.parent)
        files = {file.relative_to(root).as_posix(): file for file in found}
        dataset = cache(partial(yolo.dataset_near, path, found))  # only YOLO's rows need it
    objects = defaultdict(list)
    for name, file in files.items():
        if file.suffix.lower() == ".json":
            for image, box in _from_json(file):
                objects[image].append(box)
        elif file.suffix.lower() == ".txt" and file.name.lower() not in yolo.USUAL_NAMES:
            objects[name] += _from_text(file, dataset)
    if not objects:
        raise HitlError(f"There are no KITTI, COCO, YOLO or BDD annotations at {path}.")
    return objects


def _from_text(file: Path, dataset: Callable[[], yolo.YoloDataset]) -> Iterator[LabelledBox]:
    for number, line in enumerate(read_text(file).splitlines(), 1):
        fields = line.split()
        if not fields or fields[0].startswith("#") or fields[0].lower() == "dontcare":
            continue
        try:
            yield LabelledBox(*dataset().read_row(fields), size=(1, 1)) if fields[0][0].isdigit() else _kitti(fields)
        except KeyError as error:
            named = len(dataset().classes)
            raise HitlError(f"{file}, line {number}: class {error} is not among the {named} named.") from None
        except ValueError:
            raise HitlError(
                f"{file}, line {number}: expected KITTI's 15 fields, or YOLO's class number and then a box or the "
                "corners of an outline, as fractions of the image, separated by spaces."
            ) from None


def _kitti(fields: Sequence[str]) -> LabelledBox:
    if len(fields) not in (15, 16):  # results add a score
        raise ValueError
    return LabelledBox(fields[0], [float(field) for field in fields[4:8]])


def _from_json(file: Path) -> list[tuple[str, LabelledBox]]:
    if not file.is_file():
        raise HitlError(f"There is no file at {file}.")
    if file.stat().st_size > MAX_JSON:
        raise HitlError(f"{file} is larger than {MAX_JSON >> 30} GB. Split it into a folder of smaller files.")
    try:
        document = json.loads(file.read_bytes(), object_hook=_without_outlines)
    except (ValueError, RecursionError) as error:
        raise HitlError(f"{file} is not valid JSON: {error}.") from None
    with _reading(f"{file} is neither COCO nor BDD JSON"):
        is_coco = isinstance(document, dict) and "annotations" in document
        return list(_coco(document, file) if is_coco else _bdd(document, file))


def _without_outlines(entry: dict[str, Any]) -> dict[str, Any]:
    for key in _OUTLINES:
        entry.pop(key, None)
    return entry


def _is_region(flags: Mapping[str, Any] | None) -> bool:
    return any(
        name.lower() in _REGIONS and str(value).lower() in ("1", "1.0", "true") for name, value in (flags or {}).items()
    )


@contextmanager
def _reading(place: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise HitlError(f"{place}: {f'it has no {error}' if isinstance(error, KeyError) else error}.") from None


def _coco(document: Any, file: Path) -> Iterator[tuple[str, LabelledBox]]:
    images = {str(image["id"]): image for image in document["images"]}
    categories = {str(category["id"]): _text(category, "name") for category in document["categories"]}
    for number, entry in enumerate(document["annotations"], 1):
        with _reading(f"{file}, annotation {number}"):
            if not _is_region(entry):
                image, category = _named(images, entry, "image_id"), _named(categories, entry, "category_id")
                x, y, width, height = _numbers(entry["bbox"])
                size = float(image.get("width") or 0), float(image.get("height") or 0)
                box = x, y, x + width, y + height
                yield _text(image, "file_name"), LabelledBox(category, box, size if min(size) > 0 else None)


def _bdd(document: Any, file: Path) -> Iterator[tuple[str, LabelledBox]]:
    """A list of frames, Scalabel's {"frames": ...}, or the 2018 release's file for one image."""
    for frame in document if isinstance(document, list) else document.get("frames", [document]):
        name = _text(frame if "name" in frame or isinstance(document, list) else document, "name")
        with _reading(f"{file}, frame '{name}'"):
            for label in frame.get("labels") or frame.get("objects") or []:
                box = label.get("box2d")  # lanes and drivable areas have none
                if box and not _is_region(label.get("attributes")):
                    yield (
                        name,
                        LabelledBox(_text(label, "category"), _numbers([box[e] for e in ("x1", "y1", "x2", "y2")])),
                    )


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
