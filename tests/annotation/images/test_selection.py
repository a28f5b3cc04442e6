import json
import os

import numpy as np
import pytest
from PIL import Image

import hitl

BOX = {"x1": 40, "y1": 20, "x2": 80, "y2": 60}
FORMATS = {
    "kitti": {
        "a.txt": "Car 0 0 0 40 20 80 60 1 1 1 1 1 1 0\r\n\r\nDontCare -1 -1 -10 1 1 9 9 -1 -1 -1 -1 -1 -1 -10\r\n"
    },
    "yolo": {"a.txt": "1 0.3 0.4 0.2 0.4\n", "classes.txt": "Van\nCar\n"},
    "ultralytics": {"a.txt": "1.0 0.3 0.4 0.2 0.4\n", "data.yaml": "nc: 2\nnames:\n  0: no\n  1: Car\n"},
    "outline": {"a.txt": "1 0.2 0.2 0.4 0.3 0.3 0.6\n", "coco8-seg.yml": "names: [Van, Car]", "args.yaml": "lr: 1"},
    "outline and confidence": {"a.txt": "1 0.2 0.2 0.4 0.3 0.3 0.6 0.99\n", "coco.names": "Van\nCar\n"},
    "rotated": {"a.txt": "0 0.3 0.2 0.4 0.4 0.3 0.6 0.2 0.4\n", "My Set.YAML": "names: [Car]", "broken.yaml": "{"},
    "pose": {"a.txt": "0 0.3 0.4 0.2 0.4 0.3 0.3 2 0 0 0\n", "classes.txt": "Car"},
    "flat pose": {"a.txt": "0 0.3 0.4 0.2 0.4 0.3 0.3 0.3 0.5\n", "x.yaml": "names: [Car]\nkpt_shape: [2, 2]"},
    "bdd with crowds": {
        "x.json": json.dumps(
            [
                {
                    "name": "a.jpg",
                    "labels": [
                        {"category": "Car", "box2d": BOX, "attributes": {flag: value}}
                        for flag, value in [("crowd", True), ("Crowd", True), ("ignored", True), ("crowd", False)]
                    ],
                }
            ]
        )
    },
    "coco of larger images": {
        "x.json": json.dumps(
            {
                "images": [{"id": 7, "file_name": "a.jpg", "width": 400, "height": 200}],
                "categories": [{"id": 3, "name": " Car "}],
                "annotations": [{"image_id": 7, "category_id": 3, "bbox": [80, 40, 80, 80]}],
            }
        )
    },
    "coco": {
        "x.json": json.dumps(
            {
                "images": [{"id": 7, "file_name": "train/a.jpg"}],
                "categories": [{"id": 3, "name": "Car"}],
                "annotations": [{"image_id": 7, "category_id": 3, "bbox": [40, 20, 40, 40]}],
            }
        )
    },
    "bdd": {
        "x.json": json.dumps([{"name": "a.jpg", "labels": [{"category": "Car", "box2d": BOX}, {"category": "lane"}]}])
    },
    "bdd 2018": {"a.json": json.dumps({"name": "a", "frames": [{"objects": [{"category": "Car", "box2d": BOX}]}]})},
}


