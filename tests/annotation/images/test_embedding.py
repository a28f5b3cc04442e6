import shutil

import numpy as np
import pytest
from PIL import Image

import hitl
from hitl.annotation.images import pictures
from hitl.annotation.images.pictures import Picture


def test_every_kind_of_file_gives_the_same_upright_pixels(tmp_path):
    grey = np.arange(24, dtype=np.uint8).reshape(4, 6) * 10
    image, turned = Image.fromarray(grey), Image.Exif()
    turned[0x0112] = 6
    (tmp_path / "deep" / "er").mkdir(parents=True)
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    image.save(tmp_path / "deep" / "er" / "GREY.PNG")
    image.convert("RGBA").save(tmp_path / "alpha.png")
    image.rotate(90, expand=True).save(tmp_path / "turned.png", exif=turned)
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "sixteen.tif")
    (tmp_path / "notes.txt").write_text("not an image")
    (tmp_path / "._alpha.png").write_text("a resource fork")
    found = pictures.gather(tmp_path)
    assert len(found) == 4
    for picture in found:
        assert picture.size() == (6, 4)
        assert np.array_equal(picture.open(), image.convert("RGB"))


def test_what_is_transparent_is_white():
    assert Picture("", Image.new("RGBA", (2, 2), (9, 9, 9, 0))).open().getpixel((0, 0)) == (255, 255, 255)


def test_unreadable_and_oversized_images_are_named_and_skipped(tmp_path, encoder, paint, caplog):
    paint("red", 1)[0].save(tmp_path / "good.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "good.png").read_bytes()[:60])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "gone.jpg").symlink_to(tmp_path / "nowhere")
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    embedded = hitl.embed_images(tmp_path, encoder)
    assert [picture.name for picture in embedded.pictures] == [str(tmp_path / "good.png")]
    assert len(embedded.skipped) == 4
    assert "huge.png: it has more than 64 megapixels" in caplog.text
    (tmp_path / "good.png").unlink()
    with pytest.raises(hitl.HitlError, match="None of the images"):
        hitl.embed_images(tmp_path, encoder)


@pytest.mark.parametrize(("name", "message"), [("", "no images in"), ("absent", "no folder at")])
def test_an_empty_or_missing_folder_is_an_error(tmp_path, name, message):
    with pytest.raises(hitl.HitlError, match=message):
        hitl.find_novel(tmp_path / name)


def test_the_cache_follows_content_and_model(tmp_path, encoder, paint):
    paint("red", 1)[0].save(tmp_path / "a.png")
    red = hitl.embed_images(tmp_path, encoder).meaning[0]
    shutil.copy(tmp_path / "a.png", tmp_path / "b.png")
    assert np.array_equal(hitl.embed_images(tmp_path, encoder).meaning, [red, red])
    assert encoder.seen == 1
    paint("blue", 1)[0].save(tmp_path / "a.png")
    assert hitl.embed_images(tmp_path, encoder).meaning.argmax(axis=1).tolist() == [2, 0]
    encoder.name = "another"
    hitl.embed_images(tmp_path, encoder)
    assert encoder.seen == 4


def test_a_vector_that_is_not_finite_is_refused_and_not_kept(encoder, paint, monkeypatch):
    images = paint("red", 1)
    with monkeypatch.context() as broken, pytest.raises(hitl.HitlError, match="not finite"):
        broken.setattr(encoder, "images", lambda _: np.full((2, 1, 3), np.nan))
        hitl.embed_images(images, encoder)
    assert hitl.embed_images(images, encoder).meaning.argmax() == 0
