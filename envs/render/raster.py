"""Clips as pictures and as WebP, GIF, MP4 or WebM files."""

import io
import tempfile
from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from hitl.core.errors import require_extra, unknown
from hitl.core.files import replacing
from hitl.envs.render import shot as look
from hitl.envs.render.captions import BOX, PADDING, SIZE
from hitl.envs.render.clips import Clip
from hitl.envs.render.shot import Shot

FORMATS = ("webp", "gif", "mp4", "webm")
_CODECS = {
    "mp4": ("libx264", ["-crf", "20", "-preset", "veryfast", "-movflags", "+faststart"]),
    "webm": ("libvpx-vp9", ["-crf", "28", "-b:v", "0", "-deadline", "realtime", "-cpu-used", "8"]),
}

# One byte a pixel draws and encodes several times faster than RGB. The palette opens with a ramp from the panel's
# colour to the text's, so that lettering on a panel still has smooth edges.
_PANEL, _TEXT = 0, 10
_ROAD, _PAINT, _EGO, _TRAFFIC, _PREDICTION, _INTANGIBLE = range(_TEXT + 1, _TEXT + 7)
_PALETTE = np.vstack(
    [
        np.linspace(ImageColor.getrgb(look.PANEL), ImageColor.getrgb(look.TEXT), _TEXT + 1),
        *map(ImageColor.getrgb, (look.ROAD, look.PAINT, look.EGO, look.TRAFFIC, look.PREDICTION, look.INTANGIBLE)),
    ]
).astype(np.uint8)


def frame(clip: Clip, time: float | None = None, *, width: int = 800, height: int | None = None) -> Image.Image:
    """One RGB picture `time` seconds into the clip. By default it shows the moment just after the judged action."""
    moment = min((clip.judged_at + 1) * clip.period, look.duration(clip)) if time is None else time
    return next(_pictures(clip, np.array([moment]), width, height, smooth=True))


def frames(
    clip: Clip, *, fps: int = 15, width: int = 800, height: int | None = None, smooth: bool = False
) -> Iterator[Image.Image]:
    """The whole clip, in palette mode. With `smooth` the pictures are anti-aliased RGB, and slower to make."""
    return _pictures(clip, look.time_shown(clip, np.arange(_last_frame(clip, fps) + 1) / fps), width, height, smooth)


def encode(
    clips: Clip | Sequence[Clip],
    format: str = "webp",
    *,
    fps: int = 15,
    width: int = 800,
    height: int | None = None,
    smooth: bool = False,
) -> bytes:
    """An animation in one of `FORMATS`. Several clips play in turn, at the size of the first."""
    check_format(format)
    clips = [clips] if isinstance(clips, Clip) else clips
    height = height or round(look.shoot(clips[0], np.zeros(1)).height * width / look.WIDTH)

    def pictures() -> Iterator[tuple[Image.Image, int]]:
        """Each picture, and for how many frame times it stays."""
        for clip in clips:
            last = _last_frame(clip, fps)
            for index, picture in enumerate(frames(clip, fps=fps, width=width, height=height, smooth=smooth)):
                yield picture, max(round(look.HOLD * fps), 1) if index == last else 1

    return _video(pictures(), format, fps) if format in _CODECS else _animation(pictures(), format, fps)


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise unknown("clip format", format, FORMATS)
    if format in _CODECS:
        require_extra("video", f"The clip format {format}, unlike webp and gif,", "imageio_ffmpeg")


def save(
    clips: Clip | Sequence[Clip],
    path: Path,
    *,
    fps: int = 15,
    width: int = 800,
    height: int | None = None,
    smooth: bool = False,
) -> None:
    """Write an animation in the format that the file's suffix names."""
    data = encode(clips, path.suffix.lower().lstrip("."), fps=fps, width=width, height=height, smooth=smooth)
    with replacing(path) as partial:
        partial.write_bytes(data)


def _last_frame(clip: Clip, fps: int) -> int:
    return round(look.playing_time(clip, look.duration(clip)) * fps)