@pytest.fixture
def images(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("a", "b", "c"):
        Image.new("RGB", (200, 100)).save(tmp_path / "images" / f"{name}.PNG")
    return tmp_path / "images"


def annotate(folder, files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


@pytest.mark.parametrize("kind", FORMATS)
def test_a_patch_is_the_box_enlarged_by_half(tmp_path, images, kind):
    boxes = annotate(tmp_path / "boxes", FORMATS[kind])
    (patch,) = hitl.select_images(images, boxes=boxes, red_box=True, where=["class=car"])
    assert patch.open().size == (60, 60)
    assert np.allclose(patch.open().getbbox(), (10, 10, 51, 51), atol=1)
    assert hitl.select_images(images, boxes=boxes)[0].open().getbbox() is None


@pytest.mark.parametrize("layout", ["{kind}/{split}", "{split}/{kind}"])
def test_a_data_set_is_read_from_its_yaml_or_its_labels(tmp_path, layout):
    for number, split in enumerate(("train", "val")):
        images, labels = (tmp_path / layout.format(kind=kind, split=split) for kind in ("images", "labels"))
        for folder in (images, labels):
            folder.mkdir(parents=True)
        Image.new("RGB", (9, 9)).save(images / "1.png")
        (labels / "1.txt").write_text(f"{number} 0.5 0.5 0.5 0.5")
    (tmp_path / "README.txt").write_text("Not labels.")
    (tmp_path / "streets.yaml").write_text("path: ../moved\nnames: [van, car]")
    assert [p.category for p in hitl.select_images(tmp_path, boxes=tmp_path / "streets.yaml")] == ["van", "car"]
    assert [p.category for p in hitl.select_images(images, boxes=labels)] == ["car"]


def test_json_may_be_larger_than_a_table_but_not_endless(tmp_path, images):
    with (file := tmp_path / "train2017.json").open("w") as stream:
        stream.write(FORMATS["coco"]["x.json"])
        stream.writelines([" " * 2**20] * 260)
    assert len(hitl.select_images(images, boxes=file)) == 1
    os.truncate(file, 3 * 2**30)
    with pytest.raises(hitl.HitlError, match="larger than 2 GB"):
        hitl.select_images(images, boxes=file)
    file.unlink()


def test_the_sample_formats_agree(data):
    sources = ("label_2", "coco.json", "yolo", "bdd.json")
    kitti, *others = (hitl.select_images(data / "boxes/image_2", boxes=data / "boxes" / name) for name in sources)
    assert len(kitti) == 46
    for patches in others:
        assert [patch.category for patch in patches] == [patch.category for patch in kitti]
        assert np.allclose([patch.box for patch in patches], [patch.box for patch in kitti], atol=1e-3)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "0 60 40 40 40"}, "line 1"),
        ({"a.txt": "\n0 nan 0.1 0.1 0.1"}, "line 2"),
        ({"x.json": '{"annotations": []}'}, "no 'images'"),
        ({"x.json": "[" * 100_000}, "not valid JSON"),
        ({"x.json": FORMATS["coco"]["x.json"].replace("20,", "null,")}, "annotation 1: a box needs four"),
        ({"x.json": FORMATS["bdd"]["x.json"].replace('"Car"', "null")}, "frame 'a.jpg': a 'category' is empty"),
        ({"a.txt": "2 0.5 0.5 0.1 0.1", "classes.txt": "Car"}, "class 2 is not among the 1"),
        ({"a.txt": "0 0.5 0.5 0.1 0.1", "data.yaml": "nc: 1"}, "under 'names'"),
        ({"a.txt": "0 10 10 90 10 90 50 10 50"}, "fractions of the image"),
        ({"a.txt": "0 0.5 0.5 0.1 0.1", "x.yaml": "names: [a]", "y.yaml": "names: [b]"}, "name different classes"),
        ({"other.txt": "0 0.5 0.5 0.1 0.1"}, "no boxes for these images"),
        ({}, "no KITTI"),
    ],
)
def test_bad_annotations_are_explained(tmp_path, images, files, message):
    with pytest.raises(hitl.HitlError, match=message):
        hitl.select_images(images, boxes=annotate(tmp_path / "boxes", files))


@pytest.mark.parametrize(
    ("where", "expected"),
    [(["city=boston"], "ac"), (["City != Boston"], "b"), (["city=Boston,New York", "speed>9.6"], "b")],
)
def test_a_table_chooses_subsets(tmp_path, images, where, expected):
    table = tmp_path / "table.csv"
    table.write_text("Drives\n\nFile Name;City;Speed\nimages\\A.png;Boston;9,5\nb.png;New York;12\nc; BOSTON ;\n")
    assert "".join(p.source.stem for p in hitl.select_images(images, metadata=table, where=where)) == expected


@pytest.mark.parametrize(
    ("rows", "where", "message"),
    [
        ("a.png,Boston", "city=bostn", "Did you mean 'boston'"),
        ("a.png,Boston", "cty=Boston", "Did you mean 'city'"),
        ("a.png,Boston", "Boston", "COLUMN=VALUE"),
        ("a.png,Boston\na.png,Paris", "city=Boston", "row 3"),
        ("x/a.png,Boston\ny/a.png,Paris", "city=Boston", "could both be"),
        ("z.png,Boston", "city=Boston", "No path"),
    ],
)
def test_bad_conditions_are_explained(tmp_path, images, rows, where, message):
    (tmp_path / "table.csv").write_text(f"path,city\n{rows}\n")
    with pytest.raises(hitl.HitlError, match=message):
        hitl.select_images(images, metadata=tmp_path / "table.csv", where=[where])


@pytest.mark.parametrize(("where", "expected"), [("lanes=2", "ab"), ("speed>1", "a"), ("speed<=1", "c")])
def test_numbers_as_pandas_writes_them(tmp_path, images, caplog, where, expected):
    table = tmp_path / "table.csv"
    table.write_text("path,lanes,speed\na.png,2.0,3.5\nb.png,2,NaN\nc.png,20,0\n")
    assert "".join(p.source.stem for p in hitl.select_images(images, metadata=table, where=[where])) == expected
    assert ("have no speed" in caplog.text) == ("speed" in where)


def test_an_entry_is_not_lent_to_a_namesake_in_another_folder(tmp_path):
    for name in ("train/1.png", "train/2.png", "val/1.png", "val/1.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (9, 9)).save(tmp_path / name)
    table = tmp_path / "table.csv"
    table.write_text("path,city\nval/1.png,Boston\nval/2.png,Boston\n")
    (chosen,) = hitl.select_images(tmp_path, metadata=table, where=["city=Boston"])
    assert chosen.source == tmp_path / "val/1.png"
    table.write_text("path,city\n1.png,Boston\n")
    with pytest.raises(hitl.HitlError, match="could be"):
        hitl.select_images(tmp_path, metadata=table, where=["city=Boston"])
