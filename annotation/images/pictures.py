"""Images, or parts of them, from files or from memory."""

import base64
import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageOps

from hitl.core.errors import HitlError

MAX_BYTES = 200 * 2**20
MAX_PIXELS = 64_000_000
MAX_FILES = 1_000_000

# HEIC cannot be decoded. It is listed so that such photos are named as skipped and not passed over in silence.
_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
    ".ppm",
    ".pgm",
    ".heic",
}
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")

Box = tuple[float, float, float, float]  # left, top, right, bottom, as fractions of the upright image


class Unreadable(HitlError):
    """An image that cannot be used. The rest of its set still can."""


@dataclass(frozen=True)
class Picture:
    """An image, or the `box` in it."""

    name: str
    source: Path | bytes | Image.Image | Callable[[], Image.Image]
    box: Box | None = None
    margin: float = 0.0  # how much wider and taller than the box the patch is, as a fraction
    outlined: bool = False  # draw the box in red
    category: str = ""  # the class of the object in the box
    group: str = ""  # pictures that share one, such as the patches of an image, are not independent evidence
    facts: frozenset[str] = frozenset()  # what is known to be true of a simulated scene

    def open(self) -> Image.Image:
        """The upright RGB pixels."""
        with self._whole() as whole:
            image = _flatten(whole)
        return image if self.box is None else self._cut(image, self.box)

    def size(self) -> tuple[int, int]:
        """The width and height of the whole upright image, from its header."""
        with self._whole() as whole:
            on_its_side = whole.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return (whole.height, whole.width) if on_its_side else whole.size

    def content(self) -> bytes:
        """The bytes of the whole image, as a file would hold them."""
        if isinstance(self.source, bytes):
            return self.source
        if not isinstance(self.source, Path):
            with self._whole() as whole:
                return to_bytes(_flatten(whole), "BMP")
        try:
            if not self.source.is_file():
                raise Unreadable("there is no such file")
            if self.source.stat().st_size > MAX_BYTES:
                raise Unreadable(f"it is larger than {MAX_BYTES >> 20} MB")
            return self.source.read_bytes()
        except OSError as error:
            raise Unreadable(str(error.strerror).lower()) from None

    def tiles(self, across: int) -> list["Picture"]:
        """An `across` by `across` grid of parts."""
        left, top, right, bottom = self.box or (0.0, 0.0, 1.0, 1.0)
        xs, ys = np.linspace(left, right, across + 1).tolist(), np.linspace(top, bottom, across + 1).tolist()
        boxes = [(xs[i], ys[j], xs[i + 1], ys[j + 1]) for j in range(across) for i in range(across)]
        return [replace(self, box=box, margin=0.0, outlined=False) for box in boxes]

    @contextmanager
    def _whole(self) -> Iterator[Image.Image]:
        too_large = Unreadable(f"it has more than {MAX_PIXELS // 10**6} megapixels")
        try:
            image = self.source() if callable(self.source) else self.source
            if not isinstance(image, Image.Image):
                image = Image.open(io.BytesIO(self.content()), formats=_FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            yield image
        except Image.DecompressionBombError:
            raise too_large from None
        except (OSError, ValueError, SyntaxError, EOFError):
            raise Unreadable("it is damaged, or not in a known image format") from None

    def _cut(self, image: Image.Image, box: Box) -> Image.Image:
        size = np.array(image.size)
        low, high = np.reshape(box, (2, 2)) * size
        if self.outlined:
            ImageDraw.Draw(image).rectangle([*low, *high], outline="red", width=max(1, round(min(high - low) / 40)))
        grow = (high - low) * self.margin / 2
        start = np.clip(np.round(low - grow), 0, size - 1)
        return image.crop((*start, *np.clip(np.round(high + grow), start + 1, size)))


Images = str | Path | Iterable[str | Path | Image.Image | Picture]


def gather(images: Images) -> list[Picture]:
    """The pictures in a folder and below it, in one file, or in a list of files and PIL images."""
    if isinstance(images, str | Path):
        root = Path(images).expanduser()
        if not root.exists():
            raise HitlError(f"There is no folder at {root}.")
        images = image_files(root) if root.is_dir() else [root]
    pictures = [_picture(image, index) for index, image in enumerate(images)]
    if not pictures:
        raise HitlError("The list of images is empty.")
    return pictures


def image_files(folder: Path) -> list[Path]:
    files = []
    for file in walk(folder):
        if file.suffix.lower() in _SUFFIXES:
            files.append(file)
        if len(files) > MAX_FILES:
            raise HitlError(f"{folder} holds more than {MAX_FILES:,} images. Choose one of its subfolders.")
    if not files:
        raise HitlError(f"There are no images in {folder}. JPEG, PNG, WebP, AVIF, TIFF, BMP, GIF and PPM are read.")
    return files


def walk(folder: Path) -> Iterator[Path]:
    """Every file that is not hidden, in name order. Linked folders are followed, each once."""
    seen = {folder.resolve()}
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = {Path(parent, name).resolve(): name for name in folders if not name.startswith(".")}
        folders[:] = sorted(name for path, name in real.items() if path not in seen)
        seen.update(real)
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def shrunk(image: Image.Image, longest: int = 512) -> Image.Image:
    """A copy with no side over `longest` px. The default is about what a vision-language model looks at."""
    image = image.copy()
    image.thumbnail((longest, longest))
    return image


def to_bytes(image: Image.Image, kind: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, kind)
    return buffer.getvalue()


def data_uri(image: Image.Image) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(to_bytes(image, 'JPEG')).decode()}"


def _picture(image: str | Path | Image.Image | Picture, index: int) -> Picture:
    if isinstance(image, Picture):
        return image
    return Picture(f"image {index}", image) if isinstance(image, Image.Image) else Picture(str(image), Path(image))


def _flatten(image: Image.Image) -> Image.Image:
    """An upright RGB copy, with white behind whatever is transparent."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