def _animation(pictures: Iterator[tuple[Image.Image, int]], format: str, fps: int) -> bytes:
    images, stays = zip(*pictures, strict=True)
    # GIF counts in hundredths of a second. Rounding the running total keeps the clip in real time.
    milliseconds = np.diff(np.round(np.cumsum([0, *stays]) * 100 / fps) * 10).astype(int).tolist()
    quickest = {"lossless": True, "method": 0, "quality": 0, "kmax": 0} if format == "webp" else {"optimize": False}
    buffer = io.BytesIO()
    images[0].save(buffer, format, save_all=True, append_images=images[1:], duration=milliseconds, loop=0, **quickest)
    return buffer.getvalue()


def _video(pictures: Iterator[tuple[Image.Image, int]], format: str, fps: int) -> bytes:
    import imageio_ffmpeg

    codec, options = _CODECS[format]
    with tempfile.TemporaryDirectory() as folder:
        path, writer = Path(folder, f"clip.{format}"), None
        for picture, stay in pictures:
            if writer is None:
                settings = {"codec": codec, "output_params": options, "macro_block_size": 2, "quality": None}
                writer = imageio_ffmpeg.write_frames(path, picture.size, fps=fps, ffmpeg_log_level="error", **settings)
                writer.send(None)
            writer.send(picture.convert("RGB").tobytes() * stay)
        if writer:
            writer.close()
        return path.read_bytes()


def _pictures(clip: Clip, times: np.ndarray, width: int, height: int | None, smooth: bool) -> Iterator[Image.Image]:
    zoom, oversample = width / look.WIDTH, 2 if smooth else 1
    shot = look.shoot(clip, times, None if height is None else round(height / zoom))
    size = (width * oversample, (height or round(shot.height * zoom)) * oversample)
    painter = _Painter(shot, zoom * oversample, size)
    for index in range(len(times)):
        picture = painter.paint(index)
        yield picture.convert("RGB").reduce(oversample) if smooth else picture


class _Painter:
    """Draws the moments of one shot, at `zoom` pixels a layout unit."""

    def __init__(self, shot: Shot, zoom: float, size: tuple[int, int]) -> None:
        self.shot, self.zoom, self.size = shot, zoom, size
        self.scale = look.SCALE * zoom
        self.strokes = _strokes(shot) * self.scale
        self.bodies = self._outlines([(0.5, -0.35), (0.5, 0.35), (0.4, 0.5), (-0.5, 0.5), (-0.5, -0.5), (0.4, -0.5)])
        self.diamonds = self._outlines(look.DIAMOND)
        self.windscreens = self._outlines([(0.22, -0.3), (0.22, 0.3), (0.12, 0.3), (0.12, -0.3)])

    def paint(self, index: int) -> Image.Image:
        shot = self.shot
        picture = Image.new("L", self.size, _ROAD)
        draw = ImageDraw.Draw(picture)
        strokes = self.strokes - shot.origins[index] * self.scale
        inside = ((strokes.max(axis=1) > 0) & (strokes.min(axis=1) < self.size)).all(axis=1)
        for stroke in strokes[inside].reshape(-1, 4).tolist():
            draw.line(stroke, _PAINT, self._pixels(1.5))
        predicted = shot.clip.predicted and bool(shot.times[index] >= shot.judged_time)
        self._vehicles(draw, index, hollow=predicted)
        self._captions(picture, draw, index)
        self._panels(picture, draw, index)
        if predicted:
            draw.rectangle((0, 0, self.size[0] - 1, self.size[1] - 1), outline=_PREDICTION, width=self._pixels(3))
        picture.putpalette(_PALETTE.tobytes())
        return picture

    def _vehicles(self, draw: ImageDraw.ImageDraw, index: int, hollow: bool) -> None:
        known = np.isfinite(self.bodies[index]).all(axis=(1, 2))
        for diamond in self.diamonds[index, known & self.shot.intangible]:
            draw.polygon(diamond.ravel().tolist(), _INTANGIBLE)
        for column in np.flatnonzero(known & ~self.shot.intangible)[::-1]:
            colour = _TRAFFIC if column else _EGO
            body = self.bodies[index, column].ravel().tolist()
            if hollow:
                draw.line(body + body[:2], colour, self._pixels(2))
            else:
                draw.polygon(body, colour)
            draw.polygon(self.windscreens[index, column].ravel().tolist(), colour if hollow else _PANEL)
        x, y = (self.shot.poses[index, 0, :2] - self.shot.origins[index]) * self.scale
        radius = 0.8 * self.shot.poses[index, 0, 4] * self.scale
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), outline=_EGO, width=self._pixels(2))

    def _captions(self, picture: Image.Image, draw: ImageDraw.ImageDraw, index: int) -> None:
        shown = [each for each in self.shot.captions if each.words[index]]
        centres = [(each.x[index] * self.zoom, self.shot.caption_y(each) * self.zoom) for each in shown]
        for caption, centre in zip(shown, centres, strict=True):
            target = (caption.target[index] + [0, look.BANNER]) * self.zoom
            draw.line((*centre, *target), _PAINT, self._pixels(1))
        for caption, (x, y) in zip(shown, centres, strict=True):
            words = _lettering(caption.words[index], self._pixels(SIZE), any_script=True)
            across, down = words.width / 2 + self._pixels(PADDING), self._pixels(BOX) / 2
            draw.rectangle((x - across, y - down, x + across, y + down), _PANEL)
            picture.paste(words, (round(x - words.width / 2), round(y - words.height / 2)))

    def _panels(self, picture: Image.Image, draw: ImageDraw.ImageDraw, index: int) -> None:
        shot, (width, height) = self.shot, self.size
        banner, bottom, margin = self._pixels(look.BANNER), self._pixels(shot.road_bottom), self._pixels(10)
        draw.rectangle((0, 0, width, banner), _PANEL)
        picture.paste(_lettering(shot.headline(shot.times[index]), self._pixels(17)), (margin, self._pixels(6)))
        speed = _lettering(f"Ego (ringed): {abs(shot.poses[index, 0, 3]):.0f} m/s", self._pixels(15))
        picture.paste(speed, (width - self._pixels(165), self._pixels(8)))
        if shot.road_bottom < shot.height:
            draw.rectangle((0, bottom, width, height), _PANEL)
        for number, line in enumerate([*shot.caption, *shot.conditions[index : index + 1]]):
            top = bottom + self._pixels(5 + number * look.CAPTION_LINE)
            picture.paste(_lettering(line, self._pixels(14), any_script=number == len(shot.caption)), (margin, top))
        if seconds := look.duration(shot.clip):
            draw.rectangle((0, banner - self._pixels(2), width * shot.times[index] / seconds, banner), _PAINT)
            if shot.clip.action:
                tick = width * shot.judged_time / seconds
                draw.line((tick, banner - self._pixels(4), tick, banner + self._pixels(4)), _EGO, self._pixels(3))

    def _outlines(self, shape: Sequence[tuple[float, float]]) -> np.ndarray:
        """Pixels (times, objects, corners, 2) of a shape given in vehicle lengths and widths."""
        x, y, heading, _, length, width = np.moveaxis(self.shot.poses[..., None], 2, 0)
        along, across = np.transpose(shape)
        corners = x + 1j * y + (along * length + 1j * across * width) * np.exp(1j * heading)
        return (np.stack([corners.real, corners.imag], axis=-1) - self.shot.origins[:, None, None]) * self.scale

    def _pixels(self, units: float) -> int:
        return max(round(units * self.zoom), 1)


def _strokes(shot: Shot) -> np.ndarray:
    """The markings as straight strokes (n, 2 ends, 2) in metres."""
    strokes = [np.empty((0, 2, 2))]
    for marking in shot.markings:
        if marking.striped:
            starts = np.arange(0, look.arc_lengths(marking.points)[-1], look.DASH_PERIOD)
            ends = [look.points_along(marking.points, at) for at in (starts, starts + look.DASH)]
        else:
            ends = [marking.points[:-1], marking.points[1:]]
        strokes.append(np.stack(ends, axis=1))
    return np.concatenate(strokes)


@lru_cache(maxsize=256)
def _lettering(text: str, size: int, any_script: bool = False) -> Image.Image:
    """Pillow's own font has only Latin letters. Matplotlib's has most alphabets, and boxes for Chinese or Japanese."""
    if any_script:
        font: Any = ImageFont.truetype(str(files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"), size)
    else:
        font = ImageFont.load_default(size)
    image = Image.new("L", (int(font.getlength(text)) + 2, round(size * 1.25)), _PANEL)
    ImageDraw.Draw(image).text((0, 0), text, _TEXT, font)
    return image
